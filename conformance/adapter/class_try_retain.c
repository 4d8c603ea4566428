/* A class inherits that method too. It has no header, and the heap before this one must not be left changed. */
static bool class_try_retain(METHOD) {
    uintptr_t *header = (uintptr_t *)self - 2, before = *header;
    bool is_retained = root_try_retain(self, selector);
    assert(is_retained && *header == before && "a weak load gives a class, and leaves the memory before it alone");
    return is_retained;
}
