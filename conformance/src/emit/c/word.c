/* A word of memory for each owner and key. An address keeps its words for the objects that reuse it. */
static id *word(void *owner, long key) {
    enum { ROWS = 1 << 22 };
    static struct { _Atomic unsigned long long tag; id value; } rows[ROWS];
    unsigned long long tag = (uintptr_t)owner + 0x9E3779B97F4A7C15ULL * key, found = 0, row = tag / 16;
    while (!atomic_compare_exchange_strong(&rows[row % ROWS].tag, &found, tag) && found != tag) row++, found = 0;
    return &rows[row % ROWS].value;
}
