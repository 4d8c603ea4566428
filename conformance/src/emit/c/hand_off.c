/* A return and its claim at one call site. On aarch64, Clang marks such a site with `mov x29, x29`. */
#if defined __aarch64__ && defined __ELF__
id marked_call_site(id object, id (*returner)(id), id (*claim)(id));
__asm__(".pushsection .text\n.p2align 2\nmarked_call_site:\n"
        "stp x29, x30, [sp, -32]!\nmov x29, sp\nstr x19, [sp, 16]\nmov x19, x2\n"
        "blr x1\nmov x29, x29\nblr x19\n"
        "ldr x19, [sp, 16]\nldp x29, x30, [sp], 32\nret\n.popsection");
#define HAND_OFF(claim, returner, object) marked_call_site(object, returner, claim)
#else
#define HAND_OFF(claim, returner, object) claim(returner(object))
#endif
