/* A thread that lives on between its turns. */
typedef struct { pthread_t handle; sem_t start, end; callback *turn; void *self, *context; bool is_running; } Thread;

static void *take_turns(void *argument) {
    for (Thread *thread = argument; sem_wait(&thread->start), thread->turn; sem_post(&thread->end))
        thread->turn(thread->self, thread->context);
    return NULL;
}

static void on_thread(Thread *thread, callback *turn, id self, void *context) {
    if (!thread->is_running) {
        sem_init(&thread->start, 0, 0), sem_init(&thread->end, 0, 0);
        if (pthread_create(&thread->handle, NULL, take_turns, thread)) exit(77);
    }
    thread->turn = turn, thread->self = self, thread->context = context, thread->is_running = true;
    sem_post(&thread->start), sem_wait(&thread->end);
}
