#include "device/gpu_wait.h"

#include "base/basics.h"
#include "base/progress.h"
#include "base/waiter.h"
#include "device/quiescence.h"

#include <sched.h>

enum { POLLS_BEFORE_YIELD = 1024 };

/* Longer than other processes' turns on a shared GPU usually take. */
#define STAND_IN_AFTER 0.02
#define STAND_IN_SLEEP 50e-6

#define SLOW_YIELD 500e-6
#define NAPPING_TIME 0.25
#define SHORTEST_SLEEP 1e-6

/* A program that waits for a stream spins, and where it shares this core, a yield hands it
 * milliseconds. A thread that sleeps gets the core back when it wakes. */
void gpu_wait_yield(void)
{
    static _Thread_local double naps_until;

    if (!streams_may_be_blocked()) {
        sched_yield();
        return;
    }
    double start = now();
    if (start < naps_until) {
        sleep_for(SHORTEST_SLEEP);
        return;
    }
    sched_yield();
    if (now() > start + SLOW_YIELD)
        naps_until = start + NAPPING_TIME;
}

double gpu_wait_pause(struct gpu_wait *wait)
{
    if (wait->polls < POLLS_BEFORE_YIELD) {
        wait->polls++;
        cpu_relax();
        return 0;
    }
    double time = now();
    if (wait->start == 0)
        wait->start = time;
    if (time < wait->start + STAND_IN_AFTER) {
        gpu_wait_yield();
    } else {
        progress.advance_nested(time);
        sleep_for(STAND_IN_SLEEP);
    }
    return time - wait->start;
}
