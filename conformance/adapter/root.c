static id autorelease(METHOD) { return add_to_pool(self), self; }
#define ROOT_METHODS {"-self", "@@:", identity}, {"-autorelease", "@@:", autorelease}, {0}
