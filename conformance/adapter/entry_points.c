/* GCC's runtime has no ARC entry points. These are the messages that its programs send instead. */
id objc_retain(id object) { return message(object, "retain"); }
void objc_release(id object) { message(object, "release"); }
id objc_autorelease(id object) { return message(object, "autorelease"); }
id objc_autoreleasePoolPush(void) { return message(objc_lookUpClass("NSAutoreleasePool"), "new"); }
void objc_autoreleasePoolPop(id pool) { message(pool, "release"); }
