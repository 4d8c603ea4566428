/* How to make and use objects. What a library lacks is null. */
typedef id Constructor(callback *on_dealloc, void *context);
typedef struct {
    Constructor *new_plain, *new_own_count, *new_subclass, *new_immortal;
    Constructor *new_block, *new_byref_block, *new_nested_block, *new_capturing_block;
    Constructor *new_data_block, *new_arc_block, *new_stored_block;
    id (*global_block)(void), (*class_object)(void), (*new_tagged)(uintptr_t payload), (*send)(id);
    void (*set_class)(id), (*associate)(id, bool keeps_own_count, Constructor *new_value);
} Objects;

/* Adds the kinds of block, if the library has a whole blocks runtime. */
static void add_blocks(Objects *objects) {
    if (!_Block_copy || !_Block_release || !_Block_object_assign || !_Block_object_dispose) return;
    if (!&_NSConcreteStackBlock || !&_NSConcreteGlobalBlock) return;
    objects->new_block = new_block, objects->global_block = global_block;
    objects->new_byref_block = new_byref_block, objects->new_nested_block = new_nested_block, objects->new_data_block = new_data_block;
    if (!(new_captured = objects->new_plain)) return;
    objects->new_capturing_block = new_capturing_block;
    if (objc_retain && objc_storeStrong && objc_retainBlock) objects->new_arc_block = new_arc_block;
    if (objc_setAssociatedObject && objc_setProperty) objects->new_stored_block = new_stored_block;
}
