extern void objc_setAssociatedObject(id owner, const void *key, id value, uintptr_t policy);
#define attach(owner, value) objc_setAssociatedObject(owner, &key, value, 1 /* retain, not atomic */)
static const char key;
