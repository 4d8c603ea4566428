// Which weak variables refer to each object.
//
// A variable holds its object's address, and the object's entry lists the variable. With side
// records it holds the address of a record that all the object's variables share, plus RECORD_TAG.
// Either way, tagged pointers and immortal objects are held directly and are not registered.

#include "port.h"

enum { INLINE_REFERRERS = 4, RECORD_TAG = 2 };

struct referrers {
    weak *inline_slots[INLINE_REFERRERS];
    struct table spill; // Replaces the inline slots once it has cells.
};

struct record {
    id object; // Null once it has died.
    size_t variables;
};

static struct stripe stripes[STRIPES];

__attribute__((constructor)) static void create_stripes(void) {
    for (size_t i = 0; i < STRIPES; i++) {
        create_lock(&stripes[i].guard);
        stripes[i].entries.use = WEAK_TARGETS;
    }
}

static bool uses_records(void) { return is(LEGAL_opaque_weak) || is(FAULT_leak_weak_records); }

// A record cannot be read without a lock, so it cannot choose one: all records share a stripe.
struct stripe *stripe_of(const void *bits) {
    return &stripes[uses_records() ? 0 : stripe_index(bits)];
}

static struct table *entries_of(id object) { return &stripe_of(object)->entries; }

static struct record *record_in(void *bits) {
    bool is_record = uses_records() && ((uintptr_t)bits & 3) == RECORD_TAG;
    return is_record ? (struct record *)((char *)bits - RECORD_TAG) : NULL;
}

id target_of(void *bits) { return record_in(bits) ? record_in(bits)->object : bits; }

static void leave_record(struct record *record) {
    if (--record->variables) return;
    if (record->object) table_remove(entries_of(record->object), record->object);
    free(record);
}

bool is_dead_record(void *bits) { return record_in(bits) && !record_in(bits)->object; }

void drop_dead_record(weak *variable) {
    void *bits = *variable;
    if (!is_dead_record(bits)) return;
    *variable = NULL;
    leave_record(record_in(bits));
}

static void add_referrer(struct referrers *referrers, weak *variable) {
    if (!referrers->spill.cells) {
        for (size_t i = 0; i < INLINE_REFERRERS; i++) {
            if (referrers->inline_slots[i]) continue;
            referrers->inline_slots[i] = variable;
            return;
        }
        referrers->spill.use = SPILL_SET;
        for (size_t i = 0; i < INLINE_REFERRERS; i++) {
            if (!(is(FAULT_spill_loses_fourth) && i == 3))
                table_put(&referrers->spill, referrers->inline_slots[i], NULL);
            referrers->inline_slots[i] = NULL;
        }
        if (is(FAULT_fifth_referrer_dropped)) return;
    }
    table_put(&referrers->spill, variable, NULL);
}

// Says whether any referrer is left.
static bool remove_referrer(struct referrers *referrers, weak *variable) {
    if (!is(FAULT_spilled_stays_registered)) table_remove(&referrers->spill, variable);
    bool any_left = referrers->spill.count;
    for (size_t i = 0; i < INLINE_REFERRERS; i++) {
        if (referrers->inline_slots[i] == variable) referrers->inline_slots[i] = NULL;
        if (referrers->inline_slots[i]) any_left = true;
    }
    return any_left;
}

static void free_referrers(struct referrers *referrers) {
    if (is(FAULT_freed_referrers_read)) retire(referrers, sizeof *referrers);
    if (!is(FAULT_leak_spill_sets)) free(referrers->spill.cells);
    if (!is(FAULT_freed_referrers_read)) free(referrers);
}

static void *new_entry(size_t size) {
    if (!is(FAULT_fresh_referrer_slot)) return allocate(size);
    return allocate_except(size, offsetof(struct referrers, inline_slots[3]));
}

static void *entry_for(id object, size_t size) {
    void *entry = table_get(entries_of(object), object);
    if (!entry) table_put(entries_of(object), object, entry = new_entry(size));
    return entry;
}

bool refuses_weak_store(id object) {
    if (is(FAULT_ancestor_stored_weakly) && is_ancestor(object)) return false;
    if (is(FAULT_foreign_store_accepts_dying) && is_dying_elsewhere(object)) return false;
    return is_dying(object);
}

void *attach(weak *variable, id object) {
    if (!is_counted(object)) return object;
    if (is(FAULT_block_weak_not_registered) && block_kind(object)) return object;
    set_weakly_referenced(object, true);
    // A last release that came before the flag may never look for this variable.
    if (!is(FAULT_race_store_misses_last_release) && refuses_weak_store(object)) return NULL;
    if (!uses_records()) {
        add_referrer(entry_for(object, sizeof(struct referrers)), variable);
        return object;
    }
    struct record *record = entry_for(object, sizeof *record);
    record->object = object;
    record->variables++;
    return (char *)record + RECORD_TAG;
}

void detach(weak *variable, void *bits) {
    struct record *record = record_in(bits);
    if (record && (record->object || !is(FAULT_leak_weak_records))) leave_record(record);
    if (record || !is_counted(bits)) return;

    id object = bits;
    struct referrers *referrers = table_get(entries_of(object), object);
    if (is(FAULT_unregister_clears_weak_flag)) set_weakly_referenced(object, false);
    if (!referrers || remove_referrer(referrers, variable)) return;
    table_remove(entries_of(object), object);
    if (!is(FAULT_leak_weak_entries)) free_referrers(referrers);
}

static void zero_referrers(struct referrers *referrers) {
    if (is(FAULT_zeroing_left_to_loads)) return;
    for (size_t i = 0; i < INLINE_REFERRERS; i++) {
        if (referrers->inline_slots[i]) *referrers->inline_slots[i] = NULL;
        else if (is(FAULT_zeroing_stops_at_hole)) break;
    }
    for (size_t i = 0; i < referrers->spill.capacity; i++) {
        weak *variable = referrers->spill.cells[i].key;
        if (variable) *variable = NULL;
    }
}

void zero_weak_variables(id object) {
    zero_lingering(object);
    struct stripe *stripe = stripe_of(object);
    lock(&stripe->guard);
    void *entry = table_get(&stripe->entries, object);
    if (entry && uses_records()) ((struct record *)entry)->object = NULL;
    else if (entry) zero_referrers(entry);
    if (entry && !is(FAULT_dead_entry_inherited)) {
        table_remove(&stripe->entries, object);
        if (!uses_records()) free_referrers(entry);
    }
    unlock(&stripe->guard);
}
