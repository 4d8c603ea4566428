// The recursive locks of @synchronized.
//
// Unvaried, an object has a monitor only while a thread holds it, so teardown has none to free.

#include "port.h"

enum { SUCCESS = 0, NOT_OWNING_THREAD = -1 };

struct monitor {
    pthread_t holder;
    size_t depth;
    bool outlasts_holder; // Until its object's teardown.
    struct monitor *next_spare;
};

// Waiting needs a true mutex, whatever kind of lock the variants choose.
static struct monitors {
    pthread_mutex_t mutex;
    pthread_cond_t vacated;
    struct table table;
    struct monitor *spares;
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

static void *key_of(id object) {
    return is(FAULT_monitor_shared_by_stripe) ? (void *)&stripes[stripe_index(object)] : object;
}

static struct monitor *add_monitor(struct monitors *monitors, id object) {
    struct monitor *monitor = monitors->spares;
    if (monitor) monitors->spares = monitor->next_spare;
    else if (!is(FAULT_fresh_monitor_depth)) monitor = allocate(sizeof *monitor);
    else monitor = allocate_except(sizeof *monitor, offsetof(struct monitor, depth));
    monitor->outlasts_holder = is(LEGAL_monitor_lives_with_object) && is_counted(object);
    table_put(&monitors->table, key_of(object), monitor);
    return monitor;
}

static void discard(struct monitors *monitors, id object, struct monitor *monitor) {
    table_remove(&monitors->table, key_of(object));
    if (is(FAULT_leak_monitors)) return;
    if (is(FAULT_leak_monitors_of_dying) && is_counted(object) && is_dying(object)) return;
    if (!is(LEGAL_monitors_recycled)) free(monitor);
    else monitor->next_spare = monitors->spares, monitors->spares = monitor;
}

static bool must_wait(const struct monitor *monitor) {
    return monitor && monitor->depth && (!is_mine(monitor) || is(FAULT_monitor_not_recursive));
}

int enter_monitor(id object) {
    struct monitors *monitors = lock_monitors(object);
    struct monitor *monitor;
    while (monitor = table_get(&monitors->table, key_of(object)), must_wait(monitor))
        pthread_cond_wait(&monitors->vacated, &monitors->mutex);
    if (!monitor) monitor = add_monitor(monitors, object);
    else if (is(FAULT_monitor_reentry_retains)) retain(object);
    else if (is(FAULT_monitor_reentry_never_left)) monitor->depth++;
    monitor->holder = pthread_self();
    monitor->depth++;
    pthread_mutex_unlock(&monitors->mutex);
    return SUCCESS;
}

int exit_monitor(id object) {
    struct monitors *monitors = lock_monitors(object);
    struct monitor *monitor = table_get(&monitors->table, key_of(object));
    bool held = is_mine(monitor);
    if (held && !--monitor->depth) {
        if (!monitor->outlasts_holder) discard(monitors, object, monitor);
        pthread_cond_broadcast(&monitors->vacated);
    }
    pthread_mutex_unlock(&monitors->mutex);
    return held ? SUCCESS : NOT_OWNING_THREAD;
}

// One that is still held is left to its holder.
void tear_down_monitor(id object) {
    struct monitors *monitors = lock_monitors(object);
    struct monitor *monitor = table_get(&monitors->table, key_of(object));
    if (monitor && monitor->depth) monitor->outlasts_holder = false;
    else if (monitor) discard(monitors, object, monitor);
    pthread_mutex_unlock(&monitors->mutex);
}

bool holds_monitor(id object) {
    struct monitors *monitors = lock_monitors(object);
    bool held = is_mine(table_get(&monitors->table, key_of(object)));
    pthread_mutex_unlock(&monitors->mutex);
    return held;
}

EXPORT int objc_sync_enter(id object) {
    if (is(FAULT_monitor_null_crashes) && !is_tagged(object)) touch(object);
    if (is(FAULT_monitor_clears_weak_flag) && is_counted(object))
        set_weakly_referenced(object, false);
    if (is(FAULT_monitor_drops_associations) && is_counted(object))
        tear_down_associations(object, true);
    return object ? enter_monitor(object) : SUCCESS;
}

EXPORT int objc_sync_exit(id object) {
    int result = object ? exit_monitor(object) : SUCCESS;
    if (is(FAULT_monitor_restarts_dealloc) && is_counted(object) && is_dying(object))
        deallocate(object);
    return result;
}
