extern id class_createInstance(id, size_t), object_dispose(id);
typedef struct { id isa; callback *on_dealloc; void *context; bool deallocating; } Instance;
static id plain_class;

static id new_plain(callback *on_dealloc, void *context) {
    Instance *instance = class_createInstance(plain_class, sizeof *instance);
    *instance = (Instance){plain_class, on_dealloc, context, false};
    return instance;
}

static void plain_dealloc(METHOD) {
    Instance *instance = self, before = *instance;
    instance->deallocating = true;
    if (before.on_dealloc) before.on_dealloc(self, before.context);
    if (!before.deallocating) object_dispose(self); /* Freeing twice would blur a second dealloc. */
}
