/* Blocks as clang compiles them without ARC. */
#include "deallocs.h"

#define COPY(...) ((__typeof__(__VA_ARGS__))_Block_copy(__VA_ARGS__))

void objc_release(id object);

typedef id (^Getter)(void);
typedef int (^Counter)(void);

static id make(char *name) { return (id)arc_port_new(log_dealloc, name); }

static void a_copy_owns_a_captured_object_and_a_captured_block(void) {
    id a = make("a");
    Getter inner = ^{ return a; }, outer = ^{ return inner(); };
    assert(arc_port_retain_count(a) == 1);
    Getter copy = COPY(outer);
    objc_release(a);
    assert(copy != outer && COPY(copy) == copy && copy() == a);
    _Block_release(outer);
    _Block_release(copy);
    EXPECT("");
    _Block_release(copy);
    EXPECT("a");
}

static void a_global_block_is_never_copied(void) {
    Counter global = ^{ return 7; };
    assert(*(void **)global == _NSConcreteGlobalBlock && COPY(global) == global);
    for (int i = 0; i < 3; i++) _Block_release(global);
    assert(global() == 7);
}

static void a_block_variable_owns_neither_an_object_nor_a_block(void) {
    id a = make("a");
    Getter on_stack = ^{ return a; };
    __block id object = a;
    __block Getter block = on_stack;
    Counter copy = COPY(^{ return object == a && block() == a; });
    assert(copy() && block == on_stack && arc_port_retain_count(a) == 2);
    _Block_release(copy);
    objc_release(a);
    EXPECT("a");
}

static void weak_captures_become_nil(void) {
    id a = make("a");
    __weak id captured = a;
    __block __weak id shared = a;
    Counter copy = COPY(^{ return !!captured + !!shared; });
    @autoreleasepool {
        assert(copy() == 2);
    }
    objc_release(a);
    EXPECT("a");
    assert(copy() == 0);
    _Block_release(copy);
}

OPAQUE static void make_counters(Counter *up, Counter (^*make_down)(void)) {
    __block int value = 10;
    *up = COPY(^{ return ++value; });
    *make_down = COPY(^{ return COPY(^{ return --value; }); });
    value *= 2;
}

static void a_block_variable_outlives_its_scope_and_reaches_nested_blocks(void) {
    Counter up, (^make_down)(void);
    make_counters(&up, &make_down);
    Counter down = make_down();
    _Block_release(make_down);
    assert(up() == 21 && down() == 20);
    _Block_release(up);
    assert(down() == 19);
    _Block_release(down);
}

OPAQUE static int is_aligned(const void *address) { return (uintptr_t)address % 64 == 0; }

static void large_and_aligned_captures_are_copied_whole(void) {
    struct { char bytes[100000]; } large = {{[99999] = 1}};
    struct { _Alignas(64) int value; } captured = {2};
    __block __typeof__(captured) shared = {4};
    Counter copies[] = {
        COPY(^{ return (int)large.bytes[99999]; }),
        COPY(^{ return is_aligned(&captured) * captured.value; }),
        COPY(^{ return is_aligned(&shared) * shared.value; }),
    };
    for (int i = 0; i < 3; i++) {
        assert(copies[i]() == 1 << i);
        _Block_release(copies[i]);
    }
}

int main(void) {
    a_copy_owns_a_captured_object_and_a_captured_block();
    a_global_block_is_never_copied();
    a_block_variable_owns_neither_an_object_nor_a_block();
    weak_captures_become_nil();
    a_block_variable_outlives_its_scope_and_reaches_nested_blocks();
    large_and_aligned_captures_are_copied_whole();
    puts("ok");
}
