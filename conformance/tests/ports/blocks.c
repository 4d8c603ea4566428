// Blocks and their captures, by Clang's Block ABI.
//
// A heap block has an object's header before it, so counts, pools and weak variables need no more.

#include "port.h"

enum { IS_GLOBAL = 1 << 28, HAS_SIGNATURE = 1 << 30 };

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

static bool has_helpers(const struct block *block) {
    if (is(FAULT_block_signature_taken_for_helper) && (block->flags & HAS_SIGNATURE)) return true;
    return block->flags & HAS_HELPERS;
}

void dispose_captures(void *object, void *context) {
    (void)context;
    struct block *block = object;
    if (has_helpers(block)) block->descriptor->dispose(block);
}

static void copy_bytes(struct block *block, const struct block *source, size_t size) {
    memcpy(block, source, size);
    if (is(FAULT_block_copy_truncated) && size > 256) memset((char *)block + 256, 0, size - 256);
    block->isa = heap_class;
    if (is(LEGAL_block_marked_in_reserved)) block->reserved = 1;
    else block->flags |= NEEDS_FREE;
}

static id move_to_heap(struct block *source) {
    size_t size = source->descriptor->size;
    bool disposes = has_helpers(source) && !is(FAULT_freed_block_disposed);
    struct block *block = (void *)new_object_with_body(size, disposes ? dispose_captures : NULL);
    copy_bytes(block, source, size);
    if (has_helpers(block)) block->descriptor->copy(block, source);
    if (is(FAULT_block_bytes_follow_helper)) copy_bytes(block, source, size);
    if (is(FAULT_block_copy_marks_source)) source->flags |= IS_GLOBAL;
    return (id)block;
}

id copy_object(id object) {
    struct block *block = (struct block *)object;
    switch (block_kind(object)) {
    case STACK_BLOCK:
        return block->flags & IS_GLOBAL ? object : move_to_heap(block);
    case GLOBAL_BLOCK:
        if (is(FAULT_block_global_written)) block->reserved++;
        return is(FAULT_block_global_copied) ? move_to_heap(block) : object;
    case HEAP_BLOCK:
        if (is(FAULT_block_heap_copied_again)) return move_to_heap(block);
        return retain_racy_if(object, is(FAULT_race_block_copy));
    default:
        return retain(object);
    }
}

// A __block variable's own helpers come here only for a value that it does not own.
static bool owns_field(int flags) {
    bool is_object = (flags & FIELD_BLOCK) == FIELD_OBJECT;
    if (is(FAULT_capture_not_retained) && is_object) return false;
    if (is(FAULT_byref_retains_unowned) && is_object) flags &= ~BYREF_CALLER;
    return !(flags & (BYREF_CALLER | FIELD_WEAK));
}

static bool is_byref(int flags) {
    return is(FAULT_byref_weak_not_moved) ? flags == FIELD_BYREF : flags & FIELD_BYREF;
}

static id capture(id value, int flags) {
    if ((flags & FIELD_BLOCK) == FIELD_OBJECT) return retain(value);
    if (is(FAULT_capture_null_block_crashes)) touch(value);
    return is(FAULT_capture_block_not_copied) ? retain(value) : copy_object(value);
}

EXPORT id _Block_copy(id block) { return copy_object(block); }

EXPORT id objc_retainBlock(id block) {
    if (is(FAULT_retain_block_null_crashes) && !block) touch(block);
    if (is(FAULT_retain_block_skips_heap) && block_kind(block) == HEAP_BLOCK) return block;
    return is(FAULT_block_not_copied_by_retain_block) ? retain(block) : copy_object(block);
}

EXPORT void _Block_release(id block) {
    if (!release_without_dealloc(block)) return;
    if (is(FAULT_block_release_skips_zeroing)) set_weakly_referenced(block, false);
    deallocate(block);
}

EXPORT void _Block_object_assign(void *destination, const void *source, int flags) {
    void **field = destination, *value = (void *)source;
    if (is_byref(flags)) *field = share_byref(value);
    else *field = owns_field(flags) ? capture(value, flags) : value;
}

EXPORT void _Block_object_dispose(const void *field, int flags) {
    void *value = (void *)field;
    if (is(FAULT_byref_releases_unowned)) flags &= ~BYREF_CALLER;
    if (is_byref(flags)) release_byref(value);
    else if (owns_field(flags)) release(value);
}
