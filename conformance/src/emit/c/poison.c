#ifdef __GLIBC__ /* Fills fresh memory with ones and freed memory with zeros, before any library starts. */
#include <malloc.h>
static void poison_heap(void) { mallopt(M_PERTURB, 0x100); }
__attribute__((section(".preinit_array"), used)) static void (*at_start)(void) = poison_heap;
#endif
