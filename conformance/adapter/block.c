/* A heap block, laid out as Clang's block ABI says. Its dispose helper is its dealloc. */
extern id _Block_copy(id), _NSConcreteStackBlock;
extern void _Block_release(id);
extern bool objc_create_block_classes_as_subclasses_of(id);
typedef struct { unsigned long reserved, size; void *copy, *dispose; } Descriptor;
typedef struct { id isa; int flags, reserved; void *invoke; const Descriptor *descriptor; callback *on_dealloc; void *context; } Block;

static void block_dispose(Block *block) {
    if (block->on_dealloc) block->on_dealloc(block, block->context);
}

static id new_block(callback *on_dealloc, void *context) {
    enum { HAS_COPY_DISPOSE = 1 << 25 };
    static const Descriptor descriptor = {0, sizeof(Block), nothing, block_dispose};
    return _Block_copy(&(Block){&_NSConcreteStackBlock, HAS_COPY_DISPOSE, 0, nothing, &descriptor, on_dealloc, context});
}

static id block_retain(METHOD) { return _Block_copy(self); }
static void block_release(METHOD) { _Block_release(self); }

/* Gives the runtime's block classes a superclass, as a Foundation does, so that blocks take messages. */
static bool define_block_class(void) {
    return objc_create_block_classes_as_subclasses_of(define_class("ArcspecBlock", (Method[]){
        {"-retain", "@@:", block_retain}, {"-release", "v@:", block_release}, {"-allowsWeakReference", "B@:", yes}, ROOT_METHODS}));
}
