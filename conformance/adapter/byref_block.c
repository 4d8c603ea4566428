/*
 * Two blocks share two `__block` variables, as compiled without ARC: a number, which has no helpers,
 * and a record that holds an object. The second block outlives the first and the frame.
 */
typedef struct Number { id isa; struct Number *forwarding; int flags, size, value; } Number;
typedef struct Record {
    id isa; struct Record *forwarding; int flags, size; void *keep, *dispose;
    id unretained, last_owner; callback *on_dealloc; void *context; int *keeps;
} Record;
typedef struct { Header header; Number *number; Record *record; } ByrefBlock;

static void keep_record(Record *to, Record *from) {
    _Block_object_assign(&to->unretained, from->unretained, IS_OBJECT | BYREF_CALLER);
    to->last_owner = NULL, to->on_dealloc = from->on_dealloc, to->context = from->context, ++*from->keeps;
}

static void dispose_record(Record *record) {
    assert(record->last_owner && "a __block variable lasts as long as a block that uses it");
    _Block_object_dispose(record->unretained, IS_OBJECT | BYREF_CALLER);
    if (record->on_dealloc) record->on_dealloc(record->last_owner, record->context);
}

static void copy_byref_block(ByrefBlock *to, ByrefBlock *from) {
    _Block_object_assign(&to->number, from->number, IS_BYREF);
    _Block_object_assign(&to->record, from->record, IS_BYREF);
}

static void dispose_byref_block(ByrefBlock *block) {
    assert(block->number->forwarding->value == 42 && "a __block variable keeps its value");
    _Block_object_dispose(block->record, IS_BYREF);
    _Block_object_dispose(block->number, IS_BYREF);
}

static void clear(id object, void *variable) { (void)object, *(id *)variable = NULL; }

static id new_byref_block(callback *on_dealloc, void *context) {
    static const Descriptor descriptor = {0, sizeof(ByrefBlock), copy_byref_block, dispose_byref_block, "v8@?0"};
    int keeps = 0;
    id object = new_block(clear, &object);
    Number number = {NULL, &number, 0, sizeof number, 41};
    Record record = {NULL, &record, HAS_HELPERS, sizeof record, keep_record, dispose_record, object, NULL, on_dealloc, context, &keeps};
    ByrefBlock *first = _Block_copy(&(ByrefBlock){STACK_HEADER(descriptor), &number, &record});
    number.forwarding->value++;
    ByrefBlock *second = _Block_copy(&(ByrefBlock){STACK_HEADER(descriptor), &number, &record});
    Record *shared = record.forwarding;
    assert(shared != &record && number.forwarding != &number && "a copy moves __block variables to the heap");
    assert(first->record->forwarding == shared && second->record->forwarding == shared && "blocks share a __block variable");
    assert(keeps == 1 && shared->unretained == object && "a __block variable is moved once");
    _Block_release(object);
    assert(!object && "a __block variable does not retain its object");
    shared->unretained = NULL;
    _Block_release(first);
    _Block_object_dispose(&record, IS_BYREF);
    _Block_object_dispose(&number, IS_BYREF);
    return shared->last_owner = second;
}
