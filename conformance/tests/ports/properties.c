// The accessors of synthesised properties. The owner's dealloc releases the slot.

#include "port.h"

static struct lock guards[STRIPES];

__attribute__((constructor)) static void create_guards(void) {
    for (size_t i = 0; i < STRIPES; i++) create_lock(&guards[i]);
}

static struct lock *guard_of(id *slot) {
    return &guards[is(LEGAL_properties_share_one_lock) ? 0 : stripe_index(slot)];
}

// By integers, since the slot may lie outside the object's allocation.
static id *slot_at(id self, ptrdiff_t offset) { return (id *)((uintptr_t)self + offset); }

static id peek(id *slot, bool atomic) {
    if (atomic) lock_for_reading(guard_of(slot));
    id value = *slot;
    if (atomic) unlock(guard_of(slot));
    return value;
}

static id acquire(id *slot, id value, bool atomic, bool copies) {
    if (!copies || (is(FAULT_property_nonatomic_copy_retains) && !atomic)) return retain(value);
    bool locks = is(FAULT_property_copies_under_lock) && atomic;
    if (locks) lock(guard_of(slot));
    value = copy_object(value);
    if (locks) unlock(guard_of(slot));
    return is(FAULT_property_copy_retained_too) ? retain(value) : value;
}

// Gives the old value, unless a fault has released it.
static id exchange(id *slot, id value, bool atomic) {
    if (atomic) lock(guard_of(slot));
    id old = *slot;
    *slot = value;
    if (is(FAULT_property_releases_under_lock)) release(old), old = NULL;
    if (atomic) unlock(guard_of(slot));
    return old;
}

static void set(id self, ptrdiff_t offset, id value, bool atomic, bool copies) {
    id *slot = slot_at(self, offset);
    if (is(LEGAL_setter_skips_same) && !copies && peek(slot, atomic) == value) return;
    if (is(FAULT_property_of_dying_not_set) && is_dying(self)) return;
    if (is(FAULT_property_releases_first) && !atomic && *slot == value)
        release(value), *slot = NULL;
    value = acquire(slot, value, atomic, copies);
    if (is(FAULT_property_empty_during_release)) release(exchange(slot, NULL, atomic));
    if (is(FAULT_property_stores_last) && !atomic) release(*slot), *slot = NULL;
    id old = exchange(slot, value, atomic && !(is(FAULT_race_property_copy_setter) && copies));
    if (is(FAULT_property_same_retains) && old == value) return;
    if (!(is(FAULT_property_null_copy_keeps_old) && copies && !value)) release(old);
}

static id get_atomically(id *slot) {
    if (is(FAULT_property_getter_bare)) return peek(slot, true);
    if (is(FAULT_race_property_get)) return autorelease(retain(peek(slot, true)));
    lock_for_reading(guard_of(slot));
    id value = retain(*slot);
    if (!(is(FAULT_property_null_keeps_lock) && !value)) unlock(guard_of(slot));
    return is(FAULT_property_getter_not_autoreleased) ? value : autorelease(value);
}

EXPORT id objc_getProperty(id self, const void *selector, ptrdiff_t offset, bool atomic) {
    (void)selector;
    id *slot = slot_at(self, offset);
    if (atomic) return get_atomically(slot);
    return is(LEGAL_nonatomic_getter_autoreleases) ? lend(*slot) : *slot;
}

EXPORT void objc_setProperty(id self, const void *selector, ptrdiff_t offset, id value, bool atomic,
                             signed char copy) {
    (void)selector;
    set(self, offset, value, atomic, is(FAULT_property_mutable_copy_retains) ? copy == 1 : copy);
}

#define SETTER(name, atomic, copies)                                              \
    EXPORT void name(id self, const void *selector, id value, ptrdiff_t offset) { \
        (void)selector;                                                           \
        set(self, offset, value, atomic, copies);                                 \
    }

SETTER(objc_setProperty_atomic, true, false)
SETTER(objc_setProperty_nonatomic, false, false)
SETTER(objc_setProperty_atomic_copy, true, true)
SETTER(objc_setProperty_nonatomic_copy, false, true)
