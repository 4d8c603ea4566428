// Recognises the instructions with which compiled code claims the result of a call.
//
//     x86-64:   call f;  mov %rax, %rdi;  call claim
//     aarch64:  bl f;    mov x29, x29;    bl claim      (a bare claim has no mov)
//
// A site is the address to which f returns. No site is recognised on other processors.

#include "port.h"

#if defined __x86_64__

enum { SITE_BYTES = 8 };

static bool skip(const char **code, const char *bytes) {
    size_t length = strlen(bytes);
    if (strncmp(*code, bytes, length) != 0) return false;
    *code += length;
    return true;
}

// Where the 32-bit displacement at `code`, which ends its instruction, points.
static const char *displaced(const char *code) {
    int32_t displacement;
    memcpy(&displacement, code, sizeof displacement);
    return code + sizeof displacement + displacement;
}

static bool skip_to_callee(const char **site) { return skip(site, "\x48\x89\xc7\xe8"); }

bool is_adjacent(const char *site, const char *after_claim, enum claim claim) {
    (void)claim;
    return (uintptr_t)after_claim - (uintptr_t)site == SITE_BYTES;
}

bool is_marked(const char *site, enum claim claim) {
    (void)claim;
    return skip_to_callee(&site);
}

// A lazily bound stub leads to the dynamic linker until its first use, and so is refused once.
bool will_claim(const char *site) {
    if (!skip_to_callee(&site)) return false;
    const char *stub = displaced(site);
    skip(&stub, "\xf3\x0f\x1e\xfa");            // endbr64
    skip(&stub, "\xf2");                        // bnd
    if (!skip(&stub, "\xff\x25")) return false; // jmp *slot(%rip)
    id (*callee)(id);
    memcpy(&callee, displaced(stub), sizeof callee);
    return is_claim_entry_point(callee);
}

#elif defined __aarch64__

bool is_adjacent(const char *site, const char *after_claim, enum claim claim) {
    return (uintptr_t)after_claim - (uintptr_t)site == (claim == BARE_CLAIM ? 4 : 8);
}

bool is_marked(const char *site, enum claim claim) {
    return claim == BARE_CLAIM || will_claim(site);
}

bool will_claim(const char *site) { return memcmp(site, "\xfd\x03\x1d\xaa", 4) == 0; }

#else

bool is_adjacent(const char *site, const char *after_claim, enum claim claim) {
    (void)site, (void)after_claim, (void)claim;
    return false;
}

bool is_marked(const char *site, enum claim claim) {
    (void)site, (void)claim;
    return false;
}

bool will_claim(const char *site) {
    (void)site;
    return false;
}

#endif
