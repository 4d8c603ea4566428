static id send_self(id object) {
    id selector = sel_registerName("self");
    return ((id (*)(id, id))objc_msg_lookup(object, selector))(object, selector);
}
