#ifdef __GLIBC__ /* Fills fresh memory with ones, and freed memory with zeros. */
#include <malloc.h>
__attribute__((constructor)) static void poison_heap(void) { mallopt(M_PERTURB, 0x100); }
#endif
