#if PROGRAMS
/* Whether a weak variable is registered. If not, checks that nothing has written to it. */
static bool is_registered(const Variable *weak) {
    if (!weak->registered && weak->bits != weak->filler)
        fail("weak.destroy", "an unregistered weak variable keeps its bits",
             text("%s is written to while unregistered", variable_name(weak)));
    return weak->registered;
}

static Object *weak_result(Object *last, Id id) {
    Object *given = recognise(last, id);
    compare_with_model(text("%s gives %s", call_text(), object_name(given))); // if MODEL
    return given;
}

static void store_with(Id (*function)(Id *, Id), const char *name, Variable *weak, Object *object) {
    if (!function) skip(text("no %s", name));
    enter((Call){.function = name, .weak = weak, .object = object});
    /* Apple's runtime aborts on a dying object, and that crash belongs to this rule. */
    const char *outer_blame = blame;
    if (!blame && unless_dying(object) != object) blame = "weak.store-dying";
    Id stored = function(&weak->bits, object->id);
    blame = outer_blame;
    check_weak_store(weak, object, weak_result(object, stored));
    leave();
    weak->object = object, weak->registered = true;
}

static void call_objc_initWeak_or_storeWeak(Variable *weak, Variable *from) {
    if (is_registered(weak)) store_with(objc_storeWeak, "objc_storeWeak", weak, from->object);
    else store_with(objc_initWeak, "objc_initWeak", weak, from->object);
}

static void call_objc_initWeakOrNil_or_storeWeakOrNil(Variable *weak, Variable *from) {
    if (is_registered(weak)) store_with(objc_storeWeakOrNil, "objc_storeWeakOrNil", weak, from->object);
    else store_with(objc_initWeakOrNil, "objc_initWeakOrNil", weak, from->object);
}

static void call_objc_loadWeakRetained(Variable *to, Variable *weak) {
    if (!is_registered(weak)) return;
    ENTER(objc_loadWeakRetained, .weak = weak);
    Object *last = weak->object, *given = weak_result(last, objc_loadWeakRetained(&weak->bits));
    check_weak_load(weak, given);
    given->owned++;
    leave();
    assign(to, given);
}

static void call_objc_loadWeakRetained_and_release(Variable *weak) {
    Variable loaded = {.object = &nil};
    call_objc_loadWeakRetained(&loaded, weak);
    assign(&loaded, &nil);
}

static void call_objc_loadWeak(Variable *weak) {
    if (!is_registered(weak) || !may_autorelease()) return;
    ENTER(objc_loadWeak, .weak = weak);
    Object *last = weak->object, *given = weak_result(last, objc_loadWeak(&weak->bits));
    check_weak_load(weak, given);
    add_entry(given, false);
    leave();
    result.object = given;
}

/* No violation is ever judged by a weak variable's bits. */
static void peek(Variable *weak) {
    if (!is_registered(weak)) return;
    enter((Call){.function = "peek", .weak = weak});
    weak_result(weak->object, weak->bits);
    leave();
}

/* Leaves the old object's address behind, as a reused stack slot might. */
static void call_objc_destroyWeak(Variable *weak) {
    if (!is_registered(weak)) return;
    ENTER(objc_destroyWeak, .weak = weak);
    objc_destroyWeak(&weak->bits);
    leave();
    weak->bits = weak->filler = weak->object == &nil ? POISON : weak->object->id;
    weak->object = &nil, weak->registered = false;
}

static void transfer(void (*function)(Id *, Id *), const char *name, Variable *to, Variable *from, bool moves) {
    if (is_registered(to) || !is_registered(from)) return;
    if (!function) skip(text("no %s", name));
    enter((Call){.function = name, .weak = to, .source = from});
    function(&to->bits, &from->bits);
    leave();
    took_part(from->stored, moves ? MOVED : COPIED);
    to->object = from->object, to->stored = from->stored, to->maybe_nil = from->maybe_nil;
    to->registered = true, to->set_by = moves ? "weak.move" : "weak.copy";
    if (moves) from->maybe_nil = true, from->set_by = to->set_by;
}

static void call_objc_copyWeak(Variable *to, Variable *from) {
    transfer(objc_copyWeak, "objc_copyWeak", to, from, false);
}

static void call_objc_moveWeak(Variable *to, Variable *from) {
    transfer(objc_moveWeak, "objc_moveWeak", to, from, true);
}
#endif
