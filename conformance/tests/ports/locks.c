// The kinds of lock.

#include "port.h"

enum lock_kind { MUTEX, SLEEPING, SPINNING, YIELDING, READER_WRITER };

// The first in variants.def wins.
static enum lock_kind lock_kind(void) {
    if (is(LEGAL_sleeping_lock)) return SLEEPING;
    if (is(LEGAL_spin_lock)) return SPINNING;
    if (is(LEGAL_yielding_lock)) return YIELDING;
    return is(LEGAL_reader_writer_lock) ? READER_WRITER : MUTEX;
}

// Prepares every kind, because constructors may run before the variants are chosen.
void create_lock(struct lock *guard) {
    atomic_init(&guard->held, false);
    if (pthread_mutex_init(&guard->mutex, NULL) != 0 ||
        pthread_spin_init(&guard->spinlock, PTHREAD_PROCESS_PRIVATE) != 0 ||
        pthread_rwlock_init(&guard->rwlock, NULL) != 0)
        die("cannot create a lock");
}

bool readers_share_locks(void) { return lock_kind() == READER_WRITER; }

void lock(struct lock *guard) {
    switch (lock_kind()) {
    case MUTEX:
        pthread_mutex_lock(&guard->mutex);
        break;
    case SLEEPING:
        while (pthread_mutex_trylock(&guard->mutex) != 0)
            nanosleep(&(struct timespec){.tv_nsec = 200 * 1000}, NULL);
        break;
    case SPINNING:
        while (atomic_exchange_explicit(&guard->held, true, memory_order_acquire)) {}
        break;
    case YIELDING:
        while (pthread_spin_trylock(&guard->spinlock) != 0) sched_yield();
        break;
    case READER_WRITER:
        pthread_rwlock_wrlock(&guard->rwlock);
        break;
    }
}

void lock_for_reading(struct lock *guard) {
    if (readers_share_locks()) pthread_rwlock_rdlock(&guard->rwlock);
    else lock(guard);
}

void unlock(struct lock *guard) {
    switch (lock_kind()) {
    case MUTEX:
    case SLEEPING:
        pthread_mutex_unlock(&guard->mutex);
        break;
    case SPINNING:
        atomic_store_explicit(&guard->held, false, memory_order_release);
        break;
    case YIELDING:
        pthread_spin_unlock(&guard->spinlock);
        break;
    case READER_WRITER:
        pthread_rwlock_unlock(&guard->rwlock);
        break;
    }
}
