/* The thread usually shares a core with the program, so it keeps out of the way while the program
 * drives things itself, and otherwise sleeps the longer the less there is to do. */
#include "engine/progress_thread.h"

#include "base/basics.h"
#include "base/error.h"
#include "base/thread.h"
#include "base/waiter.h"
#include "device/quiescence.h"
#include "engine/engine.h"
#include "engine/stream/replay.h"
#include "engine/teardown.h"
#include "p2p/net.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#define POLL_TIME 100e-6 /* it polls for this long after work last got somewhere */
/* With a core of its own, and bulk work. Each sleep holds up the peers' threads, which then sleep
 * too. */
#define BULK_POLL_TIME 5e-3
#define SHORTEST_SLEEP 20e-6
#define WORK_SLEEP 1e-3 /* between looks at work, and for ALERT_TIME after the last */
#define ALERT_TIME 0.05
#define STANDBY_SLEEP 10e-3 /* while the program itself receives messages */
#define SLOW_YIELD 500e-6
#define SLEEP_PERIOD 0.25
#define TIDY_INTERVAL 0.1
#define IDLE_LIFE 0.2 /* after its last work, if nothing else needs it */

static struct {
    pthread_mutex_t lock; /* held to start, stop or join the thread */
    atomic_bool running, stopping, in_long_sleep, driven, asleep, must_poll, has_bulk;
    pthread_t thread;
    bool joinable;
    int doorbell; /* it outlives the thread, since another thread may be about to write it */
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .doorbell = -1};

/* The thread may have ended since the caller's progress_thread_start(). */
static void ring(void)
{
    if (atomic_load(&state.running))
        eventfd_write(state.doorbell, 1);
    else if (atomic_load(&engine_load) > 0)
        progress_thread_start();
}

void progress_thread_wake(void)
{
    if (atomic_load(&state.in_long_sleep) && atomic_exchange(&state.in_long_sleep, false))
        ring();
}

void progress_thread_poll_now(void)
{
    atomic_store(&state.must_poll, true);
    if (atomic_load(&state.asleep) && atomic_exchange(&state.asleep, false))
        ring();
}

void progress_thread_take_bulk(void)
{
    atomic_store(&state.has_bulk, true);
    progress_thread_poll_now();
}

void progress_note_driver(void)
{
    if (!atomic_load_explicit(&state.driven, memory_order_relaxed))
        atomic_store_explicit(&state.driven, true, memory_order_relaxed);
}

static void sleep_on_doorbell(double seconds, bool on_network)
{
    struct pollfd files[] = {{.fd = state.doorbell, .events = POLLIN},
                             {.fd = -1, .events = POLLIN}};
    struct timespec time = {.tv_nsec = (long)(seconds * 1e9)};
    bool is_long = seconds > WORK_SLEEP;
    bool idle = true;
    eventfd_t rings = 0;

    /* Whoever adds work does so before it reads these flags. */
    atomic_store(&state.asleep, true);
    atomic_store(&state.in_long_sleep, is_long);
    if (on_network) {
        p2p_lock();
        idle = net_arm(&files[1].fd);
        p2p_unlock();
    }
    if (idle && !atomic_load(&state.must_poll) && !(is_long && atomic_load(&engine_load) > 0))
        ppoll(files, LENGTH_OF(files), &time, NULL);
    atomic_store(&state.asleep, false);
    atomic_store(&state.in_long_sleep, false);
    if (files[0].revents)
        eventfd_read(state.doorbell, &rings);
}

/* A program that waits for a stream spins. If it shares this core, a yield gives it the core for
 * milliseconds, whereas a thread that sleeps gets the core back when it wakes. So after a slow
 * yield, this thread sleeps instead for a while. */
static void give_way(void)
{
    static double sleeps_until;
    double start = now();

    if (start < sleeps_until) {
        sleep_for(1e-6);
        return;
    }
    sched_yield();
    if (now() > start + SLOW_YIELD && (streams_may_be_blocked() || graphs_exist()))
        sleeps_until = start + SLEEP_PERIOD;
}

static void idle_wait(double since_activity, double since_work, double poll_time)
{
    if (since_activity > poll_time && atomic_load(&captured_proxies) > 0)
        sleep_on_doorbell(SHORTEST_SLEEP, true);
    else if (since_work > ALERT_TIME)
        sleep_on_doorbell(TIDY_INTERVAL, true);
    else if (since_work > 0 || since_activity > 8 * WORK_SLEEP)
        sleep_on_doorbell(WORK_SLEEP, true);
    else if (since_activity > poll_time)
        sleep_on_doorbell(SHORTEST_SLEEP + since_activity / 8, true);
    else
        give_way();
}

static bool is_needed(void)
{
    return engine_has_launcher() || net_is_up() || atomic_load(&engine_load) > 0 ||
           !quiescence_nothing_deferred();
}

/* Whoever adds work from now on rings the doorbell, and so starts another thread. */
static void mark_ended(void)
{
    atomic_store(&state.running, false);
    atomic_store(&state.asleep, true);
    atomic_store(&state.in_long_sleep, true);
}

/* True if the thread is to end, as it would otherwise keep the process alive for nothing. */
static bool retire(void)
{
    if (is_needed() || pthread_mutex_trylock(&state.lock) != 0)
        return false;
    mark_ended();
    bool needed = is_needed();
    atomic_store(&state.running, needed);
    pthread_mutex_unlock(&state.lock);
    return !needed;
}

static void *run(void *unused)
{
    double last_activity = 0, last_work = now(), last_tidy = 0, poll_time = POLL_TIME;
    unsigned polls = p2p_polls();

    while (!atomic_load(&state.stopping)) {
        double time = now();
        bool driven = atomic_exchange(&state.driven, false), polled = p2p_polls() != polls;

        if (driven || atomic_load(&engine_load) > 0)
            last_work = time;
        else
            poll_time = POLL_TIME;
        if (atomic_exchange(&state.must_poll, false)) {
            last_activity = time;
            if (atomic_exchange(&state.has_bulk, false))
                poll_time = BULK_POLL_TIME;
            driven = polled = false;
        }
        if (time > last_tidy + TIDY_INTERVAL) {
            last_tidy = time;
            engine_tidy();
            if (time > last_work + IDLE_LIFE && retire())
                return unused;
            driven = polled = false; /* the program may be polling, but not answering or watching */
        }
        if (driven || polled) {
            polls = p2p_polls();
            sleep_on_doorbell(time > last_work + ALERT_TIME ? STANDBY_SLEEP : WORK_SLEEP, false);
            continue;
        }
        bool active = engine_serve();
        active |= engine_progress(time);
        polls = p2p_polls();
        if (active)
            last_activity = time;
        else
            idle_wait(time - last_activity, time - last_work, poll_time);
    }
    mark_ended();
    return unused;
}

/* The process may be exiting from anywhere, so this does not wait for long. */
bool progress_thread_stop(void)
{
    struct timespec limit;

    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    if (pthread_mutex_timedlock(&state.lock, &limit) != 0)
        return false;
    if (state.joinable) {
        atomic_store(&state.stopping, true);
        eventfd_write(state.doorbell, 1);
        state.joinable = pthread_timedjoin_np(state.thread, NULL, &limit) != 0;
    }
    bool stopped = !state.joinable;
    pthread_mutex_unlock(&state.lock);
    return stopped;
}

static int create_thread(void)
{
    if (state.joinable)
        pthread_join(state.thread, NULL);
    state.joinable = false;
    if (state.doorbell < 0)
        state.doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (state.doorbell < 0)
        return errno;
    atomic_store(&state.stopping, false);
    int error = thread_start(&state.thread, run, NULL);
    if (error != 0)
        return error;
    state.joinable = true;
    pthread_setname_np(state.thread, "tutti");
    teardown_at_exit();
    atomic_store(&state.running, true);
    return 0;
}

tutti_status progress_thread_start(void)
{
    int error = 0;

    if (likely(atomic_load(&state.running)))
        return TUTTI_OK;
    pthread_mutex_lock(&state.lock);
    if (!atomic_load(&state.running))
        error = create_thread();
    pthread_mutex_unlock(&state.lock);
    if (error != 0)
        return fail(TUTTI_ERR_SYSTEM, "cannot start the progress thread: %s", strerror(error));
    return TUTTI_OK;
}
