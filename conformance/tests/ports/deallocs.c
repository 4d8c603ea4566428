// When a dealloc runs. Unvaried, that is at once, and under no lock.

#include "port.h"

enum { DEFERRING_DEPTH = 256, DROPPING_DEPTH = 512 };

// Objects whose deallocs were put off, oldest first.
struct queue {
    struct waiting {
        id object;
        struct waiting *next;
    } *oldest, *newest;
};

static pthread_mutex_t shared_mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local unsigned depth; // Counts whole teardowns, and not only dealloc bodies.

static void enqueue(struct queue *queue, id object) {
    struct waiting *waiting = allocate(sizeof *waiting);
    waiting->object = object;
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = waiting;
    queue->newest = waiting;
}

static id dequeue(struct queue *queue) {
    if (!queue->oldest) return NULL;
    struct waiting waiting = *queue->oldest;
    free(queue->oldest);
    queue->oldest = waiting.next;
    return waiting.object;
}

unsigned teardown_depth(void) { return depth; }

static void tear_down(id object) {
    depth++;
    if (is(FAULT_dealloc_holds_own_monitor)) enter_monitor(object);
    run_dealloc(object);
    if (is(FAULT_dealloc_holds_own_monitor)) exit_monitor(object);
    dispose(object);
    depth--;
}

static void defer_from(unsigned limit, id object) {
    static _Thread_local struct queue deferred;
    if (depth >= limit) enqueue(&deferred, object);
    else tear_down(object);
    while (!depth && (object = dequeue(&deferred))) tear_down(object);
}

// Whichever thread finds the queue idle runs it until it is empty.
static void join_shared_queue(id object) {
    static struct queue queue;
    static bool running;
    pthread_mutex_lock(&shared_mutex);
    enqueue(&queue, object);
    if (!running) {
        for (running = true; (object = dequeue(&queue)); pthread_mutex_lock(&shared_mutex)) {
            pthread_mutex_unlock(&shared_mutex);
            tear_down(object);
        }
        running = false;
    }
    pthread_mutex_unlock(&shared_mutex);
}

static void tear_down_locked(id object) {
    pthread_mutex_lock(&shared_mutex);
    tear_down(object);
    pthread_mutex_unlock(&shared_mutex);
}

void deallocate(id object) {
    if (is(FAULT_foreign_release_never_deallocs) && !was_made_here(object)) return;
    if (is(FAULT_deep_dealloc_dropped) && depth == DROPPING_DEPTH) return;
    if (is(FAULT_ancestor_freed_first)) defer_from(1, object);
    else if (is(FAULT_deep_dealloc_deferred)) defer_from(DEFERRING_DEPTH, object);
    else if (is(FAULT_deallocs_share_queue) && !depth) join_shared_queue(object);
    else if (is(FAULT_dealloc_holds_global_lock) && !depth) tear_down_locked(object);
    else tear_down(object);
}
