/* A singleton that ignores retain and release. It reports a dealloc, and survives it. */
typedef struct { uintptr_t room_for_a_header[5]; id isa; callback *on_dealloc; void *context; } Immortal;
static Immortal singleton;

static void immortal_dealloc(METHOD) {
    if (singleton.on_dealloc) singleton.on_dealloc(self, singleton.context);
}

static id new_immortal(callback *on_dealloc, void *context) {
    singleton.on_dealloc = on_dealloc, singleton.context = context;
    return &singleton.isa;
}

static void define_immortal_class(bool (*try_retain)(id, id)) {
    singleton.isa = define_class(NULL, "ArcspecImmortal", (Method[]){
        {"-dealloc", "v@:", immortal_dealloc}, {"-retainWeakReference", "B@:", try_retain}, UNCOUNTED_METHODS});
}
