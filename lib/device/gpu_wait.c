#include "device/gpu_wait.h"

#include "base/basics.h"
#include "base/progress.h"
#include "base/waiter.h"
#include "device/quiescence.h"

#include <sched.h>

enum { POLLS_BEFORE_YIELD = 1024 };

/* Longer than other processes' turns on a shared GPU usually take. */
#define STAND_IN_AFTER 0.02
#define STAND_IN_NAP 50e-6

#define SLOW_YIELD 500e-6
#define NAPPING_TIME 0.25
#define SHORTEST_NAP 1e-6

/* A program that waits for a stream spins, and where it shares this core, a yield hands it
 * milliseconds. A thread that sleeps gets the core back when it wakes. */
void stall_give_way(void)
{
    static _Thread_local double naps_until;

    if (!rest_is_broken()) {
        sched_yield();
        return;
    }
    double start = now();
    if (start < naps_until) {
        nap(SHORTEST_NAP);
        return;
    }
    sched_yield();
    if (now() > start + SLOW_YIELD)
        naps_until = start + NAPPING_TIME;
}

double stall_pause(struct stall *stall)
{
    if (stall->polls < POLLS_BEFORE_YIELD) {
        stall->polls++;
        cpu_relax();
        return 0;
    }
    double time = now();
    if (stall->start == 0)
        stall->start = time;
    if (time < stall->start + STAND_IN_AFTER) {
        stall_give_way();
    } else {
        progress.advance_nested(time);
        nap(STAND_IN_NAP);
    }
    return time - stall->start;
}
