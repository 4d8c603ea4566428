/* Objective-C that uses only `id` and C functions, and so needs no class runtime. */
#include "deallocs.h"

#define PRECISE __attribute__((objc_precise_lifetime))

/* Returns at +0, through objc_autoreleaseReturnValue. */
OPAQUE id make(char *name) { return (__bridge_transfer id)arc_port_new(log_dealloc, name); }

OPAQUE size_t count(__unsafe_unretained id object) {
    return arc_port_retain_count((__bridge void *)object);
}

OPAQUE void fail(id __autoreleasing *error, char *name) { *error = make(name); }

static void strong_variables_die_in_reverse_order(void) {
    {
        PRECISE __strong id a = make("a"), b = make("b");
        assert(count(a) == 1 && count(b) == 1);
        b = make("c");
        EXPECT("b");
    }
    EXPECT("ca");
}

static void a_claimed_return_stays_out_of_the_pool(void) {
    @autoreleasepool {
        {
            PRECISE id a = make("a"), b = make("b");
            assert(count(a) == 1 && count(b) == 1);
        }
        EXPECT("ba");
    }
    EXPECT("");
}

static void an_unclaimed_return_waits_for_the_pool(void) {
    /* Called as plain C, it gets no claim. */
    void *(*volatile unclaimed)(char *) = (void *(*)(char *))make;
    @autoreleasepool {
        unclaimed("a");
        @autoreleasepool {
            unclaimed("b");
            unclaimed("c");
            EXPECT("");
        }
        EXPECT("cb");
    }
    EXPECT("a");
}

static void an_out_parameter_lives_until_the_callers_pool_ends(void) {
    @autoreleasepool {
        {
            __autoreleasing id first, second;
            fail(&first, "a");
            fail(&second, "b");
            assert(count(first) == 1 && count(second) == 1);
        }
        EXPECT("");
    }
    EXPECT("ba");
}

static void weak_variables_become_nil(void) {
    __weak id weak, many[6];
    __unsafe_unretained id unretained;
    {
        PRECISE id a = make("a");
        weak = unretained = a;
        for (int i = 0; i < 6; i++) many[i] = a;
        __weak id copy = weak;
        assert(copy == a && many[5] == a);
        EXPECT("");
    }
    EXPECT("a");
    assert(!weak && unretained);
    for (int i = 0; i < 6; i++) assert(!many[i]);
}

int main(void) {
    strong_variables_die_in_reverse_order();
    a_claimed_return_stays_out_of_the_pool();
    an_unclaimed_return_waits_for_the_pool();
    an_out_parameter_lives_until_the_callers_pool_ends();
    weak_variables_become_nil();
    puts("ok");
}
