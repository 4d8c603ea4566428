/*
 * Attaches more objects than a runtime keeps inline, and so many that one is likely to share a
 * striped lock with its owner. An owner that keeps its own count gets none unless its dealloc can
 * have the runtime remove them.
 */
extern void objc_setAssociatedObject(id, const void *, id, uintptr_t), objc_release(id);
extern id objc_destructInstance(id) __attribute__((weak));

static void associate(id owner, bool keeps_own_count, id (*new_value)(callback *, void *)) {
    enum { VALUES = 32, RETAIN_NONATOMIC = 1 };
    static const char keys[VALUES];
    id values[VALUES];
    if (keeps_own_count && !objc_destructInstance) return;
    for (int n = 0; n < VALUES; n++) values[n] = new_value(NULL, NULL);
    for (int n = 0; n < VALUES; n++) {
        objc_setAssociatedObject(owner, &keys[n], values[n], RETAIN_NONATOMIC);
        objc_release(values[n]);
    }
}
