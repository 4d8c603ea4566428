/* Loads each library that argv names, and uses the last, which is plugin.c, on several threads.
 * This program does not link the runtime. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static void (*leave_a_temporary)(atomic_int *deallocs);
static pthread_barrier_t loaded;
static atomic_int deallocs;

static void *use(void *unused) {
    for (int i = 0; i < 1000; i++) leave_a_temporary(&deallocs);
    return unused;
}

static void *wait_and_use(void *unused) {
    pthread_barrier_wait(&loaded);
    return use(unused);
}

int main(int argc, char **argv) {
    pthread_t older, newer;
    pthread_barrier_init(&loaded, NULL, 2);
    pthread_create(&older, NULL, wait_and_use, NULL);
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
        leave_a_temporary = (void (*)(atomic_int *))dlsym(library, "leave_a_temporary");
    }
    use(NULL);
    pthread_create(&newer, NULL, use, NULL);
    pthread_barrier_wait(&loaded);
    pthread_join(older, NULL);
    pthread_join(newer, NULL);
    /* Each exit drained that thread's pools, and none drained this thread's. */
    assert(deallocs == 2000);
    puts("ok");
}
