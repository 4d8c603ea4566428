#if RACES
/* ---- Races ----
 *
 * Two threads make their moves at once, on fresh objects in each round: each side owns one reference
 * to `a`, the shared weak variable `w` holds `a`, and `b` stays alive. Each side has its own weak `x`.
 * Every check holds under any interleaving, so load can only make rounds miss each other.
 */

enum { HEAT = 2048, A = 0, B = 1, SHARED = 2 };

typedef struct {
    Id targets[2];
    unsigned deallocs[2];
    unsigned held[2]; /* Relaxed, so a dealloc sees these only if releases order memory. */
    Id weak[3];
    bool registered[3];
} Round;

/* Aligned so that the sides do not share a cache line. */
typedef struct {
    _Alignas(128) unsigned reached;
    _Alignas(128) unsigned overlapped, ready;
    size_t length;
    Move *moves;
} Side;

static Side sides[2];
static Round rounds[HEAT];
static Life first_race_life;

static void will_call(int side, Move move) {
    Side *own = &sides[side];
    own->moves = allocated(realloc(own->moves, (own->length + 1) * sizeof move));
    own->moves[own->length++] = move;
}

/* How many of a side's moves are in this set. */
static unsigned makes(int side, unsigned set) {
    unsigned found = 0;
    for (size_t n = 0; n < sides[side].length; n++) found += set >> sides[side].moves[n] & 1;
    return found;
}

static bool gives_up(int side) {
    return makes(side, 1 << RELEASE_A | 1 << AUTORELEASE_A);
}

/* Drops the moves that use `a` after giving it up, or that are not atomic against the other side. */
static void keep_legal_moves(void) {
    unsigned reads = 1 << LOAD_W | 1 << LOAD_AUTORELEASE_W | 1 << COPY_TO_X | 1 << MOVE_TO_X;
    bool other_reads[2] = {makes(1, reads), makes(0, reads)};
    for (int side = 0; side < 2; side++) {
        size_t kept = 0;
        bool has_a = true;
        for (size_t n = 0; n < sides[side].length; n++) {
            Move move = sides[side].moves[n];
            bool last_use = move == RELEASE_A || move == AUTORELEASE_A;
            bool uses_a = last_use || move == RETAIN_A || move == STORE_A || move == INIT_X;
            if (uses_a ? has_a : move != MOVE_TO_X || !other_reads[side]) sides[side].moves[kept++] = move;
            has_a &= !last_use;
        }
        sides[side].length = kept;
    }
}

static void hear_race_dealloc(Life life) {
    size_t number = life - first_race_life;
    if (number >= 2 * HEAT) return;
    Round *round = &rounds[number / 2];
    bool is_held = number % 2 == A ? GET(round->held[0]) || GET(round->held[1]) : !!GET(round->targets[B]);
    if (INCREMENT(round->deallocs[number % 2]) > 0)
        fail(blame, "each object is deallocated once", "one is deallocated again");
    if (is_held)
        fail(blame, "an object stays alive while it is held", "one is deallocated while a thread holds it");
    widen_race();
}

static void hear_race_release(Life life) {
    (void)life;
    widen_race();
}

static void hear_race_damage(Life life) {
    (void)life;
    fail(blame, "the memory around an object is left alone", "its canaries are overwritten");
}

static Id giving_up(Round *round, int side, Id object) {
    if (object == round->targets[A]) SET(round->held[side], GET(round->held[side]) - 1);
    return object;
}

static void destroy_in_round(Round *round, int variable, Id filler) {
    if (!round->registered[variable]) return;
    objc_destroyWeak(&round->weak[variable]);
    round->registered[variable] = false;
    SET(round->weak[variable], filler);
}

static Id *destination(Round *round, int variable) {
    destroy_in_round(round, variable, POISON);
    round->registered[variable] = true;
    return &round->weak[variable];
}

/* Checks what a load gave, and notes that this side now holds it. */
static Id accept_load(Round *round, int side, Id object) {
    unsigned nulls = 1 << STORE_NIL | 1 << MOVE_TO_X, holds = GET(round->held[side]);
    if (!object) {
        if ((holds > 0 || !gives_up(1 - side)) && !makes(0, nulls) && !makes(1, nulls))
            fail(blame, "a load gives a stored object while all are alive", "it gives null");
    } else if (object == round->targets[A]) {
        SET(round->held[side], holds + 1);
        widen_race();
        if (GET(round->deallocs[A]) > 0)
            fail(blame, "a load gives null or a live object", "it gives a, whose deallocation has begun");
    } else if (object != round->targets[B]) {
        fail(blame, "a load gives null, a or b", "it gives some other pointer");
    }
    return object;
}

static void load_in_round(Round *round, int side, Id *variable) {
    objc_release(giving_up(round, side, accept_load(round, side, objc_loadWeakRetained(variable))));
}

static void make_move(Round *round, int side, Move move) {
    Id a = round->targets[A];
    Id *w = &round->weak[SHARED], *x = &round->weak[side]; // if WEAK
    if (move == RELEASE_A) objc_release(giving_up(round, side, a));
    if (move == RETAIN_A) objc_release(objc_retain(a));
#if AUTORELEASE
    if (move == AUTORELEASE_A) {
        NEED(objc_autoreleasePoolPush), NEED(objc_autorelease);
        Id token = objc_autoreleasePoolPush();
        objc_autorelease(a);
        giving_up(round, side, a);
        objc_autoreleasePoolPop(token);
    }
#endif
#if LOAD_AUTORELEASE
    if (move == LOAD_AUTORELEASE_W) {
        NEED(objc_autoreleasePoolPush), NEED(objc_loadWeak);
        Id token = objc_autoreleasePoolPush();
        giving_up(round, side, accept_load(round, side, objc_loadWeak(w)));
        objc_autoreleasePoolPop(token);
    }
#endif
#if WEAK
    if (move == STORE_A) objc_storeWeak(w, a);
    if (move == STORE_B) objc_storeWeak(w, round->targets[B]);
    if (move == STORE_NIL) objc_storeWeak(w, NULL);
    if (move == LOAD_W) load_in_round(round, side, w);
    if (move == INIT_X) objc_initWeak(destination(round, side), a);
    if (move == COPY_TO_X) NEED(objc_copyWeak), objc_copyWeak(destination(round, side), w); // if COPY
    if (move == MOVE_TO_X) NEED(objc_moveWeak), objc_moveWeak(destination(round, side), w); // if MOVE
    if (move == INIT_X || move == COPY_TO_X || move == MOVE_TO_X) load_in_round(round, side, x);
    if (move == DESTROY_X) destroy_in_round(round, side, POISON);
#endif
}

/* Waits for the other side at each round, but not for long, and then staggers the start. */
static void *play(void *argument) {
    Side *own = argument;
    int side = own - sides;
    Side *other = &sides[1 - side];
    SET(own->ready, 1);
    while (!GET(other->ready)) sched_yield();
    for (unsigned number = 0; number < HEAT; number++) {
        unsigned seen = 0, noise = (2 * number + side) * 0x9E3779B9u;
        SET(own->reached, number + 1);
        /* Some stretches of rounds pause in callbacks and some do not, since either can hide a window. */
        if (side == 0 && number % 512 == 0) SET(widening, number & 512);
        for (int polls = 0; polls < 4096 && (seen = GET(other->reached)) <= number; polls++) {}
        own->overlapped += seen == number + 1;
        spin(noise * noise >> (22 + number / 64 % 8));
        for (size_t n = 0; n < own->length; n++) make_move(&rounds[number], side, own->moves[n]);
        if (number % 16 == 0) INCREMENT(pulse);
    }
    return NULL;
}

static void expect_gone(Round *round, int which) {
    if (GET(round->deallocs[which]) == 0)
        fail(blame, "an object goes with its last reference", "after the race, one stays alive");
}

static bool gives_b(Round *round, int variable, Id b) {
    if (!round->registered[variable]) return false;
    Id object = objc_loadWeakRetained(&round->weak[variable]);
    if (object && (object != b || GET(round->deallocs[B]) > 0))
        fail(blame, "every weak variable reads null once its object is gone",
             "after the race, one gives an object that has been deallocated");
    objc_release(object);
    return object == b;
}

/* If every interleaving stores `b` last: the variable that must hold it unless `w` does. Or -1. */
static int keeper_of_b(void) {
    unsigned writes = 1 << STORE_A | 1 << STORE_B | 1 << STORE_NIL | 1 << MOVE_TO_X;
    int last[2] = {-1, -1};
    for (int side = 0; side < 2; side++)
        for (size_t n = 0; n < sides[side].length; n++)
            if (writes >> sides[side].moves[n] & 1) last[side] = sides[side].moves[n];
    if (last[0] != STORE_B && last[1] != STORE_B) return -1;
    int other = last[0] == STORE_B;
    if (last[other] == -1 || last[other] == STORE_B) return SHARED;
    /* A move after the store takes `b` with it. */
    return makes(other, writes) == 1 && sides[other].moves[sides[other].length - 1] == MOVE_TO_X ? other : -1;
}

/* With both sides done, checks what they left, and lets `a` and then `b` go. */
static void settle(Round *round) {
    Id b = round->targets[B];
    for (int side = 0; side < 2; side++)
        if (!gives_up(side)) objc_release(giving_up(round, side, round->targets[A]));
    expect_gone(round, A);
#if WEAK
    bool holds_b[3];
    Id fillers[3] = {POISON, POISON, POISON};
    for (int n = 0; n <= SHARED; n++) holds_b[n] = gives_b(round, n, b);
    int keeper = keeper_of_b();
    if (keeper >= 0 && !holds_b[keeper] && !holds_b[SHARED])
        fail(blame, "the last store of b is not lost", "after the race, no variable gives b");
    /* Destroying first finds a stale registration; letting `b` go first finds a missing one. */
    for (int n = 0; n <= SHARED; n++)
        if (round->registered[n] && (round - rounds) % 2 == 0) destroy_in_round(round, n, fillers[n] = b);
#endif
    SET(round->targets[B], NULL);
    objc_release(b);
    expect_gone(round, B);
#if WEAK
    for (int n = 0; n <= SHARED; n++) {
        gives_b(round, n, b);
        destroy_in_round(round, n, POISON);
        if (GET(round->weak[n]) != fillers[n])
            fail(blame, "a destroyed weak variable keeps its bits", "one is written to");
    }
#endif
}

/* Plays until `wanted` rounds have overlapped, or ten times as many have been tried. */
static void run_race(Kind kind, bool uses_weak, unsigned wanted) {
    unsigned overlapped = 0;
    blame = uses_weak ? "weak.race" : "count.race", running = "the race";
    on_dealloc = hear_race_dealloc;
    on_release = hear_race_release; // if TRACED
    on_damage = hear_race_damage; // if OWN_COUNT
    NEED(objc_retain);
    if (uses_weak) NEED(objc_initWeak), NEED(objc_storeWeak), NEED(objc_loadWeakRetained), NEED(objc_destroyWeak); // if WEAK
    keep_legal_moves();
    for (unsigned heats = (wanted + HEAT - 1) / HEAT * 10; heats > 0 && overlapped < wanted; heats--) {
        first_race_life += 2 * HEAT;
        for (unsigned number = 0; number < HEAT; number++) {
            Round *round = &rounds[number];
            *round = (Round){.held = {1, 1}, .weak = {POISON, POISON, POISON}};
            for (int which = A; which <= B; which++)
                round->targets[which] = make(kind, first_race_life + 2 * number + which);
            objc_retain(round->targets[A]);
            if (uses_weak) objc_initWeak(destination(round, SHARED), round->targets[A]); // if WEAK
            INCREMENT(pulse);
        }
        for (int side = 0; side < 2; side++) sides[side].reached = sides[side].overlapped = sides[side].ready = 0;
        pthread_t second;
        if (pthread_create(&second, NULL, play, &sides[1])) skip("no room for a thread");
        play(&sides[0]);
        pthread_join(second, NULL);
        SET(widening, false);
        for (unsigned number = 0; number < HEAT; number++) settle(&rounds[number]), INCREMENT(pulse);
        overlapped += sides[sides[1].overlapped < sides[0].overlapped].overlapped;
    }
    if (overlapped == 0) skip("no two threads ran at the same moment");
}
#endif
