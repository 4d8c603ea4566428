/* Given a class of this name, libobjc2 leaves pools to it and keeps only the hand-off. */
extern id class_createInstance(id, size_t), object_dispose(id);
extern void objc_release(id);
static _Thread_local struct { id object; bool is_pool; } *entries;
static _Thread_local size_t length, capacity;
static pthread_key_t exit_key;

static id append(id object, bool is_pool) {
    if (length == capacity) pthread_setspecific(exit_key, entries = realloc(entries, (capacity = 2 * capacity + 16) * sizeof *entries));
    entries[length].is_pool = is_pool;
    return entries[length++].object = object;
}

static id add_object(id object) { return append(object, false); }
static void pool_add_object(METHOD, id object) { add_object(object); }
static id pool_new(METHOD) { return append(class_createInstance(self, sizeof(id)), true); }

static void pool_release(METHOD) {
    for (bool is_done = false; !is_done && length > 0;) {
        id object = entries[--length].object;
        is_done = entries[length].is_pool && object == self;
        if (entries[length].is_pool) object_dispose(object);
        else objc_release(object);
    }
}

static void exit_pools(void *unused) {
    pool_release(NULL, unused);
    free(entries);
    entries = NULL, capacity = 0;
}

static void define_pool_class(void) {
    define_class(NULL, "NSAutoreleasePool", (Method[]){{"-release", "v@:", pool_release}, {"+class", "#@:", identity},
        {"+new", "@@:", pool_new}, {"+addObject:", "v@:@", pool_add_object}, {0}});
    pthread_key_create(&exit_key, exit_pools);
    add_to_pool = add_object;
}
