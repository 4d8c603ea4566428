/* A subclass of a Foundation's root class, which keeps its count and frees it. */
extern void *class_getMethodImplementation(id, id);
static id root_class;
static id real_copy(METHOD) { return message(self, "retain"); }

static id real_dispose(id self) {
    id selector = sel_registerName("dealloc");
    return ((void (*)(id, id))class_getMethodImplementation(root_class, selector))(self, selector), NULL;
}

static void define_real_class(const char *root, id (*allocator)(id, size_t)) {
    root_class = objc_lookUpClass(root), allocate = allocator, dispose = real_dispose;
    plain_class = define_class(root_class, "ArcspecPlain", (Method[]){{"-dealloc", "v@:", plain_dealloc}, {"-copy", "@@:", real_copy}, {0}});
}
