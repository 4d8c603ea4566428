// Blocks and their captures, by Clang's Block ABI.
//
// A heap block has an object's header before it, so counts, pools and weak variables need no more.

#include "port.h"

enum { IS_GLOBAL = 1 << 28 };

// What a helper says about a field.
enum { FIELD_OBJECT = 3, FIELD_BLOCK = 7, FIELD_BYREF = 8, FIELD_WEAK = 16, BYREF_CALLER = 128 };

struct block {
    void *isa;
    int flags, reserved;
    void (*invoke)(void);
    const struct descriptor *descriptor;
};

struct descriptor {
    unsigned long reserved, size;
    void (*copy)(struct block *destination, struct block *source); // These two need HAS_HELPERS.
    void (*dispose)(struct block *block);
};

void *stack_class[32] = {0}, *global_class[32] = {0}, *heap_class[32];
EXPORT extern void *_NSConcreteStackBlock[32] __attribute__((alias("stack_class")));
EXPORT extern void *_NSConcreteGlobalBlock[32] __attribute__((alias("global_class")));

static void dispose_captures(void *object, void *context) {
    (void)context;
    struct block *block = object;
    if (block->flags & HAS_HELPERS) block->descriptor->dispose(block);
}

static id move_to_heap(struct block *source) {
    size_t size = source->descriptor->size;
    struct block *block = (struct block *)new_object_with_body(size, dispose_captures);
    memcpy(block, source, size);
    block->isa = heap_class;
    block->flags |= NEEDS_FREE;
    if (block->flags & HAS_HELPERS) block->descriptor->copy(block, source);
    return (id)block;
}

id copy_object(id object) {
    struct block *block = (struct block *)object;
    bool moves = block_kind(object) == STACK_BLOCK && !(block->flags & IS_GLOBAL);
    return moves ? move_to_heap(block) : retain(object);
}

// A __block variable's own helpers come here only for a value that it does not own.
static bool owns_field(int flags) { return !(flags & (BYREF_CALLER | FIELD_WEAK)); }

EXPORT id _Block_copy(id block) { return copy_object(block); }

EXPORT id objc_retainBlock(id block) { return copy_object(block); }

EXPORT void _Block_release(id block) { release(block); }

EXPORT void _Block_object_assign(void *destination, const void *source, int flags) {
    void **field = destination, *value = (void *)source;
    if (flags & FIELD_BYREF) *field = share_byref(value);
    else if (!owns_field(flags)) *field = value;
    else *field = (flags & FIELD_BLOCK) == FIELD_OBJECT ? retain(value) : copy_object(value);
}

EXPORT void _Block_object_dispose(const void *field, int flags) {
    void *value = (void *)field;
    if (flags & FIELD_BYREF) release_byref(value);
    else if (owns_field(flags)) release(value);
}
