/* Calls each export for associations, properties, locks and blocks. */
#include "deallocs.h"

/* A block with no captures, which needs no compiler's support. */
struct literal {
    void *isa;
    int flags, reserved;
    void (*invoke)(void);
    const size_t *descriptor;
};

static const size_t descriptor[] = {0, sizeof(struct literal)};
static const struct literal global = {_NSConcreteGlobalBlock, 1 << 28, 0, NULL, descriptor};

static void associations(void) {
    void *owner = arc_port_new(log_dealloc, "o"), *value = arc_port_new(log_dealloc, "v");
    objc_setAssociatedObject(owner, NULL, value, OBJC_ASSOCIATION_RETAIN_NONATOMIC);
    objc_release(value);
    assert(objc_getAssociatedObject(owner, NULL) == value);
    EXPECT("");
    objc_removeAssociatedObjects(owner);
    objc_release(owner);
    EXPECT("vo");
}

static void properties(void) {
    static void *slot;
    struct literal literal = {_NSConcreteStackBlock, 0, 0, NULL, descriptor};
    void *self = arc_port_new(NULL, NULL), *pool = objc_autoreleasePoolPush();
    ptrdiff_t offset = (intptr_t)&slot - (intptr_t)self;
    void (*setters[])(void *, const void *, void *, ptrdiff_t) = {
        objc_setProperty_atomic, objc_setProperty_atomic_copy,
        objc_setProperty_nonatomic, objc_setProperty_nonatomic_copy,
    };
    for (int i = 0; i < 4; i++) {
        bool atomic = i < 2, copies = i % 2;
        setters[i](self, NULL, &literal, offset);
        assert(slot && (slot != &literal) == copies);
        objc_setProperty(self, NULL, offset, &literal, atomic, copies);
        assert(objc_getProperty(self, NULL, offset, atomic) == slot);
        assert(arc_port_retain_count(slot) == (copies ? 1u + atomic : SIZE_MAX));
        setters[i](self, NULL, NULL, offset);
    }
    objc_autoreleasePoolPop(pool);
    objc_release(self);
}

static void locks(void) {
    void *object = arc_port_tagged(1);
    assert(objc_sync_enter(object) == 0 && objc_sync_exit(object) == 0);
    assert(objc_sync_exit(object) == -1);
}

static void blocks(void) {
    struct literal literal = {_NSConcreteStackBlock, 0, 0, NULL, descriptor};
    void *block = objc_retainBlock(&literal), *weak, *field;
    objc_initWeak(&weak, block);
    _Block_object_assign(&field, block, 7);
    assert(field == block && _Block_copy(block) == block && arc_port_retain_count(block) == 3);
    _Block_object_dispose(field, 7);
    _Block_release(block);
    objc_release(block);
    assert(weak == NULL);
    assert(objc_retain(_Block_copy(&global)) == &global);
    _Block_release(&global);
}

int main(void) {
    assert(arc_port_options() == (ARC_PORT_COPY | ARC_PORT_BLOCKS));
    associations();
    properties();
    locks();
    blocks();
    puts("ok");
}
