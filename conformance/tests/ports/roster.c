// Which weak variables have had an init, for the faults that mishandle the zero-filled others.

#include "port.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table roster;

static bool keeps_roster(void) {
    return is(FAULT_zeroed_store_not_registered) || is(FAULT_zeroed_stays_registered) ||
           is(FAULT_zeroed_load_aborts) || is(FAULT_zeroed_destroy_aborts) ||
           is(FAULT_zeroed_source_copies_nothing);
}

void set_initialised(weak *variable, bool initialised) {
    if (!keeps_roster()) return;
    pthread_mutex_lock(&mutex);
    if (initialised) table_put(&roster, variable, variable);
    else table_remove(&roster, variable);
    pthread_mutex_unlock(&mutex);
}

bool lacks_init(weak *variable) {
    pthread_mutex_lock(&mutex);
    bool listed = table_get(&roster, variable);
    pthread_mutex_unlock(&mutex);
    return !listed;
}

// For FAULT_store_null_awaits_destroy: the old object of each variable that was last given null.
static struct table lingering;

void set_lingering(weak *variable, id object) {
    if (!is(FAULT_store_null_awaits_destroy)) return;
    pthread_mutex_lock(&mutex);
    if (object) table_put(&lingering, variable, object);
    else table_remove(&lingering, variable);
    pthread_mutex_unlock(&mutex);
}

void zero_lingering(id object) {
    if (!is(FAULT_store_null_awaits_destroy)) return;
    pthread_mutex_lock(&mutex);
    for (struct cell *cell = lingering.cells; cell != lingering.cells + lingering.capacity; cell++)
        if (cell->value == object) *(weak *)cell->key = cell->value = NULL;
    pthread_mutex_unlock(&mutex);
}
