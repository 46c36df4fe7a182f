/* A lock for critical sections of a few instructions. A zeroed lock is unlocked. */
#ifndef TUTTI_BASE_SPINLOCK_H
#define TUTTI_BASE_SPINLOCK_H

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef atomic_bool spinlock;

static inline bool spin_try(spinlock *lock)
{
    return !atomic_exchange_explicit(lock, true, memory_order_acquire);
}

/* The holder may share this core, so a waiter yields. */
static inline void spin_lock(spinlock *lock)
{
    while (!spin_try(lock))
        sched_yield();
}

static inline void spin_unlock(spinlock *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}

#endif
