static id immortal(id (*make)(callback *, void *), callback *on_dealloc) {
    static id only;
    return only ? only : (only = make(on_dealloc, NULL));
}
