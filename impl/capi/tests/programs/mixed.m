/* The half with ARC of a program whose other half, mixed.c, has none. */
#include <arcrt.h>

void note_dealloc(void *object, void *context);
void look(id object);
id same(id object);

__attribute__((noinline)) id getter(void) {
    return (__bridge_transfer id)arc_port_new(note_dealloc, NULL);
}

void use(id object) {
    id again = same(object);
    look(again);
}

/* Where the compiler allows it, this claim is a tail call. */
__attribute__((ns_returns_retained)) id own(id __unsafe_unretained object) { return same(object); }

/* Every round's claim is at one site. */
void get_and_look(id (*get)(void), int rounds) {
    while (rounds--) {
        id object = get();
        look(object);
    }
}
