/*
 * What a shared library adds to its ARC entry points so that `arcspec check` can check it.
 *
 * Only arc_port_new and objc_release are required. The suite looks for every other entry point
 * of Clang's "Runtime support" section, and for every hook below. It lists the rules that need a
 * missing one as skipped, and refuses a family of entry points that is only partly there.
 *
 * Any thread may call any of these, and threads may call them at the same time. A callback may
 * call the entry points again, so hold no lock while it runs.
 */
#ifndef ARC_PORT_H
#define ARC_PORT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `context` is what the constructor was given. It is not an address: do not follow it. */
typedef void (*arc_port_callback)(void *object, void *context);

/*
 * Required. A new object at +1. Call on_dealloc where -dealloc would run: after the last release,
 * on that thread, while the object's memory is still valid.
 */
void *arc_port_new(arc_port_callback on_dealloc, void *context);

/*
 * Like arc_port_new, and on_release is called just before each release of the object takes
 * effect, whether it comes from objc_release or from a pool. This shows the suite the order of
 * all releases, and not only of the last ones.
 */
void *arc_port_new_traced(arc_port_callback on_dealloc, arc_port_callback on_release,
                          void *context);

/* An object that ignores retain and release. A call of on_dealloc is reported as a fault. */
void *arc_port_new_immortal(arc_port_callback on_dealloc, void *context);

/* A tagged pointer, never null. Payloads that differ in their low bits give different pointers. */
void *arc_port_tagged(uintptr_t payload);

/* The count of a live, mortal object. It is compared only with reference behaviour. */
size_t arc_port_retain_count(void *object);

/*
 * The bytes in use that did not come from malloc, which the leak check adds to malloc's heap. A
 * library with an allocator of its own needs it, or no leak there is seen. Count blocks in use and
 * not mappings: a figure that grows in large steps looks flat between them.
 */
size_t arc_port_memory_in_use(void);

/*
 * If the library exports these as an Objective-C runtime does, they are checked too:
 *
 * - objc_setAssociatedObject. Release a value when it is replaced, or after its owner's on_dealloc.
 *   With nothing more, the suite uses one key, mortal owners, and policy 1, which retains.
 * - objc_getAssociatedObject and objc_removeAssociatedObjects. A key may be an unmapped address.
 * - objc_getProperty and objc_setProperty, and then objc_setProperty_atomic, _nonatomic,
 *   _atomic_copy and _nonatomic_copy. The offset leads outside the object, and _cmd is null.
 * - objc_sync_enter and objc_sync_exit.
 *
 * An object may be given to them from its own on_dealloc.
 */

enum {
    /* The policies and setters that copy work on these objects, by retaining them. */
    ARC_PORT_COPIES_VALUES = 1,
    /* It has Clang's block ABI, and a heap block is an object to every entry point. */
    ARC_PORT_HAS_BLOCKS = 2
};

/* What no symbol can tell, as a sum of those. */
unsigned arc_port_options(void);

/* The moments at which a run loop's pool observers act. The values are CFRunLoopActivity's. */
enum {
    ARC_PORT_ENTRY = 1,           /* push a pool */
    ARC_PORT_BEFORE_WAITING = 32, /* pop it, and push another */
    ARC_PORT_EXIT = 128           /* pop it */
};

/* Runs the pool observers of this thread's run loop for one of those activities. Loops nest. */
void arc_port_run_loop(unsigned activity);

#ifdef __cplusplus
}
#endif

#endif
