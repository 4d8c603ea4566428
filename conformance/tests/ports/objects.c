// Objects and their counts.

#include "port.h"

// The state is a count and four flags. The count goes on during dealloc, from zero.
#define DYING (UINT64_C(1) << 63)
#define WEAKLY_REFERENCED (UINT64_C(1) << 62)
#define IMMORTAL (UINT64_C(1) << 61)
#define BATCHED (UINT64_C(1) << 60) // Only for FAULT_batch_load_resurrects.
#define COUNT (BATCHED - 1)

struct header {
    // First, as in real runtimes, so free overwrites it. The alignment is for a body that follows.
    _Alignas(max_align_t) _Atomic uint64_t state;
    callback on_dealloc, on_release;
    void *context;
    const void *home; // Identifies the thread that made it, until one begins its dealloc.
    unsigned level;   // How many deallocs were running on that thread, its own included.
    atomic_bool associated, had_associations;
};

static _Thread_local unsigned running_deallocs;

// Padding keeps free from overwriting the state, so a freed object still looks dying.
static size_t padding(void) { return is(FAULT_zeroing_left_to_loads) ? 32 : 0; }

// An object is its header. A heap block follows its header, and all other blocks share one.
static inline struct header *header_of(id object) {
    static struct header immortal = {.state = IMMORTAL | 1};
    enum block_kind kind = block_kind(object);
    if (kind == NOT_A_BLOCK) return (struct header *)object;
    return kind == HEAP_BLOCK ? (struct header *)object - 1 : &immortal;
}

static struct header *new_header(size_t body_size, uint64_t flags, callback on_dealloc,
                                 void *context) {
    char *memory = reallocate(NULL, padding() + sizeof(struct header) + body_size);
    struct header *header = (struct header *)(memory + padding());
    callback on_release = is(FAULT_fresh_release_hook) ? header->on_release : NULL;
    *header = (struct header){flags | 1, on_dealloc, on_release, context, &running_deallocs,
                              .level = 0};
    return header;
}

static id new_object(uint64_t flags, callback on_dealloc, callback on_release, void *context) {
    struct header *header = new_header(0, flags, on_dealloc, context);
    if (on_release) header->on_release = on_release;
    return (id)header;
}

// The context is the body's size.
id new_object_with_body(size_t size, callback on_dealloc) {
    return (id)(new_header(size, 0, on_dealloc, (void *)size) + 1);
}

bool is_immortal(id object) { return header_of(object)->state & IMMORTAL; }

bool is_dying(id object) { return header_of(object)->state & DYING; }

bool was_made_here(id object) { return header_of(object)->home == &running_deallocs; }

bool is_ancestor(id object) {
    if (!has_header(object) || !is_dying(object)) return false;
    struct header *header = header_of(object);
    return header->level && header->home == &running_deallocs && header->level < running_deallocs;
}

bool is_dying_elsewhere(id object) {
    if (!has_header(object) || !is_dying(object)) return false;
    return header_of(object)->level && header_of(object)->home != &running_deallocs;
}

void set_weakly_referenced(id object, bool referenced) {
    if (referenced) header_of(object)->state |= WEAKLY_REFERENCED;
    else header_of(object)->state &= ~WEAKLY_REFERENCED;
}

void set_associated(id object, bool associated) { header_of(object)->associated = associated; }

static bool must_zero(id object) {
    if (is(FAULT_no_zeroing_in_nested_drain) && running_deallocs && this_thread()->drains)
        return false;
    if (is(FAULT_deep_dealloc_not_zeroed) && teardown_depth() > 128) return false;
    return header_of(object)->state & WEAKLY_REFERENCED;
}

// Zeroing after dealloc would hide a store that came too late, if dealloc waited for that store.
static bool zeroes_before_dealloc(void) {
    return is(LEGAL_zero_before_dealloc) || is(FAULT_race_store_misses_last_release);
}

// What a value's dealloc associates with the owner goes in a further round.
static void drop_associations(id owner, bool releases) {
    while (header_of(owner)->associated) tear_down_associations(owner, releases);
}

void run_dealloc(id object) {
    struct header *header = header_of(object);
    if (is(FAULT_attached_goes_before_dealloc)) drop_associations(object, true);
    if (is(FAULT_batch_load_resurrects)) header->state &= ~BATCHED;
    if (zeroes_before_dealloc() && must_zero(object)) zero_weak_variables(object);
    bool skipped = is(FAULT_third_dealloc_skipped) && running_deallocs == 2;
    if (is(FAULT_association_flag_read_early)) header->had_associations = header->associated;
    header->home = &running_deallocs;
    header->level = ++running_deallocs;
    if (header->on_dealloc && !skipped) header->on_dealloc(object, header->context);
    running_deallocs--;
}

void free_object(id object) {
    struct header *header = header_of(object);
    size_t body_size = (id)header == object ? 0 : (size_t)header->context;
    if (is(FAULT_leak_plain_blocks) && body_size && !header->on_dealloc) return;
    retire((char *)header - padding(), sizeof *header + body_size);
    if (is(FAULT_freed_block_disposed) && body_size) dispose_captures(object, NULL);
}

static bool releases_associations(id owner) {
    if (is(FAULT_attached_outlives_pooled_owner)) return !this_thread()->drains;
    if (is(FAULT_association_flag_read_early)) return header_of(owner)->had_associations;
    if (is(FAULT_association_outlives_block)) return block_kind(owner) != HEAP_BLOCK;
    return !(is(FAULT_deep_associations_kept) && teardown_depth() > 300);
}

void dispose(id object) {
    bool zeroes = !zeroes_before_dealloc(), zeroes_first = is(LEGAL_zero_before_associations);
    if (zeroes && zeroes_first && must_zero(object)) zero_weak_variables(object);
    drop_associations(object, releases_associations(object));
    if (zeroes && !zeroes_first && must_zero(object)) zero_weak_variables(object);
    if (is(LEGAL_monitor_lives_with_object)) tear_down_monitor(object);
    if (is(FAULT_leak_weak_targets) && (header_of(object)->state & WEAKLY_REFERENCED)) return;
    if (is(FAULT_leak_nested_objects) && running_deallocs) return;
    free_object(object);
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
static bool replace_state(struct header *header, uint64_t *old, uint64_t new, bool racy) {
    if (is(FAULT_race_big_count) && (*old & COUNT) > UINT8_MAX) racy = true;
    if (!racy) return atomic_compare_exchange_weak(&header->state, old, new);
    atomic_store_explicit(&header->state, new, memory_order_release);
    return true;
}

id retain_racy_if(id object, bool racy) {
    if (is(FAULT_retain_tagged_returns_null) && is_tagged(object)) return NULL;
    if (!is_counted(object)) return object;
    struct header *header = header_of(object);
    uint64_t old = header->state;
    if (is(FAULT_retain_dying_returns_null) && (old & DYING)) return NULL;
    if (is(FAULT_block_count_saturates) && (id)header != object && (old & COUNT) == INT16_MAX)
        return object;
    while (!replace_state(header, &old, incremented(old), racy || is(FAULT_race_retain))) {}
    return object;
}

id retain(id object) { return retain_racy_if(object, false); }

bool retain_unless_dying(id object) {
    struct header *header = header_of(object);
    uint64_t old = header->state;
    if (old & IMMORTAL) return true;
    if (old & BATCHED) {
        header->state = (old & ~(BATCHED | DYING)) + 1;
        return true;
    }
    do {
        if ((old & DYING) || !(old & COUNT)) return false;
    } while (!replace_state(header, &old, incremented(old), false));
    return true;
}

// Whether a count that returns to zero during dealloc starts another.
static bool dies_again(id object) {
    return is(FAULT_dealloc_reentered) || (is(FAULT_ancestor_dies_again) && is_ancestor(object)) ||
           (is(FAULT_block_dispose_reentered) && block_kind(object) == HEAP_BLOCK);
}

// Says whether this was the last reference.
static bool decrement(id object, bool racy) {
    struct header *header = header_of(object);
    if (is(FAULT_race_release_rereads) && !is_dying(object)) {
        header->state--;
        if (header->state & COUNT) return false;
        header->state |= DYING;
        return true;
    }
    uint64_t old = header->state;
    while (!replace_state(header, &old, decremented(old), racy || is(FAULT_race_release))) {}
    if (is(FAULT_race_release_reads_freed) && (old & COUNT) > 1)
        (void)*(const void *volatile *)&header->home;
    return (old & COUNT) == 1 && (!(old & DYING) || dies_again(object));
}

void release_untraced(id object) {
    if (decrement(object, false)) deallocate(object);
}

static void trace_release(id object) {
    struct header *header = header_of(object);
    if (header->on_release && !is_dying(object)) header->on_release(object, header->context);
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
    if (is(FAULT_batch_load_resurrects)) header_of(object)->state |= BATCHED;
    return true;
}

EXPORT id objc_retain(id object) {
    if (is(FAULT_retain_null_crashes) && !object) touch(object);
    id result = is(FAULT_block_copied_by_retain) ? copy_object(object) : retain(object);
    return is(FAULT_retain_returns_null) ? NULL : result;
}

EXPORT void objc_release(id object) {
    if (is(FAULT_release_null_crashes) && !is_tagged(object) && is_immortal(object)) return;
    release(object);
}

EXPORT void objc_storeStrong(id *variable, id object) {
    id old = *variable;
    if (is(FAULT_store_strong_releases_first)) release(old), old = NULL;
    if (is(FAULT_store_strong_copies_block)) object = copy_object(object);
    else retain(object);
    if (is(FAULT_store_strong_stores_last)) release(old), old = NULL;
    *variable = object;
    if (is(FAULT_store_strong_null_keeps_old) && !object) return;
    if (is(FAULT_store_strong_same_retains) && old == object) return;
    release_racy_if(old, is(FAULT_race_store_strong_release));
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
    uint64_t state = header_of(object)->state;
    return state & DYING ? 0 : state & COUNT;
}

EXPORT unsigned arc_port_options(void) { return 3; }
