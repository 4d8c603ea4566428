/* Recognises an Objective-C runtime or a Foundation by its symbols, and defines all the classes that it can have. */
extern id objc_autorelease(id), _objc_rootAutorelease(id), objc_autoreleasePoolPush(void), objc_retainBlock(id);
extern void objc_setForwardHandler(void *, void *), objc_autoreleasePoolPop(id);

typedef enum { NO_FAMILY, LIBOBJC2, OBJFW, OBJFW_WITHOUT_COUNTS, OBJFW_FRAMEWORK, GNUSTEP_BASE, GNUSTEP_BASE_ON_GCC } Family;

static Family find_family(void) {
    if (!objc_msg_lookup || !objc_allocateClassPair) return NO_FAMILY;
    if (OFAllocObject) return OBJFW_FRAMEWORK;
    if (NSAllocateObject) return objc_retainBlock ? GNUSTEP_BASE : GNUSTEP_BASE_ON_GCC;
    if (objc_delete_weak_refs) return LIBOBJC2;
    return !objc_setForwardHandler ? NO_FAMILY : _objc_rootRetain ? OBJFW : OBJFW_WITHOUT_COUNTS;
}

#define REQUIRE(symbol) if (!symbol) return "no " #symbol

static const char *adapt_libobjc2(Objects *objects, bool foundation_pools) {
    REQUIRE(class_createInstance);
    REQUIRE(object_dispose);
    REQUIRE(objc_autorelease);
    REQUIRE(objc_autoreleasePoolPush);
    REQUIRE(objc_autoreleasePoolPop);
    add_to_pool = objc_autorelease;
    define_libobjc2_class();
    /* Without its `_np` functions, a superclass's -release could only send -release again. */
    if (!objc_release_fast_np) objects->new_subclass = NULL;
    define_immortal_class(yes);
    define_uncounted_class(yes);
    if (objc_registerSmallObjectClass_np && define_small_object_class()) objects->new_tagged = new_small_object;
    if (objc_create_block_classes_as_subclasses_of && define_block_class()) add_blocks(objects);
    if (foundation_pools) define_pool_class();
    else define_runtime_pool_class();
    set_weak_hook();
    objc_autoreleasePoolPop(objc_autoreleasePoolPush()); /* The first push chooses the pool mode. */
    return NULL;
}

static const char *adapt_objfw(Objects *objects, bool has_counts) {
    REQUIRE(_objc_rootAutorelease);
    add_to_pool = _objc_rootAutorelease;
    if (has_counts) {
        REQUIRE(class_createInstance);
        REQUIRE(object_dispose);
        define_objfw_class();
    } else {
        objects->new_plain = new_own_count, objects->new_subclass = NULL;
    }
    define_immortal_class(has_counts ? root_try_retain : yes);
    define_uncounted_class(has_counts ? class_try_retain : yes);
    if (objc_registerTaggedPointerClass && define_tagged_pointer_class(has_counts ? root_try_retain : yes))
        objects->new_tagged = new_tagged_pointer;
    return NULL;
}

static const char *adapt_runtime(Objects *objects, Family family, bool foundation_pools) {
    if (objc_lookUpClass("NSAutoreleasePool")) return "its Foundation is unknown; give the runtime's own library";
    REQUIRE(class_respondsToSelector);
    objects->new_own_count = new_own_count, objects->new_immortal = new_immortal, objects->class_object = class_object;
    define_own_count_class();
    return family == LIBOBJC2 ? adapt_libobjc2(objects, foundation_pools) : adapt_objfw(objects, family == OBJFW);
}

static const char *adapt_foundation(Objects *objects, Family family) {
    bool is_objfw = family == OBJFW_FRAMEWORK;
    REQUIRE(class_getInstanceSize);
    if (!is_objfw) start_gnustep_base();
    define_real_class(is_objfw ? "OFObject" : "NSObject", is_objfw ? allocate_of_object : allocate_ns_object);
    define_real_string(is_objfw ? "OFConstantString" : "NSConstantString");
    real_class = constant.first_abi.isa;
    objects->new_immortal = new_real_string, objects->class_object = real_class_object;
    if (family == GNUSTEP_BASE_ON_GCC) return NULL; /* GCC has neither blocks nor tagged pointers. */
    add_blocks(objects);
    number_class = objc_lookUpClass(is_objfw ? "OFNumber" : "NSNumber");
    id pool = objc_autoreleasePoolPush();
    if ((uintptr_t)new_real_number(0) % sizeof(id)) objects->new_tagged = new_real_number;
    objc_autoreleasePoolPop(pool);
    return NULL;
}

/* Gives why it cannot, or null. A process can do this once. */
static const char *adapt(Objects *objects, bool foundation_pools) {
    Family family = find_family();
    REQUIRE(objc_lookUpClass);
    REQUIRE(objc_registerClassPair);
    REQUIRE(class_addMethod);
    REQUIRE(class_getMethodImplementation);
    REQUIRE(sel_registerName);
    REQUIRE(object_setClass);
    if (objc_lookUpClass("ArcspecObserved")) return "this process has opened it already";
    *objects = (Objects){new_plain, .new_subclass = new_subclass, .send = send_self, .set_class = set_class,
                         .associate = objc_setAssociatedObject ? associate : NULL};
    bool has_foundation = family >= OBJFW_FRAMEWORK;
    const char *obstacle = has_foundation ? adapt_foundation(objects, family) : adapt_runtime(objects, family, foundation_pools);
    if (obstacle) return obstacle;
    if (objects->new_subclass) define_subclass();
    define_observed_class(family == OBJFW_WITHOUT_COUNTS ? own_count_class : plain_class);
    return NULL;
}
