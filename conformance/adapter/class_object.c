/* A class as an object. As a Foundation's classes do, it ignores retain and release. */
static id uncounted_class;
static id class_object(void) { return uncounted_class; }
static void define_uncounted_class(bool (*try_retain)(id, id)) {
    uncounted_class = define_class(NULL, "ArcspecClass", (Method[]){{"-self", "@@:", identity}, {"+self", "@@:", identity},
        {"+retain", "@@:", identity}, {"+release", "v@:", nothing}, {"+autorelease", "@@:", identity}, {"+copy", "@@:", identity},
        {"+allowsWeakReference", "B@:", yes}, {"+retainWeakReference", "B@:", try_retain}, {0}});
}
