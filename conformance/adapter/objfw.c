/* As OFObject does, this leaves its count to ObjFW's runtime. */
extern id class_createInstance(id, size_t), object_dispose(id), _objc_rootRetain(id);
extern void _objc_rootRelease(id);
static id root_retain(METHOD) { return _objc_rootRetain(self); }
static void root_release(METHOD) { _objc_rootRelease(self); }
static void define_objfw_class(void) {
    allocate = class_createInstance, dispose = object_dispose;
    plain_class = define_class(NULL, "ArcspecPlain", (Method[]){{"-_usesRuntimeRR", "v@:", nothing}, {"-copy", "@@:", root_retain},
        {"-retain", "@@:", root_retain}, {"-release", "v@:", root_release}, {"-dealloc", "v@:", plain_dealloc},
        {"-allowsWeakReference", "B@:", yes}, {"-retainWeakReference", "B@:", root_try_retain}, ROOT_METHODS});
}
