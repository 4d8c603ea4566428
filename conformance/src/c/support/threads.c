#if PROGRAMS
#if THREADS || OWN_THREAD
/* Real threads, of which one runs at a time. A worker has a job until it has done it. */
typedef struct {
    pthread_t handle;
    bool started, stopping;
    Statements *job;
    Object *borrowed;
} Worker;
#endif

static Worker workers[32];
static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;

static void *serve(void *argument) {
    Worker *worker = argument;
    pthread_mutex_lock(&turn_lock);
    while (!worker->stopping) {
        if (!worker->job) {
            pthread_cond_wait(&turn_changed, &turn_lock);
            continue;
        }
        pthread_mutex_unlock(&turn_lock);
        run_block(worker->job, &nil, 0);
        pthread_mutex_lock(&turn_lock);
        worker->job = NULL;
        pthread_cond_broadcast(&turn_changed);
    }
    pthread_mutex_unlock(&turn_lock);
    return NULL;
}

static void switch_to(unsigned next) {
    workers[thread].borrowed = result.object;
    thread = next, stack = &stacks[next];
    result.object = workers[next].borrowed ? workers[next].borrowed : &nil;
}

static void run_on(unsigned number, Statements *job) {
    Worker *worker = &workers[number];
    switch_to(number);
    pthread_mutex_lock(&turn_lock);
    worker->job = job;
    if (!worker->started && pthread_create(&worker->handle, NULL, serve, worker)) skip("no room for a thread");
    worker->started = true;
    pthread_cond_broadcast(&turn_changed);
    while (worker->job) pthread_cond_wait(&turn_changed, &turn_lock);
    pthread_mutex_unlock(&turn_lock);
    switch_to(0);
}

/* The runtime may drain an exiting thread's pools or leak them, so their entries stay loose. */
static void end_thread(unsigned number) {
    Worker *worker = &workers[number];
    Frame drain;
    switch_to(number);
    stack->depth = 0, result.object = &nil, exiting = true;
    enter((Call){.function = "thread exit"});
    begin_drain(&drain, 0);
    pthread_mutex_lock(&turn_lock);
    worker->stopping = true;
    pthread_cond_broadcast(&turn_changed);
    pthread_mutex_unlock(&turn_lock);
    pthread_join(worker->handle, NULL);
    frame = drain.outer, stack->length = stack->depth = 0, exiting = false;
    leave();
    switch_to(0);
    *worker = (Worker){.started = false};
}

static bool may_switch(void) {
    return thread == 0 && scope.self.object == &nil;
}

static void on_thread(Variable *name, Statements *block) {
    if (may_switch()) run_on(name->thread, block);
}

static void exit_thread(Variable *name) {
    if (may_switch() && workers[name->thread].started) end_thread(name->thread);
}

static void wind_up_thread(Variable *name) {
    if (!workers[name->thread].started) return;
    run_on(name->thread, pop_all);
    end_thread(name->thread);
}
#endif
