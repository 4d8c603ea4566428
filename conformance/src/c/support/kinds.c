#if LIBOBJC2 || OBJFW
#if OWN_COUNT || IMMORTAL
/* Wider than a runtime's own header, and such that neighbours fall on different stripes. */
enum { CANARIES = 5 };

/* An object in memory that the runtime did not allocate, so the words around it are canaries. */
typedef struct {
    uintptr_t before[CANARIES];
    Class isa;
    Life life;
    size_t count; /* Zero from the start of deallocation. */
    pthread_t deallocator;
    volatile uintptr_t seal; /* Zero once it is freed. */
    uintptr_t after[CANARIES];
} Guarded;
#endif

static Class own_count_class;
static Class immortal_class;

/* To a runtime that looks for a header, zero and the pattern each hide what the other shows. */
static uintptr_t canary(Life life) {
    return life % 2 ? 0 : UINTPTR_MAX / 0xFF * 0x5A;
}

static Id new_guarded(Class class, Life life) {
    Guarded *guarded = allocated(malloc(sizeof *guarded));
    *guarded = (Guarded){.isa = class, .life = life, .count = 1, .seal = UINTPTR_MAX / 0xFF * 0xA1};
    for (int n = 0; n < CANARIES; n++) guarded->before[n] = guarded->after[n] = canary(life);
    return &guarded->isa;
}

static Guarded *receiver(Id object) {
    Guarded *guarded = (Guarded *)((uintptr_t *)object - CANARIES);
    widen_race(); // if RACES
    if (guarded->seal != UINTPTR_MAX / 0xFF * 0xA1)
        fail("safety.crash", "messages go to valid objects", "one goes to an object that has been freed");
    return guarded;
}

/* Adds to the count unless that is zero, and gives what it was. */
static size_t change_count(Guarded *guarded, int change) {
    size_t count = GET(guarded->count);
    while (count > 0 && !__atomic_compare_exchange_n(&guarded->count, &count, count + change, true,
                                                     __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {}
    return count;
}

static bool own_try_retain(METHOD) {
    return change_count(receiver(object), 1) > 0;
}

/* libobjc2's weak load gives what this does, so it is null after another thread's last release. */
static Id own_retain(METHOD) {
    Guarded *guarded = receiver(object);
    bool valid = change_count(guarded, 1) > 0 || GET(guarded->deallocator) == pthread_self();
    return valid ? object : NULL;
}

static bool own_is_alive(METHOD) {
    return GET(receiver(object)->count) > 0;
}

static void report_dealloc(METHOD) {
    on_dealloc(receiver(object)->life);
}

static void own_dealloc(METHOD) {
    Guarded *guarded = receiver(object);
    on_dealloc(guarded->life);
    widen_race(); // if RACES
    if (objc_destructInstance) objc_destructInstance(object);
    for (int n = 0; n < CANARIES; n++)
        if (guarded->before[n] != canary(guarded->life) || guarded->after[n] != canary(guarded->life))
            on_damage(guarded->life);
    guarded->seal = 0;
    free(guarded);
}

static void own_release(METHOD) {
    Guarded *guarded = receiver(object);
    if (change_count(guarded, -1) != 1) return;
    SET(guarded->deallocator, pthread_self());
    widen_race(); // if RACES
    if (objc_delete_weak_refs) objc_delete_weak_refs(object); // if LIBOBJC2
    own_dealloc(object, selector);
}

static void define_own_count_class(void) {
    Class class = objc_allocateClassPair(NULL, "ArcspecOwnCount", 0);
    ADD(class, "retain", own_retain, "@@:");
    ADD(class, "release", own_release, "v@:");
    ADD(class, "autorelease", root_autorelease, "@@:");
    ADD(class, "dealloc", own_dealloc, "v@:");
    ADD(class, "arcspecIsAlive", own_is_alive, "B@:"); // if LIBOBJC2
    ADD(class, "allowsWeakReference", own_is_alive, "B@:"); // if OBJFW
    ADD(class, "retainWeakReference", own_try_retain, "B@:"); // if OBJFW
    own_count_class = finish_class(class);
}

static Class uncounted_class(const char *name) {
    Class class = objc_allocateClassPair(NULL, name, 0);
    ADD(class, "retain", identity, "@@:");
    ADD(class, "release", nothing, "v@:");
    ADD(class, "autorelease", identity, "@@:");
    ADD(class, "arcspecIsAlive", yes, "B@:"); // if LIBOBJC2
    ADD(class, "allowsWeakReference", yes, "B@:"); // if OBJFW
    return class;
}

static void define_immortal_class(void) {
    Class class = uncounted_class("ArcspecImmortal");
    ADD(class, "dealloc", report_dealloc, "v@:");
    ADD(class, "retainWeakReference", yes, "B@:"); // if OBJFW
    immortal_class = finish_class(class);
}

/* Negative if the runtime has no tagged pointers. */
static int tag = -1;

static void define_tagged_class(void) {
    Class class = uncounted_class("ArcspecTagged");
#if OBJFW
    /* ObjFW's tagged classes inherit this from OFObject. */
    ADD(class, "retainWeakReference", (plain_class ? plain_try_retain : yes), "B@:");
#endif
    finish_class(class);
    if (objc_registerSmallObjectClass_np && objc_registerSmallObjectClass_np(class, 1)) tag = 1; // if LIBOBJC2
    if (objc_registerTaggedPointerClass) tag = objc_registerTaggedPointerClass(class); // if OBJFW
}

static Id new_tagged(uintptr_t payload) {
    if (objc_createTaggedPointer) return objc_createTaggedPointer(tag, payload & UINTPTR_MAX >> 4); // if OBJFW
    return (Id)(payload << (sizeof(Id) == 8 ? 3 : 1) | 1);
}

#if BLOCK
/* A block, laid out as Clang's block ABI says. Its dispose helper is its dealloc. */
typedef struct {
    Class isa;
    int flags, reserved;
    void (*invoke)(Id);
    const struct Descriptor {
        unsigned long reserved, size;
        void (*copy)(Id, Id), (*dispose)(Id);
    } *descriptor;
    Life life;
} Block;
#endif

static bool has_blocks;

static void block_invoke(Id block) {
    (void)block;
}

static void block_copy(Id to, Id from) {
    (void)to, (void)from;
}

static void block_dispose(Id block) {
    widen_race(); // if RACES
    on_dealloc(((Block *)block)->life);
}

static Id block_retain(METHOD) {
    widen_race(); // if RACES
    return _Block_copy(object);
}

static void block_release(METHOD) {
    widen_race(); // if RACES
    _Block_release(object);
}

static Id new_block(Life life) {
    enum { HAS_COPY_DISPOSE = 1 << 25 };
    static const struct Descriptor descriptor = {0, sizeof(Block), block_copy, block_dispose};
    return _Block_copy(&(Block){_NSConcreteStackBlock, HAS_COPY_DISPOSE, 0, block_invoke, &descriptor, life});
}

static void define_block_class(void) {
    if (!objc_create_block_classes_as_subclasses_of || !_Block_copy || !_Block_release) return;
    Class class = objc_allocateClassPair(NULL, "ArcspecBlock", 0);
    ADD(class, "retain", block_retain, "@@:");
    ADD(class, "release", block_release, "v@:");
    ADD(class, "autorelease", root_autorelease, "@@:");
    ADD(class, "arcspecIsAlive", yes, "B@:");
    has_blocks = objc_create_block_classes_as_subclasses_of(finish_class(class));
}

/* libobjc2's hook for weak loads: the object, unless its deallocation has begun. */
static Id if_alive(Id object) {
    widen_race(); // if RACES
    return object && SEND(bool, object, is_alive_selector) ? object : NULL;
}

static void define_classes(bool foundation_pools) {
    bool keeps_counts = false;
    keeps_counts |= !!objc_delete_weak_refs; // if LIBOBJC2
    keeps_counts |= !!_objc_rootRetain; // if OBJFW
    if (objc_lookUpClass("NSAutoreleasePool")) skip("a Foundation is linked in; link the runtime alone");
    self_selector = sel_registerName("self");
    retain_selector = sel_registerName("retain"); // if OBJFW
    is_alive_selector = sel_registerName("arcspecIsAlive"); // if LIBOBJC2
    if (keeps_counts) define_plain_class();
    define_own_count_class(); // if OWN_COUNT
    define_immortal_class(); // if IMMORTAL
    define_tagged_class(); // if TAGGED
    define_block_class(); // if BLOCK
    if (foundation_pools) define_pool_class(); // if FOUNDATION_POOLS
    (void)foundation_pools; // if !FOUNDATION_POOLS
#if LIBOBJC2
    if (&_objc_weak_load) _objc_weak_load = if_alive;
    /* The first push of a process chooses libobjc2's pool mode. */
    if (objc_delete_weak_refs) objc_autoreleasePoolPop(objc_autoreleasePoolPush());
#endif
}

static Id new_instance(Kind kind, Life life) {
    if (kind == PLAIN && plain_class) {
        Plain *plain = instantiate(plain_class, sizeof *plain);
        *plain = (Plain){plain_class, life, false};
        return plain;
    }
    if (kind == PLAIN || kind == OWN_COUNT) return new_guarded(own_count_class, life); // if OWN_COUNT
    if (kind == IMMORTAL) return new_guarded(immortal_class, life); // if IMMORTAL
    if (kind == TAGGED && tag >= 0) return new_tagged(life); // if TAGGED
    if (kind == BLOCK && has_blocks) return new_block(life); // if BLOCK
    skip(text("no %s objects", kind_names[kind]));
}
#endif
