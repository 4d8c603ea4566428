extern void _Block_object_assign(void *to, const void *from, int field), _Block_object_dispose(const void *, int field);
enum { IS_OBJECT = 3, IS_BLOCK = 7, IS_BYREF = 8, BYREF_CALLER = 128 };
