#if PROGRAMS
/* ---- Running a script, and the clean-up that balances it ---- */

static bool any_held;

static void empty_variable(Variable *variable) {
    assign(variable, &nil);
}

static void note_if_held(Variable *variable) {
    any_held |= variable->object != &nil;
}

/* Dealloc bodies may undo some of this, but each runs only once. */
static void give_up_references(void) {
    do {
        each_variable(STRONG, empty_variable);
        each_variable(THREAD, wind_up_thread); // if THREADS
        pop_all(); // if POOLS
        any_held = false;
        each_variable(STRONG, note_if_held);
    } while (any_held);
}

static void reset_variable(Variable *variable) {
    *variable = (Variable){.name = variable->name, .index = variable->index, .object = &nil};
    variable->bits = variable->filler = POISON; // if WEAK
}

static void load_and_destroy(Variable *weak) {
    call_objc_loadWeakRetained_and_release(weak);
    call_objc_destroyWeak(weak);
}

static Statements *current_script;

static void script_and_cleanup(void) {
    current_script();
    give_up_references();
}

/* Runs a script that makes at most this many objects, and leaves its weak variables. */
static void run_once(Statements *statements, size_t most_objects) {
    if (!objects) objects = allocated(calloc(most_objects + 1, sizeof *objects));
    on_dealloc = hear_dealloc;
    on_release = hear_release; // if TRACED
    on_damage = hear_damage; // if OWN_COUNT
    first_life += (object_count | 1) + 1;
    object_count = 0, last_immortal = NULL, result.object = &nil;
    for (Sort sort = STRONG; sort < THREAD; sort++) each_variable(sort, reset_variable);
    current_script = statements;
    run_block(script_and_cleanup, &nil, 0); // if !OWN_THREAD
#if OWN_THREAD
    /* An autorelease with no pool waits for thread exit, so the script gets a thread that can exit. */
    first_thread_exits = true;
    run_on(0, script_and_cleanup);
    end_thread(0);
    first_thread_exits = false;
    run_block(give_up_references, &nil, 0);
#endif
}

static void run_program(Statements *statements, size_t most_objects) {
    size_t runs = 1;
#if !SUITE
    /* A fault may depend on addresses, and those change from run to run. */
    runs += 200000 / (most_objects + 1000);
#endif
    while (runs--) {
        moment = 0, next_event = model; // if MODEL
        run_once(statements, most_objects);
        each_variable(WEAK, load_and_destroy); // if WEAK
    }
}

#if SOAKS
/* glibc's struct mallinfo2. */
typedef struct {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
} Heap;
#endif

extern Heap mallinfo2(void) OPTIONAL;
extern size_t arc_port_memory_in_use(void) OPTIONAL;

static size_t heap_in_use(void) {
    NEED(mallinfo2);
    Heap heap = mallinfo2();
    return heap.uordblks + heap.hblkhd + (arc_port_memory_in_use ? arc_port_memory_in_use() : 0);
}

static void destroy_unless_cleared(Variable *weak) {
    if (is_registered(weak) && weak->object != &nil) call_objc_destroyWeak(weak);
}

/* A load or a needless destroy can repair a leak, so this clean-up makes neither. */
static size_t heap_after(Statements *statements, size_t most_objects, size_t times) {
    while (times--) {
        run_once(statements, most_objects);
        each_variable(WEAK, destroy_unless_cleared); // if WEAK
        SET(pulse, GET(pulse) + 1);
    }
    return heap_in_use();
}

/* Each window of repeats is twice the last. A cache fills and goes flat; a leak never does. */
static void run_soak(Statements *statements, size_t most_objects, size_t window) {
    enum { FLAT = 4, LEAK = 32 << 20, PROBE = 1 << 16 };
    size_t before = heap_in_use();
    void *volatile probe = allocated(malloc(PROBE));
    if (heap_in_use() < before + PROBE) skip("this malloc's heap cannot be measured");
    free(probe);
    size_t start = heap_after(statements, most_objects, window), heap = start;
    for (unsigned windows = 1;; windows++, window *= 2) {
        size_t now = heap_after(statements, most_objects, window);
        if (now < heap + FLAT * window) return;
        if (now - start >= LEAK && windows >= 3)
            fail("safety.leak", "the heap stops growing",
                 text("it grows by about %zu bytes for each repeat, %zu KiB in all",
                      (now - heap + window / 2) / window, (now - start) >> 10));
        heap = now;
    }
}
#endif
