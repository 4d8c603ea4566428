#if PROGRAMS
/* ---- The judge ----
 *
 * It assumes no drain order and no hand-off. A reference is owned by a variable; pooled, in a pool
 * that is not draining; or loose, in one that is, and so perhaps released already. An object must
 * be alive while it has owned or pooled references, less those that a claim may have taken, and
 * gone once it has none of any kind.
 */

typedef enum { ALIVE, UNDYING, DEALLOCATING, GONE } Phase;

/* What an object has taken part in. A wrong lifetime is put down to the greatest of these. */
typedef enum {
    NO_SUSPECT, STORED_STRONG, LOADED, MOVED, COPIED, RETURNED, POOLED_BY_DEALLOC, IN_DEALLOC_POOL,
    CLAIMED, CLAIMED_UNSAFELY
} Suspect;

typedef struct {
    Id id;
    Kind kind;
    Phase phase;
    Suspect suspect;
    unsigned owned, pooled, loose;
    unsigned returned, claimed;  /* Pooled references from returns, and those perhaps handed off. */
    unsigned poolers, returners; /* Sets of threads. */
    Variable *origin;
    unsigned ordinal, i;
    Statements *body;
} Object;

struct Variable {
    const char *name;
    int index;      /* Negative unless it is an element of an array. */
    Object *object; /* What it owns or, if it is weak, was last given. */
    unsigned made;  /* How many objects have been made into it. */
    unsigned depth, push; /* It names an open pool if the pool at this depth came from this push. */ // if POOLS
    unsigned thread; // if THREADS
#if WEAK
    Id bits, filler; /* The memory that the runtime is given, and what it holds while unregistered. */
    bool registered, maybe_nil; /* The source of a move may be null instead. */
    Object *stored;
    const char *set_by;
#endif
};

typedef struct {
    const char *function;
    Variable *weak, *source;
    Object *object;
} Call;

/* Work in flight: a dealloc, or a drain whose entries from `start` up to `loose` are loose. */
typedef struct Frame {
    struct Frame *outer;
    bool is_drain;
    size_t start, loose, depth;
} Frame;

typedef struct {
    struct Entry { Object *object; bool returned; } *entries;
    struct Pool { Id token; unsigned push; size_t start; } *pools;
    size_t length, depth, entry_room, pool_room;
} Stack;

static Object nil = {.phase = UNDYING, .kind = TAGGED};
static Object stray;
static Call call;
static Frame *frame;
static unsigned thread;
static Stack stacks[32];
static Stack *stack = stacks;

static const char *variable_name(const Variable *variable) {
    return variable->index < 0 ? variable->name : text("%s[%d]", variable->name, variable->index);
}

static const char *object_name(const Object *object) {
    if (object == &nil || object == &stray) return object == &nil ? "nil" : "some other pointer";
    const char *name = variable_name(object->origin);
    return object->ordinal == 1 ? name : text("%s#%u", name, object->ordinal);
}

static const char *call_text(void) {
    const char *list = call.weak ? text("&%s", variable_name(call.weak)) : NULL;
    if (call.source) list = text("%s, &%s", list ? list : "", variable_name(call.source));
    if (call.object) list = list ? text("%s, %s", list, object_name(call.object)) : object_name(call.object);
    return list ? text("%s(%s)", call.function, list) : call.function;
}

/* Interprets a pointer from a call that may give this object or null. */
static Object *recognise(Object *object, Id id) {
    return !id ? &nil : id == object->id ? object : &stray;
}

static void took_part(Object *object, Suspect suspect) {
    if (suspect > object->suspect) object->suspect = suspect;
}

static const char *suspected(const Object *object, const char *otherwise) {
    static const char *const rules[] = {
        NULL, "count.store-strong", "weak.load", "weak.move", "weak.copy", "return.pool",
        "pool.dealloc-autorelease", "pool.dealloc-pool", "return.claim", "return.unsafe-claim"};
    return object->suspect ? rules[object->suspect] : otherwise;
}

static bool is_draining(void) {
    for (const Frame *each = frame; each; each = each->outer)
        if (each->is_drain) return true;
    return false;
}

static void check_dealloc(const Object *object) {
    const char *rule, *expected = "is deallocated once", *again = "";
    if (object->phase == UNDYING) {
        rule = "count.immortal", expected = "is never deallocated";
    } else if (object->phase != ALIVE) {
        rule = object->phase == GONE ? suspected(object, "count.dealloc") : "count.dying-self";
        again = " again";
    } else if (object->owned > 0) {
        rule = suspected(object, object->poolers ? "pool.drain" : "count.dealloc");
        expected = "stays alive while a variable holds it";
    } else if (object->pooled > object->claimed) {
        bool elsewhere = object->poolers != 1u << thread && is_draining();
        rule = elsewhere ? "pool.thread" : suspected(object, "pool.keep");
        expected = "stays alive until the pool that holds it is popped";
    } else {
        return;
    }
    const char *name = object_name(object);
    fail(rule, text("%s %s", name, expected), text("%s is deallocated%s during %s", name, again, call_text()));
}

/* A call that gave up a reference to the object has returned. */
static void check_gone(const Object *object, const char *rule) {
    if (object->phase != ALIVE || object->owned || object->pooled || object->loose) return;
    const char *name = object_name(object);
    fail(suspected(object, rule),
         text("%s is deallocated by %s, which gives up its last reference", name, call_text()),
         text("%s is still alive when that returns", name));
}

static _Noreturn void wrong_result(const char *rule, const Object *subject, const Object *expected,
                                   const Object *given) {
    const char *remark = given->phase == DEALLOCATING ? ", whose deallocation has begun"
                         : given->phase == GONE       ? ", which has been deallocated"
                                                      : "";
    fail(subject->phase == UNDYING && subject != &nil ? "count.immortal" : rule,
         text("%s gives %s", call_text(), object_name(expected)),
         text("it gives %s%s", object_name(given), remark));
}

static void check_result(Object *object, Id id) {
    Object *given = recognise(object, id);
    if (given != object)
        wrong_result(object->phase >= DEALLOCATING ? "count.dying-self" : "call.result", object, object, given);
}

/* Any return of this object on this thread that is still pooled may be handed off. */
static void allow_hand_off(Object *object, Suspect suspect) {
    took_part(object, suspect);
    if (object->claimed < object->returned && object->returners & 1u << thread) object->claimed++;
}

static void add_entry(Object *object, bool returned) {
    if (object->phase != ALIVE) return;
    object->pooled++;
    object->poolers |= 1u << thread;
    if (returned) {
        object->returned++;
        object->returners |= 1u << thread;
        took_part(object, RETURNED);
    }
    if (stack->length == stack->entry_room) {
        stack->entry_room = 2 * stack->entry_room + 256;
        stack->entries = allocated(realloc(stack->entries, stack->entry_room * sizeof *stack->entries));
    }
    stack->entries[stack->length++] = (struct Entry){object, returned};
    if (!frame || frame->is_drain) return;
    if (stack->depth > frame->depth) took_part(object, IN_DEALLOC_POOL);
    else if (is_draining()) took_part(object, POOLED_BY_DEALLOC);
}

/* If control is back in a drain, the runtime may release any of its entries next. */
static void resume_drain(void) {
    for (; frame && frame->is_drain && frame->loose < stack->length; frame->loose++) {
        struct Entry entry = stack->entries[frame->loose];
        entry.object->pooled--;
        entry.object->loose++;
        entry.object->returned -= entry.returned;
        if (entry.object->claimed > entry.object->returned) entry.object->claimed = entry.object->returned;
    }
}

static void begin_drain(Frame *drain, size_t start) {
    *drain = (Frame){.outer = frame, .is_drain = true, .start = start, .loose = start};
    frame = drain;
    resume_drain();
}

static void end_pop(const Frame *drain, size_t depth) {
    frame = drain->outer;
    for (size_t n = drain->start; n < stack->length; n++) {
        stack->entries[n].object->loose--;
        check_gone(stack->entries[n].object, "pool.drain");
    }
    stack->length = drain->start;
    stack->depth = depth;
}

static Object *unless_dying(Object *object) {
    return object->phase >= DEALLOCATING ? &nil : object;
}

static void check_weak_store(Variable *weak, Object *object, const Object *given) {
    weak->stored = unless_dying(object);
    weak->maybe_nil = false;
    weak->set_by = weak->stored == object ? NULL : "weak.store-dying";
    if (given != weak->stored)
        wrong_result(weak->set_by ? weak->set_by : "weak.store", object, weak->stored, given);
}

static void check_weak_load(Variable *weak, Object *given) {
    Object *object = weak->stored, *expected = unless_dying(object);
    if (expected == object) took_part(object, LOADED);
    if (given != expected && !(given == &nil && weak->maybe_nil)) {
        const char *rule = object == &nil ? "weak.store" : expected == object ? "weak.load" : "weak.zero";
        wrong_result(weak->set_by ? weak->set_by : rule, object, expected, given);
    }
    /* Having seen which way a move went, hold the runtime to it. */
    if (weak->maybe_nil && expected != &nil) weak->stored = given, weak->maybe_nil = false;
}

#if MODEL
/* How many times a call has begun or returned, and the model's next event. */
static unsigned moment;
static const struct Event *next_event;

static void compare_with_model(const char *event) {
    if (next_event->moment != moment) fail(model_rule, text("nothing more during %s", call_text()), event);
    if (strncmp(next_event->text, event, TEXT_SIZE - 1)) fail(model_rule, next_event->text, event);
    next_event++;
}

static void advance_moment(void) {
    if (next_event->moment == moment++)
        fail(model_rule, next_event->text, text("%s goes on without that", call_text()));
}
#endif
#endif
