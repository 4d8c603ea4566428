/* A block that captured an object, as compiled without ARC, and is its only owner. */
extern void objc_release(id);
typedef struct { Header header; id object; } CapturingBlock;
typedef struct { id block; callback *on_dealloc; void *context; } Capture;

static void copy_capturing_block(CapturingBlock *to, CapturingBlock *from) { _Block_object_assign(&to->object, from->object, IS_OBJECT); }
static void dispose_capturing_block(CapturingBlock *block) { _Block_object_dispose(block->object, IS_OBJECT); }

static void captured_dealloc(id object, void *context) {
    Capture *capture = context;
    assert(object && capture->block && "a block on the heap retains the object that it captured");
    if (capture->on_dealloc) capture->on_dealloc(capture->block, capture->context);
    free(capture);
}

static id new_capturing_block(callback *on_dealloc, void *context) {
    static const Descriptor descriptor = {0, sizeof(CapturingBlock), copy_capturing_block, dispose_capturing_block, "v8@?0"};
    Capture *capture = malloc(sizeof *capture);
    *capture = (Capture){NULL, on_dealloc, context};
    id object = new_captured(captured_dealloc, capture), block = _Block_copy(&(CapturingBlock){STACK_HEADER(descriptor), object});
    objc_release(object);
    return capture->block = block;
}
