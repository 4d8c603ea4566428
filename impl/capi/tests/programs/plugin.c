/* A shared library with its own copy of the static one. */
#include <arcrt.h>
#include <stdatomic.h>

static void count(void *object, void *deallocs) {
    (void)object;
    ++*(atomic_int *)deallocs;
}

void leave_a_temporary(atomic_int *deallocs) { objc_autorelease(arc_port_new(count, deallocs)); }
