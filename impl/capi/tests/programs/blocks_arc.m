/* Blocks as clang compiles them with ARC. */
#include "deallocs.h"

#define PRECISE __attribute__((objc_precise_lifetime))
#define COUNT(object) arc_port_retain_count((__bridge void *)(object))

typedef id (^Getter)(void);
typedef int (^Counter)(void);

OPAQUE id make(char *name) { return (__bridge_transfer id)arc_port_new(log_dealloc, name); }

OPAQUE Getter holding(id object) { return ^{ return object; }; }

OPAQUE Getter watching(id object) {
    __weak id weak = object;
    return ^{ return weak; };
}

OPAQUE Getter wrapping(Getter inner) { return ^{ return inner(); }; }

OPAQUE int gives(Getter getter, __unsafe_unretained id expected) {
    @autoreleasepool {
        return getter() == expected;
    }
}

static void a_strong_capture_lives_as_long_as_its_block(void) {
    PRECISE id a = make("a");
    __unsafe_unretained id address = a;
    PRECISE Getter getter = holding(a);
    a = 0;
    assert(gives(getter, address) && COUNT(getter) == 1 && COUNT(address) == 1);
    EXPECT("");
    getter = 0;
    EXPECT("a");
}

static void a_weak_capture_becomes_nil(void) {
    PRECISE id a = make("a");
    PRECISE Getter getter = watching(a);
    assert(gives(getter, a));
    a = 0;
    EXPECT("a");
    assert(gives(getter, 0));
}

static void a_captured_stack_block_is_copied(void) {
    PRECISE Getter outer;
    __unsafe_unretained id address;
    {
        id a = make("a");
        address = a;
        outer = wrapping(^{ return a; });
    }
    assert(gives(outer, address));
    EXPECT("");
    outer = 0;
    EXPECT("a");
}

static void a_block_variable_is_shared_and_goes_with_its_last_owner(void) {
    PRECISE Counter first, second;
    {
        __block int calls = 0;
        __block id object = make("a");
        first = ^{ return object ? ++calls : 0; };
        second = ^{ return object = make("b"), ++calls; };
        assert(first() == 1 && second() == 2 && ++calls == 3);
        EXPECT("a");
    }
    second = 0;
    assert(first() == 4);
    EXPECT("");
    first = 0;
    EXPECT("b");
}

static void a_weak_block_variable_becomes_nil_after_its_move(void) {
    PRECISE id a = make("a");
    PRECISE Getter getter;
    {
        __block __weak id weak = a;
        getter = ^{ return weak; };
    }
    assert(gives(getter, a));
    a = 0;
    EXPECT("a");
    assert(gives(getter, 0));
}

static void a_block_variable_may_hold_the_block_that_captures_it(void) {
    {
        id a = make("a");
        __block int (^sum)(int) = ^(int n) { return a && n ? n + sum(n - 1) : 0; };
        assert(sum(4) == 10);
        sum = 0;
    }
    EXPECT("a");
}

OPAQUE int gives_through_a_weak_variable(Getter getter, id expected) {
    __weak Getter weak = getter;
    return gives(weak, expected);
}

static void a_weak_variable_holds_each_kind_of_block(void) {
    static const Getter constant = ^{ return (id)0; };
    __weak Getter on_heap, global = constant;
    {
        id a = make("a");
        PRECISE Getter getter = holding(a);
        on_heap = getter;
        assert(gives(on_heap, a) && gives_through_a_weak_variable(^{ return a; }, a));
    }
    EXPECT("a");
    assert(!on_heap && global && gives(global, 0));
}

static void a_block_owns_and_is_owned_through_associations(void) {
    static char key;
    PRECISE id owner = make("o");
    @autoreleasepool {
        @synchronized(owner) {
            objc_setAssociatedObject(owner, &key, holding(make("a")), OBJC_ASSOCIATION_COPY);
            id block = objc_getAssociatedObject(owner, &key);
            objc_setAssociatedObject(block, &key, make("b"), OBJC_ASSOCIATION_RETAIN);
        }
    }
    EXPECT("");
    owner = 0;
    EXPECT("oab");
}

int main(void) {
    a_strong_capture_lives_as_long_as_its_block();
    a_weak_capture_becomes_nil();
    a_captured_stack_block_is_copied();
    a_block_variable_is_shared_and_goes_with_its_last_owner();
    a_weak_block_variable_becomes_nil_after_its_move();
    a_block_variable_may_hold_the_block_that_captures_it();
    a_weak_variable_holds_each_kind_of_block();
    a_block_owns_and_is_owned_through_associations();
    puts("ok");
}
