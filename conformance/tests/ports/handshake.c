// The return-value handshake.

#include "port.h"

static id *pending_of(struct thread *thread) {
    static id shared;
    return is(FAULT_shared_pending) ? &shared : &thread->pending;
}

// Turns an unclaimed return into the entry that a plain autorelease would have made.
void settle_pending(struct thread *thread) {
    id object = *pending_of(thread);
    if (!object) return;
    *pending_of(thread) = NULL;
    add_release(thread, object, RETURNED);
}

static id offer(id object) {
    if (is(FAULT_return_tagged_returns_null) && is_tagged(object)) return NULL;
    if (is(LEGAL_hand_off_never) || (is(LEGAL_hand_off_sometimes) && random_below(2)))
        return autorelease(object);
    if (!can_enter_pool(object)) return object;
    struct thread *thread = this_thread();
    if (!is(FAULT_return_overwrites_pending)) settle_pending(thread);
    return *pending_of(thread) = object;
}

// Takes over a return that has already become an entry. The unvaried port never does.
static bool accept_entry(struct thread *thread, id object) {
    bool always = is(LEGAL_hand_off_always), shifts = is(FAULT_claim_shifts_boundary);
    bool past_pushes = always || shifts || is(LEGAL_hand_off_survives_push);
    bool past_entries = always || is(LEGAL_hand_off_takes_older);
    if (!past_pushes && !past_entries && !is(FAULT_claim_takes_autorelease)) return false;

    struct stack *stack = &thread->stack;
    size_t index = stack->length, floor = past_pushes ? 0 : thread->floor;
    for (size_t reach = 256; reach && index > floor; reach--) {
        struct entry *entry = slot(stack, --index);
        bool offered = entry->kind == RETURNED || is(FAULT_claim_takes_autorelease);
        if (offered && entry->object == object) {
            // The slot stays, because the tokens of the pools above it count on that.
            *entry = (struct entry){.kind = SPENT};
            if (shifts) stack_raise(stack, index), stack->length--;
            return true;
        }
        if (!(entry->kind == BOUNDARY ? past_pushes : past_entries)) break;
    }
    return false;
}

static bool accept_hand_off(id object) {
    if (is(FAULT_claim_null_drops_pending) && !object) this_thread()->pending = NULL;
    if (!has_header(object)) return false;
    struct thread *thread = this_thread();
    id *pending = pending_of(thread);
    if (*pending == object || (is(FAULT_claim_takes_any_object) && *pending)) {
        if (!is(FAULT_claim_leaves_pending)) *pending = NULL;
        return true;
    }
    settle_pending(thread);
    return accept_entry(thread, object);
}

EXPORT id objc_autoreleaseReturnValue(id object) { return offer(object); }

EXPORT id objc_retainAutoreleaseReturnValue(id object) {
    if (is(FAULT_retain_return_skips_pending) && this_thread()->pending == object)
        return offer(object);
    return offer(retain(object));
}

EXPORT id objc_retainAutoreleasedReturnValue(id object) {
    return accept_hand_off(object) ? object : retain(object);
}

EXPORT id objc_unsafeClaimAutoreleasedReturnValue(id object) {
    bool owned = accept_hand_off(object) || is(FAULT_unsafe_claim_always_releases);
    if (owned && !is(FAULT_unsafe_claim_never_releases)) release(object);
    return object;
}
