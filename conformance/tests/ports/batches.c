// Pops that make several releases first, and then run the deallocs that those began.
//
// Each drain has a batch of its own, so a pop inside a dealloc finishes only its own objects.

#include "port.h"

enum { SMALL_BATCH_ENTRIES = 3, FIXED_BATCH_OBJECTS = 64 };

// A variant that only adjusts batches implies them, a whole pool at a time.
bool uses_batches(void) {
    return is(LEGAL_batch_whole_pool) || is(LEGAL_batch_small) || is(LEGAL_batch_reversed) ||
           is(LEGAL_batch_shuffled) || is(LEGAL_batch_zeroes_at_release) ||
           is(LEGAL_batch_zeroes_last) || is(FAULT_batch_load_resurrects) ||
           is(FAULT_batch_dropped_by_nested_pop) || is(FAULT_batch_ends_pop) ||
           is(FAULT_batch_overflow_drops_one) || is(FAULT_batch_deallocs_each_entry) ||
           is(FAULT_batch_frees_before_zeroing);
}

static void add_object(struct batch *batch, id object) {
    if (batch->count == batch->capacity) {
        batch->capacity = 2 * batch->capacity + 16;
        batch->objects = reallocate(batch->objects, batch->capacity * sizeof *batch->objects);
    }
    batch->objects[batch->count++] = object;
}

void batch_entry(struct thread *thread, struct batch *batch, struct entry entry) {
    for (; entry.releases; entry.releases--) {
        bool died = release_without_dealloc(entry.object);
        if (!died && !is(FAULT_batch_deallocs_each_entry)) continue;
        if (is(LEGAL_batch_zeroes_at_release)) zero_weak_variables(entry.object);
        if (is(FAULT_batch_overflow_drops_one) && batch->count == FIXED_BATCH_OBJECTS)
            run_batch(thread, batch);
        else
            add_object(batch, entry.object);
    }
    if (++batch->entries == SMALL_BATCH_ENTRIES && is(LEGAL_batch_small)) run_batch(thread, batch);
}

static void swap(id *one, id *other) {
    id held = *one;
    *one = *other;
    *other = held;
}

static void reorder(id *objects, size_t count) {
    if (is(LEGAL_batch_shuffled))
        for (size_t i = 1; i < count; i++) swap(&objects[i], &objects[random_below(i + 1)]);
    if (is(LEGAL_batch_reversed))
        for (size_t i = 0; i < count / 2; i++) swap(&objects[i], &objects[count - 1 - i]);
}

static void keep_only_dying(struct batch *batch) {
    size_t kept = 0;
    for (size_t i = 0; i < batch->count; i++)
        if (is_dying(batch->objects[i])) batch->objects[kept++] = batch->objects[i];
    batch->count = kept;
}

void run_batch(struct thread *thread, struct batch *batch) {
    if (is(FAULT_batch_deallocs_each_entry)) keep_only_dying(batch);
    reorder(batch->objects, batch->count);
    size_t drains_begun = thread->drains_begun;
    for (size_t i = 0; i < batch->count; i++) {
        run_dealloc(batch->objects[i]);
        if (is(FAULT_batch_frees_before_zeroing)) free_object(batch->objects[i]);
        else if (!is(LEGAL_batch_zeroes_last)) dispose(batch->objects[i]);
        settle_pending(thread);
        if (is(FAULT_batch_dropped_by_nested_pop) && thread->drains_begun != drains_begun) break;
    }
    for (size_t i = 0; i < batch->count; i++) {
        if (is(FAULT_batch_frees_before_zeroing)) zero_weak_variables(batch->objects[i]);
        else if (is(LEGAL_batch_zeroes_last)) dispose(batch->objects[i]);
    }
    settle_pending(thread); // What an object owned may have returned another as it went.
    free(batch->objects);
    *batch = (struct batch){0};
}
