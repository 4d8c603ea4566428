// __block variables, which the first copy of a block that captures them moves to the heap.

#include "port.h"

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

static struct byref *move_to_heap(struct byref *source) {
    struct prefix *prefix = reallocate(NULL, sizeof *prefix + source->size);
    struct byref *byref = memcpy(prefix + 1, source, source->size);
    atomic_init(&prefix->owners, 2); // The block and the frame.
    byref->flags |= NEEDS_FREE;
    // Forwarding comes first, since the helper may copy a block that captures this variable.
    source->forwarding = byref->forwarding = byref;
    if (source->flags & HAS_HELPERS) source->keep(byref, source);
    return byref;
}

struct byref *share_byref(struct byref *byref) {
    byref = byref->forwarding;
    if (!(byref->flags & NEEDS_FREE)) return move_to_heap(byref);
    prefix_of(byref)->owners++;
    return byref;
}

// The frame itself destroys a variable that never moved.
void release_byref(struct byref *byref) {
    byref = byref->forwarding;
    if (!(byref->flags & NEEDS_FREE) || --prefix_of(byref)->owners) return;
    if (byref->flags & HAS_HELPERS) byref->destroy(byref);
    retire(prefix_of(byref), sizeof(struct prefix) + byref->size);
}
