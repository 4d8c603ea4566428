#if PROGRAMS
/* ---- Statements ----
 *
 * A strong variable owns one reference, and an empty one stands for null. A statement that would
 * break a precondition is passed over, so a script is valid whatever order the runtime drains in.
 */

#define ENTER(symbol, ...) (NEED(symbol), enter((Call){.function = #symbol, __VA_ARGS__}))

typedef enum { STRONG, WEAK, POOL, THREAD } Sort;

/* What the enclosing blocks mean for a statement. Pools below `floor` are not its to pop. */
typedef struct {
    Variable self, local;
    size_t floor;
    bool in_run_loop;
} Scope;

typedef struct Array {
    struct Array *next;
    unsigned length;
    Variable elements[];
} Array;

static unsigned i;
static Scope scope;
/* What this thread last returned or autoreleased, while that is safe to borrow. */
static Variable result;
static Variable no_variable = {.object = &nil};
static Variable *NIL = &no_variable;
static Variable *SELF = &scope.self;
static Variable *LOCAL = &scope.local;
static Variable *RESULT = &result;

static Array *arrays[THREAD + 1];
static unsigned thread_count;
/* Object n has the life `first_life + n`. The one immortal object has life 0. */
static Object *objects;
static size_t object_count;
static Life first_life;
static Object *last_immortal;
static unsigned dealloc_depth;
static bool exiting;

static Variable *declare(Sort sort, const char *name, unsigned length) {
    Array **last = &arrays[sort];
    while (*last) last = &(*last)->next;
    Array *array = *last = allocated(calloc(1, sizeof(Array) + length * sizeof(Variable)));
    array->length = length;
    for (unsigned n = 0; n < length; n++) {
        array->elements[n] = (Variable){.name = name, .index = length == 1 ? -1 : (int)n};
        if (sort == THREAD) array->elements[n].thread = ++thread_count; // if THREADS
    }
    return array->elements;
}

static void each_variable(Sort sort, void (*visit)(Variable *)) {
    for (Array *array = arrays[sort]; array; array = array->next)
        for (unsigned n = 0; n < array->length; n++) visit(&array->elements[n]);
}

static Variable *at(Variable *array, unsigned element) {
    return array + element;
}

static _Bool next_turn(unsigned turn, unsigned times, unsigned step, unsigned outer) {
    i = turn < times ? (unsigned long long)turn * step % times : outer;
    return turn < times;
}

static void enter(Call next) {
    advance_moment(); // if MODEL
    call = next;
    running = call.function;
    SET(pulse, GET(pulse) + 1);
}

static void leave(void) {
    advance_moment(); // if MODEL
}

/* Whether to make a call that only this reference rule makes valid. */
static bool rely_on(const char *rule) {
#if STRICT
    blame = rule;
    return true;
#endif
#if !STRICT
    (void)rule;
    return false;
#endif
}

static bool is_self(const Object *object) {
    return object == scope.self.object && object != &nil;
}

static bool owns(const Variable *variable) {
    return variable->name || variable == &scope.local;
}

static Object *exchange(Variable *variable, Object *object) {
    Object *old = variable->object;
    variable->object = object;
    return old;
}

static void release_object(Object *object) {
    result.object = &nil;
    enter((Call){.function = "objc_release", .object = object});
    object->owned--;
    objc_release(object->id);
    check_gone(object, "count.dealloc");
    leave();
}

/* Puts a reference in a variable, and then releases the old one. */
static void assign(Variable *to, Object *object) {
    Object *old = exchange(to, object);
    if (old != &nil) release_object(old);
}

static void new_object(Variable *to, Kind kind, Statements *dealloc) {
    static Id immortal;
    Object *object = &objects[++object_count];
    *object = (Object){.kind = kind, .phase = kind >= TAGGED ? UNDYING : ALIVE, .owned = 1,
                       .origin = to, .ordinal = ++to->made, .i = i, .body = dealloc};
    enter((Call){.function = "new"});
    if (kind == IMMORTAL) {
        object->id = immortal = immortal ? immortal : make(kind, 0);
        last_immortal = object;
    } else {
        object->id = make(kind, first_life + object_count);
    }
    check_result(object, object->id);
    leave();
    assign(to, object);
}

static void call_objc_release(Variable *from) {
    if (owns(from)) release_object(exchange(from, &nil));
    else if (!is_self(from->object)) release_object(&nil);
    else if (rely_on("count.unbalanced-self")) release_object(from->object);
}

/* A block's dispose helper has no self, so compiled code never retains a dying block. */
static bool may_hold(const Variable *to, const Object *object) {
    return !is_self(object) || (to == &scope.local && object->kind != BLOCK);
}

static void call_objc_retain(Variable *to, Variable *from) {
    Object *object = from->object;
    if (!may_hold(to, object)) return;
    ENTER(objc_retain, .object = object);
    object->owned++;
    check_result(object, objc_retain(object->id));
    leave();
    assign(to, object);
}

static void call_objc_retainAutoreleasedReturnValue(Variable *to, Variable *from) {
    Object *object = from->object;
    if (!may_hold(to, object)) return;
    result.object = &nil;
    ENTER(objc_retainAutoreleasedReturnValue, .object = object);
    object->owned++;
    allow_hand_off(object, CLAIMED);
    check_result(object, objc_retainAutoreleasedReturnValue(object->id));
    leave();
    assign(to, object);
}

static void call_objc_unsafeClaimAutoreleasedReturnValue(Variable *from) {
    Object *object = from->object;
    if (is_self(object) && object->kind == BLOCK)
        return;
    if (is_self(object) && object->kind == BLOCK) return;
    result.object = &nil;
    ENTER(objc_unsafeClaimAutoreleasedReturnValue, .object = object);
    allow_hand_off(object, CLAIMED_UNSAFELY);
    check_result(object, objc_unsafeClaimAutoreleasedReturnValue(object->id));
    leave();
}

/* While objc_storeStrong runs: its variable, and what that should hold. */
static Id *storing;
static Object *being_stored;

static void check_stored(void) {
    if (storing && *storing != being_stored->id)
        fail("count.store-strong", "the new value is stored before the old is released",
             text("the variable does not hold %s", object_name(being_stored)));
    storing = NULL;
}

/* The runtime works on a copy of the variable, since a dealloc may change the real one. */
static void call_objc_storeStrong(Variable *to, Variable *from) {
    Object *object = from->object;
    if (!may_hold(to, object)) return;
    Object *old = exchange(to, object);
    Id variable = old->id;
    result.object = &nil;
    ENTER(objc_storeStrong, .object = object);
    object->owned++, old->owned--;
    took_part(object, STORED_STRONG), took_part(old, STORED_STRONG);
    storing = &variable, being_stored = object;
    objc_storeStrong(&variable, object->id);
    check_stored();
    check_gone(old, "count.dealloc");
    leave();
}

static bool first_thread_exits;

static bool may_autorelease(void) {
    bool will_exit = thread != 0;
    will_exit |= first_thread_exits; // if OWN_THREAD
    return stack->depth > 0 || (will_exit && rely_on("pool.missing"));
}

static void put_in_pool(Unary *function, const char *name, Variable *from, bool consumes, bool returned) {
    Object *object = consumes && from == &result ? &nil : from->object;
    if (is_self(object) ? !rely_on("count.unbalanced-self") : object != &nil && !may_autorelease()) return;
    if (!function) skip(text("no %s", name));
    if (consumes && owns(from)) from->object = &nil;
    enter((Call){.function = name, .object = object});
    object->owned -= consumes;
    add_entry(object, returned);
    check_result(object, function(object->id));
    leave();
    result.object = is_self(object) ? &nil : object;
}

static void call_objc_autorelease(Variable *from) {
    put_in_pool(objc_autorelease, "objc_autorelease", from, true, false);
}

static void call_objc_retainAutorelease(Variable *from) {
    put_in_pool(objc_retainAutorelease, "objc_retainAutorelease", from, false, false);
}

static void call_objc_autoreleaseReturnValue(Variable *from) {
    put_in_pool(objc_autoreleaseReturnValue, "objc_autoreleaseReturnValue", from, true, true);
}

static void call_objc_retainAutoreleaseReturnValue(Variable *from) {
    put_in_pool(objc_retainAutoreleaseReturnValue, "objc_retainAutoreleaseReturnValue", from, false, true);
}

static bool takes_messages(const Object *object) {
    return !is_self(object) && object->kind < TAGGED;
}

static void call_arc_port_retain_count(Variable *from) {
    Object *object = from->object;
    if (!takes_messages(object)) return;
    ENTER(arc_port_retain_count, .object = object);
    arc_port_retain_count(object->id); // if !MODEL
    compare_with_model(text("%s has a count of %zu", object_name(object), arc_port_retain_count(object->id))); // if MODEL
    leave();
}

static void send_message(Variable *from) {
    Object *object = from->object;
    if (!takes_messages(object)) return;
    if (arc_port_new) skip("a C port has no messages");
    enter((Call){.function = "send", .object = object});
    SEND(Id, object->id, self_selector); // if LIBOBJC2 || OBJFW
    leave();
}

static void call_objc_setAssociatedObject(Variable *from) {
    Object *object = from->object;
    if (!takes_messages(object)) return;
    if (arc_port_new) skip("a C port has no associated objects");
#if LIBOBJC2 || OBJFW
    /* So many that one is likely to share a striped lock with its owner. */
    enum { ASSOCIATIONS = 32, RETAIN_NONATOMIC = 1 };
    static char keys[ASSOCIATIONS];
    ENTER(objc_setAssociatedObject, .object = object);
    /* An object can carry associations only if its dealloc can have the runtime remove them. */
    if (object->kind == PLAIN || (object->kind == OWN_COUNT && objc_destructInstance)) {
        Id values[ASSOCIATIONS];
        for (int n = 0; n < ASSOCIATIONS; n++) values[n] = make(PLAIN, UNHEARD);
        for (int n = 0; n < ASSOCIATIONS; n++) {
            objc_setAssociatedObject(object->id, &keys[n], values[n], RETAIN_NONATOMIC);
            objc_release(values[n]);
        }
    }
    leave();
#endif
}

/* Gives the number of this push. Tokens cannot tell pools apart. */
static unsigned note_pool(Id token) {
    static unsigned pushes;
    if (stack->depth == stack->pool_room) {
        stack->pool_room = 2 * stack->pool_room + 256;
        stack->pools = allocated(realloc(stack->pools, stack->pool_room * sizeof *stack->pools));
    }
    stack->pools[stack->depth++] = (struct Pool){token, ++pushes, stack->length};
    return pushes;
}

static void call_objc_autoreleasePoolPush(Variable *pool) {
    ENTER(objc_autoreleasePoolPush, .object = NULL);
    unsigned depth = stack->depth;
    Id token = objc_autoreleasePoolPush();
    stack->depth = depth;
    pool->depth = depth;
    pool->push = note_pool(token);
    leave();
}

/* The pool stays open while it drains, since deallocs may autorelease into it. */
static void pop_at(size_t depth) {
    Frame drain;
    result.object = &nil;
    ENTER(objc_autoreleasePoolPop, .object = NULL);
    begin_drain(&drain, stack->pools[depth].start);
    objc_autoreleasePoolPop(stack->pools[depth].token);
    end_pop(&drain, depth);
    leave();
}

static void call_objc_autoreleasePoolPop(Variable *pool) {
    bool is_open = pool->depth < stack->depth && stack->pools[pool->depth].push == pool->push;
    if (is_open && pool->depth >= scope.floor) pop_at(pool->depth);
}

static void pop_all(void) {
    if (stack->depth > 0) pop_at(0); // if POOLS
}

#if RUN_LOOP
enum { LOOP_ENTRY = 1, LOOP_BEFORE_WAITING = 32, LOOP_EXIT = 128 };
#endif

static void observe(unsigned activity, size_t depth) {
    Frame drain;
    result.object = &nil;
    NEED(arc_port_run_loop);
    enter((Call){.function = "the run loop's observer"});
    if (activity != LOOP_ENTRY) begin_drain(&drain, stack->pools[depth].start);
    arc_port_run_loop(activity);
    if (activity != LOOP_ENTRY) end_pop(&drain, depth);
    if (activity != LOOP_EXIT) note_pool(NULL);
    leave();
}

static void run_loop(Statements *body) {
    size_t depth = stack->depth, outer_floor = scope.floor;
    bool was_in_run_loop = scope.in_run_loop;
    observe(LOOP_ENTRY, depth);
    scope.floor = depth + 1, scope.in_run_loop = true;
    body();
    scope.floor = outer_floor, scope.in_run_loop = was_in_run_loop;
    observe(LOOP_EXIT, depth);
}

static void run_loop_wait(void) {
    if (scope.in_run_loop) observe(LOOP_BEFORE_WAITING, scope.floor - 1);
}

/* Runs a script, a thread's block or a dealloc's body. */
static void run_block(Statements *block, Object *self, size_t lowest_pool) {
    Scope outer = scope;
    scope = (Scope){.self.object = self, .local.object = &nil, .floor = lowest_pool};
    block();
    assign(&scope.local, &nil);
    scope = outer;
}

static void run_dealloc_body(Object *object) {
    enum { MAX_DEALLOC_DEPTH = 64 };
    if (!object->body || dealloc_depth >= MAX_DEALLOC_DEPTH) return;
    unsigned outer_i = i;
    i = object->i, dealloc_depth++;
    run_block(object->body, object, stack->depth);
    i = outer_i, dealloc_depth--;
    result.object = &nil;
    /* A thread's exit may drain a pool that the body left open, so later bodies cannot use it. */
    if (exiting && dealloc_depth == 0) stack->depth = 0;
}

static Object *object_of(Life life) {
    if (life == 0) return last_immortal;
    return life - first_life - 1 < object_count ? &objects[life - first_life] : NULL;
}

static void hear_dealloc(Life life) {
    Object *object = object_of(life);
    if (!object) return;
    SET(pulse, GET(pulse) + 1);
    check_dealloc(object);
    compare_with_model(text("%s is deallocated", object_name(object))); // if MODEL
    check_stored(); // if STORE_STRONG
    Frame dealloc = {.outer = frame, .depth = stack->depth};
    Call within = call;
    object->phase = DEALLOCATING, frame = &dealloc;
    run_dealloc_body(object); // if BODIES
    object->phase = GONE, frame = dealloc.outer;
    call = within, running = call.function;
    resume_drain(); // if POOLS
}

static void hear_release(Life life) {
    (void)life; // if !MODEL
    if (object_of(life)) compare_with_model(text("%s is released", object_name(object_of(life)))); // if MODEL
}

static void hear_damage(Life life) {
    if (object_of(life))
        fail("count.own", "the memory around the object is left alone",
             text("the canaries around %s are overwritten", object_name(object_of(life))));
}
#endif
