/* libobjc2 asks this hook whether an object whose count it does not keep has begun to deallocate. */
extern id (*_objc_weak_load)(id) __attribute__((weak));

static id if_alive(id object) {
    id selector = sel_registerName("allowsWeakReference");
    return object && ((bool (*)(id, id))objc_msg_lookup(object, selector))(object, selector) ? object : NULL;
}

static void set_weak_hook(void) {
    if (&_objc_weak_load) _objc_weak_load = if_alive;
}
