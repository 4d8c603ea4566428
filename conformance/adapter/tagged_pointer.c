/* ObjFW's tagged pointers. Their classes inherit -retainWeakReference from OFObject. */
extern int objc_registerTaggedPointerClass(id);
extern id objc_createTaggedPointer(int, uintptr_t);
static int tag;

static id new_tagged_pointer(uintptr_t payload) { return objc_createTaggedPointer(tag, payload & UINTPTR_MAX >> 4); }

static bool define_tagged_pointer_class(bool (*try_retain)(id, id)) {
    id class = define_class(NULL, "ArcspecTagged", (Method[]){{"-retainWeakReference", "B@:", try_retain}, UNCOUNTED_METHODS});
    return (tag = objc_registerTaggedPointerClass(class)) >= 0;
}
