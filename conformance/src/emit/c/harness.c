/* Each test runs in a process of its own, so that a crash or a hang stops no other. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    const char *name;
    void (*run)(void);
    const char *script;
} Test;

enum { PASSED, FAILED, SKIPPED = 77, RAN_TO_ITS_END };

extern unsigned arc_port_options(void);
enum { PORT_COPIES_VALUES = 1, PORT_HAS_BLOCKS = 2 };

static Objects objects;
static bool copies_values;
static int hang_seconds = 5;

#define NEED(thing) ((thing) ? (void)0 : (printf("  no %s\n", #thing), exit(SKIPPED)))

static inline int incomplete(const char *symbol) {
    fprintf(stderr, "error: the library has no %s, but has others of its family; export --without it\n", symbol);
    return 2;
}

static void start(bool foundation_pools) {
    const char *obstacle = arc_port_new ? NULL : adapt(&objects, foundation_pools);
    if (arc_port_new) objects = (Objects){.new_plain = arc_port_new, .new_immortal = arc_port_new_immortal, .new_tagged = arc_port_tagged};
    if (arc_port_new && arc_port_options && arc_port_options() & PORT_HAS_BLOCKS) add_blocks(&objects);
    copies_values = !arc_port_new || (arc_port_options && arc_port_options() & PORT_COPIES_VALUES);
    if (obstacle) printf("  %s\n", obstacle), exit(SKIPPED);
}

/* Nanoseconds of processor time. */
static long long time_used_by(pid_t process) {
    clockid_t clock;
    struct timespec used = {0, 0};
    if (clock_getcpuclockid(process, &clock) == 0) clock_gettime(clock, &used);
    return used.tv_sec * 1000000000LL + used.tv_nsec;
}

/*
 * Keeps what a child prints until it ends, and gives whether it hung first. Time counts against it
 * only while it uses the processor, or uses none though this process gets its turns. So a busy
 * machine raises no alarm.
 */
static bool hangs(pid_t child, long long seconds_of_work, int output, char *printed, size_t room) {
    long long used = 0, idle_ticks = 0;
    for (size_t length = 0; used < seconds_of_work * 1000000000 && idle_ticks < hang_seconds * 10;) {
        if (poll(&(struct pollfd){output, POLLIN, 0}, 1, 100) > 0) {
            char chunk[512];
            ssize_t size = read(output, chunk, sizeof chunk);
            if (size <= 0) return false;
            length += snprintf(printed + length, room - length, "%.*s", (int)size, chunk);
            if (length >= room) length = room - 1;
        }
        long long before = used;
        used = time_used_by(child);
        idle_ticks = used == before ? idle_ticks + 1 : 0;
    }
    return true;
}

static int run_test(const Test *test, bool foundation_pools) {
    char printed[2048] = "";
    int output[2], status;
    fflush(stdout);
    pid_t child = pipe(output) ? -1 : fork();
    if (child < 0) perror("fork"), exit(2);
    if (child == 0) {
        dup2(output[1], STDOUT_FILENO), dup2(output[1], STDERR_FILENO);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        start(foundation_pools);
        test->run();
        /* A library that calls exit(0) does not get this far. */
        fflush(stdout), _exit(RAN_TO_ITS_END);
    }
    close(output[1]);
    /* A soak doubles its repeats for as long as a cache is still filling. */
    long long seconds_of_work = hang_seconds * (strncmp(test->name, "soak", 4) == 0 ? 60LL : 1);
    bool hung = hangs(child, seconds_of_work, output[0], printed, sizeof printed);
    if (hung) kill(child, SIGKILL);
    close(output[0]);
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR) perror("waitpid"), exit(2);
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    int verdict = code == RAN_TO_ITS_END ? PASSED : code == SKIPPED ? SKIPPED : FAILED;
    printf("%s %s%s\n", verdict == PASSED ? "ok  " : verdict == SKIPPED ? "skip" : "FAIL", test->name,
           foundation_pools ? " (NSAutoreleasePool)" : "");
    if (verdict == SKIPPED) fputs(*printed ? printed : "  this machine cannot run it now\n", stdout);
    if (verdict != FAILED) return verdict;
    if (hung) printf("%s  it hangs\n", printed);
    else if (code < 0) printf("%s  it dies of signal %d\n", printed, WTERMSIG(status));
    else printf("%s  it exits with status %d\n", printed, code);
    for (const char *line = test->script; *line; line += strcspn(line, "\n") + 1)
        printf("    %.*s\n", (int)strcspn(line, "\n"), line);
    return FAILED;
}

static bool is_chosen(const Test *test, char **prefixes) {
    for (char **prefix = prefixes; *prefix; prefix++)
        if (strncmp(test->name, *prefix, strlen(*prefix)) == 0) return true;
    return !*prefixes;
}

static int run_suite(const Test *tests, char **arguments) {
    unsigned passed = 0, failed = 0, skipped = 0;
    bool fail_fast = false, list = false;
    const char *program = *arguments++;
    for (; *arguments && **arguments == '-'; arguments++) {
        if (strcmp(*arguments, "--fail-fast") == 0) fail_fast = true;
        else if (strcmp(*arguments, "--list") == 0) list = true;
        else if (strcmp(*arguments, "--hang") == 0 && arguments[1] && atoi(arguments[1]) > 0)
            hang_seconds = atoi(*++arguments);
        else return fprintf(stderr, "usage: %s [--list] [--fail-fast] [--hang SECONDS] [PREFIX...]\n", program), 2;
    }
    if (!list && !arc_port_new && find_family() == NO_FAMILY)
        return fputs("error: the library has no arc_port_new, and is neither libobjc2 nor ObjFW\n", stderr), 2;
    signal(SIGCHLD, SIG_DFL);
    int modes = !arc_port_new && find_family() == LIBOBJC2 ? 2 : 1;
    for (const Test *test = tests; test->name && !(fail_fast && failed); test++) {
        if (!is_chosen(test, arguments)) continue;
        if (list) puts(test->name);
        for (int mode = 0; mode < modes && !list; mode++) {
            int verdict = run_test(test, mode);
            passed += verdict == PASSED, failed += verdict == FAILED, skipped += verdict == SKIPPED;
        }
    }
    if (list) return 0;
    printf("%u passed, %u failed, %u skipped\n", passed, failed, skipped);
    return failed ? 1 : passed ? 0 : 2;
}
