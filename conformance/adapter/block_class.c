/* A superclass for the runtime's block classes. It has no -release, since the runtime asks for none. */
extern bool objc_create_block_classes_as_subclasses_of(id);
static id block_retain(METHOD) { return _Block_copy(self); }
static bool define_block_class(void) {
    return objc_create_block_classes_as_subclasses_of(define_class(NULL, "ArcspecBlock", (Method[]){
        {"-retain", "@@:", block_retain}, {"-copy", "@@:", block_retain}, {"-allowsWeakReference", "B@:", yes}, ROOT_METHODS}));
}
