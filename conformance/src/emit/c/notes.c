/* Each dealloc so far, as the number of its object's statement and its `i`. A release has a `-`. */
static char notes[1 << 20];

__attribute__((unused)) static void note(const char *statement, void *i) {
    snprintf(notes + strlen(notes), sizeof notes - strlen(notes), "%s:%ld ", statement, (long)i);
}
