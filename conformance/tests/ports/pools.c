// Autorelease pools and thread exit.
//
// A pool's mark is the length of the stack just after its push. Its token is its mark plus a bias.

#include "port.h"

#define IGNORED_POOL ((void *)UINTPTR_MAX)

static pthread_key_t exit_key;
static _Thread_local struct thread *current;

static struct thread *new_thread(void) {
    if (!is(FAULT_fresh_pending_return)) return allocate(sizeof(struct thread));
    return allocate_except(sizeof(struct thread), offsetof(struct thread, pending.object));
}

struct thread *this_thread(void) {
    static struct thread shared;
    if (is(FAULT_shared_pools)) return &shared;
    if (!current) pthread_setspecific(exit_key, current = new_thread());
    if (is(FAULT_exit_dealloc_has_no_state) && current->exiting) return NULL;
    return current;
}

static size_t boundary_slots(void) { return is(LEGAL_equal_tokens) ? 0 : 1; }

static uintptr_t token_bias(void) { return is(LEGAL_null_tokens) ? -boundary_slots() : 0x1000; }

static bool at_page_edge(size_t position) { return position && position % page_slots() == 0; }

static bool newest_entry_is(struct stack *stack, id object) {
    return stack->length && slot(stack, stack->length - 1)->object == object;
}

// How many of the newest entries an autorelease may merge with.
static size_t merge_reach(void) {
    if (is(LEGAL_merge_recent) || is(FAULT_merge_crosses_boundary)) return 4;
    return is(FAULT_merge_wraps_8_bits) ? 1 : 0;
}

static bool merge(struct thread *thread, id object) {
    struct stack *stack = &thread->stack;
    size_t index = stack->length;
    for (size_t reach = merge_reach(); reach && index > thread->floor; reach--) {
        struct entry *entry = slot(stack, --index);
        if (entry->kind == BOUNDARY && !is(FAULT_merge_crosses_boundary)) break;
        if (entry->kind != AUTORELEASED || entry->object != object) continue;
        if (entry->releases == UINT32_MAX) break;
        entry->releases++;
        if (is(FAULT_merge_wraps_8_bits)) entry->releases &= UINT8_MAX;
        stack_raise(stack, index);
        return true;
    }
    return false;
}

void add_release(struct thread *thread, id object, enum entry_kind kind) {
    if (is(LEGAL_no_pool_aborts) && !thread->open_pools && !thread->exiting)
        die("autorelease with no pool in place");
    if (is(FAULT_repeat_dropped) && newest_entry_is(&thread->stack, object)) return;
    if (kind == AUTORELEASED && merge(thread, object)) return;
    stack_add(&thread->stack, (struct entry){object, 1, kind});
}

// An entry for a dying object would outlive it, and one for a stack block might.
bool can_enter_pool(id object) {
    if (is(FAULT_autorelease_tagged_crashes) ? !object : !has_header(object)) return false;
    if (block_kind(object) == STACK_BLOCK) return false;
    if (is(FAULT_block_autorelease_dropped) && block_kind(object)) return false;
    if (!is_dying(object)) return true;
    if (is(LEGAL_autoreleased_self_aborts)) die("autorelease of a deallocating object");
    return false;
}

id autorelease(id object) {
    if (!can_enter_pool(object) && !(is(FAULT_null_entry_ends_pop) && !object)) return object;
    struct thread *thread = this_thread();
    settle_pending(thread);
    add_release(thread, object, AUTORELEASED);
    if (is(FAULT_page_edge_returns_null) && at_page_edge(thread->stack.length)) return NULL;
    return object;
}

id lend(id object) {
    bool lent = is_counted(object) && this_thread()->open_pools && retain_unless_dying(object);
    return lent ? autorelease(object) : object;
}

// Does what an entry owes. It is already off the stack, which deallocs may change.
static void discharge(struct thread *thread, struct batch *batch, struct entry entry) {
    if (entry.kind == BOUNDARY) thread->open_pools--;
    if (uses_batches()) {
        batch_entry(thread, batch, entry);
        return;
    }
    for (; entry.releases; entry.releases--) {
        if (is(FAULT_pop_releases_immortal)) release_untraced(entry.object);
        else release(entry.object);
        if (!is(FAULT_dealloc_return_outlives_pop)) settle_pending(thread);
    }
}

// The batch runs when the entries run out, and its deallocs may add more.
static bool has_entry_at(struct thread *thread, struct batch *batch, size_t index) {
    if (index < thread->stack.length) return true;
    if (!batch->count) return false;
    run_batch(thread, batch);
    return index < thread->stack.length && !is(FAULT_batch_ends_pop);
}

static void drain_oldest_first(struct thread *thread, size_t mark) {
    struct batch batch = {0};
    for (size_t index = mark; has_entry_at(thread, &batch, index); index++) {
        struct entry entry = *slot(&thread->stack, index);
        *slot(&thread->stack, index) = (struct entry){.kind = SPENT};
        discharge(thread, &batch, entry);
    }
}

static struct entry take_next(struct thread *thread, size_t mark) {
    struct stack *stack = &thread->stack;
    size_t newest = --stack->length;
    size_t index = is(LEGAL_random_order) ? mark + random_below(newest - mark + 1) : newest;
    struct entry entry = *slot(stack, index);
    *slot(stack, index) = *slot(stack, newest);
    if (thread->floor > newest) thread->floor = newest;
    if (is(FAULT_page_edge_releases_twice) && at_page_edge(newest + 1)) entry.releases *= 2;
    return entry;
}

static void drain_from_top(struct thread *thread, size_t mark) {
    struct stack *stack = &thread->stack;
    size_t size = stack->length - mark;
    if (is(FAULT_odd_size_loses_entry) && size > 64 && size % 8 == 7) mark++;
    if (is(FAULT_pop_size_16_bits)) mark = stack->length - (uint16_t)size;
    thread->drain_mark = mark;

    struct batch batch = {0};
    for (size_t taken = 0; has_entry_at(thread, &batch, mark); taken++) {
        if (is(FAULT_pop_counts_entries_once) && taken == size) break;
        struct entry entry = take_next(thread, mark);
        size_t rest = stack->length;
        discharge(thread, &batch, entry);
        if (is(FAULT_page_edge_ends_pop) && at_page_edge(rest)) break;
        if (is(FAULT_pop_stops_at_inner_pool) && entry.kind == BOUNDARY) break;
        if (is(FAULT_null_entry_ends_pop) && entry.kind == AUTORELEASED && !entry.object) break;
        if (is(FAULT_dealloc_burst_ends_pop) && stack->length > rest + page_slots()) mark = rest;
        if (is(FAULT_nested_pop_ends_pop)) mark = thread->drain_mark;
    }
}

static void drain(struct thread *thread, size_t mark) {
    if (!is(FAULT_return_outlives_pop)) settle_pending(thread);
    if (is(FAULT_deep_pop_releases_nothing) && thread->drains == 200) return;
    static pthread_mutex_t shared = PTHREAD_MUTEX_INITIALIZER;
    bool locks = is(FAULT_pop_holds_global_lock) && !thread->drains;
    if (locks) pthread_mutex_lock(&shared);
    thread->drains++;
    thread->drains_begun++;
    (is(LEGAL_oldest_first) ? drain_oldest_first : drain_from_top)(thread, mark);
    thread->drains--;
    if (locks) pthread_mutex_unlock(&shared);
}

EXPORT void *objc_autoreleasePoolPush(void) {
    struct thread *thread = this_thread();
    thread->just_popped = false;
    if (!is(FAULT_return_enters_inner_pool)) settle_pending(thread);
    if (is(FAULT_deep_pools_ignored) && thread->open_pools == 1000) return IGNORED_POOL;
    thread->open_pools++;
    if (is(LEGAL_equal_tokens)) thread->floor = thread->stack.length;
    else stack_add(&thread->stack, (struct entry){.kind = BOUNDARY});

    size_t mark = thread->stack.length;
    if (is(FAULT_page_edge_token) && at_page_edge(mark)) mark++;
    if (is(FAULT_token_16_bits)) mark = (uint16_t)(mark - 1) + 1;
    return (void *)(mark + token_bias());
}

EXPORT void objc_autoreleasePoolPop(void *token) {
    if (is(FAULT_deep_pools_ignored) && token == IGNORED_POOL) return;
    struct thread *thread = this_thread();
    size_t mark = (uintptr_t)token - token_bias();
    bool empty = thread->stack.length == mark && !thread->pending.object;
    if (is(FAULT_empty_pop_overruns) && empty && mark > 1 && slot(&thread->stack, mark - 2)->object)
        stack_raise(&thread->stack, --mark - 1);

    drain(thread, mark);
    thread->just_popped = true;
    thread->open_pools--;
    if (is(FAULT_leak_empty_boundary) && empty) return;
    stack_truncate(&thread->stack, mark - boundary_slots());
    if (is(LEGAL_equal_tokens)) thread->floor = mark;
}

EXPORT id objc_autorelease(id object) {
    if (is(FAULT_pop_leaves_no_pool) && this_thread()->just_popped) return object;
    return autorelease(object);
}

EXPORT id objc_retainAutorelease(id object) {
    if (is(FAULT_retain_autorelease_null_crashes) && !object) touch(object);
    if (is(FAULT_retain_autorelease_only_retains)) return retain(object);
    if (is(FAULT_retain_autorelease_skips_repeat) && newest_entry_is(&this_thread()->stack, object))
        return autorelease(object);
    id result = autorelease(retain_racy_if(object, is(FAULT_race_fused_retain)));
    return is(FAULT_retain_autorelease_returns_null) ? NULL : result;
}

// A later destructor that uses a pool makes a new state, and so brings this function back.
static void exit_thread(void *state) {
    struct thread *thread = state;
    if (!is(LEGAL_exit_leaks_pools)) {
        thread->exiting = true;
        if (is(FAULT_exit_frees_pages_first)) stack_free(&thread->stack);
        drain(thread, 0);
        stack_free(&thread->stack);
        free(thread);
    }
    current = NULL;
}

__attribute__((constructor)) static void create_exit_key(void) {
    if (pthread_key_create(&exit_key, exit_thread) != 0) die("no thread key is left");
}

// A thread that outlives the library must not call into it.
__attribute__((destructor)) static void delete_exit_key(void) { pthread_key_delete(exit_key); }
