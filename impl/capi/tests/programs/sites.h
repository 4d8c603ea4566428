/* Call sites as a compiler writes them for ARC, which C cannot express.
 *
 * SITE(name, BETWEEN, CALL) defines `void *name(void *object, void *(*get)(void *))`. It calls
 * get(object), runs the instructions BETWEEN, and then passes the result to the instruction CALL. */
#ifndef SITES_H
#define SITES_H

#if defined __x86_64__
#define MARKER ""
#define CALL(function) "call " #function "@PLT"
#define JUMP(function) "jmp " #function "@PLT"
#define SITE_BODY(between, call) \
    "push %rax\n call *%rsi\n" between "\n mov %rax,%rdi\n" call "\n pop %rcx\n ret"
#elif defined __aarch64__
#define MARKER "mov x29, x29"
#define CALL(function) "bl " #function
#define JUMP(function) "b " #function
#define SITE_BODY(between, call) \
    "str x30, [sp, -16]!\n blr x1\n" between "\n" call "\n ldr x30, [sp], 16\n ret"
#endif

#define ASSEMBLE(name, body) \
    __asm__(".pushsection .text\n .balign 16\n" #name ":\n" body "\n .popsection")

#define SITE(name, between, call) \
    ASSEMBLE(name, SITE_BODY(between, call)); \
    __attribute__((visibility("hidden"))) void *name(void *object, void *(*get)(void *))

SITE(claimed, MARKER, CALL(objc_retainAutoreleasedReturnValue));
SITE(unsafely_claimed, MARKER, CALL(objc_unsafeClaimAutoreleasedReturnValue));
SITE(claimed_with_no_marker, "", CALL(objc_claimAutoreleasedReturnValue));

#endif
