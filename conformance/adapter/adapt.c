/* Recognises a whole Objective-C runtime by its symbols, and defines all the classes that it can have. */
extern id objc_lookUpClass(const char *), objc_autorelease(id), _objc_rootAutorelease(id), objc_autoreleasePoolPush(void);
extern void objc_setForwardHandler(void *, void *), objc_autoreleasePoolPop(id);

typedef enum { NO_FAMILY, LIBOBJC2, OBJFW, OBJFW_WITHOUT_COUNTS } Family;

static Family find_family(void) {
    if (!objc_msg_lookup || !objc_allocateClassPair) return NO_FAMILY;
    if (objc_delete_weak_refs) return LIBOBJC2;
    return !objc_setForwardHandler ? NO_FAMILY : _objc_rootRetain ? OBJFW : OBJFW_WITHOUT_COUNTS;
}

#define REQUIRE(symbol) if (!symbol) return "no " #symbol

/* Gives why it cannot, or null. A process can do this once. */
static const char *adapt(Objects *objects, bool foundation_pools) {
    Family family = find_family();
    REQUIRE(objc_lookUpClass);
    REQUIRE(objc_registerClassPair);
    REQUIRE(class_addMethod);
    REQUIRE(sel_registerName);
    REQUIRE(class_getMethodImplementation);
    REQUIRE(class_respondsToSelector);
    REQUIRE(object_getClass);
    REQUIRE(object_setClass);
    if (objc_lookUpClass("ArcspecOwnCount")) return "this process has opened it already";
    if (objc_lookUpClass("NSAutoreleasePool")) return "it includes a Foundation; give the runtime's own library";
    if (family != OBJFW_WITHOUT_COUNTS) {
        REQUIRE(class_createInstance);
        REQUIRE(object_dispose);
    }
    *objects = (Objects){family == OBJFW_WITHOUT_COUNTS ? new_own_count : new_plain, new_own_count,
                         .new_immortal = new_immortal, .class_object = class_object, .send = send_self,
                         .set_class = set_class, .associate = objc_setAssociatedObject ? associate : NULL};
    if (family == LIBOBJC2) {
        REQUIRE(objc_autorelease);
        REQUIRE(objc_autoreleasePoolPush);
        REQUIRE(objc_autoreleasePoolPop);
        add_to_pool = objc_autorelease;
        define_libobjc2_class();
        if (objc_registerSmallObjectClass_np && define_small_object_class()) objects->new_tagged = new_small_object;
        if (objc_create_block_classes_as_subclasses_of && define_block_class()) add_blocks(objects);
        if (foundation_pools) define_pool_class();
        else define_runtime_pool_class();
        set_weak_hook();
    } else {
        REQUIRE(_objc_rootAutorelease);
        add_to_pool = _objc_rootAutorelease;
        if (family == OBJFW) define_objfw_class();
        if (objc_registerTaggedPointerClass && define_tagged_pointer_class(family == OBJFW ? root_try_retain : yes))
            objects->new_tagged = new_tagged_pointer;
    }
    define_own_count_class();
    define_immortal_class();
    define_uncounted_class();
    define_observed_class(family == OBJFW_WITHOUT_COUNTS ? own_count_class : plain_class);
    /* Without its `_np` functions, a superclass's -release could only send -release again. */
    if (family == OBJFW || objc_release_fast_np) define_subclass(), objects->new_subclass = new_subclass;
    if (family == LIBOBJC2) objc_autoreleasePoolPop(objc_autoreleasePoolPush()); /* The first push chooses the pool mode. */
    return NULL;
}
