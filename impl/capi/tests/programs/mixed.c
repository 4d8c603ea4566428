/* Code without ARC may use a getter's result until the pop, whatever ARC code it passes it to. */
#include <arcrt.h>
#include <assert.h>
#include <stdio.h>

void *getter(void);
void use(void *object);
void *own(void *object);
void get_and_look(void *(*get)(void), int rounds);

static int deallocs, looks;

void note_dealloc(void *object, void *context) {
    (void)object, (void)context;
    deallocs++;
}

void look(void *object) { looks += arc_port_retain_count(object) > 0; }

/* Returns its argument at +0, as -self does. */
void *same(void *object) { return object; }

/* Calls the getter once, and relies on the pool to keep the result for later calls. */
static void *cached(void) {
    static void *volatile cache;
    if (!cache) cache = getter();
    return cache;
}

/* The innermost call gets the object. Each outer one claims it at the same site. */
static void *recursive(void) {
    static int depth;
    static void *volatile innermost;
    if (++depth < 4) get_and_look(recursive, 1);
    else innermost = getter();
    return innermost;
}

static void passed_to_arc_code(void) { use(getter()); }
static void passed_to_a_tail_called_claim(void) { objc_release(own(getter())); }
static void claimed_in_a_loop(void) { get_and_look(cached, 3); }
static void claimed_in_a_recursion(void) { get_and_look(recursive, 1); }
static void claimed_at_once(void) { get_and_look(getter, 3); }

static void expect(void (*body)(void), int all_looks, int before_pop, int after_pop) {
    void *pool = objc_autoreleasePoolPush();
    deallocs = looks = 0;
    body();
    assert(looks == all_looks && deallocs == before_pop);
    objc_autoreleasePoolPop(pool);
    assert(deallocs == after_pop);
}

int main(void) {
    expect(passed_to_arc_code, 1, 0, 1);
    expect(passed_to_a_tail_called_claim, 0, 0, 1);
    expect(claimed_in_a_loop, 3, 0, 1);
    expect(claimed_in_a_recursion, 4, 0, 1);
    /* These results never enter the pool. */
    expect(claimed_at_once, 3, 3, 3);
    puts("ok");
}
