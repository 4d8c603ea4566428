/* ---- Making objects ---- */

typedef void Hook(Id object, void *context);

extern Id arc_port_new(Hook *, void *) OPTIONAL;
extern Id arc_port_new_traced(Hook *, Hook *, void *) OPTIONAL;
extern Id arc_port_new_immortal(Hook *, void *) OPTIONAL;
extern Id arc_port_tagged(uintptr_t) OPTIONAL;
extern size_t arc_port_retain_count(Id) OPTIONAL;
extern void arc_port_run_loop(unsigned) OPTIONAL;

static void dealloc_hook(Id object, void *context) {
    (void)object;
    on_dealloc((Life)context);
}

static void release_hook(Id object, void *context) {
    (void)object;
    on_release((Life)context);
}

static bool can_make_objects(void) {
    if (objc_delete_weak_refs) return true; // if LIBOBJC2
    if (objc_setForwardHandler && _objc_rootAutorelease) return true; // if OBJFW
    return !!arc_port_new;
}

/* A new object at +1. */
static Id make(Kind kind, Life life) {
    if (!arc_port_new) return new_instance(kind, life); // if LIBOBJC2 || OBJFW
    if (kind == PLAIN) return arc_port_new(dealloc_hook, (void *)life);
#if TRACED
    if (kind == TRACED && arc_port_new_traced)
        return arc_port_new_traced(dealloc_hook, release_hook, (void *)life);
#endif
    if (kind == IMMORTAL && arc_port_new_immortal) return arc_port_new_immortal(dealloc_hook, (void *)life); // if IMMORTAL
    if (kind == TAGGED && arc_port_tagged) return arc_port_tagged(life); // if TAGGED
    skip(text("no %s objects", kind_names[kind]));
}

static void begin_test(const char *name, bool foundation_pools) {
    test_name = name;
    start_watchdog();
    if (!can_make_objects()) skip("this file cannot make objects in that library");
    if (!arc_port_new) define_classes(foundation_pools); // if LIBOBJC2 || OBJFW
#if !LIBOBJC2
    (void)foundation_pools; // if !OBJFW
#endif
}

static _Noreturn void pass(void) {
    finish(PASSED, text("ok   %s\n", test_name));
}
