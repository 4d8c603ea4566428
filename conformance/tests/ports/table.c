// The hash table behind every side table.

#include "port.h"

enum { SMALLEST = 16, LARGE = 512 };

size_t hash_address(const void *address) {
    uint64_t mixed = (uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15);
    return (mixed ^ mixed >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

// The cell that holds the key, or the vacant one where it belongs.
static struct cell *probe(const struct table *table, const void *key) {
    for (size_t index = hash_address(key);; index++) {
        struct cell *cell = &table->cells[index & (table->capacity - 1)];
        if (!cell->key || cell->key == key) return cell;
    }
}

static void place(struct table *table, struct cell new) {
    struct cell *cell = probe(table, new.key);
    if (!cell->key) table->count++;
    *cell = new;
}

// Whether this is one stripe's share of thousands of targets.
static bool has_many_targets(const struct table *table) {
    return table->use == WEAK_TARGETS && table->capacity >= LARGE;
}

static void resize(struct table *table, size_t capacity) {
    struct table old = *table;
    bool grows = capacity > old.capacity;
    bool loses_one = has_many_targets(&old) &&
                     is(grows ? FAULT_table_growth_loses_one : FAULT_table_shrink_loses_one);
    if (is(FAULT_spill_set_growth_loses_one))
        loses_one = old.use == SPILL_SET && grows && capacity > 1024;

    table->cells = allocate(capacity * sizeof *table->cells);
    table->capacity = capacity;
    table->count = 0;
    for (size_t i = 0; i < old.capacity; i++) {
        if (!old.cells[i].key || (loses_one && --old.count == 0)) continue;
        place(table, old.cells[i]);
    }
    free(old.cells);
}

void *table_get(const struct table *table, const void *key) {
    return table->count ? probe(table, key)->value : NULL;
}

void table_put(struct table *table, void *key, void *value) {
    bool can_grow = !(is(FAULT_full_spill_set_spins) && table->use == SPILL_SET);
    bool crowded = table->count >= table->capacity / 4 * 3;
    if (!table->capacity) resize(table, SMALLEST);
    else if (crowded && can_grow) resize(table, 2 * table->capacity);
    place(table, (struct cell){key, value});
}

// Places the cells after a hole again, since a probe would stop at the hole before reaching them.
static void close_hole(struct table *table, size_t index) {
    for (struct cell *cell; (cell = &table->cells[++index & (table->capacity - 1)])->key;) {
        struct cell moved = *cell;
        *cell = (struct cell){0};
        *probe(table, moved.key) = moved;
    }
}

void table_remove(struct table *table, const void *key) {
    if (!table->count) return;
    struct cell *cell = probe(table, key);
    if (!cell->key) return;
    *cell = (struct cell){0};
    table->count--;
    if (!(is(FAULT_table_delete_breaks_chain) && has_many_targets(table)))
        close_hole(table, cell - table->cells);
    if (table->capacity > SMALLEST && table->count < table->capacity / 8)
        resize(table, table->capacity / 2);
}
