/* An object is valid until its dealloc has ended, and that waits for whoever has borrowed it. */
static id borrow(id object) {
    life_of(object)->borrowers++;
    return life_of(object)->is_gone ? NULL : object;
}
static void give_back(id object) { life_of(object)->borrowers--; }
