/* A stack block that is passed to ARC code, which retains its parameter and then keeps a copy. */
extern id objc_retain(id), objc_retainBlock(id);
extern void objc_release(id), objc_storeStrong(id *, id);

static id new_arc_block(callback *on_dealloc, void *context) {
    static const Descriptor descriptor = {0, sizeof(Block), no_code, dispose_block, "v8@?0"};
    Block literal = {STACK_HEADER(descriptor), NULL, NULL}, *copy = objc_retainBlock(&literal);
    assert(copy != &literal && "objc_retainBlock copies a stack block");
    assert(objc_retain(&literal) == &literal && "objc_retain returns its argument, which the optimiser relies on");
    objc_release(&literal);
    id variable = NULL;
    objc_storeStrong(&variable, &literal);
    assert(variable == &literal && "objc_storeStrong does not copy a block");
    objc_storeStrong(&variable, NULL);
    return copy->on_dealloc = on_dealloc, copy->context = context, copy;
}
