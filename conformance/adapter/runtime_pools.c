static void define_runtime_pool_class(void) { /* Old builds need this class, and look up methods that they never call. */
    define_class(NULL, "NSAutoreleasePool", (Method[]){{"-_ARCCompatibleAutoreleasePool", "v@:", nothing}, {"+class", "#@:", identity},
        {"+new", "@@:", identity}, {"+addObject:", "v@:@", nothing}, {"-release", "v@:", nothing}, {0}});
}
