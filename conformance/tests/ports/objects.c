// Objects and their counts.

#include "port.h"

// The state is a count and four flags. The count goes on during dealloc, from zero.
#define DYING (UINT64_C(1) << 63)
#define WEAKLY_REFERENCED (UINT64_C(1) << 62)
#define IMMORTAL (UINT64_C(1) << 61)
#define BATCHED (UINT64_C(1) << 60) // Only for FAULT_batch_load_resurrects.
#define COUNT (BATCHED - 1)

struct object {
    _Atomic uint64_t state; // First, as in real runtimes, so free overwrites it.
    callback on_dealloc, on_release;
    void *context;
    const void *home; // Identifies the thread that made it.
    id attached;
};

static _Thread_local unsigned running_deallocs;

// Padding keeps free from overwriting the state, so a freed object still looks dying.
static size_t padding(void) { return is(FAULT_zeroing_left_to_loads) ? 32 : 0; }

static id new_object(uint64_t flags, callback on_dealloc, callback on_release, void *context) {
    id object = (id)((char *)reallocate(NULL, padding() + sizeof *object) + padding());
    *object = (struct object){flags | 1, on_dealloc, on_release, context, &running_deallocs, NULL};
    return object;
}

bool is_immortal(id object) { return object->state & IMMORTAL; }

bool is_dying(id object) { return object->state & DYING; }

void set_weakly_referenced(id object, bool referenced) {
    if (referenced) object->state |= WEAKLY_REFERENCED;
    else object->state &= ~WEAKLY_REFERENCED;
}

static bool must_zero(id object) {
    if (is(FAULT_no_zeroing_in_nested_drain) && running_deallocs && this_thread()->drains)
        return false;
    return object->state & WEAKLY_REFERENCED;
}

// Zeroing after dealloc would hide a store that came too late, if dealloc waited for that store.
static bool zeroes_before_dealloc(void) {
    return is(LEGAL_zero_before_dealloc) || is(FAULT_race_store_misses_last_release);
}

static void release_attached(id owner) {
    id value = owner->attached;
    owner->attached = NULL;
    release(value);
}

void run_dealloc(id object) {
    if (is(FAULT_attached_goes_before_dealloc)) release_attached(object);
    if (is(FAULT_batch_load_resurrects)) object->state &= ~BATCHED;
    if (zeroes_before_dealloc() && must_zero(object)) zero_weak_variables(object);
    bool skipped = is(FAULT_third_dealloc_skipped) && running_deallocs == 2;
    running_deallocs++;
    if (object->on_dealloc && !skipped) object->on_dealloc(object, object->context);
    running_deallocs--;
}

void free_object(id object) { retire((char *)object - padding(), sizeof *object); }

void dispose(id object) {
    if (!(is(FAULT_attached_outlives_pooled_owner) && this_thread()->drains)) release_attached(object);
    if (!zeroes_before_dealloc() && must_zero(object)) zero_weak_variables(object);
    if (is(FAULT_leak_weak_targets) && (object->state & WEAKLY_REFERENCED)) return;
    if (is(FAULT_leak_nested_objects) && running_deallocs) return;
    free_object(object);
}

static void deallocate(id object) {
    if (is(FAULT_foreign_release_never_deallocs) && object->home != &running_deallocs) return;
    run_dealloc(object);
    dispose(object);
}

static uint64_t incremented(uint64_t state) {
    uint64_t count = state & COUNT;
    if (is(FAULT_count_wraps_8_bits) && count == 1 << 8) return state - count + 1;
    if (is(FAULT_count_wraps_16_bits) && count == 1 << 16) return state - count + 1;
    if (is(FAULT_count_sticks_16_bits) && count == 1 << 16) return state;
    if (is(FAULT_big_count_clears_weak_flag) && count == 1 << 8) state &= ~WEAKLY_REFERENCED;
    return state + 1;
}

static uint64_t decremented(uint64_t state) {
    uint64_t count = state & COUNT;
    if (is(FAULT_count_sticks_16_bits) && count == 1 << 16) return state;
    if (is(FAULT_count_borrow_loses_one) && count == 1 << 8) return state - 2;
    if (count == 0 && is(LEGAL_over_release_aborts)) die("over-release during dealloc");
    if (count == 0) return state;
    return count == 1 ? (state - 1) | DYING : state - 1;
}

// A compare-and-swap or, if `racy`, a plain store.
static bool replace_state(id object, uint64_t *old, uint64_t new, bool racy) {
    if (is(FAULT_race_big_count) && (*old & COUNT) > UINT8_MAX) racy = true;
    if (!racy) return atomic_compare_exchange_weak(&object->state, old, new);
    atomic_store_explicit(&object->state, new, memory_order_release);
    return true;
}

id retain_racy_if(id object, bool racy) {
    if (is(FAULT_retain_tagged_returns_null) && is_tagged(object)) return NULL;
    if (!is_counted(object)) return object;
    uint64_t old = object->state;
    if (is(FAULT_retain_dying_returns_null) && (old & DYING)) return NULL;
    while (!replace_state(object, &old, incremented(old), racy || is(FAULT_race_retain))) {}
    return object;
}

id retain(id object) { return retain_racy_if(object, false); }

bool retain_unless_dying(id object) {
    uint64_t old = object->state;
    if (old & IMMORTAL) return true;
    if (old & BATCHED) {
        object->state = (old & ~(BATCHED | DYING)) + 1;
        return true;
    }
    do {
        if ((old & DYING) || !(old & COUNT)) return false;
    } while (!replace_state(object, &old, incremented(old), false));
    return true;
}

// Says whether this was the last reference.
static bool decrement(id object, bool racy) {
    if (is(FAULT_race_release_rereads) && !is_dying(object)) {
        object->state--;
        if (object->state & COUNT) return false;
        object->state |= DYING;
        return true;
    }
    uint64_t old = object->state;
    while (!replace_state(object, &old, decremented(old), racy || is(FAULT_race_release))) {}
    if (is(FAULT_race_release_reads_freed) && (old & COUNT) > 1)
        (void)*(const void *volatile *)&object->home;
    return (old & COUNT) == 1 && (!(old & DYING) || is(FAULT_dealloc_reentered));
}

void release_untraced(id object) {
    if (decrement(object, false)) deallocate(object);
}

static void trace_release(id object) {
    if (object->on_release && !is_dying(object)) object->on_release(object, object->context);
}

static void release_racy_if(id object, bool racy) {
    if (!is_counted(object)) return;
    trace_release(object);
    if (decrement(object, racy)) deallocate(object);
}

void release(id object) { release_racy_if(object, false); }

bool release_without_dealloc(id object) {
    if (!is_counted(object)) return false;
    trace_release(object);
    if (!decrement(object, false)) return false;
    if (is(FAULT_batch_load_resurrects)) object->state |= BATCHED;
    return true;
}

EXPORT id objc_retain(id object) { return retain(object); }

EXPORT void objc_release(id object) {
    if (is(FAULT_release_null_crashes) && !is_tagged(object) && is_immortal(object)) return;
    release(object);
}

EXPORT void objc_storeStrong(id *variable, id object) {
    id old = *variable;
    if (is(FAULT_store_strong_releases_first)) release(old), old = NULL;
    retain(object);
    if (is(FAULT_store_strong_stores_last)) release(old), old = NULL;
    *variable = object;
    if (is(FAULT_store_strong_null_keeps_old) && !object) return;
    if (is(FAULT_store_strong_same_retains) && old == object) return;
    release_racy_if(old, is(FAULT_race_store_strong_release));
}

EXPORT void objc_setAssociatedObject(id owner, const void *key, id value, uintptr_t policy) {
    (void)key, (void)policy;
    id old = owner->attached;
    owner->attached = retain(value);
    if (!(is(FAULT_attach_same_retains) && old == value)) release(old);
}

EXPORT void *arc_port_new(callback on_dealloc, void *context) {
    return new_object(0, on_dealloc, NULL, context);
}

EXPORT void *arc_port_new_traced(callback on_dealloc, callback on_release, void *context) {
    return new_object(0, on_dealloc, on_release, context);
}

// Each call makes another object, which is never freed.
EXPORT void *arc_port_new_immortal(callback on_dealloc, void *context) {
    return new_object(IMMORTAL, on_dealloc, NULL, context);
}

EXPORT void *arc_port_tagged(uintptr_t payload) { return (void *)(payload << 1 | 1); }

// Zero for null and during dealloc; SIZE_MAX for tagged pointers and immortal objects.
EXPORT size_t arc_port_retain_count(void *pointer) {
    id object = pointer;
    if (!is_counted(object)) return object ? SIZE_MAX : 0;
    uint64_t state = object->state;
    return state & DYING ? 0 : state & COUNT;
}
