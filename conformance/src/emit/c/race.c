/* Each round has its own variables and objects. `k` is the round that this thread is in. */
enum { ROUNDS = 10000, OBJECTS = 8 };
static _Thread_local long k;
static struct life { id object; _Atomic int is_gone, borrowers; } lives[ROUNDS][OBJECTS + 1];
static _Atomic long reached[3];
static void (*sides[3])(void);

static void on_dealloc(id self, void *context) {
    struct life *life = context;
    assert(self && (!life || !life->is_gone++));
    while (life && life->borrowers) sched_yield();
}

static struct life *life_of(id object) {
    struct life *life = lives[k];
    while (life < lives[k] + OBJECTS && (!object || life->object != object)) life++;
    return life;
}

static inline id alive(id object) { return assert(!life_of(object)->is_gone), object; }

/* Stops a side wherever it happens to be, so that another overtakes it there, even on one processor. */
static void stumble(int signal) { usleep(signal > 0); }

static void *play(void *side) {
    for (k = 0; k < ROUNDS; reached[(long)side] = ++k) {
        for (int polls = 0; polls < 100 && reached[!side] < k; polls++) {}
        sides[(long)side]();
    }
    return NULL;
}

static void race(int batches, void (*set_up)(void), void (*settle)(void)) {
    long count = sides[2] ? 3 : 2;
    signal(SIGUSR1, stumble);
    for (pthread_t threads[3]; alarm(10), batches--;) {
        for (memset(lives, 0, sizeof lives), k = 0; k < ROUNDS; k++) set_up();
        for (long side = 0; side < count; side++) reached[side] = 0;
        for (long side = 0; side < count; side++)
            if (pthread_create(&threads[side], NULL, play, (void *)side)) exit(77);
        while (usleep(80), reached[batches % count] < ROUNDS) pthread_kill(threads[batches % count], SIGUSR1);
        for (long side = 0; side < count; side++) pthread_join(threads[side], NULL);
        for (k = ROUNDS; k-- > 0;) settle();
    }
}
