typedef struct Variable Variable; // if PROGRAMS
typedef void Statements(void);
typedef enum { PLAIN, TRACED, OWN_COUNT, BLOCK, TAGGED, IMMORTAL } Kind;
#if RACES
typedef enum {
    RELEASE_A, AUTORELEASE_A, RETAIN_A, LOAD_W, LOAD_AUTORELEASE_W, STORE_A, STORE_B, STORE_NIL,
    INIT_X, COPY_TO_X, MOVE_TO_X, DESTROY_X
} Move;
#endif
#if BULK
#define REPEAT(times, step) for (unsigned n = 0, outer = i; next_turn(n, times, step, outer); n++)
#endif
