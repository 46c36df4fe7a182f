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
    int breaks, workers; /* while there are workers, the only breaks are their uncommitted ones */
    struct deferred_action *deferred_actions;
    atomic_int unfinished; /* chores, taken or not */
} rest;

static _Thread_local int uncommitted;

/* Adds one to `count`, unless `other` is above `tolerated`. */
static bool enter(int *count, const int *other, int tolerated)
{
    spin_lock(&rest.lock);
    bool entered = *other <= tolerated;
    *count += entered;
    spin_unlock(&rest.lock);
    return entered;
}

static void leave(int *count)
{
    spin_lock(&rest.lock);
    --*count;
    spin_unlock(&rest.lock);
}

void quiescence_leave(void)
{
    while (!enter(&rest.breaks, &rest.workers, 0))
        sched_yield();
    uncommitted++;
}

void quiescence_commit(void)
{
    uncommitted = 0;
}

void quiescence_return(void)
{
    leave(&rest.breaks);
}

bool streams_may_be_blocked(void)
{
    spin_lock(&rest.lock);
    bool broken = rest.breaks > 0;
    spin_unlock(&rest.lock);
    return broken;
}

/* Without memory for a note, the action is dropped: a leak is better than a deadlock. */
void quiescence_defer(void (*action)(void *context), void *context)
{
    if (enter(&rest.workers, &rest.breaks, 0)) {
        action(context);
        leave(&rest.workers);
        return;
    }
    struct deferred_action *deferred = malloc(sizeof *deferred);
    if (!deferred)
        return;
    atomic_fetch_add(&rest.unfinished, 1);
    spin_lock(&rest.lock);
    *deferred = (struct deferred_action){action, context, rest.deferred_actions};
    rest.deferred_actions = deferred;
    spin_unlock(&rest.lock);
}

bool quiescence_nothing_deferred(void)
{
    return atomic_load(&rest.unfinished) == 0;
}

static void catch_up(int tolerated_breaks)
{
    if (quiescence_nothing_deferred() || !enter(&rest.workers, &rest.breaks, tolerated_breaks))
        return;
    spin_lock(&rest.lock);
    struct deferred_action *deferred = rest.deferred_actions;
    rest.deferred_actions = NULL;
    spin_unlock(&rest.lock);
    for (struct deferred_action *next = NULL; deferred; deferred = next) {
        next = deferred->next;
        deferred->action(deferred->context);
        free(deferred);
        atomic_fetch_sub(&rest.unfinished, 1);
    }
    leave(&rest.workers);
}

void quiescence_run_deferred(void)
{
    catch_up(0);
}

void quiescence_run_deferred_early(void)
{
    catch_up(uncommitted);
}
