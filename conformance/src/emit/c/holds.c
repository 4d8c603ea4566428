/* Whether a weak variable was last given this object of the round, or with OBJECTS null. */
static bool holds(id *variable, int number) {
    id loaded = objc_loadWeakRetained(variable);
    objc_release(alive(loaded));
    return loaded == (lives[k][number].is_gone ? NULL : lives[k][number].object);
}
