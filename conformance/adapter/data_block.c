/*
 * A block that captured a null block, and two copies of one with no helpers and much data. The frame
 * also has a `__block` variable that no block moves, and one that all such blocks share.
 */
typedef struct { Header header; unsigned char data[600]; } Data;
typedef struct Variable { id isa; struct Variable *forwarding; int flags, size; void *keep, *dispose; id object; } Variable;
typedef struct { Block block; id none; Data *data[2]; Variable *shared; } DataBlock;

static void never_dispose(void) { assert(!"a __block variable is disposed of only on the heap, and after its frame"); }
static Variable shared_variable = {NULL, &shared_variable, HAS_HELPERS, sizeof(Variable), no_code, never_dispose, NULL};

/* Two threads may not make a variable's first move at once. */
static void move_shared_variable(void) {
    id moved;
    _Block_object_assign(&moved, &shared_variable, IS_BYREF);
    _Block_object_dispose(moved, IS_BYREF);
}

static void copy_data_block(DataBlock *to, DataBlock *from) {
    _Block_object_assign(&to->none, from->none, IS_BLOCK);
    for (int n = 0; n < 2; n++) _Block_object_assign(&to->data[n], from->data[n], IS_BLOCK);
    _Block_object_assign(&to->shared, from->shared, IS_BYREF);
}

static void dispose_data_block(DataBlock *block) {
    dispose_block(&block->block);
    _Block_object_dispose(block->none, IS_BLOCK);
    for (int n = 0; n < 2; n++) _Block_object_dispose(block->data[n], IS_BLOCK);
    _Block_object_dispose(block->shared, IS_BYREF);
}

static id new_data_block(callback *on_dealloc, void *context) {
    static const struct { unsigned long reserved, size; const char *signature; } of_data = {0, sizeof(Data), "v8@?0"};
    static const Descriptor descriptor = {0, sizeof(DataBlock), copy_data_block, dispose_data_block, "v8@?0"};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, move_shared_variable);
    Data data = {{&_NSConcreteStackBlock, HAS_SIGNATURE, 0, no_code, &of_data}, {[sizeof data.data - 1] = 42}};
    Variable unmoved = {NULL, &unmoved, HAS_HELPERS, sizeof unmoved, no_code, never_dispose, NULL};
    DataBlock *block = _Block_copy(&(DataBlock){{STACK_HEADER(descriptor), on_dealloc, context}, NULL, {&data, &data}, &shared_variable});
    for (int n = 0; n < 2; n++) assert(block->data[n] != &data && block->data[n]->data[sizeof data.data - 1] == 42 && "each copy of a block is whole");
    _Block_object_dispose(&unmoved, IS_BYREF);
    id field; /* As the helpers of a __block variable that holds the block do, which must not dispose of it. */
    _Block_object_assign(&field, block, IS_BLOCK | BYREF_CALLER);
    _Block_object_dispose(field, IS_BLOCK | BYREF_CALLER);
    return block;
}
