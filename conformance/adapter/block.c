typedef struct { Header header; callback *on_dealloc; void *context; } Block;
static void dispose_block(Block *block) { if (block->on_dealloc) block->on_dealloc(block, block->context); }
__attribute__((unused)) static id new_block(callback *on_dealloc, void *context) {
    static const Descriptor descriptor = {0, sizeof(Block), no_code, dispose_block, "v8@?0"};
    return _Block_copy(&(Block){STACK_HEADER(descriptor), on_dealloc, context});
}
