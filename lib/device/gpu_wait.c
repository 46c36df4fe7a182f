#include "device/gpu_wait.h"

#include "base/basics.h"
#include "base/progress.h"
#include "base/waiter.h"
#include "device/quiescence.h"

#include <sched.h>

enum { POLLS_BEFORE_YIELD = 1024 };

/* This is longer than other processes' time slices on a shared GPU usually are. */
#define NESTED_PROGRESS_AFTER 0.02
#define NESTED_PROGRESS_SLEEP 50e-6

#define SLOW_YIELD 500e-6
#define SLEEP_PERIOD 0.25
#define SHORTEST_SLEEP 1e-6

/* A program that waits for a stream spins. If it shares this core, a yield gives it the core for
 * milliseconds, whereas a thread that sleeps gets the core back when it wakes. So after a slow
 * yield, this thread sleeps instead for a while. */
void gpu_wait_yield(void)
{
    static _Thread_local double sleeps_until;

    if (!streams_may_be_blocked()) {
        sched_yield();
        return;
    }
    double start = now();
    if (start < sleeps_until) {
        sleep_for(SHORTEST_SLEEP);
        return;
    }
    sched_yield();
    if (now() > start + SLOW_YIELD)
        sleeps_until = start + SLEEP_PERIOD;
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
    if (time < wait->start + NESTED_PROGRESS_AFTER) {
        gpu_wait_yield();
    } else {
        progress.advance_nested(time);
        sleep_for(NESTED_PROGRESS_SLEEP);
    }
    return time - wait->start;
}
