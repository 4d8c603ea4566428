/* Which shapes of call site get a hand-off, and which only look as if they should. */
#include "sites.h"
#include <arcrt.h>
#include <stdio.h>

/* Functions that code without ARC might call. Each ends in a claim, as a tail call. */
ASSEMBLE(later_claim, JUMP(objc_retainAutoreleasedReturnValue));
ASSEMBLE(later_claim_with_no_marker, JUMP(objc_claimAutoreleasedReturnValue));
ASSEMBLE(later_unsafe_claim, JUMP(objc_unsafeClaimAutoreleasedReturnValue));
SITE(passed_on, "", CALL(later_claim));
SITE(passed_on_with_no_marker, "", CALL(later_claim_with_no_marker));
SITE(passed_on_to_unsafe_claim, "", CALL(later_unsafe_claim));
SITE(passed_on_after_one_instruction, "nop", CALL(later_claim));

__attribute__((used)) static void *(*claim_slot)(void *) = objc_claimAutoreleasedReturnValue;
SITE(through_a_stub, "", CALL(stub));
SITE(through_a_guarded_stub, "", CALL(guarded_stub));
SITE(passed_on_through_a_stub, "", CALL(later_stub));

#if defined __x86_64__
ASSEMBLE(stub, "jmp *claim_slot(%rip)");
ASSEMBLE(guarded_stub, "endbr64\n mov $1,%r11d\n bnd jmp *claim_slot(%rip)");
ASSEMBLE(later_stub, "jmp *1f(%rip)\n .data\n 1: .quad later_claim");
SITE(with_no_plt, "", "call *objc_retainAutoreleasedReturnValue@GOTPCREL(%rip)");
#else
#define STUB(slot) "adrp x16, " slot "\n ldr x17, [x16, :lo12:" slot "]\n br x17"
ASSEMBLE(stub, STUB("claim_slot"));
ASSEMBLE(guarded_stub, "bti c\n" STUB("claim_slot"));
ASSEMBLE(later_stub, STUB("1f") "\n .data\n .balign 8\n 1: .quad later_claim");
SITE(with_no_plt, MARKER,
     "adrp x8, :got:objc_retainAutoreleasedReturnValue\n"
     "ldr x8, [x8, :got_lo12:objc_retainAutoreleasedReturnValue]\n blr x8");
SITE(as_a_tail_call, MARKER, "ldr x30, [sp], 16\n b objc_retainAutoreleasedReturnValue");
#endif

/* The return and the claim come one after the other, but from separate functions. */
__attribute__((noinline)) static void *give(void *object, void *(*get)(void *)) {
    void *volatile result = get(object);
    return result;
}

__attribute__((noinline)) static void *take(void *object) {
    void *volatile result = objc_retainAutoreleasedReturnValue(object);
    return result;
}

static void *separate_functions(void *object, void *(*get)(void *)) {
    return take(give(object, get));
}

static int failures;

/* The object's owner keeps one reference, a claim has one, and a return that is left has one. */
#define EXPECT(site, count) expect(#site, site, count)
static void expect(const char *name, void *(*site)(void *, void *(*)(void *)), size_t count) {
    /* The first call of a lazily bound function goes through the dynamic linker. */
    for (int round = 0; round < 2; round++) {
        void *pool = objc_autoreleasePoolPush(), *object = arc_port_new(NULL, NULL);
        void *result = round ? site(objc_retain(object), objc_autoreleaseReturnValue)
                             : site(object, objc_retainAutoreleaseReturnValue);
        if (result != object || arc_port_retain_count(object) != count) {
            fprintf(stderr, "%s: count %zu, not %zu\n", name, arc_port_retain_count(object), count);
            failures++;
        }
        objc_autoreleasePoolPop(pool);
    }
}

int main(void) {
    EXPECT(claimed, 2);
    EXPECT(claimed_with_no_marker, 2);
    EXPECT(unsafely_claimed, 1);
    EXPECT(with_no_plt, 2);
    EXPECT(through_a_stub, 2);
    EXPECT(through_a_guarded_stub, 2);
#if defined __aarch64__
    EXPECT(as_a_tail_call, 2);
#endif

    EXPECT(separate_functions, 3);
    EXPECT(passed_on, 3);
    EXPECT(passed_on_with_no_marker, 3);
    EXPECT(passed_on_to_unsafe_claim, 2);
    EXPECT(passed_on_after_one_instruction, 3);
    EXPECT(passed_on_through_a_stub, 3);
    if (!failures) puts("ok");
    return failures;
}
