#include "base/waiter.h"

#include "base/basics.h"
#include "base/progress.h"

#include <sched.h>

enum { SPINS_BETWEEN_CHECKS = 32, YIELDS_BETWEEN_CHECKS = 4 };

/* The idle seconds after which a wait advances MPI and yields, and after which it sleeps. */
#define SERVE_AFTER 100e-6
#define SLEEP_AFTER 0.1
#define OVERSUBSCRIBED_SLEEP_AFTER 0.02

/* Sleeping lengthens a wait by this share at most. */
#define SLEEP_SHARE (1.0 / 512)
#define LONGEST_SLEEP 1e-3

struct progress_callbacks progress;

void sleep_for(double seconds)
{
    struct timespec time = {.tv_nsec = (long)(seconds * 1e9)};

    nanosleep(&time, NULL);
}

double waiter_pause(struct waiter *waiter, uint64_t activity)
{
    unsigned interval = waiter->oversubscribed ? YIELDS_BETWEEN_CHECKS : SPINS_BETWEEN_CHECKS;
    bool checks = waiter->sleeping || ++waiter->pauses % interval == 0;
    double time = checks ? now() : 0;

    if (progress.advance(waiter->sleeping ? NULL : waiter->needed, time) ||
        activity != waiter->activity) {
        waiter->activity = activity;
        waiter->idle_since = 0;
        waiter->sleeping = false;
    } else if (waiter->oversubscribed) {
        sched_yield();
    } else {
        cpu_relax();
    }
    if (!checks)
        return 0;

    if (waiter->idle_since == 0)
        waiter->idle_since = time;
    double idle = time - waiter->idle_since;
    if (idle < SERVE_AFTER)
        return time;
    /* A peer may be blocked in a send until this rank advances MPI or drains its receive FIFO. */
    progress.serve();
    waiter->sleeping = idle > (waiter->oversubscribed ? OVERSUBSCRIBED_SLEEP_AFTER : SLEEP_AFTER);
    if (waiter->sleeping)
        sleep_for(idle * SLEEP_SHARE < LONGEST_SLEEP ? idle * SLEEP_SHARE : LONGEST_SLEEP);
    else if (!waiter->oversubscribed)
        sched_yield();
    return time;
}
