#include "device/fault_poller.h"

#include "base/basics.h"
#include "base/error.h"
#include "base/thread.h"
#include "base/waiter.h"
#include "device/device.h"

#include <stdatomic.h>
#include <string.h>

#define INTERVAL 0.25
#define SLEEP_TIME 50e-6

static struct poller {
    atomic_bool is_running; /* whoever sets it owns `asked_at` */
    double asked_at;
    const char *_Atomic report;
} pollers[DEVICE_LIMIT];

static atomic_int threads;
static atomic_bool stopped;

static void *ask(void *argument)
{
    struct poller *poller = argument;

    if (device_check((int)(poller - pollers)) != TUTTI_OK)
        atomic_store(&poller->report, strdup(error_text()));
    atomic_store(&poller->is_running, false);
    atomic_fetch_sub(&threads, 1);
    return NULL;
}

void fault_poller_ask(int device, double time)
{
    struct poller *poller = &pollers[device];
    pthread_t thread;

    if (atomic_exchange(&poller->is_running, true))
        return;
    atomic_fetch_add(&threads, 1);
    if (time > poller->asked_at + INTERVAL && !fault_poller_report(device) &&
        !atomic_load(&stopped)) {
        poller->asked_at = time;
        if (thread_start(&thread, ask, poller) == 0) {
            pthread_detach(thread);
            return;
        }
    }
    atomic_fetch_sub(&threads, 1);
    atomic_store(&poller->is_running, false);
}

const char *fault_poller_report(int device)
{
    return atomic_load(&pollers[device].report);
}

void fault_poller_stop(double seconds)
{
    atomic_store(&stopped, true);
    for (double end = now() + seconds; atomic_load(&threads) > 0 && now() < end;)
        sleep_for(SLEEP_TIME);
}
