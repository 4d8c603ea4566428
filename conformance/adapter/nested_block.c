/* A block that captured a stack block, which is copied with it. */
typedef struct { Header header; id outer; callback *on_dealloc; void *context; } Inner;
typedef struct { Header header; Inner *inner; } Outer;

static void dispose_inner(Inner *inner) {
    assert(inner->outer && "a captured block lasts as long as the block that captured it");
    if (inner->on_dealloc) inner->on_dealloc(inner->outer, inner->context);
}

static void copy_outer(Outer *to, Outer *from) { _Block_object_assign(&to->inner, from->inner, IS_BLOCK); }
static void dispose_outer(Outer *outer) { _Block_object_dispose(outer->inner, IS_BLOCK); }

static id new_nested_block(callback *on_dealloc, void *context) {
    static const Descriptor of_inner = {0, sizeof(Inner), no_code, dispose_inner, "v8@?0"};
    static const Descriptor of_outer = {0, sizeof(Outer), copy_outer, dispose_outer, "v8@?0"};
    Inner inner = {STACK_HEADER(of_inner), NULL, on_dealloc, context};
    Outer outer = {STACK_HEADER(of_outer), &inner}, *copy = _Block_copy(&outer);
    inner = (Inner){0}, outer = (Outer){0}; /* As a later call reuses the frame. */
    assert(copy->inner && copy->inner->header.descriptor == &of_inner && "a copy copies the blocks that it captured");
    return copy->inner->outer = copy;
}
