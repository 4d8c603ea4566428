/* A load gives null, `b`, or `a` with a reference that keeps it alive. */
static id check_load(id loaded, bool may_be_null) {
    if (loaded == a) widen_race();
    assert(loaded ? (loaded == a && !a_is_gone) || loaded == b : may_be_null);
    return loaded;
}
