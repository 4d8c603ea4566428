/* Threads that share objects, blocks and weak variables, in bursts long enough for owners to be
 * paused and to resume. argv[1] is the number of rounds; with a second argument, main forks
 * meanwhile. */
#include <arcrt.h>
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, SHARED = 8 };

static _Atomic(void *) strong[SHARED];
static void *weak[SHARED], *properties[SHARED];
static atomic_long created, deallocated;
static long rounds;

static void count_dealloc(void *object, void *context) {
    (void)context;
    void *self;
    assert(objc_initWeak(&self, object) == NULL);
    deallocated++;
}

static void copy_nothing(void *copy, void *literal) { (void)copy, (void)literal; }

static void dispose(void *block) { count_dealloc(block, NULL); }

/* Every fourth is a heap block. */
static void *create(void) {
    static const struct {
        size_t reserved, size;
        void (*copy)(void *, void *), (*dispose)(void *);
    } descriptor = {0, 32, copy_nothing, dispose};
    struct {
        void *isa;
        int flags, reserved;
        const void *invoke, *descriptor;
    } literal = {_NSConcreteStackBlock, 1 << 25, 0, NULL, &descriptor};
    return created++ % 4 ? arc_port_new(count_dealloc, NULL) : _Block_copy(&literal);
}

static void check_and_release(void *loaded) {
    assert(loaded == NULL || arc_port_retain_count(loaded) > 0);
    objc_release(loaded);
}

static void step(unsigned *seed) {
    int i = rand_r(seed) % SHARED, j = rand_r(seed) % SHARED;
    void *object, *local[6];
    switch (rand_r(seed) % 10) {
    case 0:
        objc_storeWeak(&weak[i], object = create());
        objc_release(atomic_exchange(&strong[j], object));
        break;
    case 1:
        objc_autoreleaseReturnValue(atomic_exchange(&strong[i], NULL));
        break;
    case 2:
        objc_storeWeak(&weak[i], objc_loadWeak(&weak[j]));
        break;
    case 3:
        for (int k = 0; k < 6; k++) objc_copyWeak(&local[k], &weak[i]);
        for (int k = 0; k < 6; k++) check_and_release(objc_loadWeakRetained(&local[k]));
        for (int k = 0; k < 6; k++) objc_destroyWeak(&local[k]);
        break;
    case 4:
        objc_moveWeak(local, &weak[i]);
        check_and_release(objc_loadWeakRetained(local));
        objc_destroyWeak(local);
        break;
    case 5:
        objc_storeWeak(&weak[i], j ? objc_autorelease(create()) : arc_port_tagged(1));
        break;
    case 6:
        object = objc_loadWeakRetained(&weak[i]);
        for (int k = rand_r(seed) % 32 ? 3 : 4000; k > 0; k--) objc_retainAutorelease(object);
        check_and_release(object);
        break;
    case 7:
        object = objc_loadWeak(&weak[i]);
        if (object == arc_port_tagged(1)) break;
        objc_sync_enter(object);
        objc_setAssociatedObject(object, NULL, objc_autorelease(create()), OBJC_ASSOCIATION_COPY);
        assert(objc_sync_exit(object) == 0);
        check_and_release(objc_retain(objc_getAssociatedObject(object, NULL)));
        break;
    case 8:
        objc_setProperty_atomic(properties, NULL, objc_loadWeak(&weak[i]), i * sizeof(void *));
        object = objc_getProperty(properties, NULL, j * sizeof(void *), true);
        check_and_release(objc_retain(object));
        break;
    default:
        check_and_release(objc_loadWeakRetained(&weak[i]));
    }
}

static void *work(void *number) {
    unsigned seed = (uintptr_t)number;
    for (int round = 0; round < 100; round++) {
        void *pool = objc_autoreleasePoolPush();
        for (int k = 0; k < 20; k++) step(&seed);
        /* The last pool is left to the thread's exit. */
        if (round < 99) objc_autoreleasePoolPop(pool);
    }
    return NULL;
}

/* The child must find no lock held and no table half changed. */
static void fork_and_work(void) {
    int status;
    if (fork() == 0) {
        alarm(60);
        work(NULL);
        _exit(0);
    }
    wait(&status);
    assert(status == 0);
}

int main(int argc, char **argv) {
    rounds = atol(argv[1]);
    objc_release(create());
    for (uintptr_t round = 0; round < (uintptr_t)rounds; round++) {
        pthread_t threads[THREADS];
        for (uintptr_t i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, work, (void *)(round * THREADS + i));
        if (argc > 2) fork_and_work();
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < SHARED; i++) objc_release(strong[i]), objc_release(properties[i]);
    for (int i = 0; i < SHARED; i++) assert(weak[i] == NULL || weak[i] == arc_port_tagged(1));
    assert(created > rounds && created == deallocated);
    puts("ok");
}
