#include "engine/stream/exit.h"

#include "base/basics.h"
#include "base/waiter.h"
#include "comm/failure.h"
#include "device/fault_poller.h"
#include "device/quiescence.h"
#include "engine/engine.h"
#include "engine/stream/replay.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* For the calls to finish, and then again for an abort to take effect. */
#define GRACE_TIME 1.0
#define SLEEP_TIME 50e-6

atomic_bool exit_aborts_streams;

static pid_t owner;

void exit_abort_if_awaited(const struct operation *operation)
{
    char text[FAILURE_BYTES];

    if (!operation->stream_call && !atomic_load(&operation->join_flag))
        return;
    snprintf(text, sizeof text, "rank %d exited with %s on %s in flight on a stream",
             operation->comm->team.rank, collective_name(operation->request.collective),
             comm_title(operation->comm).text);
    failure_raise(operation->comm, TUTTI_ERR_ABORTED, text);
}

static void await_quiescence(void)
{
    engine_progress(0);
    for (double end = now() + GRACE_TIME;
         (streams_may_be_blocked() || atomic_load(&running_replays) > 0) && now() < end;) {
        bool active = engine_serve();

        if (!engine_progress(0) && !active)
            sleep_for(SLEEP_TIME);
    }
}

static void settle(void)
{
    if (getpid() != owner)
        return;
    await_quiescence();
    atomic_store(&exit_aborts_streams, true);
    await_quiescence();
    atomic_store(&exit_aborts_streams, false);
    fault_poller_stop(GRACE_TIME);
}

/* The program has set CUDA up by now, so this handler runs before CUDA's. */
static void install(void)
{
    owner = getpid();
    atexit(settle);
}

void exit_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, install);
}
