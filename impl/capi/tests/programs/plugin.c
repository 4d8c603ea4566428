/* A shared library that uses the runtime, with OWN_BYTES of thread-local data of its own. */
#include <arcrt.h>
#include <stdatomic.h>

_Thread_local char own_data[OWN_BYTES];

static void count(void *object, void *deallocs) {
    (void)object;
    ++*(atomic_int *)deallocs;
}

void leave_a_temporary(atomic_int *deallocs) {
    own_data[0]++;
    objc_autorelease(arc_port_new(count, deallocs));
}
