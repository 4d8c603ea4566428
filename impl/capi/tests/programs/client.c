/* Calls every export of libarcrt, and checks what each one does. */
#include "sites.h"
#include <arcrt.h>
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* A lower-case letter for each dealloc, and a dot for each traced release. */
static char events[64];

static void log_dealloc(void *object, void *name) {
    assert(arc_port_retain_count(object) == 0);
    strcat(events, name);
}

static void log_release(void *object, void *name) {
    (void)name;
    assert(arc_port_retain_count(object) > 0);
    strcat(events, ".");
}

static void *named(char *name) { return arc_port_new(log_dealloc, name); }

#define EXPECT(text) (assert(strcmp(events, text) == 0), (void)(events[0] = 0))

static void counts(void) {
    void *a = arc_port_new_traced(log_dealloc, log_release, "a"), *variable = NULL;
    assert(objc_retain(a) == a && arc_port_retain_count(a) == 2);
    objc_release(a);
    objc_storeStrong(&variable, a);
    objc_storeStrong(&variable, a);
    objc_release(a);
    EXPECT("...");
    objc_storeStrong(&variable, NULL);
    EXPECT(".a");

    static void *immortal;
    immortal = arc_port_new_immortal(log_dealloc, "i");
    objc_release(immortal);
    objc_release(arc_port_tagged(7));
    assert(arc_port_retain_count(immortal) == SIZE_MAX);
    EXPECT("");
}

static void pools(void) {
    void *outer = objc_autoreleasePoolPush();
    void *a = objc_autorelease(named("a"));
    objc_autorelease(named("b"));
    objc_autoreleasePoolPush();
    for (int i = 0; i < 2000; i++) objc_retainAutorelease(a);
    objc_autorelease(named("c"));
    EXPECT("");
    objc_autoreleasePoolPop(outer);
    EXPECT("cba");
}

static void handshake(void) {
    void *pool = objc_autoreleasePoolPush();
    void *a = claimed(named("a"), objc_autoreleaseReturnValue);
    assert(arc_port_retain_count(a) == 1);
    unsafely_claimed(a, objc_retainAutoreleaseReturnValue);
    objc_release(claimed_with_no_marker(a, objc_retainAutoreleaseReturnValue));
    objc_release(a);
    EXPECT("a");
    objc_autoreleaseReturnValue(named("b"));
    objc_autoreleasePoolPop(pool);
    EXPECT("b");
}

static void weak(void) {
    void *a = named("a"), *b = named("b"), *w[8];
    for (int i = 0; i < 5; i++) assert(objc_initWeak(&w[i], a) == a);
    assert(objc_initWeakOrNil(&w[5], a) == a);
    assert(objc_storeWeak(&w[0], b) == b && objc_storeWeakOrNil(&w[1], b) == b);
    objc_copyWeak(&w[6], &w[0]);
    objc_moveWeak(&w[7], &w[2]);
    assert(w[6] == b && w[7] == a && w[2] == NULL);

    void *pool = objc_autoreleasePoolPush();
    assert(objc_loadWeak(&w[7]) == a && objc_loadWeakRetained(&w[6]) == b);
    objc_release(a);
    objc_release(b);
    EXPECT("");
    objc_autoreleasePoolPop(pool);
    objc_release(b);
    EXPECT("ab");
    for (int i = 0; i < 8; i++) {
        assert(w[i] == NULL);
        objc_destroyWeak(&w[i]);
    }
}

static void run_loop(void) {
    arc_port_run_loop(ARC_RUN_LOOP_ENTRY);
    objc_autorelease(named("a"));
    arc_port_run_loop(ARC_RUN_LOOP_ENTRY);
    objc_autorelease(named("b"));
    arc_port_run_loop(2);
    EXPECT("");
    arc_port_run_loop(ARC_RUN_LOOP_BEFORE_WAITING);
    EXPECT("b");
    objc_autorelease(named("c"));
    arc_port_run_loop(ARC_RUN_LOOP_EXIT);
    EXPECT("c");
    arc_port_run_loop(ARC_RUN_LOOP_EXIT);
    EXPECT("a");
}

static void late_destructor(void *name) { objc_autorelease(named(name)); }

static void *worker(void *unused) {
    objc_autorelease(named("a"));
    objc_autoreleasePoolPush();
    objc_autoreleaseReturnValue(named("b"));
    /* This key is newer than the runtime's, so its destructor runs later. */
    pthread_key_t key;
    pthread_key_create(&key, late_destructor);
    pthread_setspecific(key, "c");
    return unused;
}

static void thread_exit(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
    EXPECT("bac");
}

static void must_not_run(void *object, void *context) {
    (void)object, (void)context;
    puts("returning from main drained a pool");
}

int main(void) {
    counts();
    pools();
    handshake();
    weak();
    run_loop();
    thread_exit();
    objc_autorelease(arc_port_new(must_not_run, NULL));
    _objc_autoreleasePoolPrint();
    puts("ok");
}
