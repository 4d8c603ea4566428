/* ---- Verdicts and the watchdog ---- */

#undef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE 1
#include <errno.h> // if SUITE
#include <pthread.h>
#include <sched.h> // if RACES
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h> // if SUITE
#include <sys/wait.h> // if SUITE
#include <unistd.h>

typedef void *Id;
typedef Id Unary(Id);
/* An object's link back to the test. It is only a number, so a late callback does no harm. */
typedef uintptr_t Life;
typedef void Callback(Life);

/* A symbol that the library lacks is null, and what needs it is skipped. */
#define OPTIONAL __attribute__((weak))
#define NEED(symbol) ((symbol) ? (void)0 : skip("no " #symbol))
#define GET(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define SET(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define INCREMENT(place) __atomic_fetch_add(&(place), 1, __ATOMIC_RELAXED)
#if WEAK || RACES
/* Fills a weak variable that is not in use. A runtime that follows it crashes. */
#define POISON ((Id)(UINTPTR_MAX / 0xFF * 0x5A & ~(uintptr_t)0xF))
#endif

enum { PASSED = 0, FAILED = 1, SKIPPED = 77 }; // if !SUITE
enum { PASSED = 75, FAILED = 76, SKIPPED = 77 }; /* Unlike any status of the library's own. */ // if SUITE
enum { TEXT_SIZE = 1024 };

extern Id objc_autoreleasePoolPush(void) OPTIONAL;
extern void objc_autoreleasePoolPop(Id) OPTIONAL;
extern Id objc_retain(Id) OPTIONAL;
extern void objc_release(Id);
extern Id objc_autorelease(Id) OPTIONAL;
extern Id objc_retainAutorelease(Id) OPTIONAL;
extern void objc_storeStrong(Id *, Id) OPTIONAL;
extern Id objc_autoreleaseReturnValue(Id) OPTIONAL;
extern Id objc_retainAutoreleaseReturnValue(Id) OPTIONAL;
extern Id objc_retainAutoreleasedReturnValue(Id) OPTIONAL;
extern Id objc_unsafeClaimAutoreleasedReturnValue(Id) OPTIONAL;
extern Id objc_initWeak(Id *, Id) OPTIONAL;
extern Id objc_storeWeak(Id *, Id) OPTIONAL;
extern Id objc_initWeakOrNil(Id *, Id) OPTIONAL;
extern Id objc_storeWeakOrNil(Id *, Id) OPTIONAL;
extern Id objc_loadWeakRetained(Id *) OPTIONAL;
extern Id objc_loadWeak(Id *) OPTIONAL;
extern void objc_copyWeak(Id *, Id *) OPTIONAL;
extern void objc_moveWeak(Id *, Id *) OPTIONAL;
extern void objc_destroyWeak(Id *) OPTIONAL;

static const char *test_name;
/* Once set, the rule that any failure is put down to. */
static const char *blame;
/* The entry point that is running. */
static const char *volatile running = "the set-up";
/* Moves for as long as the test does. */
static unsigned pulse;
static unsigned hang_seconds = 5;

static Callback *on_dealloc;
static Callback *on_release; // if TRACED
static Callback *on_damage; // if OWN_COUNT

/* Formats into one of a few fixed buffers, since the heap may be corrupt. */
static __attribute__((format(printf, 1, 2))) const char *text(const char *format, ...) {
    static char buffers[16][TEXT_SIZE];
    static unsigned next;
    char *buffer = buffers[INCREMENT(next) % 16];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer, TEXT_SIZE, format, arguments);
    va_end(arguments);
    return buffer;
}

/* The first verdict ends the process, before control goes back into the library. */
static _Noreturn void finish(int status, const char *message) {
    static unsigned verdicts;
    static _Thread_local bool mine;
    if (!mine && INCREMENT(verdicts) > 0)
        for (;;) pause();
    mine = true;
    _exit(write(STDOUT_FILENO, message, strlen(message)) < 0 ? FAILED : status);
}

static _Noreturn void fail(const char *rule, const char *expected, const char *observed) {
    finish(FAILED, text("FAIL %s: %s\n  expected: %.400s\n  observed: %.400s\n", test_name,
                        blame ? blame : rule, expected, observed));
}

static _Noreturn void skip(const char *reason) {
    finish(SKIPPED, text("skip %s: %s\n", test_name, reason));
}

static void *allocated(void *memory) {
    if (!memory) skip("out of memory");
    return memory;
}

static void on_alarm(int number) {
    static unsigned last, idle;
    (void)number;
    idle = GET(pulse) == last ? idle + 1 : 0;
    last = GET(pulse);
    if (idle >= hang_seconds)
        fail("safety.hang", "every call returns", text("%s does not return", running));
    alarm(1);
}

static void on_early_exit(void) {
    fail("safety.crash", "every call returns", text("the process exits during %s", running));
}

static void start_watchdog(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    alarm(1);
    atexit(on_early_exit);
}

static void spin(unsigned times) {
    for (volatile unsigned turn = 0; turn < times; turn++) {}
}

static bool widening;

/* Called wherever the runtime calls back, to hold a race's window open. */
static void widen_race(void) {
    if (GET(widening)) spin(1500);
}

static const char *const kind_names[] = {"plain", "traced", "own-count", "block", "tagged", "immortal"};
