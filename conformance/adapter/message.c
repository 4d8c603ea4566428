static id message(id object, const char *name) {
    id selector = sel_registerName(name);
    return ((id (*)(id, id))objc_msg_lookup(object, selector))(object, selector);
}
