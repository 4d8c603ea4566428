/* libarcrt: Clang's ARC entry points, with no classes and no messages.
 *
 * An object is NULL, a tagged pointer, a block, or the result of an arc_port_new call. The entry
 * points follow "Runtime support" in Clang's Automatic Reference Counting document, and its Block
 * Implementation Specification. Callbacks and the helpers of blocks may call any of them, and must
 * return: no exception, longjmp or thread exit may leave one. */
#ifndef ARCRT_H
#define ARCRT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Objects. Any callback may be NULL. */

typedef void (*arc_port_callback)(void *object, void *context);

/* A new object at +1. on_dealloc runs where -dealloc would. */
void *arc_port_new(arc_port_callback on_dealloc, void *context);
/* The same, and on_release runs just before each release of the live object. */
void *arc_port_new_traced(arc_port_callback on_dealloc, arc_port_callback on_release,
                          void *context);
/* A new object that ignores retain and release, so on_dealloc never runs. */
void *arc_port_new_immortal(arc_port_callback on_dealloc, void *context);
/* A tagged pointer that carries the low 63 bits of payload. */
void *arc_port_tagged(uintptr_t payload);
/* 0 for NULL and during dealloc; SIZE_MAX for a tagged pointer, an immortal object, and a stack
 * or global block. */
size_t arc_port_retain_count(void *object);
/* Bytes of objects, weak entries and pages in use, with what other live threads have cached. */
size_t arc_port_memory_in_use(void);

enum {
    ARC_PORT_COPY = 1,  /* the copy policies and the copying setters work */
    ARC_PORT_BLOCKS = 2 /* blocks work */
};

/* The optional features that this runtime has. */
unsigned arc_port_options(void);

/* Under ARC the compiler makes these calls itself, with types of its own. */
#ifndef __OBJC__

/* Counts. */

void *objc_retain(void *object);
void objc_release(void *object);
/* The same as _Block_copy. */
void *objc_retainBlock(void *block);
void objc_storeStrong(void **variable, void *object);

/* Pools. Popping anything but an open pool of this thread prints the cause and aborts. */

void *objc_autoreleasePoolPush(void);
void objc_autoreleasePoolPop(void *token);
void *objc_autorelease(void *object);
void *objc_retainAutorelease(void *object);

/* The return-value handshake. On x86-64 and aarch64, a claim takes the returned reference if it
 * directly follows the call that returned the object, as in compiled ARC code. Any other return
 * is an autorelease, any other claim a retain, and any other unsafe claim does nothing. */

void *objc_autoreleaseReturnValue(void *object);
void *objc_retainAutoreleaseReturnValue(void *object);
void *objc_retainAutoreleasedReturnValue(void *object);
/* The same, for callers on aarch64 that put no marker instruction before it. */
void *objc_claimAutoreleasedReturnValue(void *object);
void *objc_unsafeClaimAutoreleasedReturnValue(void *object);

/* Weak references. Storing an object whose dealloc has begun stores NULL, in both forms. */

void *objc_initWeak(void **variable, void *object);
void *objc_initWeakOrNil(void **variable, void *object);
void *objc_storeWeak(void **variable, void *object);
void *objc_storeWeakOrNil(void **variable, void *object);
void *objc_loadWeak(void **variable);
void *objc_loadWeakRetained(void **variable);
void objc_copyWeak(void **destination, void **source);
void objc_moveWeak(void **destination, void **source);
void objc_destroyWeak(void **variable);

/* Properties. The slot lies offset bytes from self, and the selector is ignored. A setter retains
 * or copies the value, stores it, and releases the old one. An atomic getter retains and
 * autoreleases, and a nonatomic one only reads. */

void *objc_getProperty(void *self, const void *selector, ptrdiff_t offset, bool atomic);
void objc_setProperty(void *self, const void *selector, ptrdiff_t offset, void *value, bool atomic,
                      signed char copy);
void objc_setProperty_atomic(void *self, const void *selector, void *value, ptrdiff_t offset);
void objc_setProperty_nonatomic(void *self, const void *selector, void *value, ptrdiff_t offset);
void objc_setProperty_atomic_copy(void *self, const void *selector, void *value, ptrdiff_t offset);
void objc_setProperty_nonatomic_copy(void *self, const void *selector, void *value,
                                     ptrdiff_t offset);

#endif

/* Blocks. A heap block is an object. Stack and global blocks ignore retain and release. */

extern void *_NSConcreteStackBlock[32];
extern void *_NSConcreteGlobalBlock[32];

/* Copies a stack block to the heap, and retains anything else. */
void *_Block_copy(const void *block);
/* The same as objc_release. */
void _Block_release(const void *block);
/* For the helpers that the compiler writes. */
void _Block_object_assign(void *field, const void *value, const int flags);
void _Block_object_dispose(const void *value, const int flags);

/* The calls below are also made by hand from Objective-C. */
#ifdef __OBJC__
typedef id arc_port_id;
#else
typedef void *arc_port_id;
#endif

/* Associations. Keys are only compared. A get under an atomic policy retains and autoreleases. */

enum {
    OBJC_ASSOCIATION_ASSIGN = 0,
    OBJC_ASSOCIATION_RETAIN_NONATOMIC = 1,
    OBJC_ASSOCIATION_COPY_NONATOMIC = 3,
    OBJC_ASSOCIATION_RETAIN = 01401,
    OBJC_ASSOCIATION_COPY = 01403
};

/* A NULL value removes the key. */
void objc_setAssociatedObject(arc_port_id owner, const void *key, arc_port_id value,
                              uintptr_t policy);
arc_port_id objc_getAssociatedObject(arc_port_id owner, const void *key);
/* Takes every key out, then releases the owned values in ascending order of key. */
void objc_removeAssociatedObjects(arc_port_id owner);

/* A recursive lock for each object. Both give 0, but an exit by a thread that does not hold the
 * lock gives -1. NULL has no lock. */

int objc_sync_enter(arc_port_id object);
int objc_sync_exit(arc_port_id object);

/* Writes this thread's pages, pools and entries to standard error. */
void _objc_autoreleasePoolPrint(void);

/* A run loop's pool observers, for any event loop to call. Loops nest. */

enum {
    ARC_RUN_LOOP_ENTRY = 1,           /* pushes a pool */
    ARC_RUN_LOOP_BEFORE_WAITING = 32, /* pops it and pushes another */
    ARC_RUN_LOOP_EXIT = 128           /* pops it */
};

/* Any other activity is ignored. */
void arc_port_run_loop(unsigned activity);

#ifdef __cplusplus
}
#endif

#endif
