/* A stack block that is given to each setter and policy that copies. The last copy is the object. */
extern void objc_setAssociatedObject(id, const void *, id, uintptr_t), objc_release(id);
extern void objc_setProperty(id, void *, ptrdiff_t, id, bool, signed char);
extern void objc_setProperty_atomic_copy(id, void *, id, ptrdiff_t) __attribute__((weak));
extern void objc_setProperty_nonatomic_copy(id, void *, id, ptrdiff_t) __attribute__((weak));
typedef struct { Block block; int *copies; } CountedBlock;

static void count_copy(CountedBlock *to, CountedBlock *from) { (void)to, ++*from->copies; }
static void ignore_dealloc(id object, void *context) { (void)object, (void)context; }

static id new_stored_block(callback *on_dealloc, void *context) {
    static const Descriptor descriptor = {0, sizeof(CountedBlock), count_copy, dispose_block, "v8@?0"};
    int copies = 0;
    CountedBlock literal = {{STACK_HEADER(descriptor), NULL, NULL}, &copies};
    id owner = new_captured(ignore_dealloc, NULL);
    Block *volatile slot = NULL;
    ptrdiff_t offset = (uintptr_t)&slot - (uintptr_t)owner;
#define COPIES(call) ((call), assert(copies-- == 1 && "a setter that copies moves a stack block to the heap"))
    COPIES(objc_setAssociatedObject(owner, &descriptor, &literal, 3));
    COPIES(objc_setAssociatedObject(owner, &descriptor, &literal, 01403));
    if (objc_setProperty_nonatomic_copy) COPIES(objc_setProperty_nonatomic_copy(owner, NULL, &literal, offset));
    if (objc_setProperty_atomic_copy) COPIES(objc_setProperty_atomic_copy(owner, NULL, &literal, offset));
    COPIES(objc_setProperty(owner, NULL, offset, &literal, false, true));
    COPIES(objc_setProperty(owner, NULL, offset, &literal, true, true));
    objc_release(owner);
    return slot->on_dealloc = on_dealloc, slot->context = context, slot;
}
