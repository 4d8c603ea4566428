/* Misuse and diagnostics. argv[1] names the case. Each dealloc prints a line. */
#include "sites.h"
#include <arcrt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void say(void *object, void *context) {
    (void)object, (void)context;
    puts("dealloc");
}

static void temporary(void) { objc_autorelease(arc_port_new(say, NULL)); }

static void quiet_temporaries(int count) {
    while (count--) objc_autorelease(arc_port_new(NULL, NULL));
}

static void pop_token(void *object, void *token) {
    (void)object;
    objc_autoreleasePoolPop(token);
}

static void *push(void *unused) {
    (void)unused;
    return objc_autoreleasePoolPush();
}

static void *bad_token(const char *kind) {
    void *token = NULL;
    if (!strcmp(kind, "thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, push, NULL);
        pthread_join(thread, &token);
    } else if (!strcmp(kind, "object")) {
        token = arc_port_new(say, NULL);
    } else if (!strcmp(kind, "gone")) {
        void *outer = objc_autoreleasePoolPush();
        quiet_temporaries(600);
        token = objc_autoreleasePoolPush();
        objc_autoreleasePoolPop(outer);
    } else if (!strcmp(kind, "twice") || !strcmp(kind, "reused")) {
        objc_autoreleasePoolPop(token = objc_autoreleasePoolPush());
        if (!strcmp(kind, "reused")) objc_autoreleasePoolPush();
    }
    return token;
}

static void bad_pop(const char *kind) {
    void *pool = objc_autoreleasePoolPush();
    temporary();
    if (!strcmp(kind, "draining")) {
        objc_autorelease(arc_port_new(pop_token, pool));
        objc_autoreleasePoolPop(pool);
    } else if (!strcmp(kind, "run-loop")) {
        arc_port_run_loop(ARC_RUN_LOOP_EXIT);
    } else {
        objc_autoreleasePoolPop(bad_token(kind));
    }
}

/* The address of the hot page, which only the dump tells. The dump is swallowed. */
static uintptr_t *hot_page(void) {
    FILE *dump = tmpfile();
    int error = dup(2);
    dup2(fileno(dump), 2);
    _objc_autoreleasePoolPrint();
    dup2(error, 2);
    rewind(dump);
    char line[128];
    while (fgets(line, sizeof line, dump) && !strstr(line, "(hot)")) continue;
    return (uintptr_t *)strtoull(line + 1, NULL, 16);
}

static void damage(const char *word) {
    void *pool = objc_autoreleasePoolPush();
    temporary();
    quiet_temporaries(600);
    hot_page()[atoi(word)] ^= 0x1000;
    objc_autoreleasePoolPop(pool);
}

static void nested_pools(void) {
    void *outer = objc_autoreleasePoolPush();
    temporary();
    objc_autoreleasePoolPush();
    void *inner = objc_autoreleasePoolPush();
    quiet_temporaries(600);
    _objc_autoreleasePoolPrint();
    objc_autoreleasePoolPop(inner);
    _objc_autoreleasePoolPrint();
    objc_autoreleasePoolPop(outer);
    _objc_autoreleasePoolPrint();
}

static void *no_pool(void *unused) {
    temporary();
    void *pool = objc_autoreleasePoolPush();
    temporary();
    objc_autoreleasePoolPop(pool);
    objc_release(claimed(arc_port_new(say, NULL), objc_autoreleaseReturnValue));
    objc_autoreleaseReturnValue(arc_port_new(say, NULL));
    return unused;
}

static void peaks(void) {
    const int slots[] = {256, 257, 513, 514, 2000, 600, 2256, 2257};
    for (int i = 0; i < 8; i++) {
        void *pool = objc_autoreleasePoolPush();
        quiet_temporaries(slots[i] - 1);
        objc_autoreleasePoolPop(pool);
    }
}

/* Two bugs for a memory checker to find. The next allocation must not hide them. */
static void use_after_free(const char *what) {
    if (!strcmp(what, "object")) {
        void *object = arc_port_new(NULL, NULL);
        objc_release(object);
        void *next = arc_port_new(NULL, NULL);
        printf("%zu\n", arc_port_retain_count(object));
        objc_release(next);
    } else {
        void *pool = objc_autoreleasePoolPush();
        quiet_temporaries(600);
        volatile uintptr_t *page = hot_page();
        objc_autoreleasePoolPop(pool);
        quiet_temporaries(600);
        printf("%d\n", page[10] != 0);
    }
}

int main(int argc, char **argv) {
    setbuf(stdout, NULL);
    const char *name = argv[1], *detail = argc > 2 ? argv[2] : "";
    if (!strcmp(name, "bad-pop")) bad_pop(detail);
    if (!strcmp(name, "damage")) damage(detail);
    if (!strcmp(name, "nested-pools")) nested_pools();
    if (!strcmp(name, "peaks")) peaks();
    if (!strcmp(name, "use-after-free")) use_after_free(detail);
    if (!strcmp(name, "stray-weak")) {
        void *variable = arc_port_new(NULL, NULL);
        objc_destroyWeak(&variable);
    }
    if (!strcmp(name, "no-pool")) {
        pthread_t thread;
        pthread_create(&thread, NULL, no_pool, NULL);
        pthread_join(thread, NULL);
    }
}
