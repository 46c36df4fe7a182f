#include "device/quiescence.h"

#include "base/spinlock.h"

#include <stdlib.h>

struct chore {
    void (*action)(void *context);
    void *context;
    struct chore *next;
};

static struct {
    spinlock lock;
    int breaks, workers; /* while there are workers, the only breaks are their uncommitted ones */
    struct chore *chores;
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

void rest_break(void)
{
    while (!enter(&rest.breaks, &rest.workers, 0))
        sched_yield();
    uncommitted++;
}

void rest_commit(void)
{
    uncommitted = 0;
}

void rest_resume(void)
{
    leave(&rest.breaks);
}

bool rest_is_broken(void)
{
    spin_lock(&rest.lock);
    bool broken = rest.breaks > 0;
    spin_unlock(&rest.lock);
    return broken;
}

/* Without memory for a note, the action is dropped: a leak is better than a deadlock. */
void rest_do(void (*action)(void *context), void *context)
{
    if (enter(&rest.workers, &rest.breaks, 0)) {
        action(context);
        leave(&rest.workers);
        return;
    }
    struct chore *chore = malloc(sizeof *chore);
    if (!chore)
        return;
    atomic_fetch_add(&rest.unfinished, 1);
    spin_lock(&rest.lock);
    *chore = (struct chore){action, context, rest.chores};
    rest.chores = chore;
    spin_unlock(&rest.lock);
}

bool rest_has_caught_up(void)
{
    return atomic_load(&rest.unfinished) == 0;
}

static void catch_up(int tolerated_breaks)
{
    if (rest_has_caught_up() || !enter(&rest.workers, &rest.breaks, tolerated_breaks))
        return;
    spin_lock(&rest.lock);
    struct chore *chore = rest.chores;
    rest.chores = NULL;
    spin_unlock(&rest.lock);
    for (struct chore *next = NULL; chore; chore = next) {
        next = chore->next;
        chore->action(chore->context);
        free(chore);
        atomic_fetch_sub(&rest.unfinished, 1);
    }
    leave(&rest.workers);
}

void rest_catch_up(void)
{
    catch_up(0);
}

void rest_catch_up_early(void)
{
    catch_up(uncommitted);
}
