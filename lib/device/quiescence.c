#include "device/quiescence.h"

#include "base/spinlock.h"

#include <stdlib.h>

struct deferred_action {
    void (*action)(void *context);
    void *context;
    struct deferred_action *next;
};

static struct {
    spinlock lock;
    /* Open blocking sections, and threads that are running actions. While there are such threads,
     * the only open sections are their own uncommitted ones. */
    int sections, runners;
    struct deferred_action *deferred;
    atomic_int unfinished; /* deferred actions that are queued or running */
} state;

static _Thread_local int uncommitted;

/* Adds one to `count`, unless `other` is above `tolerated`. */
static bool enter(int *count, const int *other, int tolerated)
{
    spin_lock(&state.lock);
    bool entered = *other <= tolerated;
    *count += entered;
    spin_unlock(&state.lock);
    return entered;
}

static void leave(int *count)
{
    spin_lock(&state.lock);
    --*count;
    spin_unlock(&state.lock);
}

void quiescence_leave(void)
{
    while (!enter(&state.sections, &state.runners, 0))
        sched_yield();
    uncommitted++;
}

void quiescence_commit(void)
{
    uncommitted = 0;
}

void quiescence_return(void)
{
    leave(&state.sections);
}

bool streams_may_be_blocked(void)
{
    spin_lock(&state.lock);
    bool blocked = state.sections > 0;
    spin_unlock(&state.lock);
    return blocked;
}

/* Without memory to record it, the action is dropped: a leak is better than a deadlock. */
void quiescence_defer(void (*action)(void *context), void *context)
{
    if (enter(&state.runners, &state.sections, 0)) {
        action(context);
        leave(&state.runners);
        return;
    }
    struct deferred_action *deferred = malloc(sizeof *deferred);
    if (!deferred)
        return;
    atomic_fetch_add(&state.unfinished, 1);
    spin_lock(&state.lock);
    *deferred = (struct deferred_action){action, context, state.deferred};
    state.deferred = deferred;
    spin_unlock(&state.lock);
}

bool quiescence_nothing_deferred(void)
{
    return atomic_load(&state.unfinished) == 0;
}

static void run_deferred(int tolerated_sections)
{
    if (quiescence_nothing_deferred() ||
        !enter(&state.runners, &state.sections, tolerated_sections))
        return;
    spin_lock(&state.lock);
    struct deferred_action *deferred = state.deferred;
    state.deferred = NULL;
    spin_unlock(&state.lock);
    for (struct deferred_action *next = NULL; deferred; deferred = next) {
        next = deferred->next;
        deferred->action(deferred->context);
        free(deferred);
        atomic_fetch_sub(&state.unfinished, 1);
    }
    leave(&state.runners);
}

void quiescence_run_deferred(void)
{
    run_deferred(0);
}

void quiescence_run_deferred_early(void)
{
    run_deferred(uncommitted);
}
