// The return-value handshake, in two designs.
//
// Unvaried, a return leaves its object pending, with its call site, and the claim decides whether
// it directly follows that site. With inspection the return decides, by reading its caller's code,
// and leaves only a flag, which the next claim trusts.

#include "port.h"

// Only an entry point can take this: a helper would see its own caller.
#define RETURN_ADDRESS __builtin_return_address(0)

static bool offers_plus_zero(void) {
    return is(LEGAL_hand_off_at_plus_zero) || is(FAULT_retain_return_hands_off_unretained) ||
           is(FAULT_unsafe_claim_releases_plus_zero);
}

static bool inspects(void) {
    return is(LEGAL_hand_off_by_inspection) || offers_plus_zero() ||
           is(FAULT_claim_leaves_flag) || is(FAULT_unsafe_claim_leaves_flag) ||
           is(FAULT_unsafe_claim_clears_flag_last) || is(FAULT_race_shared_flag);
}

static enum hand_off *flag_of(struct thread *thread) {
    static enum hand_off shared;
    return is(FAULT_race_shared_flag) ? &shared : &thread->flag;
}

static struct pending *pending_of(struct thread *thread) {
    static struct pending shared;
    return is(FAULT_shared_pending) ? &shared : &thread->pending;
}

// Turns an unclaimed return into the entry that a plain autorelease would have made.
void settle_pending(struct thread *thread) {
    id object = pending_of(thread)->object;
    if (!object) return;
    pending_of(thread)->object = NULL;
    add_release(thread, object, RETURNED);
}

static bool declines(void) {
    return is(LEGAL_hand_off_never) || (is(LEGAL_hand_off_sometimes) && random_below(2));
}

// Says whether the caller will claim, and if so tells that claim what it gets.
static bool raise_flag(id object, const void *site, enum hand_off hand_off) {
    if (declines() || !can_enter_pool(object) || !will_claim(site)) return false;
    *flag_of(this_thread()) = hand_off;
    return true;
}

static id offer(id object, const void *site) {
    if (is(FAULT_return_tagged_returns_null) && is_tagged(object)) return NULL;
    if (inspects()) return raise_flag(object, site, AT_PLUS_ONE) ? object : autorelease(object);
    if (declines()) return autorelease(object);
    if (!can_enter_pool(object)) return object;
    struct thread *thread = this_thread();
    if (!is(FAULT_return_overwrites_pending)) settle_pending(thread);
    *pending_of(thread) = (struct pending){object, site};
    return object;
}

// Takes over a reference that is already in a pool, which is always a fault.
static bool steal_entry(struct thread *thread, id object) {
    bool any = is(FAULT_claim_takes_any_return), shifts = is(FAULT_claim_shifts_boundary);
    bool past_pushes = any || shifts || is(FAULT_claim_takes_return_past_push);
    bool past_entries = any || is(FAULT_claim_takes_older_return);
    bool plain = is(FAULT_claim_takes_autorelease);
    if (!past_pushes && !past_entries && !plain) return false;

    struct stack *stack = &thread->stack;
    enum entry_kind wanted = plain ? AUTORELEASED : RETURNED;
    size_t index = stack->length;
    for (size_t passed = 0; passed < 256 && index; passed++) {
        struct entry *entry = slot(stack, --index);
        // Sparing the newest return keeps these faults apart from comparing only objects.
        bool spared = !passed && !any && !plain;
        if (!spared && entry->kind == wanted && entry->object == object) {
            // The slot stays, because the tokens of the pools above it count on that.
            *entry = (struct entry){.kind = SPENT};
            if (shifts) stack_raise(stack, index), stack->length--;
            return true;
        }
        if (!(entry->kind == BOUNDARY ? past_pushes : past_entries)) break;
    }
    return false;
}

static bool is_for(struct pending pending, id object, const void *after_claim, enum claim claim) {
    if (pending.object != object) return pending.object && is(FAULT_claim_takes_any_object);
    if (is(FAULT_claim_ignores_site) && claim == CLAIM) return true;
    if (is(FAULT_bare_claim_ignores_site) && claim == BARE_CLAIM) return true;
    if (is(FAULT_unsafe_claim_ignores_site) && claim == UNSAFE_CLAIM) return true;
    return is_adjacent(pending.site, after_claim, claim) &&
           (is(LEGAL_hand_off_by_address) || is_marked(pending.site, claim));
}

static bool take_pending(id object, const void *after_claim, enum claim claim) {
    if (is(FAULT_claim_null_drops_pending) && !object) this_thread()->pending.object = NULL;
    if (!has_header(object)) return false;
    struct thread *thread = this_thread();
    if (is_for(*pending_of(thread), object, after_claim, claim)) {
        if (!is(FAULT_claim_leaves_pending)) pending_of(thread)->object = NULL;
        return true;
    }
    settle_pending(thread);
    return steal_entry(thread, object);
}

static enum hand_off take_flag(enum claim claim) {
    enum hand_off *flag = flag_of(this_thread()), hand_off = *flag;
    bool left = claim != UNSAFE_CLAIM
                    ? is(FAULT_claim_leaves_flag)
                    : is(FAULT_unsafe_claim_leaves_flag) || is(FAULT_unsafe_claim_clears_flag_last);
    if (!left) *flag = NO_HAND_OFF;
    return hand_off;
}

static enum hand_off accept(id object, const void *after_claim, enum claim claim) {
    if (inspects()) return take_flag(claim);
    return take_pending(object, after_claim, claim) ? AT_PLUS_ONE : NO_HAND_OFF;
}

EXPORT id objc_autoreleaseReturnValue(id object) {
    if (is(FAULT_return_null_crashes) && !object) touch(object);
    id result = offer(object, RETURN_ADDRESS);
    return is(FAULT_return_returns_null) ? NULL : result;
}

EXPORT id objc_retainAutoreleaseReturnValue(id object) {
    if (is(FAULT_retain_return_null_crashes) && !object) touch(object);
    if (is(FAULT_retain_return_only_retains)) return retain(object);
    if (is(FAULT_retain_return_returns_null)) return offer(retain(object), RETURN_ADDRESS), NULL;
    if (is(FAULT_retain_return_skips_pending) && this_thread()->pending.object == object)
        return offer(object, RETURN_ADDRESS);
    if (!offers_plus_zero()) return offer(retain(object), RETURN_ADDRESS);
    enum hand_off told = is(FAULT_retain_return_hands_off_unretained) ? AT_PLUS_ONE : AT_PLUS_ZERO;
    return raise_flag(object, RETURN_ADDRESS, told) ? object : autorelease(retain(object));
}

EXPORT id objc_retainAutoreleasedReturnValue(id object) {
    bool owned = accept(object, RETURN_ADDRESS, CLAIM) == AT_PLUS_ONE;
    if (is(FAULT_claim_never_retains)) return object;
    if (is(FAULT_claim_returns_null) && !owned) return retain(object), NULL;
    return owned && !is(FAULT_claim_retains_hand_off) ? object : retain(object);
}

EXPORT id objc_claimAutoreleasedReturnValue(id object) {
    bool owned = accept(object, RETURN_ADDRESS, BARE_CLAIM) == AT_PLUS_ONE;
    return owned && !is(FAULT_bare_claim_retains_hand_off) ? object : retain(object);
}

EXPORT id objc_unsafeClaimAutoreleasedReturnValue(id object) {
    if (is(FAULT_unsafe_claim_null_crashes) && !object) touch(object);
    enum hand_off hand_off = accept(object, RETURN_ADDRESS, UNSAFE_CLAIM);
    if (is(FAULT_unsafe_claim_returns_null) && !hand_off) return NULL;
    if (hand_off && is(LEGAL_hand_off_not_to_unsafe_claim))
        return autorelease(hand_off == AT_PLUS_ONE ? object : retain(object));
    bool owned = hand_off == AT_PLUS_ONE || is(FAULT_unsafe_claim_always_releases) ||
                 (hand_off && is(FAULT_unsafe_claim_releases_plus_zero));
    if (owned && !is(FAULT_unsafe_claim_never_releases)) release(object);
    if (is(FAULT_unsafe_claim_clears_flag_last)) this_thread()->flag = NO_HAND_OFF;
    return object;
}

// The exported names could resolve to another runtime's functions; these cannot.
static id own_claim(id) __attribute__((alias("objc_retainAutoreleasedReturnValue")));
static id own_bare_claim(id) __attribute__((alias("objc_claimAutoreleasedReturnValue")));
static id own_unsafe_claim(id) __attribute__((alias("objc_unsafeClaimAutoreleasedReturnValue")));

bool is_claim_entry_point(id (*function)(id)) {
    return function == own_claim || function == own_bare_claim || function == own_unsafe_claim;
}
