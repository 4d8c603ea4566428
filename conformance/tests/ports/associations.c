// Associated objects.
//
// They live in a side table, because an owner may be read-only or tagged. An owner's flag says
// whether its teardown need look there.

#include "port.h"

// The bits of a policy.
enum { OWNS = 1, COPIES = 2, ATOMIC = 01400 };

struct association {
    const void *key;
    id value;
    uintptr_t policy;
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

static void free_keys(struct keys *keys) {
    free(keys->table.cells);
    free(keys);
}

// The owner's stripe is locked for the next three.

static struct keys *add_owner(struct stripe *stripe, id owner) {
    struct keys *keys = allocate(sizeof *keys);
    table_put(&stripe->entries, owner, keys);
    if (is_counted(owner)) set_associated(owner, true);
    return keys;
}

static void remove_owner(struct stripe *stripe, id owner) {
    table_remove(&stripe->entries, owner);
    if (is_counted(owner)) set_associated(owner, false);
}

// Gives the association that it replaced, or one with no value.
static struct association exchange(struct stripe *stripe, id owner, struct association new) {
    struct keys *keys = table_get(&stripe->entries, owner);
    struct association *held = find(keys, new.key), old = held ? *held : (struct association){0};
    if (new.value) {
        if (!keys) keys = add_owner(stripe, owner);
        if (!held) put(keys, new.key, held = reallocate(NULL, sizeof *held));
        *held = new;
    } else if (held) {
        put(keys, new.key, NULL);
        free(held);
        if (!count_keys(keys)) remove_owner(stripe, owner), free_keys(keys);
    }
    return old;
}

static int by_key(const void *one, const void *other) {
    uintptr_t left = (uintptr_t)((const struct association *)one)->key;
    uintptr_t right = (uintptr_t)((const struct association *)other)->key;
    return (left > right) - (left < right);
}

// Frees the keys, and gives their associations in the order of release.
static struct association *dissolve(struct keys *keys) {
    struct association *list = reallocate(NULL, count_keys(keys) * sizeof *list);
    size_t count = 0;
    for (size_t i = 0; i <= keys->table.capacity; i++) {
        struct association *held = i ? keys->table.cells[i - 1].value : keys->of_null;
        if (held) list[count++] = *held;
        free(held);
    }
    free_keys(keys);
    qsort(list, count, sizeof *list, by_key);
    return list;
}

static void remove_all(id owner, bool releases) {
    struct stripe *stripe = stripe_of_owner(owner);
    lock(&stripe->guard);
    struct keys *keys = table_get(&stripe->entries, owner);
    remove_owner(stripe, owner);
    unlock(&stripe->guard);
    if (!keys) return;

    size_t count = count_keys(keys);
    struct association *list = dissolve(keys);
    for (size_t i = 0; releases && i < count; i++)
        if (list[i].policy & OWNS) release(list[i].value);
    free(list);
}

void tear_down_associations(id owner, bool releases) { remove_all(owner, releases); }

EXPORT void objc_setAssociatedObject(id owner, const void *key, id value, uintptr_t policy) {
    if (!owner) return;
    if (policy & OWNS) value = policy & COPIES ? copy_object(value) : retain(value);
    struct stripe *stripe = stripe_of_owner(owner);
    lock(&stripe->guard);
    struct association old = exchange(stripe, owner, (struct association){key, value, policy});
    unlock(&stripe->guard);
    if (is(FAULT_attach_same_retains) && old.value == value) return;
    if (old.policy & OWNS) release(old.value);
}

EXPORT id objc_getAssociatedObject(id owner, const void *key) {
    struct stripe *stripe = stripe_of_owner(owner);
    lock_for_reading(&stripe->guard);
    struct association *held = find(table_get(&stripe->entries, owner), key);
    struct association found = held ? *held : (struct association){0};
    if (found.policy & ATOMIC) retain(found.value);
    unlock(&stripe->guard);
    return found.policy & ATOMIC ? autorelease(found.value) : found.value;
}

EXPORT void objc_removeAssociatedObjects(id owner) { remove_all(owner, true); }
