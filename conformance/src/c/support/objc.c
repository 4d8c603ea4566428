#if LIBOBJC2 || OBJFW
/* ---- Root classes made through the public runtime API, in place of a Foundation ---- */

typedef void *Class;
typedef const void *Selector;
typedef void (*Imp)(void);

#define ADD(class, name, code, types) class_addMethod(class, sel_registerName(name), (Imp)code, types)
#define SEND(type, object, selector) \
    ((type (*)(Id, Selector))objc_msg_lookup(object, selector))(object, selector)
#define METHOD Id object, Selector selector __attribute__((unused))

extern Class objc_allocateClassPair(Class, const char *, size_t) OPTIONAL;
extern void objc_registerClassPair(Class) OPTIONAL;
extern Class objc_lookUpClass(const char *) OPTIONAL;
extern Class object_getClass(Id) OPTIONAL;
extern bool class_addMethod(Class, Selector, Imp, const char *) OPTIONAL;
extern size_t class_getInstanceSize(Class) OPTIONAL;
extern Id class_createInstance(Class, size_t) OPTIONAL;
extern Id object_dispose(Id) OPTIONAL;
extern Id objc_destructInstance(Id) OPTIONAL;
extern Selector sel_registerName(const char *) OPTIONAL;
extern Imp objc_msg_lookup(Id, Selector) OPTIONAL;
extern void objc_setAssociatedObject(Id, const void *, Id, uintptr_t) OPTIONAL;
extern void objc_setForwardHandler(Imp, Imp) OPTIONAL;
extern Id _objc_rootRetain(Id) OPTIONAL;
extern bool _objc_rootTryRetain(Id) OPTIONAL;
extern void _objc_rootRelease(Id) OPTIONAL;
extern Id _objc_rootAutorelease(Id) OPTIONAL;
extern int objc_registerTaggedPointerClass(Class) OPTIONAL;
extern Id objc_createTaggedPointer(int, uintptr_t) OPTIONAL;
extern Id objc_retain_fast_np(Id) OPTIONAL;
extern void objc_release_fast_np(Id) OPTIONAL;
extern size_t object_getRetainCount_np(Id) OPTIONAL;
extern void objc_delete_weak_refs(Id) OPTIONAL;
extern Unary *_objc_weak_load OPTIONAL;
extern bool objc_registerSmallObjectClass_np(Class, uintptr_t) OPTIONAL;
extern bool objc_create_block_classes_as_subclasses_of(Class) OPTIONAL;
extern Id _Block_copy(Id) OPTIONAL;
extern void _Block_release(Id) OPTIONAL;
extern void *_NSConcreteStackBlock[] OPTIONAL;

/* The life of an associated object, which the test does not hear of. */
static const Life UNHEARD = UINTPTR_MAX;

static Selector self_selector;
static Selector retain_selector;
static Selector is_alive_selector;

static Id instantiate(Class class, size_t size) {
    size_t own = class_getInstanceSize(class);
    return allocated(class_createInstance(class, size > own ? size - own : 0));
}

static Id identity(METHOD) {
    widen_race(); // if RACES
    return object;
}

static void nothing(METHOD) {
    (void)object;
    widen_race(); // if RACES
}

static bool yes(METHOD) {
    (void)object;
    widen_race(); // if RACES
    return true;
}

/* A class's flags are wrong until its first message. */
static Class finish_class(Class class) {
    ADD(class, "self", identity, "@@:");
    objc_registerClassPair(class);
    objc_msg_lookup(&class, self_selector);
    return class;
}

#if FOUNDATION_POOLS
/* With an NSAutoreleasePool class, libobjc2 leaves pools to it and keeps only the hand-off. */
static Class pool_class;
static pthread_key_t pool_key;

typedef struct {
    struct Pooled { Id object; bool is_pool; } *items;
    size_t length, capacity;
} PoolStack;

static _Thread_local PoolStack pool_stack;

static void pool_append(Id object, bool is_pool) {
    PoolStack *stack = &pool_stack;
    if (stack->length == stack->capacity) {
        stack->capacity = 2 * stack->capacity + 16;
        stack->items = allocated(realloc(stack->items, stack->capacity * sizeof *stack->items));
        pthread_setspecific(pool_key, stack);
    }
    stack->items[stack->length++] = (struct Pooled){object, is_pool};
}

static Id pool_new(METHOD) {
    widen_race(); // if RACES
    object = instantiate(pool_class, sizeof(Class));
    pool_append(object, true);
    return object;
}

static void pool_add(METHOD, Id added) {
    (void)object;
    widen_race(); // if RACES
    pool_append(added, false);
}

static void pool_release(METHOD) {
    widen_race(); // if RACES
    while (pool_stack.length > 0) {
        struct Pooled last = pool_stack.items[--pool_stack.length];
        if (last.is_pool) object_dispose(last.object);
        else objc_release(last.object);
        if (last.is_pool && last.object == object) break;
    }
}

static void pool_exit_thread(void *unused) {
    (void)unused;
    pool_release(NULL, NULL);
    free(pool_stack.items);
    pool_stack = (PoolStack){0};
}

static void define_pool_class(void) {
    Class class = objc_allocateClassPair(NULL, "NSAutoreleasePool", 0);
    ADD(class, "release", pool_release, "v@:");
    ADD(object_getClass(class), "class", identity, "@@:");
    ADD(object_getClass(class), "new", pool_new, "@@:");
    ADD(object_getClass(class), "addObject:", pool_add, "v@:@");
    pool_class = finish_class(class);
    if (pthread_key_create(&pool_key, pool_exit_thread)) skip("no room for a thread key");
}
#endif

static Id root_autorelease(METHOD) {
    widen_race(); // if RACES
    if (pool_class) return pool_append(object, false), object; // if FOUNDATION_POOLS
    if (_objc_rootAutorelease) return _objc_rootAutorelease(object), object; // if OBJFW
    objc_autorelease(object);
    return object;
}

/* Objects whose count the runtime keeps. Each method is NSObject's or OFObject's. */
typedef struct {
    Class isa;
    Life life;
    bool deallocating;
} Plain;

static Class plain_class;

static Id plain_retain(METHOD) {
    widen_race(); // if RACES
    if (_objc_rootRetain) return _objc_rootRetain(object); // if OBJFW
    if (objc_retain_fast_np) return objc_retain_fast_np(object); // if LIBOBJC2
    return objc_retain(object);
}

static void plain_release(METHOD) {
    void (*release)(Id) = objc_release;
    widen_race(); // if RACES
    if (objc_release_fast_np) release = objc_release_fast_np; // if LIBOBJC2
    if (_objc_rootRelease) release = _objc_rootRelease; // if OBJFW
    release(object);
}

static bool plain_try_retain(METHOD) {
    widen_race(); // if RACES
    return _objc_rootTryRetain ? _objc_rootTryRetain(object) : !!SEND(Id, object, retain_selector);
}

static bool plain_is_alive(METHOD) {
    widen_race(); // if RACES
    if (object_getRetainCount_np) return object_getRetainCount_np(object) > 0;
    return !((Plain *)object)->deallocating;
}

static void plain_dealloc(METHOD) {
    Plain *plain = object;
    widen_race(); // if RACES
    bool again = plain->deallocating;
    plain->deallocating = true;
    on_dealloc(plain->life);
    if (!again) object_dispose(object);
}

static void define_plain_class(void) {
    NEED(class_createInstance), NEED(object_dispose);
    Class class = objc_allocateClassPair(NULL, "ArcspecPlain", 0);
    ADD(class, "retain", plain_retain, "@@:");
    ADD(class, "release", plain_release, "v@:");
    ADD(class, "autorelease", root_autorelease, "@@:");
    ADD(class, "dealloc", plain_dealloc, "v@:");
    ADD(class, "_ARCCompliantRetainRelease", nothing, "v@:"); // if LIBOBJC2
    ADD(class, "arcspecIsAlive", plain_is_alive, "B@:"); // if LIBOBJC2
    ADD(class, "_usesRuntimeRR", nothing, "v@:"); // if OBJFW
    ADD(class, "allowsWeakReference", yes, "B@:"); // if OBJFW
    ADD(class, "retainWeakReference", plain_try_retain, "B@:"); // if OBJFW
    plain_class = finish_class(class);
}
#endif
