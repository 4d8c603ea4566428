static void exit_thread(Thread *thread) {
    thread->turn = NULL, thread->is_running = false;
    sem_post(&thread->start), pthread_join(thread->handle, NULL);
}
