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
