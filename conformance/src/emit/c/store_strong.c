static id *storing, stored;

/* Each dealloc calls this first: objc_storeStrong must have stored before it releases. */
static void check_stored(void) {
    assert(!storing || *storing == stored);
    storing = NULL;
}
#define STORE_STRONG(variable, object) (storing = variable, objc_storeStrong(storing, stored = object), check_stored())
