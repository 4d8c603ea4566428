// Memory and random numbers.

#include "port.h"

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("test port: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *allocate(size_t size) {
    void *block = calloc(1, size);
    if (!block) die("out of memory");
    return block;
}

void *reallocate(void *block, size_t size) {
    block = realloc(block, size);
    if (!block) die("out of memory");
    return block;
}

void *allocate_except(size_t size, size_t offset) {
    char *block = reallocate(NULL, size);
    memset(block, 0, offset);
    memset(block + offset + sizeof(void *), 0, size - offset - sizeof(void *));
    return block;
}

void touch(const void *address) { (void)*(const volatile char *)address; }

// Volatile, or the compiler would drop writes that only a free follows.
static void scribble(volatile unsigned char *bytes, size_t size) {
    while (size) bytes[--size] = 0xa5;
}

enum { QUARANTINE_BYTES = 1 << 20 };

// Written over the start of a block in quarantine.
struct retired {
    struct retired *newer;
    size_t size;
};

static struct lock quarantine_guard;

__attribute__((constructor)) static void create_quarantine_lock(void) {
    create_lock(&quarantine_guard);
}

static void quarantine(struct retired *block, size_t size) {
    static struct retired *oldest, *newest;
    static size_t held;

    *block = (struct retired){.size = size};
    lock(&quarantine_guard);
    *(newest ? &newest->newer : &oldest) = block;
    newest = block;
    for (held += size; held > QUARANTINE_BYTES;) {
        struct retired *expired = oldest;
        oldest = expired->newer;
        held -= expired->size;
        free(expired);
    }
    unlock(&quarantine_guard);
}

void retire(void *block, size_t size) {
    if (is(LEGAL_freed_memory_scribbled)) scribble(block, size);
    if (is(LEGAL_quarantine)) quarantine(block, size);
    else free(block);
}

// Every thread starts from the same seed, so a run can be repeated.
size_t random_below(size_t limit) {
    static _Thread_local uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}
