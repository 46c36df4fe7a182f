#include "base/waiter.h"

#include "base/basics.h"
#include "base/progress.h"

#include <sched.h>

enum { SPINS_BETWEEN_CHECKS = 32, YIELDS_BETWEEN_CHECKS = 4 };

/* How long nothing has to happen before a wait helps MPI along and yields, and before it sleeps. */
#define HELP_AFTER 100e-6
#define SLEEP_AFTER 0.1
#define CROWDED_SLEEP_AFTER 0.02

/* Sleeping lengthens a wait by this share at most. */
#define NAP_SHARE (1.0 / 512)
#define LONGEST_NAP 1e-3

struct progress_callbacks progress;

void nap(double seconds)
{
    struct timespec time = {.tv_nsec = (long)(seconds * 1e9)};

    nanosleep(&time, NULL);
}

double waiter_pause(struct waiter *waiter, uint64_t activity)
{
    unsigned interval = waiter->crowded ? YIELDS_BETWEEN_CHECKS : SPINS_BETWEEN_CHECKS;
    bool checks = waiter->dozing || ++waiter->pauses % interval == 0;
    double time = checks ? now() : 0;

    if (progress.advance(waiter->dozing ? NULL : waiter->needed, time) ||
        activity != waiter->activity) {
        waiter->activity = activity;
        waiter->idle_since = 0;
        waiter->dozing = false;
    } else if (waiter->crowded) {
        sched_yield();
    } else {
        cpu_relax();
    }
    if (!checks)
        return 0;

    if (waiter->idle_since == 0)
        waiter->idle_since = time;
    double idle = time - waiter->idle_since;
    if (idle < HELP_AFTER)
        return time;
    /* A peer may be stuck in a send that only this rank's MPI, or its inbox, can take. */
    progress.serve();
    waiter->dozing = idle > (waiter->crowded ? CROWDED_SLEEP_AFTER : SLEEP_AFTER);
    if (waiter->dozing)
        nap(idle * NAP_SHARE < LONGEST_NAP ? idle * NAP_SHARE : LONGEST_NAP);
    else if (!waiter->crowded)
        sched_yield();
    return time;
}
