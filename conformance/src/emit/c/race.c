/* In each round, each side holds a reference to `a`, and `b` stays alive. */
static id a, b;
static _Atomic int held[2], a_is_gone, b_is_gone;
static _Atomic long meetings[2], late;

static void spin(unsigned times) {
    for (volatile unsigned turn = 0; turn < times; turn++) {}
}

/* Some stretches of rounds pause and some do not, since either can hide a window. */
#define widen_race() spin(meetings[0] & 1024 ? 500 : 0)

static void on_dealloc(id self, void *context) {
    assert(self == a ? !a_is_gone++ && !held[0] && !held[1] : !b_is_gone++ && !b);
    (void)context, widen_race();
}

/* Waits for the other side, and then a little longer by chance, so that the calls overlap in many ways. */
static void meet(int side) {
    unsigned long meeting = ++meetings[side], polls = 0;
    while (meetings[!side] < (long)meeting)
        if (++polls > 4096) sched_yield();
    late += polls > 4096;
    unsigned noise = (2 * meeting + side) * 0x9E3779B9u;
    spin(meeting % 2 ? noise * noise >> (22 + meeting / 128 % 8) : 0);
}

static void *play(void *side) {
    for (;;) meet(1), ((void (*)(void))side)(), meet(1);
    return NULL;
}

/* Exits with 77 if the machine is too busy for the sides to run at once. */
static void race(long rounds, int seconds, void (*set_up)(void), void (*one)(void), void (*other)(void), void (*settle)(void)) {
    pthread_t thread;
    long overlapped = 0;
    if (pthread_create(&thread, NULL, play, other)) exit(77);
    for (time_t end = time(NULL) + seconds; overlapped < rounds && time(NULL) <= end; overlapped += !late) {
        held[0] = held[1] = 1;
        a_is_gone = b_is_gone = 0;
        late = 0;
        set_up(), meet(0), one(), meet(0), settle();
    }
    if (overlapped < 1000 && overlapped < rounds) exit(77);
}
