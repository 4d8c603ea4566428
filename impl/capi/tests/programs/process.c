/* What a process may do to the runtime: fork, cancel, sandbox and unload. argv[1] names the case.
 * Three functions of the C library are replaced, to reach the moments that matter. */
#define _GNU_SOURCE
#include <arcrt.h>
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void (*_Atomic in_getenv)(void), (*_Atomic in_mmap)(void);
static atomic_int sandboxed, fences, forks;

char *getenv(const char *name) {
    (void)name;
    void (*hook)(void) = atomic_exchange(&in_getenv, NULL);
    if (hook) hook(), in_getenv = hook;
    return NULL;
}

long syscall(long number, ...) {
    fences += number == SYS_membarrier;
    if (number == SYS_membarrier && sandboxed) {
        errno = EPERM;
        return -1;
    }
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) a[i] = va_arg(arguments, long);
    va_end(arguments);
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

void *mmap(void *at, size_t size, int access, int kind, int file, off_t offset) {
    void (*hook)(void) = atomic_exchange(&in_mmap, NULL);
    if (hook) hook();
    return (void *)syscall(SYS_mmap, at, size, (long)access, (long)kind, (long)file, offset);
}

static void on_a_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, argument);
    pthread_join(thread, NULL);
}

/* Enough calls for a paused owner to resume. */
static void *use(void *object) {
    for (int i = 0; i < 10000; i++) objc_release(objc_retain(object));
    assert(arc_port_retain_count(object) == 1);
    return object;
}

static void work(void) {
    void *pool = objc_autoreleasePoolPush(), *weak;
    objc_initWeak(&weak, use(objc_autorelease(arc_port_new(NULL, NULL))));
    objc_autoreleasePoolPop(pool);
    assert(weak == NULL);
}

static void *worker(void *unused) { return work(), unused; }

static void *release(void *object) {
    errno = EDOM;
    objc_release(object);
    assert(errno == EDOM);
    return NULL;
}

static void fork_and_work(void) {
    int status;
    if (fork() == 0) {
        alarm(20);
        on_a_thread(worker, NULL);
        _exit(0);
    }
    wait(&status);
    assert(status == 0);
    forks++;
}

static pthread_t cancelled;
static atomic_int stage;

static void *work_while_cancelled(void *unused) {
    pthread_cancel(pthread_self());
    stage = 1;
    work();
    stage = 2;
    pthread_testcancel();
    return unused;
}

/* Runs under the heap's lock, for long enough that the other thread sleeps on it. */
static void keep_a_cancelled_thread_waiting(void) {
    pthread_create(&cancelled, NULL, work_while_cancelled, NULL);
    while (stage == 0) usleep(1000);
    usleep(300000);
}

static void *use_and_unload(void *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    assert(plugin);
    ((void (*)(atomic_int *))dlsym(plugin, "leave_a_temporary"))(&stage);
    dlclose(plugin);
    return NULL;
}

int main(int argc, char **argv) {
    const char *name = argv[1];
    alarm(60);
    if (!strcmp(name, "fork-handlers")) {
        pthread_atfork(work, work, work);
        work();
        fork_and_work();
    } else if (!strcmp(name, "fork-in-first-use")) {
        in_getenv = fork_and_work;
        work();
        assert(forks >= 2);
    } else if (!strcmp(name, "cancel")) {
        in_mmap = keep_a_cancelled_thread_waiting;
        work();
        pthread_join(cancelled, NULL);
        assert(stage == 2);
    } else if (!strcmp(name, "sandbox")) {
        void *weak, *object = use(arc_port_new(NULL, NULL));
        objc_initWeak(&weak, object);
        fences = 0;
        sandboxed = 1;
        on_a_thread(release, object);
        assert(weak == NULL);
        on_a_thread(use, use(arc_port_new(NULL, NULL)));
        assert(fences <= 2);
    } else if (!strcmp(name, "own-objects")) {
        fences = 0;
        work();
        fork_and_work();
        on_a_thread(worker, NULL);
        work();
        assert(fences == 0);
    } else if (!strcmp(name, "locked-memory")) {
        static void *objects[30000];
        if (mlockall(MCL_FUTURE)) return perror("mlockall"), 1;
        for (int i = 0; i < 30000; i++) objects[i] = arc_port_new(NULL, NULL);
        for (int i = 0; i < 30000; i++) release(objects[i]);
    } else if (!strcmp(name, "sandbox-and-fork")) {
        work();
        sandboxed = 1;
        fork_and_work();
    } else {
        assert(!strcmp(name, "unload") && argc == 3);
        on_a_thread(use_and_unload, argv[2]);
        assert(stage == 1);
    }
    puts("ok");
}
