static id (*add_to_pool)(id);
static id identity(METHOD) { return self; }
static id autorelease(METHOD) { return add_to_pool(self), self; }
__attribute__((unused)) static void nothing(METHOD) {}
#define ROOT_METHODS {"-self", "@@:", identity}, {"-autorelease", "@@:", autorelease}, {0}
