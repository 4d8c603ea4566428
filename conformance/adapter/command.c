/*
 * The adapter for whole Objective-C runtimes, as the command has it. Its classes stand in for a
 * Foundation. Each does what its runtime asks of a root class and no more, so that a broken rule is
 * never their doing.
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
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void *id;
typedef void callback(id object, void *context);

#include "class.c"
#include "identity.c"
#include "nothing.c"
#include "yes.c"
#include "add_to_pool.c"
#include "root.c"
#include "send.c"
#include "instance.c"
#include "libobjc2.c"
#include "try_retain.c"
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
#include "capturing_block.c"
#include "global_block.c"
#include "block_class.c"
#include "runtime_pools.c"
#include "foundation_pool.c"
#include "associate.c"
#include "objects.c"
#include "adapt.c"

Family arcspec_find_family(void) { return find_family(); }

void arcspec_add_blocks(Objects *objects) { add_blocks(objects); }

const char *arcspec_adapt(Objects *objects, bool foundation_pools, callback *damaged) {
    on_damage = damaged;
    return adapt(objects, foundation_pools);
}
