extern size_t arc_port_memory_in_use(void) __attribute__((weak));

static long heap_after(void (*script)(void), long repeats) {
    while (repeats--) script();
#if __GLIBC__ * 100 + __GLIBC_MINOR__ >= 233
    return mallinfo2().uordblks + mallinfo2().hblkhd + (arc_port_memory_in_use ? arc_port_memory_in_use() : 0);
#endif
    exit(77);
}

/* A cache fills, and then the heap is flat. Only growth in every window, up to 32 MiB, is a leak. */
static void soak(void (*script)(void), long repeats) {
    long start = heap_after(script, repeats), before = start;
    for (long windows = 1, now; (now = heap_after(script, repeats)) - before >= 4 * repeats; windows++) {
        assert(now - start < 32 << 20 || windows < 3);
        before = now, repeats *= 2;
    }
}
