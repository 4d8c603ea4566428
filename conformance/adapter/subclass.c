/* A subclass that overrides only -release, which the runtime must then not bypass. */
extern id object_setClass(id, id);
extern void *class_getMethodImplementation(id, id);
static id subclass;
static _Thread_local id releasing;

static void subclass_release(METHOD) {
    id outer = releasing;
    releasing = self;
    ((void (*)(id, id))class_getMethodImplementation(plain_class, selector))(self, selector);
    releasing = outer;
}

static void subclass_dealloc(METHOD) {
    assert(releasing == self && "a release goes through the class's own -release");
    plain_dealloc(self, selector);
}

static id new_subclass(callback *on_dealloc, void *context) {
    id object = new_plain(on_dealloc, context);
    return object_setClass(object, subclass), object;
}

static void define_subclass(void) {
    subclass = define_class(plain_class, "ArcspecSubclass", (Method[]){
        {"-release", "v@:", subclass_release}, {"-dealloc", "v@:", subclass_dealloc}, {0}});
}
