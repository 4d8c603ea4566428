/* A number that its Foundation keeps in a tagged pointer. The smallest are shared objects instead. */
static id number_class;
static id new_real_number(uintptr_t payload) {
    id selector = sel_registerName("numberWithInt:");
    return ((id (*)(id, id, int))objc_msg_lookup(number_class, selector))(number_class, selector, 16 + payload % (1 << 22));
}
