#include "device/quiescence.h"

#include "base/spinlock.h"
#include "base/thread.h"

#include <stdlib.h>

struct deferred_action {
    void (*action)(void *context);
    void *context;
    struct deferred_action *next;
};

static struct {
    spinlock lock;
    int sections, runners; /* open blocking sections, and threads that run actions; never both */
    struct deferred_action *_Atomic deferred;
    atomic_int unfinished; /* deferred actions that are queued or running */
    atomic_int graphs;
} state;

/* Adds one to `count`, unless `other` is above 0. */
static bool enter(int *count, const int *other)
{
    spin_lock(&state.lock);
    bool entered = *other == 0;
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
    while (!enter(&state.sections, &state.runners))
        sched_yield();
}

void quiescence_return(void)
{
    leave(&state.sections);
}

void quiescence_add_graphs(int count)
{
    atomic_fetch_add(&state.graphs, count);
}

bool graphs_exist(void)
{
    return atomic_load(&state.graphs) > 0;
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
    if (!graphs_exist() && enter(&state.runners, &state.sections)) {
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

static void *run_deferred(void *unused)
{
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
    return unused;
}

void quiescence_run_deferred(void)
{
    pthread_t thread;

    if (quiescence_nothing_deferred() || !enter(&state.runners, &state.sections))
        return;
    if (!graphs_exist())
        run_deferred(NULL);
    else if (state.deferred && thread_start(&thread, run_deferred, NULL) == 0)
        pthread_detach(thread);
    else
        leave(&state.runners);
}
