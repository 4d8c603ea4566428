/* gnustep-base expects the main thread to set it up. It refuses 10,000 nested pools, unless told not to. */
static void start_gnustep_base(void) {
    id pools = objc_lookUpClass("NSAutoreleasePool"), selector = sel_registerName("setPoolNumberThreshold:");
    message(message(pools, "new"), "release");
    ((void (*)(id, id, unsigned))objc_msg_lookup(pools, selector))(pools, selector, -1);
}
