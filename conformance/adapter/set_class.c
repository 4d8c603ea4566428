/* Key-value observing gives a live object a subclass of its class. */
extern id object_setClass(id, id);
static id observed_class;
static void set_class(id object) { object_setClass(object, observed_class); }
static void define_observed_class(id superclass) {
    observed_class = define_class(superclass, "ArcspecObserved", (Method[]){{"-self", "@@:", identity}, {0}});
}
