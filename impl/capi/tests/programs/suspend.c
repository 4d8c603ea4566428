/* Suspends a thread at every instruction of a call, while a rival retains and releases the same
 * object. The rival must finish meanwhile, and the count must be exact. For x86-64 Linux.
 *
 * The trap flag lists the call's instructions. Then a fresh process runs the call once for each of
 * them, with a breakpoint there, whose handler lets the rival run and waits for it. */
#define _GNU_SOURCE
#include <arcrt.h>
#include <assert.h>
#include <dlfcn.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { MOST_STEPS = 4096, BREAKPOINT = 0xCC, TRAP_FLAG = 0x100 };
enum { RSEQ_SIZE = 32, RSEQ_UNREGISTER = 1, RSEQ_SIGNATURE = 0x53053053 };
/* How a run ends. A preemption can restart a sequence before it reaches the breakpoint. */
enum { STOPPED, STOPPED_IN_A_SEQUENCE, NOT_REACHED };

static const struct scenario {
    enum { RETAIN, RELEASE, WEAK_LOAD } call;
    /* Otherwise the suspended thread made the object. */
    bool rival_owns;
    /* Otherwise the rival ends with one more reference than it had. */
    bool rival_lets_go;
} scenarios[] = {
    {RETAIN, false, false},  {RETAIN, false, true}, {RELEASE, false, false},
    {RELEASE, false, true},  {RETAIN, true, false}, {RELEASE, true, true},
    {WEAK_LOAD, false, false},
}, *scenario;

/* Shared with the process that traces. */
static struct {
    int length;
    unsigned char *steps[MOST_STEPS];
} *path;

static void *object, *weak;
static atomic_int deallocs;
static sem_t to_rival, from_rival;
static unsigned char *breakpoint, original;
static volatile int ending = NOT_REACHED;

static void count_dealloc(void *self, void *context) {
    (void)self, (void)context;
    deallocs++;
}

/* The object has one reference for each thread. */
static void create(void) {
    object = objc_retain(arc_port_new(count_dealloc, NULL));
    objc_initWeak(&weak, object);
}

static void *rival(void *unused) {
    if (scenario->rival_owns) create();
    sem_post(&from_rival);
    sem_wait(&to_rival);
    objc_release(objc_retain(object));
    if (scenario->rival_lets_go) objc_release(object);
    else objc_retain(object);
    sem_post(&from_rival);
    /* A thread that has exited owns nothing. */
    pause();
    return unused;
}

static void set_up(void (*on_trap)(int, siginfo_t *, void *)) {
    pthread_t thread;
    alarm(60);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    sem_init(&to_rival, 0, 0);
    sem_init(&from_rival, 0, 0);
    if (!scenario->rival_owns) create();
    pthread_create(&thread, NULL, rival, NULL);
    sem_wait(&from_rival);
}

static void call(void) {
    if (scenario->call == RETAIN) objc_retain(object);
    else if (scenario->call == RELEASE) objc_release(object);
    else assert(objc_loadWeakRetained(&weak) == object);
}

static greg_t *registers(void *context) { return ((ucontext_t *)context)->uc_mcontext.gregs; }

static volatile bool tracing;

static void record_step(int signal, siginfo_t *info, void *context) {
    extern unsigned char __executable_start[], etext[];
    unsigned char *at = (unsigned char *)registers(context)[REG_RIP];
    (void)signal, (void)info;
    if (tracing) registers(context)[REG_EFL] |= TRAP_FLAG;
    else registers(context)[REG_EFL] &= ~TRAP_FLAG;
    if (tracing && (at < __executable_start || at >= etext)) {
        assert(path->length < MOST_STEPS);
        path->steps[path->length++] = at;
    }
}

/* The size that glibc gives for its restartable sequences, or zero if it has not registered any. */
static unsigned rseq_size(void) {
    const unsigned *size = dlsym(RTLD_DEFAULT, "__rseq_size");
    return size ? *size : 0;
}

static int trace(void) {
    set_up(record_step);
    /* Each step would otherwise restart a sequence, and its instructions would never be seen. */
    if (rseq_size() > 0) {
        char *area = __builtin_thread_pointer();
        area += *(const long *)dlsym(RTLD_DEFAULT, "__rseq_offset");
        unsigned size = rseq_size() > RSEQ_SIZE ? rseq_size() : RSEQ_SIZE;
        assert(syscall(SYS_rseq, area, size, RSEQ_UNREGISTER, RSEQ_SIGNATURE) == 0);
    }
    path->length = 0;
    tracing = true;
    __asm__ volatile("int3" ::: "memory");
    call();
    tracing = false;
    return 0;
}

static void let_the_rival_run(int signal, siginfo_t *info, void *context) {
    greg_t *at = &registers(context)[REG_RIP];
    (void)signal, (void)info;
    *breakpoint = original;
    /* Inside a sequence, the kernel has already moved the thread to the failure exit. */
    ending = *at == (greg_t)breakpoint + 1 ? STOPPED : STOPPED_IN_A_SEQUENCE;
    if (ending == STOPPED) *at = (greg_t)breakpoint;
    sem_post(&to_rival);
    sem_wait(&from_rival);
}

static int stop_at_the_breakpoint(void) {
    set_up(let_the_rival_run);
    void *page = (void *)((uintptr_t)breakpoint & -4096);
    assert(mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    original = *breakpoint;
    *(volatile unsigned char *)breakpoint = BREAKPOINT;
    call();
    if (ending == NOT_REACHED) return ending;

    size_t count = 2 + (scenario->call == RELEASE ? -1 : 1) + (scenario->rival_lets_go ? -1 : 1);
    for (; count > 0; count--) {
        assert(deallocs == 0 && arc_port_retain_count(object) == count);
        objc_release(object);
    }
    assert(deallocs == 1 && weak == NULL);
    return ending;
}

static int in_child(int (*body)(void)) {
    int status;
    if (fork() == 0) _exit(body());
    wait(&status);
    assert(WIFEXITED(status));
    return WEXITSTATUS(status);
}

int main(void) {
    long commands = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0);
    bool has_fast_path =
        rseq_size() > 0 && commands > 0 && commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ;
    path = mmap(NULL, sizeof *path, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        int in_a_sequence = 0;
        scenario = &scenarios[i];
        in_child(trace);
        assert(path->length > 10);
        for (int step = 0; step < path->length; step++) {
            int result, tries = 0;
            breakpoint = path->steps[step];
            while ((result = in_child(stop_at_the_breakpoint)) == NOT_REACHED) assert(++tries < 100);
            in_a_sequence += result == STOPPED_IN_A_SEQUENCE;
        }
        /* A sequence is a comparison, a branch and a store. */
        assert(in_a_sequence >= (has_fast_path && !scenario->rival_owns ? 3 : 0));
        fprintf(stderr, "scenario %zu: %d stops, %d in a sequence\n", i, path->length, in_a_sequence);
    }
    puts("ok");
}
