// Associated objects.
//
// They live in a side table, because an owner may be read-only or tagged. An owner's flag says
// whether its teardown need look there.

#include "port.h"

// The bits of a policy.
enum { OWNS = 1, COPIES = 2, ATOMIC = 01400 };

struct association {
    const void *key;
    uintptr_t policy;
    id value;
};

// The associations of one owner.
struct keys {
    struct table table;
    struct association *of_null; // A table cannot hold that key.
};

static struct stripe stripes[STRIPES];

__attribute__((constructor)) static void create_stripes(void) {
    for (size_t i = 0; i < STRIPES; i++) create_lock(&stripes[i].guard);
}

static struct stripe *stripe_of_owner(id owner) { return &stripes[stripe_index(owner)]; }

static size_t count_keys(const struct keys *keys) { return keys->table.count + !!keys->of_null; }

static struct association *find(const struct keys *keys, const void *key) {
    if (!keys) return NULL;
    return key ? table_get(&keys->table, key) : keys->of_null;
}

// Null removes the key.
static void put(struct keys *keys, const void *key, struct association *association) {
    if (!key) keys->of_null = association;
    else if (association) table_put(&keys->table, (void *)key, association);
    else table_remove(&keys->table, key);
}

// Index zero is the null key's, and the rest are the table's cells.
static struct association *association_at(const struct keys *keys, size_t index) {
    return index ? keys->table.cells[index - 1].value : keys->of_null;
}

static void free_keys(struct keys *keys) {
    for (size_t i = 0; i <= keys->table.capacity; i++) free(association_at(keys, i));
    free(keys->table.cells);
    free(keys);
}

static const void *compared_part(const void *key) {
    if (is(FAULT_association_key_read) && key) touch(key);
    if (is(FAULT_association_key_32_bits)) return (void *)(uintptr_t)(uint32_t)(uintptr_t)key;
    return is(FAULT_association_key_aligned) ? (void *)((uintptr_t)key & ~(uintptr_t)7) : key;
}

// The owner's stripe is locked for the next five.

static struct keys *add_owner(struct stripe *stripe, id owner) {
    if (is(FAULT_race_association_first_key)) unlock(&stripe->guard);
    struct keys *keys = is(FAULT_fresh_null_key)
                            ? allocate_except(sizeof *keys, offsetof(struct keys, of_null))
                            : allocate(sizeof *keys);
    keys->table.use = ASSOCIATION_KEYS;
    if (is(FAULT_race_association_first_key)) lock(&stripe->guard);
    table_put(&stripe->entries, owner, keys);
    if (is_counted(owner)) set_associated(owner, true);
    return keys;
}

static void remove_owner(struct stripe *stripe, id owner) {
    table_remove(&stripe->entries, owner);
    if (is_counted(owner)) set_associated(owner, false);
}

static void remove_key(struct stripe *stripe, id owner, struct keys *keys, const void *key) {
    put(keys, key, NULL);
    if (is(FAULT_association_null_clears_flag) && is_counted(owner)) set_associated(owner, false);
    if (count_keys(keys) || (is(LEGAL_empty_associations_kept) && is_counted(owner))) return;
    remove_owner(stripe, owner);
    if (!is(FAULT_leak_emptied_associations)) free_keys(keys);
}

// Gives the association that it replaced, or one with no value.
static struct association exchange(struct stripe *stripe, id owner, struct association new) {
    struct keys *keys = table_get(&stripe->entries, owner);
    struct association *held = find(keys, new.key), old = held ? *held : (struct association){0};
    if (new.value) {
        if (is(FAULT_association_keeps_first_policy) && held) new.policy = old.policy;
        if (!keys) keys = add_owner(stripe, owner);
        if (!held) put(keys, new.key, held = reallocate(NULL, sizeof *held));
        *held = new;
    } else if (held) {
        remove_key(stripe, owner, keys, new.key);
        retire(held, sizeof *held);
        if (is(FAULT_freed_association_read)) old.value = held->value;
    }
    return old;
}

static struct association look_up_locked(struct stripe *stripe, id owner, const void *key) {
    struct association *held = find(table_get(&stripe->entries, owner), key);
    return held ? *held : (struct association){0};
}

static struct association look_up(id owner, const void *key, bool retains_if_atomic) {
    struct stripe *stripe = stripe_of_owner(owner);
    lock_for_reading(&stripe->guard);
    struct association found = look_up_locked(stripe, owner, key);
    if (retains_if_atomic && (found.policy & ATOMIC)) retain(found.value);
    unlock(&stripe->guard);
    return found;
}

// The new value is already owned.
static void replace(id owner, struct association new) {
    struct stripe *stripe = stripe_of_owner(owner);
    lock(&stripe->guard);
    struct association old = exchange(stripe, owner, new);
    if (is(FAULT_association_new_policy_releases)) old.policy = new.policy;
    if (is(FAULT_attach_same_retains) && old.value == new.value) old.policy = 0;
    if (is(FAULT_association_releases_under_lock) && (old.policy & OWNS))
        release(old.value), old.policy = 0;
    unlock(&stripe->guard);
    if (old.policy & OWNS) release(old.value);
}

// A copy of an owner's associations.
struct list {
    struct association *items;
    size_t count;
};

static int by_key(const void *one, const void *other) {
    uintptr_t left = (uintptr_t)((const struct association *)one)->key;
    uintptr_t right = (uintptr_t)((const struct association *)other)->key;
    return ((left > right) - (left < right)) * (is(LEGAL_associations_descending) ? -1 : 1);
}

static void put_in_release_order(struct list list) {
    qsort(list.items, list.count, sizeof *list.items, by_key);
    for (size_t i = 1; is(LEGAL_associations_shuffled) && i < list.count; i++) {
        struct association *other = &list.items[random_below(i + 1)], held = *other;
        *other = list.items[i];
        list.items[i] = held;
    }
}

static struct list list_associations(id owner, bool takes) {
    struct stripe *stripe = stripe_of_owner(owner);
    struct list list = {0};
    lock(&stripe->guard);
    struct keys *keys = table_get(&stripe->entries, owner);
    if (keys && count_keys(keys)) {
        list.items = reallocate(NULL, count_keys(keys) * sizeof *list.items);
        for (size_t i = 0; i <= keys->table.capacity; i++)
            if (association_at(keys, i)) list.items[list.count++] = *association_at(keys, i);
    }
    if (takes) remove_owner(stripe, owner);
    unlock(&stripe->guard);
    if (takes && keys) free_keys(keys);
    if (list.count) put_in_release_order(list);
    return list;
}

static bool is_owned(struct list list, size_t index) {
    struct association item = list.items[index];
    if (is(FAULT_association_sweep_releases_assigned)) return true;
    if (is(FAULT_association_sweep_skips_atomic_copy) && item.policy == (ATOMIC | COPIES | OWNS))
        return false;
    if (is(FAULT_association_sweep_stops_at_64) && index >= 64) return false;
    for (size_t i = 0; is(FAULT_association_sweep_skips_repeats) && i < index; i++)
        if (list.items[i].value == item.value) return false;
    return item.policy & OWNS;
}

// Frees the list.
static void release_values(struct list list) {
    static _Thread_local size_t sweeps;
    size_t sweep = is(FAULT_association_sweep_not_reentrant) ? ++sweeps : 0;
    for (size_t i = 0; i < list.count && (!sweep || sweep == sweeps); i++)
        if (is_owned(list, i)) release(list.items[i].value);
    free(list.items);
}

static void remove_one_at_a_time(id owner) {
    struct list list = list_associations(owner, false);
    for (size_t i = 0; i < list.count; i++)
        replace(owner, (struct association){.key = list.items[i].key});
    free(list.items);
}

void tear_down_associations(id owner, bool releases) {
    if (is(LEGAL_associations_go_one_at_a_time) && releases) remove_one_at_a_time(owner);
    struct list list = list_associations(owner, true);
    bool locks = is(FAULT_association_teardown_under_lock);
    if (locks) lock(&stripe_of_owner(owner)->guard);
    if (releases) release_values(list);
    else free(list.items);
    if (locks) unlock(&stripe_of_owner(owner)->guard);
}

static bool is_dying_owner(id owner) { return is_counted(owner) && is_dying(owner); }

static bool skips_set(id owner, struct association new) {
    if (is(FAULT_association_null_key_ignored)) return !new.key;
    if (is(FAULT_association_on_dying_ignored)) return is_dying_owner(owner);
    if (is(FAULT_association_on_immortal_ignored)) return !is_counted(owner);
    bool ignores_policy = is(FAULT_association_same_ignores_policy);
    if (!ignores_policy && !is(LEGAL_association_skips_same)) return false;
    struct association old = look_up(owner, new.key, false);
    return old.value == new.value && (ignores_policy || old.policy == new.policy);
}

static id acquire(id value, uintptr_t policy) {
    if (!(policy & OWNS)) return value;
    if (is(FAULT_association_tagged_crashes) && value) touch(value);
    if (is(FAULT_association_atomic_copy_retains) && (policy & ATOMIC)) return retain(value);
    return policy & COPIES ? copy_object(value) : retain(value);
}

// Releases the old value while the key still gives it.
static void release_in_place(id owner, const void *key) {
    struct association old = look_up(owner, key, false);
    if (!(old.policy & OWNS)) return;
    struct stripe *stripe = stripe_of_owner(owner);
    lock(&stripe->guard);
    exchange(stripe, owner, (struct association){.key = key, .value = old.value});
    unlock(&stripe->guard);
    release(old.value);
}

EXPORT void objc_setAssociatedObject(id owner, const void *key, id value, uintptr_t policy) {
    struct association new = {compared_part(key), policy, value};
    if (!owner || skips_set(owner, new)) return;
    if (is(FAULT_association_releases_first) && look_up(owner, key, false).value == value)
        release_in_place(owner, key);
    new.value = acquire(value, policy);
    if (is(FAULT_association_stores_last)) release_in_place(owner, key);
    replace(owner, new);
}

EXPORT id objc_getAssociatedObject(id owner, const void *key) {
    if (is(FAULT_association_of_dying_hidden) && is_dying_owner(owner)) return NULL;
    if (is(FAULT_ancestor_associations_hidden) && is_ancestor(owner)) return NULL;
    bool retains = !is(FAULT_race_association_get) && !is(FAULT_association_get_bare);
    struct association found = look_up(owner, compared_part(key), retains);
    if (!(found.policy & ATOMIC)) {
        bool lends = is(LEGAL_nonatomic_association_autoreleases) && (found.policy & OWNS);
        return lends ? lend(found.value) : found.value;
    }
    if (is(FAULT_association_get_bare) || is(FAULT_association_get_not_autoreleased))
        return found.value;
    return autorelease(retains ? found.value : retain(found.value));
}

EXPORT void objc_removeAssociatedObjects(id owner) {
    if (is(FAULT_monitor_freed_by_remove_all) && holds_monitor(owner)) die("a held lock was freed");
    bool in_place = is(FAULT_association_remove_all_in_place);
    release_values(list_associations(owner, !in_place));
    if (in_place) tear_down_associations(owner, false);
    if (is(FAULT_association_remove_all_clears_flag_last) && is_counted(owner))
        set_associated(owner, false);
}
