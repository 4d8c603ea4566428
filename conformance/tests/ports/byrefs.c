// __block variables, which the first copy of a block that captures them moves to the heap.

#include "port.h"

enum { LAYOUT_SHIFT = 28, EXTENDED_LAYOUT = 1 }; // That layout puts a word after the helpers.

struct byref {
    void *isa;
    struct byref *forwarding;
    int flags, size;
    void (*keep)(struct byref *destination, struct byref *source); // These two need HAS_HELPERS.
    void (*destroy)(struct byref *byref);
};

// Precedes a variable on the heap, because its flags have too few bits for a count.
struct prefix {
    _Alignas(max_align_t) atomic_size_t owners;
};

static struct prefix *prefix_of(struct byref *byref) { return (struct prefix *)byref - 1; }

static void fill_from(struct byref *byref, size_t offset, int byte) {
    if ((size_t)byref->size > offset) memset((char *)byref + offset, byte, byref->size - offset);
}

static void copy_bytes(struct byref *byref, const struct byref *source) {
    memcpy(byref, source, source->size);
    bool extended = (unsigned)source->flags >> LAYOUT_SHIFT == EXTENDED_LAYOUT;
    if (is(LEGAL_byref_left_to_helper) && (source->flags & HAS_HELPERS))
        fill_from(byref, sizeof *byref + extended * sizeof(void *), 0xa3);
    if (is(FAULT_byref_plain_value_lost) && !(source->flags & HAS_HELPERS))
        fill_from(byref, offsetof(struct byref, keep), 0);
    byref->flags |= NEEDS_FREE;
}

static struct byref *move_to_heap(struct byref *source) {
    struct prefix *prefix = reallocate(NULL, sizeof *prefix + source->size);
    struct byref *byref = (struct byref *)(prefix + 1);
    copy_bytes(byref, source);
    atomic_init(&prefix->owners, is(FAULT_byref_frame_not_counted) ? 1 : 2); // Block and frame.
    // Forwarding comes first, since the helper may copy a block that captures this variable.
    if (!is(FAULT_byref_forwards_to_stack)) byref->forwarding = byref;
    if (!is(FAULT_byref_forwarded_after_helper)) source->forwarding = byref;
    if ((source->flags & HAS_HELPERS) && !is(FAULT_byref_moved_bitwise))
        source->keep(byref, source);
    source->forwarding = byref;
    return byref;
}

static void add_owner(atomic_size_t *owners) {
    if (is(FAULT_race_byref_count))
        atomic_store_explicit(owners, *owners + 1, memory_order_release);
    else if (++*owners == 1 << 8 && is(FAULT_byref_count_wraps_8_bits))
        *owners = 0;
}

struct byref *share_byref(struct byref *byref) {
    if (!is(FAULT_byref_moved_twice)) byref = byref->forwarding;
    if (!(byref->flags & NEEDS_FREE)) return move_to_heap(byref);
    add_owner(&prefix_of(byref)->owners);
    return byref;
}

static void destroy(struct byref *byref) {
    if (byref->flags & HAS_HELPERS) byref->destroy(byref);
}

// The frame itself destroys a variable that never moved.
void release_byref(struct byref *byref) {
    if (!is(FAULT_byref_frame_never_leaves)) byref = byref->forwarding;
    if (is(FAULT_byref_unmoved_destroyed) && !(byref->flags & NEEDS_FREE)) destroy(byref);
    if (!(byref->flags & NEEDS_FREE) || --prefix_of(byref)->owners) return;
    if (is(FAULT_leak_plain_byrefs) && !(byref->flags & HAS_HELPERS)) return;
    if (!is(FAULT_freed_byref_destroyed)) destroy(byref);
    retire(prefix_of(byref), sizeof(struct prefix) + byref->size);
    if (is(FAULT_freed_byref_destroyed)) destroy(byref);
}
