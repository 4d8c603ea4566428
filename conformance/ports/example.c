/*
 * A complete C port, written to be read rather than to be fast.
 *
 *     cc -shared -fPIC -pthread -I../include example.c -o libexample.so
 *     arcspec check libexample.so
 *
 * It never hands off a return value, which is legal. The suite reports that as a difference.
 */
#include "arc_port.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static void *must(void *memory) {
    if (!memory) abort();
    return memory;
}

/* Objects and counts */

/* What a weak variable holds. It outlives its object, until the last variable lets go. */
struct anchor {
    struct object *object;
    size_t variables;
};

struct object {
    atomic_size_t count; /* zero from the start of deallocation */
    struct anchor *anchor;
    arc_port_callback on_dealloc;
    void *context;
};

/* Guards every weak variable and anchor, and each object's link to its anchor. */
static pthread_mutex_t weak_lock = PTHREAD_MUTEX_INITIALIZER;

void *arc_port_new(arc_port_callback on_dealloc, void *context) {
    struct object *object = must(malloc(sizeof *object));
    *object = (struct object){1, NULL, on_dealloc, context};
    return object;
}

/* Returns the count as it was. A dying object's count stays at zero. */
static size_t adjust(struct object *object, int change) {
    size_t count = atomic_load(&object->count);
    while (count && !atomic_compare_exchange_weak(&object->count, &count, count + change)) {}
    return count;
}

void *objc_retain(void *object) {
    if (object) adjust(object, +1);
    return object;
}

void objc_release(void *value) {
    struct object *object = value;
    if (!object || adjust(object, -1) != 1) return;
    object->on_dealloc(object, object->context);
    pthread_mutex_lock(&weak_lock);
    if (object->anchor) object->anchor->object = NULL;
    pthread_mutex_unlock(&weak_lock);
    free(object);
}

void objc_storeStrong(void **variable, void *object) {
    void *old = *variable;
    *variable = objc_retain(object);
    objc_release(old);
}

/* Pools: a list of entries for each thread. A token is the entry that was newest at the push. */

struct entry {
    void *object;
    struct entry *older;
};

static _Thread_local struct entry *newest;
static pthread_key_t exit_key;

void *objc_autoreleasePoolPush(void) { return newest; }

void objc_autoreleasePoolPop(void *token) {
    /* A release may add entries, so look at the list afresh each time. */
    while (newest != token) {
        struct entry entry = *newest;
        free(newest);
        newest = entry.older;
        objc_release(entry.object);
    }
}

static void exit_thread(void *unused) {
    (void)unused;
    objc_autoreleasePoolPop(NULL);
}

__attribute__((constructor)) static void start(void) {
    if (pthread_key_create(&exit_key, exit_thread)) abort();
}

void *objc_autorelease(void *object) {
    if (!object) return NULL;
    if (!newest) pthread_setspecific(exit_key, &exit_key);
    struct entry *entry = must(malloc(sizeof *entry));
    *entry = (struct entry){object, newest};
    newest = entry;
    return object;
}

void *objc_retainAutorelease(void *object) { return objc_autorelease(objc_retain(object)); }
void *objc_autoreleaseReturnValue(void *object) { return objc_autorelease(object); }
void *objc_retainAutoreleaseReturnValue(void *object) { return objc_retainAutorelease(object); }

/*
 * A claim may skip its retain only for the return made at its own call site. Finding its object
 * in the pool is not enough: an earlier caller may be relying on that entry until the pop.
 */
void *objc_retainAutoreleasedReturnValue(void *object) { return objc_retain(object); }
void *objc_claimAutoreleasedReturnValue(void *object) { return objc_retain(object); }
void *objc_unsafeClaimAutoreleasedReturnValue(void *object) { return object; }

/* Weak references */

void *objc_storeWeak(void **variable, void *value) {
    struct object *object = value;
    pthread_mutex_lock(&weak_lock);
    if (object && !atomic_load(&object->count)) object = NULL;
    if (object) {
        if (!object->anchor) {
            object->anchor = must(malloc(sizeof *object->anchor));
            *object->anchor = (struct anchor){object, 0};
        }
        object->anchor->variables++;
    }
    struct anchor *old = *variable;
    if (old && --old->variables == 0) {
        if (old->object) old->object->anchor = NULL;
        free(old);
    }
    *variable = object ? object->anchor : NULL;
    pthread_mutex_unlock(&weak_lock);
    return object;
}

void *objc_loadWeakRetained(void **variable) {
    /* While the lock is held, a dying object cannot be freed. */
    pthread_mutex_lock(&weak_lock);
    struct anchor *anchor = *variable;
    struct object *object = anchor ? anchor->object : NULL;
    if (object && !adjust(object, +1)) object = NULL;
    pthread_mutex_unlock(&weak_lock);
    return object;
}

void *objc_initWeak(void **variable, void *object) {
    *variable = NULL;
    return objc_storeWeak(variable, object);
}

void objc_copyWeak(void **destination, void **source) {
    objc_release(objc_initWeak(destination, objc_loadWeakRetained(source)));
}

void *objc_loadWeak(void **variable) { return objc_autorelease(objc_loadWeakRetained(variable)); }
void objc_moveWeak(void **destination, void **source) { objc_copyWeak(destination, source); }
void objc_destroyWeak(void **variable) { objc_storeWeak(variable, NULL); }
