// The accessors of synthesised properties. The owner's dealloc releases the slot.

#include "port.h"

static struct lock guards[STRIPES];

__attribute__((constructor)) static void create_guards(void) {
    for (size_t i = 0; i < STRIPES; i++) create_lock(&guards[i]);
}

static struct lock *guard_of(id *slot) { return &guards[stripe_index(slot)]; }

// By integers, since the slot may lie outside the object's allocation.
static id *slot_at(id self, ptrdiff_t offset) { return (id *)((uintptr_t)self + offset); }

static void set(id self, ptrdiff_t offset, id value, bool atomic, bool copies) {
    id *slot = slot_at(self, offset);
    value = copies ? copy_object(value) : retain(value);
    if (atomic) lock(guard_of(slot));
    id old = *slot;
    *slot = value;
    if (atomic) unlock(guard_of(slot));
    release(old);
}

EXPORT id objc_getProperty(id self, const void *selector, ptrdiff_t offset, bool atomic) {
    (void)selector;
    id *slot = slot_at(self, offset);
    if (!atomic) return *slot;
    lock_for_reading(guard_of(slot));
    id value = retain(*slot);
    unlock(guard_of(slot));
    return autorelease(value);
}

EXPORT void objc_setProperty(id self, const void *selector, ptrdiff_t offset, id value, bool atomic,
                             signed char copy) {
    (void)selector;
    set(self, offset, value, atomic, copy);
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
