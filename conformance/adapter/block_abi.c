/* Blocks are laid out as Clang's "Block Implementation Specification" says. */
extern id _Block_copy(id), _NSConcreteStackBlock;
extern void _Block_release(id);
typedef struct { unsigned long reserved, size; void *copy, *dispose; const char *signature; } Descriptor;
typedef struct { id isa; int flags, reserved; void *invoke; const void *descriptor; } Header;
enum { HAS_HELPERS = 1 << 25, IS_GLOBAL = 1 << 28, HAS_SIGNATURE = 1 << 30 };
static void no_code(void) {}
#define STACK_HEADER(descriptor) {&_NSConcreteStackBlock, HAS_HELPERS | HAS_SIGNATURE, 0, no_code, &descriptor}
