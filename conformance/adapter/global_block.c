/* A block that captures nothing. Clang puts one among other constants, in read-only memory. */
#include <sys/mman.h>
#include <unistd.h>
extern id _NSConcreteGlobalBlock;
static id global_block(void) {
    static const struct { unsigned long reserved, size; const char *signature; } descriptor = {0, sizeof(Header), "v8@?0"};
    static Header *page;
    if (page) return &page[1];
    size_t size = sysconf(_SC_PAGESIZE);
    page = memset(aligned_alloc(size, size), 0, size);
    page[1] = (Header){&_NSConcreteGlobalBlock, IS_GLOBAL | HAS_SIGNATURE, 0, no_code, &descriptor};
    return mprotect(page, size, PROT_READ), &page[1];
}
