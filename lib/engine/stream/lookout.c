#include "engine/stream/lookout.h"

#include "base/error.h"
#include "base/thread.h"
#include "base/waiter.h"

#define INTERVAL 0.25
#define SLEEP_TIME 50e-6

static struct lookout {
    atomic_bool is_out; /* who sets it owns the next two */
    double sent;
    const struct device_queue *queue;
    atomic_bool has_failed; /* it publishes `report` */
    char report[FAILURE_BYTES / 2];
} lookouts[DEVICE_MAX_GPUS];

static atomic_bool revoked;

static void *look(void *argument)
{
    struct lookout *lookout = argument;

    if (device_queue_check(lookout->queue) != TUTTI_OK) {
        snprintf(lookout->report, sizeof lookout->report, "%s", error_text());
        atomic_store(&lookout->has_failed, true);
    }
    atomic_store(&lookout->is_out, false);
    return NULL;
}

void lookout_send(const struct track *track, double time)
{
    struct lookout *lookout = &lookouts[track->device];
    pthread_t thread;

    if (atomic_exchange(&lookout->is_out, true))
        return;
    if (time > lookout->sent + INTERVAL && !lookout_report(track->device) &&
        !atomic_load(&revoked)) {
        lookout->sent = time;
        lookout->queue = track->batch.queue;
        if (thread_start(&thread, look, lookout) == 0) {
            pthread_detach(thread);
            return;
        }
    }
    atomic_store(&lookout->is_out, false);
}

const char *lookout_report(int device)
{
    return atomic_load(&lookouts[device].has_failed) ? lookouts[device].report : NULL;
}

void lookout_recall(double seconds)
{
    double end = now() + seconds;

    atomic_store(&revoked, true);
    for (int device = 0; device < DEVICE_MAX_GPUS; device++)
        while (atomic_load(&lookouts[device].is_out) && now() < end)
            sleep_for(SLEEP_TIME);
}
