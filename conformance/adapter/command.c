/*
 * The adapter, as the command has it. It makes objects from a Foundation's real classes or, in a
 * bare runtime, from classes that stand in for those and are no kinder to it.
 *
 * Each part below has one job, and a reproducer holds only those that it needs. The exported suite
 * holds them all, in this order. They are written as if the runtime were linked in. Here it is
 * loaded later, so build.rs turns each symbol that they declare `extern` into a pointer.
 */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void *id;
typedef void callback(id object, void *context);

#include "dispatch.c"
#include "class.c"
#include "identity.c"
#include "nothing.c"
#include "yes.c"
#include "add_to_pool.c"
#include "root.c"
#include "message.c"
#include "send.c"
#include "instance.c"
#include "libobjc2.c"
#include "try_retain.c"
#include "class_try_retain.c"
#include "objfw.c"
#include "weak_hook.c"
#include "own_count.c"
#include "uncounted.c"
#include "immortal.c"
#include "small_object.c"
#include "tagged_pointer.c"
#include "class_object.c"
#include "subclass.c"
#include "set_class.c"
#include "block_abi.c"
#include "block_fields.c"
#include "block.c"
#include "byref_block.c"
#include "nested_block.c"
#include "new_captured.c"
#include "capturing_block.c"
#include "data_block.c"
#include "arc_block.c"
#include "stored_block.c"
#include "global_block.c"
#include "block_class.c"
#include "runtime_pools.c"
#include "foundation_pool.c"
#include "look_up.c"
#include "real_class.c"
#include "of_object.c"
#include "ns_object.c"
#include "real_string.c"
#include "real_number.c"
#include "real_class_object.c"
#include "gnustep_start.c"
#include "associate.c"
#include "objects.c"
#include "adapt.c"

/* The command looks these up in place of the library's, so they get names of their own. */
#undef objc_retain
#define objc_retain arcspec_send_retain
#undef objc_release
#define objc_release arcspec_send_release
#undef objc_autorelease
#define objc_autorelease arcspec_send_autorelease
#undef objc_autoreleasePoolPush
#define objc_autoreleasePoolPush arcspec_send_push
#undef objc_autoreleasePoolPop
#define objc_autoreleasePoolPop arcspec_send_pop
#include "entry_points.c"

Family arcspec_find_family(void) { return find_family(); }

void arcspec_add_blocks(Objects *objects) { add_blocks(objects); }

const char *arcspec_adapt(Objects *objects, bool foundation_pools, callback *damaged) {
    on_damage = damaged;
    return adapt(objects, foundation_pools);
}
