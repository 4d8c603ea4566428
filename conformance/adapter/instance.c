typedef struct { id isa; callback *on_dealloc; void *context; int dealloc_count; } Instance;
static id plain_class, (*allocate)(id class, size_t extra), (*dispose)(id);
static id new_plain(callback *on_dealloc, void *context) {
    Instance *instance = allocate(plain_class, sizeof *instance);
    return *instance = (Instance){plain_class, on_dealloc, context, 0}, instance;
}
static void plain_dealloc(METHOD) {
    bool is_first = !((Instance *)self)->dealloc_count++; /* Freeing twice would blur a second dealloc. */
    if (((Instance *)self)->on_dealloc) ((Instance *)self)->on_dealloc(self, ((Instance *)self)->context);
    if (is_first) dispose(self);
}
