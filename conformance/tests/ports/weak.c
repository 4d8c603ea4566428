// The weak entry points and their locking.
//
// While a variable's stripe is locked its bits cannot change, and its object cannot be freed,
// because zeroing needs the same lock. Null has a stripe too, which orders stores into an empty
// variable.

#include "port.h"

#define GARBAGE ((void *)(uintptr_t)UINT64_C(0xa3a3a3a3a3a3a3a0))

static void unlock_stripe(void *bits) { unlock(&stripe_of(bits)->guard); }

// Locks the stripe of the variable's bits, and gives them.
static void *lock_variable_with(weak *variable, void (*take)(struct lock *)) {
    for (;;) {
        void *bits = *variable;
        take(&stripe_of(bits)->guard);
        if (*variable == bits) return bits;
        unlock_stripe(bits);
    }
}

static void *lock_variable(weak *variable) { return lock_variable_with(variable, lock); }

static void unlock_both(void *old, id new) {
    if (is(FAULT_race_store_unlocked)) return;
    unlock_stripe(old);
    if (stripe_of(new) != stripe_of(old)) unlock_stripe(new);
}

// Locks the stripes of the variable's bits and of its next object, and gives the bits.
static void *lock_both(weak *variable, id new) {
    for (;;) {
        void *old = *variable;
        if (is(FAULT_race_store_unlocked)) return old;
        struct stripe *first = stripe_of(old), *second = stripe_of(new);
        if (first > second && !is(FAULT_race_store_lock_order))
            first = stripe_of(new), second = stripe_of(old);
        lock(&first->guard);
        if (second != first || (is(FAULT_store_locks_stripe_twice) && old && new && old != new))
            lock(&second->guard);
        if (*variable == old || is(FAULT_race_store_no_recheck)) return old;
        unlock_both(old, new);
    }
}

static id unless_dying(id object) {
    return has_header(object) && refuses_weak_store(object) ? NULL : object;
}

// What a store of the object puts in its variable.
static id storable(id object) {
    if (is(FAULT_store_dying_aborts) && object != unless_dying(object))
        die("cannot form a weak reference to a deallocating object");
    if (is(FAULT_immortal_stored_as_null) && has_header(object) && is_immortal(object)) return NULL;
    return unless_dying(object);
}

// Points the variable at the object, and gives what it stored: the object may have begun to die
// since it was checked. The object's stripe is locked.
static id assign(weak *variable, id object) {
    void *bits = attach(variable, object);
    *variable = bits;
    return bits ? object : NULL;
}

static id store(weak *variable, id object) {
    id new = storable(object);
    if (is(FAULT_store_dying_keeps_old) && new != object) return NULL;
    void *old = lock_both(variable, new);
    set_lingering(variable, new ? NULL : old);
    if (!is(new ? FAULT_store_keeps_old_target : FAULT_store_null_stays_registered))
        detach(variable, old);
    id stored = is(FAULT_store_same_unregisters) && old == new ? new : assign(variable, new);
    unlock_both(old, new);
    if (is(FAULT_race_store_rereads_result)) return *variable;
    if (is(FAULT_store_returns_old) && old) return old;
    return is(FAULT_store_dying_returns_it) ? object : stored;
}

static id store_weak(weak *variable, id object) {
    if (is(FAULT_zeroed_store_not_registered) && lacks_init(variable)) {
        *variable = object = storable(object);
        return object;
    }
    if (!is(FAULT_zeroed_stays_registered)) set_initialised(variable, true);
    return is(FAULT_store_null_ignored) && !object ? NULL : store(variable, object);
}

static id initialise(weak *variable, id object) {
    lock(&stripe_of(object)->guard);
    id stored = assign(variable, object);
    unlock_stripe(object);
    return stored;
}

static id init_weak(weak *variable, id object) {
    set_initialised(variable, true);
    if (is(FAULT_init_reads_destination)) return store(variable, object);
    if (is(FAULT_init_null_writes_nothing) && !object) return NULL;
    if (is(FAULT_init_needs_double_alignment) && (uintptr_t)variable % (2 * sizeof(id)))
        die("misaligned weak variable");
    if (is(FAULT_init_clears_next_word)) variable[1] = NULL;
    id new = storable(object);
    if (is(FAULT_init_dying_writes_nothing) && new != object) return NULL;
    if (is(FAULT_init_not_registered)) return *variable = new;
    if (!(is(FAULT_init_trusts_equal_bits) && *variable == new)) new = initialise(variable, new);
    if (is(FAULT_init_returns_null)) return NULL;
    return is(FAULT_store_dying_returns_it) ? object : new;
}

static bool overlooks_dealloc(id object) {
    return is(FAULT_load_returns_dying) || (is(FAULT_ancestor_loaded) && is_ancestor(object)) ||
           (is(FAULT_foreign_load_returns_dying) && is_dying_elsewhere(object)) ||
           (is(FAULT_block_loaded_during_dispose) && block_kind(object));
}

static id retain_target(id object) {
    if (is(FAULT_load_tagged_crashes) ? !object : !has_header(object)) return object;
    if (overlooks_dealloc(object)) return retain(object);
    if (is(FAULT_race_load_check_then_retain)) return retain(unless_dying(object));
    return retain_unless_dying(object) ? object : NULL;
}

static id load_retained(weak *variable) {
    if (is(FAULT_zeroed_load_aborts) && lacks_init(variable)) die("load of an unknown variable");
    if (is(FAULT_race_load_unlocked)) return retain_target(*variable);
    void *bits = lock_variable_with(variable, lock_for_reading);
    while (is(FAULT_foreign_load_awaits_zeroing) && is_dying_elsewhere(bits)) {
        unlock_stripe(bits);
        sched_yield();
        bits = lock_variable(variable);
    }
    if (readers_share_locks() && is_dead_record(bits)) {
        // Dropping the record is a write.
        unlock_stripe(bits);
        bits = lock_variable(variable);
    }
    id object = retain_target(target_of(bits));
    drop_dead_record(variable);
    if (!(is(FAULT_load_dying_keeps_lock) && bits && !object)) unlock_stripe(bits);
    return object;
}

// The stripe of the source's bits is locked.
static void copy_bits(weak *destination, void *bits) {
    id object = unless_dying(target_of(bits));
    if (is(FAULT_copy_null_writes_nothing) && !object) return;
    *destination = attach(destination, object);
}

static void copy_by_load(weak *destination, weak *source) {
    id object = load_retained(source);
    initialise(destination, object);
    if (is_counted(object)) release_untraced(object);
}

static void copy(weak *destination, weak *source) {
    set_initialised(destination, true);
    if (is(FAULT_zeroed_source_copies_nothing) && lacks_init(source)) return;
    if (is(FAULT_copy_reads_destination)) store(destination, NULL);
    if (is(LEGAL_copy_by_load)) copy_by_load(destination, source);
    else if (is(FAULT_copy_keeps_reference)) initialise(destination, load_retained(source));
    else if (is(FAULT_race_copy)) initialise(destination, unless_dying(*source));
    else if (is(FAULT_copy_not_registered)) *destination = *source;
    else {
        void *bits = lock_variable(source);
        copy_bits(destination, bits);
        unlock_stripe(bits);
    }
}

static void move(weak *destination, weak *source) {
    set_initialised(destination, true);
    if (is(FAULT_zeroed_source_copies_nothing) && lacks_init(source)) return;
    if (is(FAULT_move_reads_destination)) store(destination, NULL);
    void *bits = lock_variable(source);
    if (is(FAULT_move_not_registered)) *destination = bits;
    else copy_bits(destination, bits);
    if (!is(FAULT_move_source_stays_registered)) detach(source, bits);
    if (!is(FAULT_move_source_dangles)) *source = NULL;
    unlock_stripe(bits);
}

EXPORT id objc_initWeak(weak *variable, id object) { return init_weak(variable, object); }

EXPORT id objc_initWeakOrNil(weak *variable, id object) { return init_weak(variable, object); }

EXPORT id objc_storeWeak(weak *variable, id object) { return store_weak(variable, object); }

EXPORT id objc_storeWeakOrNil(weak *variable, id object) { return store_weak(variable, object); }

EXPORT id objc_loadWeakRetained(weak *variable) {
    id object = load_retained(variable);
    if (is(FAULT_load_not_retained)) release(object);
    return object;
}

EXPORT id objc_loadWeak(weak *variable) {
    id object = load_retained(variable);
    if (is(FAULT_load_weak_not_retained)) release(object);
    else if (!is(FAULT_load_weak_not_autoreleased)) autorelease(object);
    return object;
}

EXPORT void objc_copyWeak(weak *destination, weak *source) {
    (is(FAULT_copy_clears_source) ? move : copy)(destination, source);
}

EXPORT void objc_moveWeak(weak *destination, weak *source) {
    if (is(LEGAL_move_keeps_source)) copy(destination, source);
    else if (is(FAULT_race_move)) copy(destination, source), store(source, NULL);
    else move(destination, source);
}

EXPORT void objc_destroyWeak(weak *variable) {
    if (is(FAULT_zeroed_destroy_aborts) && lacks_init(variable)) die("end of an unknown variable");
    if (is(FAULT_zeroed_stays_registered) && lacks_init(variable)) return;
    set_initialised(variable, false);
    set_lingering(variable, NULL);
    void *bits = lock_variable(variable);
    bool ignored = is(FAULT_destroy_in_dealloc_ignored) && !unless_dying(bits);
    if (!ignored && !is(FAULT_destroy_stays_registered)) detach(variable, bits);
    *variable = is(LEGAL_destroy_leaves_garbage) ? GARBAGE : NULL;
    unlock_stripe(bits);
}
