/* libobjc2's tagged pointers. This class takes the pattern 1 in their low bits. */
extern bool objc_registerSmallObjectClass_np(id, uintptr_t);

static id new_small_object(uintptr_t payload) { return (id)(payload << (sizeof(id) == 8 ? 3 : 1) | 1); }

static bool define_small_object_class(void) {
    return objc_registerSmallObjectClass_np(define_class(NULL, "ArcspecTagged", (Method[]){UNCOUNTED_METHODS}), 1);
}
