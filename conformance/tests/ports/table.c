// The hash table behind every side table.

#include "port.h"

enum { SMALLEST = 16, MEDIUM = 64, LARGE = 512 };

static char tombstone; // Its address is the key of a cell that a probe passes and nothing reuses.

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

// Whether this is one stripe's share of a few hundred targets, or more.
static bool can_churn(const struct table *table) {
    return table->use == WEAK_TARGETS && table->capacity >= MEDIUM;
}

static bool leaves_tombstones(const struct table *table) {
    return can_churn(table) && (is(LEGAL_weak_tombstones) || is(FAULT_leak_churned_tables) ||
                                is(FAULT_churn_tombstones_fill_table));
}

static void resize(struct table *table, size_t capacity) {
    struct table old = *table;
    bool grows = capacity > old.capacity;
    bool loses_one = has_many_targets(&old) &&
                     is(grows ? FAULT_table_growth_loses_one : FAULT_table_shrink_loses_one);
    if (is(FAULT_spill_set_growth_loses_one))
        loses_one = old.use == SPILL_SET && grows && capacity > 1024;
    if (is(FAULT_association_growth_loses_one))
        loses_one = old.use == ASSOCIATION_KEYS && grows && capacity > 1024;

    table->cells = allocate(capacity * sizeof *table->cells);
    table->capacity = capacity;
    table->count = table->tombstones = 0;
    for (size_t i = 0; i < old.capacity; i++) {
        if (!old.cells[i].key || old.cells[i].key == &tombstone) continue;
        if (loses_one && --old.count == 0) continue;
        place(table, old.cells[i]);
    }
    free(old.cells);
}

void *table_get(const struct table *table, const void *key) {
    return table->count ? probe(table, key)->value : NULL;
}

void table_put(struct table *table, void *key, void *value) {
    bool can_grow = !(is(FAULT_full_spill_set_spins) && table->use == SPILL_SET);
    size_t used = table->count + (is(FAULT_churn_tombstones_fill_table) ? 0 : table->tombstones);
    bool crowded = used >= table->capacity / 4 * 3;
    bool only_sweeps = table->count < table->capacity / 2 && !is(FAULT_leak_churned_tables);
    if (!table->capacity) resize(table, SMALLEST);
    else if (crowded && can_grow) resize(table, (only_sweeps ? 1 : 2) * table->capacity);
    place(table, (struct cell){key, value});
}

// Places the cells after a hole again, since a probe would stop at the hole before reaching them.
static void close_hole(struct table *table, size_t index) {
    size_t last = SIZE_MAX;
    if (is(FAULT_churn_hole_ignores_wrap) && can_churn(table)) last = table->capacity - 1;
    if (is(FAULT_churn_long_run_left) && can_churn(table)) last = index + 16;
    while (index++ < last) {
        struct cell *cell = &table->cells[index & (table->capacity - 1)], moved = *cell;
        if (!moved.key) return;
        *cell = (struct cell){0};
        *probe(table, moved.key) = moved;
        if (is(FAULT_churn_count_drifts) && can_churn(table) && !cell->key && table->count)
            table->count--;
    }
}

static bool leaves_holes(const struct table *table) {
    if (is(FAULT_table_delete_breaks_chain)) return has_many_targets(table);
    if (table->capacity < MEDIUM) return false;
    return (is(FAULT_churn_spill_set_holes) && table->use == SPILL_SET) ||
           (is(FAULT_association_removal_hides_keys) && table->use == ASSOCIATION_KEYS);
}

static bool can_shrink(const struct table *table) {
    if (is(FAULT_leak_churned_tables) && can_churn(table)) return false;
    return table->capacity > SMALLEST && !is(LEGAL_tables_never_shrink);
}

void table_remove(struct table *table, const void *key) {
    if (!table->count) return;
    struct cell *cell = probe(table, key);
    if (!cell->key) return;
    *cell = (struct cell){0};
    table->count--;
    if (leaves_tombstones(table)) cell->key = &tombstone, table->tombstones++;
    else if (!leaves_holes(table)) close_hole(table, cell - table->cells);
    if (table->count < table->capacity / 8 && can_shrink(table)) resize(table, table->capacity / 2);
}
