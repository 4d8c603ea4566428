#define UNCOUNTED_METHODS {"-self", "@@:", identity}, {"-retain", "@@:", identity}, {"-release", "v@:", nothing}, \
    {"-autorelease", "@@:", identity}, {"-copy", "@@:", identity}, {"-allowsWeakReference", "B@:", yes}, {0}
