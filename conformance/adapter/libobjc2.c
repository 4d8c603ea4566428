/* As NSObject does, this leaves its count to libobjc2. Old builds have no `_np` functions. */
extern id class_createInstance(id, size_t), object_dispose(id), objc_retain(id), objc_retain_fast_np(id) __attribute__((weak));
extern void objc_release(id), objc_release_fast_np(id) __attribute__((weak));
static id fast_retain(METHOD) { return (objc_retain_fast_np ? objc_retain_fast_np : objc_retain)(self); }
static void fast_release(METHOD) { (objc_release_fast_np ? objc_release_fast_np : objc_release)(self); }
static bool is_not_deallocating(METHOD) { return !((Instance *)self)->dealloc_count; }
static void define_libobjc2_class(void) {
    allocate = class_createInstance, dispose = object_dispose;
    plain_class = define_class(NULL, "ArcspecPlain", (Method[]){{"-_ARCCompliantRetainRelease", "v@:", nothing},
        {"-retain", "@@:", fast_retain}, {"-release", "v@:", fast_release}, {"-dealloc", "v@:", plain_dealloc},
        {"-copy", "@@:", fast_retain}, {"-allowsWeakReference", "B@:", is_not_deallocating}, ROOT_METHODS});
}
