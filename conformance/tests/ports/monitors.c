// The recursive locks of @synchronized.
//
// An object has a monitor only while a thread holds it, so teardown has none to free.

#include "port.h"

enum { SUCCESS = 0, NOT_OWNING_THREAD = -1 };

struct monitor {
    pthread_t holder;
    size_t depth;
};

// Waiting needs a true mutex, whatever kind of lock the variants choose.
static struct monitors {
    pthread_mutex_t mutex;
    pthread_cond_t vacated;
    struct table table;
} stripes[STRIPES];

__attribute__((constructor)) static void create_stripes(void) {
    for (size_t i = 0; i < STRIPES; i++)
        if (pthread_mutex_init(&stripes[i].mutex, NULL) != 0 ||
            pthread_cond_init(&stripes[i].vacated, NULL) != 0)
            die("cannot create a lock");
}

static struct monitors *lock_monitors(id object) {
    struct monitors *monitors = &stripes[stripe_index(object)];
    pthread_mutex_lock(&monitors->mutex);
    return monitors;
}

static bool is_mine(const struct monitor *monitor) {
    return monitor && monitor->depth && pthread_equal(monitor->holder, pthread_self());
}

static void discard(struct monitors *monitors, id object, struct monitor *monitor) {
    table_remove(&monitors->table, object);
    free(monitor);
}

EXPORT int objc_sync_enter(id object) {
    if (!object) return SUCCESS;
    struct monitors *monitors = lock_monitors(object);
    struct monitor *monitor;
    while ((monitor = table_get(&monitors->table, object)) && !is_mine(monitor))
        pthread_cond_wait(&monitors->vacated, &monitors->mutex);
    if (!monitor) table_put(&monitors->table, object, monitor = allocate(sizeof *monitor));
    monitor->holder = pthread_self();
    monitor->depth++;
    pthread_mutex_unlock(&monitors->mutex);
    return SUCCESS;
}

EXPORT int objc_sync_exit(id object) {
    if (!object) return SUCCESS;
    struct monitors *monitors = lock_monitors(object);
    struct monitor *monitor = table_get(&monitors->table, object);
    bool held = is_mine(monitor);
    if (held && !--monitor->depth) {
        discard(monitors, object, monitor);
        pthread_cond_broadcast(&monitors->vacated);
    }
    pthread_mutex_unlock(&monitors->mutex);
    return held ? SUCCESS : NOT_OWNING_THREAD;
}
