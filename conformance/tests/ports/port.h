// A C port for testing the suite. Unvaried, it equals the model event for event.
//
//     cc -O1 -shared -fPIC -pthread conformance/tests/ports/*.c -o port.so
//
// ARC_TEST_VARIANT in the environment is a comma-separated list of names from variants.def, read
// once at load. -DARC_TEST_VARIANT='"name"' gives the list to use when the variable is unset.

#ifndef PORT_H
#define PORT_H

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// Only entry points are exported, and none calls another, so no other runtime can interpose.
// A system header included after this line would be hidden too.
#pragma GCC visibility push(hidden)
#define EXPORT __attribute__((visibility("default")))

// variants.c

enum variant {
#define LEGAL(name, description) LEGAL_##name,
#define FAULT(name, area, description) FAULT_##name,
#include "variants.def"
#undef LEGAL
#undef FAULT
    VARIANT_COUNT
};

extern bool chosen_variants[VARIANT_COUNT];

static inline bool is(enum variant variant) { return chosen_variants[variant]; }

// support.c

_Noreturn void die(const char *format, ...);
void *allocate(size_t size); // Zeroed.
void *reallocate(void *block, size_t size);
void *allocate_except(size_t size, size_t offset); // Zeroed, but for the word at that offset.
void touch(const void *address); // Reads a byte.
void retire(void *block, size_t size); // Frees an object or a page.
size_t random_below(size_t limit);

// locks.c

// The variants decide which member is used.
struct lock {
    pthread_mutex_t mutex;
    atomic_bool held;
    pthread_spinlock_t spinlock;
    pthread_rwlock_t rwlock;
};

void create_lock(struct lock *guard);
bool readers_share_locks(void);
void lock(struct lock *guard);
void lock_for_reading(struct lock *guard); // The same as lock, unless readers share locks.
void unlock(struct lock *guard);

// objects.c

typedef struct object *id;
typedef void (*callback)(void *object, void *context);

static inline bool is_tagged(id object) { return (uintptr_t)object & 1; }
static inline bool has_header(id object) { return object && !is_tagged(object); }

id new_object_with_body(size_t size, callback on_dealloc); // The header precedes the address given.
bool is_immortal(id object); // Needs a header.
bool is_dying(id object);    // Needs a header.
bool was_made_here(id object);
bool is_ancestor(id object); // Its dealloc is running on this thread, and another's inside that.
bool is_dying_elsewhere(id object); // Its dealloc has begun on another thread.
void set_weakly_referenced(id object, bool referenced);
void set_associated(id object, bool associated); // Needs a header.
id retain(id object);
id retain_racy_if(id object, bool racy); // If racy, it is a separate load and store.
bool retain_unless_dying(id object); // Needs a header.
void release(id object);
void release_untraced(id object); // Needs a header, and does not look for immortality.
bool release_without_dealloc(id object); // If true, the caller owes the next two calls.
void run_dealloc(id object);
void dispose(id object); // Drops its associations, zeroes its weak variables and frees it.
void free_object(id object);

static inline bool is_counted(id object) { return has_header(object) && !is_immortal(object); }

// deallocs.c

void deallocate(id object); // Its count has reached zero.
unsigned teardown_depth(void);

// blocks.c

enum block_kind { NOT_A_BLOCK, STACK_BLOCK, GLOBAL_BLOCK, HEAP_BLOCK };

// dlsym gives the hidden addresses, but a linked program may have its own copies of the exported.
extern void *stack_class[32], *global_class[32], *heap_class[32];
EXPORT extern void *_NSConcreteStackBlock[32], *_NSConcreteGlobalBlock[32];

// A block starts with its class, and any other object with a state that is never such an address.
static inline enum block_kind block_kind(id object) {
    if (!has_header(object)) return NOT_A_BLOCK;
    void *isa = (void *)atomic_load_explicit((_Atomic uintptr_t *)object, memory_order_relaxed);
    if (isa == heap_class) return HEAP_BLOCK;
    if (isa == stack_class || isa == _NSConcreteStackBlock) return STACK_BLOCK;
    return isa == global_class || isa == _NSConcreteGlobalBlock ? GLOBAL_BLOCK : NOT_A_BLOCK;
}

// These flags mean the same in a block and in a __block variable.
enum { NEEDS_FREE = 1 << 24, HAS_HELPERS = 1 << 25 };

void dispose_captures(void *block, void *context);
id copy_object(id object); // Moves a stack block to the heap, and retains anything else.

// byrefs.c

struct byref;

struct byref *share_byref(struct byref *byref); // Gives the heap's copy, with one more owner.
void release_byref(struct byref *byref);

// associations.c

void tear_down_associations(id owner, bool releases);

// monitors.c

int enter_monitor(id object);
int exit_monitor(id object);
void tear_down_monitor(id object);
bool holds_monitor(id object);

// stack.c

enum entry_kind { BOUNDARY, AUTORELEASED, RETURNED, SPENT };

struct entry {
    id object;
    uint32_t releases;
    enum entry_kind kind;
};

struct stack {
    struct entry **pages;
    struct entry *array; // In place of pages, for LEGAL_no_pages.
    size_t length, capacity;
};

size_t page_slots(void);
struct entry *slot(struct stack *stack, size_t index);
void stack_add(struct stack *stack, struct entry entry);
void stack_raise(struct stack *stack, size_t index); // Moves an entry to the top.
void stack_truncate(struct stack *stack, size_t length);
void stack_free(struct stack *stack);

// pools.c

// A return that is not yet claimed or in a pool.
struct pending {
    id object;
    const void *site;
};

enum hand_off { NO_HAND_OFF, AT_PLUS_ZERO, AT_PLUS_ONE };

struct thread {
    struct stack stack;
    struct pending pending;
    enum hand_off flag; // In place of a pending return, when returns inspect their callers.
    size_t open_pools;  // May count too many when pools have no boundaries; never too few.
    size_t floor;       // With no boundaries, entries from here up are in the innermost pool.
    size_t drain_mark;  // Where the drain that began last stops.
    unsigned drains;    // How many are running.
    size_t drains_begun;
    bool exiting;
    bool just_popped; // No push has followed the last pop.
};

struct thread *this_thread(void);
bool can_enter_pool(id object);
void add_release(struct thread *thread, id object, enum entry_kind kind);
id autorelease(id object);
id lend(id object); // Retains and autoreleases it, if a pool is open and it is alive.

// batches.c

// Objects whose counts have reached zero, and whose deallocs have yet to run.
struct batch {
    id *objects;
    size_t count, capacity;
    size_t entries; // How many have been released, whether or not their objects died.
};

bool uses_batches(void);
void batch_entry(struct thread *thread, struct batch *batch, struct entry entry);
void run_batch(struct thread *thread, struct batch *batch); // Leaves it empty.

// handshake.c

// The bare claim is objc_claimAutoreleasedReturnValue, which needs no marker on aarch64.
enum claim { CLAIM, BARE_CLAIM, UNSAFE_CLAIM };

void settle_pending(struct thread *thread);
bool is_claim_entry_point(id (*function)(id));

// call_sites.c

bool is_adjacent(const char *site, const char *after_claim, enum claim claim); // Reads no code.
bool is_marked(const char *site, enum claim claim); // Has the instruction that precedes that claim.
bool will_claim(const char *site);

// table.c

struct cell {
    void *key, *value;
};

// Says which faults apply to a table.
enum table_use { OTHER_USE, WEAK_TARGETS, SPILL_SET, ASSOCIATION_KEYS };

// A hash map from addresses other than null, with linear probing. All zeroes is an empty one.
struct table {
    struct cell *cells;
    size_t count, capacity;
    enum table_use use;
    uint32_t tombstones;
};

size_t hash_address(const void *address);
void *table_get(const struct table *table, const void *key);
void table_put(struct table *table, void *key, void *value);
void table_remove(struct table *table, const void *key);

// One share of a side table, with the lock that guards it.
struct stripe {
    struct lock guard;
    struct table entries;
};

enum { STRIPES = 8 };

static inline size_t stripe_index(const void *address) {
    return hash_address(address) >> 24 & (STRIPES - 1);
}

// referrers.c. Whoever changes a variable holds the lock of the stripe of the bits in it.

typedef _Atomic(void *) weak;

struct stripe *stripe_of(const void *bits);
id target_of(void *bits);
// Registers the variable, and gives the bits that it is to hold, which are null for a dying object.
void *attach(weak *variable, id object);
void detach(weak *variable, void *bits);
bool is_dead_record(void *bits);
void drop_dead_record(weak *variable);
bool refuses_weak_store(id object); // Needs a header.
void zero_weak_variables(id object); // Takes the lock itself.

// roster.c

void set_initialised(weak *variable, bool initialised);
bool lacks_init(weak *variable);
void set_lingering(weak *variable, id object); // Null ends it.
void zero_lingering(id object);

#endif
