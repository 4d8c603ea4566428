/*
 * An object that keeps its own count, in memory that the runtime did not allocate. The words around
 * it are canaries. They are wider than a runtime's own header, and make the size no power of two,
 * so that neighbours fall on different stripes of a table. The one just before it keeps changing, as
 * a neighbour's data would.
 */
extern id objc_destructInstance(id) __attribute__((weak));
extern void objc_delete_weak_refs(id) __attribute__((weak));
extern bool class_respondsToSelector(id, id);
#define FLIPPED (UINTPTR_MAX / 0xFF * 0xC3)
enum { CANARIES = 5, ALLOCATED = 0x1A1A1A1A };
typedef struct {
    _Atomic uintptr_t before[CANARIES];
    id isa;
    callback *on_dealloc;
    void *context;
    _Atomic size_t count; /* Zero from the start of deallocation. */
    _Atomic pthread_t deallocator;
    _Atomic uint32_t seal;
    bool is_patterned;
    uintptr_t after[CANARIES];
} Guarded;
static id own_count_class;
static callback *on_damage;

/* To a runtime that looks for a header, zero and the pattern each hide what the other shows. */
static uintptr_t canary(Guarded *guarded) { return guarded->is_patterned ? UINTPTR_MAX / 0xFF * 0x5A : 0; }

static id new_own_count(callback *on_dealloc, void *context) {
    static _Thread_local unsigned made;
    Guarded *guarded = malloc(sizeof *guarded);
    *guarded = (Guarded){.isa = own_count_class, on_dealloc, context, 1, .seal = ALLOCATED, made++ % 2};
    for (int n = 0; n < CANARIES; n++) guarded->before[n] = guarded->after[n] = canary(guarded);
    return &guarded->isa;
}

static Guarded *receiver(id self) {
    Guarded *guarded = (Guarded *)((uintptr_t *)self - CANARIES);
    assert(guarded->seal == ALLOCATED && "no message goes to an object that has been freed");
    return guarded;
}

/* Adds to the count unless that is zero, and gives what it was. */
static size_t change_count(Guarded *guarded, int change) {
    guarded->before[CANARIES - 1] ^= FLIPPED;
    size_t count = guarded->count;
    while (count > 0 && !atomic_compare_exchange_weak(&guarded->count, &count, count + change)) {}
    return count;
}

static bool own_is_alive(METHOD) { return receiver(self)->count > 0; }
static bool own_try_retain(METHOD) { return change_count(receiver(self), 1) > 0; }

/* libobjc2's weak load gives what this does, so it is null after another thread's last release. */
static id own_retain(METHOD) {
    Guarded *guarded = receiver(self);
    return change_count(guarded, 1) > 0 || guarded->deallocator == pthread_self() ? self : NULL;
}

static void own_dealloc(METHOD) {
    Guarded *guarded = receiver(self);
    id destruct = sel_registerName(".cxx_destruct"); /* libobjc2 adds one, to remove associations. */
    if (guarded->on_dealloc) guarded->on_dealloc(self, guarded->context);
    if (objc_destructInstance) objc_destructInstance(self); /* ObjFW zeroes weak variables here. */
    else if (class_respondsToSelector(guarded->isa, destruct)) ((void (*)(id, id))objc_msg_lookup(self, destruct))(self, destruct);
    for (int n = 0; n < CANARIES; n++) {
        uintptr_t change = guarded->before[n] ^ canary(guarded);
        bool is_intact = (!change || (n == CANARIES - 1 && change == FLIPPED)) && guarded->after[n] == canary(guarded);
        if (on_damage && !is_intact) on_damage(self, guarded->context);
        else assert(is_intact && "the memory around an object is left alone");
    }
    guarded->seal = 0;
    free(guarded);
}

static void own_release(METHOD) {
    Guarded *guarded = receiver(self);
    if (change_count(guarded, -1) != 1) return;
    guarded->deallocator = pthread_self();
    if (objc_delete_weak_refs) objc_delete_weak_refs(self); /* libobjc2 asks to be told first. */
    own_dealloc(self, selector);
}

static void define_own_count_class(void) {
    own_count_class = define_class(NULL, "ArcspecOwnCount", (Method[]){{"-copy", "@@:", own_retain},
        {"-retain", "@@:", own_retain}, {"-release", "v@:", own_release}, {"-dealloc", "v@:", own_dealloc},
        {"-allowsWeakReference", "B@:", own_is_alive}, {"-retainWeakReference", "B@:", own_try_retain}, ROOT_METHODS});
}
