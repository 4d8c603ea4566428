#if SUITE
/* ---- The suite: each test runs in a process of its own ---- */

typedef struct {
    const char *name;
    Statements *run;
    const char *script;
} Test;

static void on_crash(int number) {
    fail("safety.crash", "every call returns", text("signal %d during %s", number, running));
}

static int run_test(const Test *test, bool foundation_pools) {
    char name[TEXT_SIZE];
    snprintf(name, sizeof name, "%s%s", test->name, foundation_pools ? " (NSAutoreleasePool)" : "");
    fflush(stdout);
    pid_t child = fork();
    if (child < 0) perror("fork"), exit(2);
    if (child == 0) {
        static const int crashes[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP};
        for (size_t n = 0; n < sizeof crashes / sizeof *crashes; n++) signal(crashes[n], on_crash);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        begin_test(name, foundation_pools);
        test->run();
        pass();
    }
    int status;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR) perror("waitpid"), exit(2);
    int verdict = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (verdict == PASSED || verdict == SKIPPED) return verdict;
    if (verdict != FAILED)
        printf("FAIL %s: safety.crash\n  expected: every call returns\n  observed: %s %d\n", name,
               verdict < 0 ? "signal" : "exit status", verdict < 0 ? WTERMSIG(status) : verdict);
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
    if (!list && !can_make_objects())
        return fputs("error: the library has no arc_port_new, and is neither libobjc2 nor ObjFW\n", stderr), 2;
    signal(SIGCHLD, SIG_DFL);
    int modes = !arc_port_new && objc_delete_weak_refs ? 2 : 1;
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
#endif
