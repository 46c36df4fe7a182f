#include "watch/sample.h"

#include "watch/dependencies.h"
#include "watch/proc.h"
#include "watch/threads.h"

/* A longer gap between two looks means that the process, or its whole host, was suspended. */
#define LONGEST_STEP shorter(2 * job_check_interval(), 1.0)

/* A loop of tests has ended if none has come for this long. */
#define LONGEST_TEST_GAP 2.0

/* A loop that takes more processor time for a test, and for each of its requests, does other work.
 */
#define TEST_SECONDS 50e-6
#define TEST_AND_SLEEP_SECONDS 200e-6
#define REQUEST_SECONDS 0.2e-6

/* So does a loop that reads and writes more bytes than this for each test. */
#define TEST_IO_BYTES 512.0

/* A loop that sleeps no longer than this between tests does so only to free its core. */
#define SHORT_PAUSE 5e-3

enum { FEWEST_SAMPLES = 4, MOST_SAMPLES = 256, MOST_COPIES = 1000 };

enum activity {
    OUTSIDE,
    IN_CALL,
    TESTING,            /* it does little else */
    TESTING_AND_ASLEEP, /* it may be waiting for something else too */
    TESTING_AND_WORKING
};

static struct {
    double clock, last_look;
    double last_activity;
} process;

double sample_clock(void)
{
    double time = now();

    process.clock += shorter(time - process.last_look, LONGEST_STEP);
    process.last_look = time;
    return process.clock;
}

static bool polls(unsigned state)
{
    return call_info(state & STATE_CALL).traits & POLLS;
}

static double cpu_seconds_of(const struct thread_record *thread)
{
    struct timespec time = {0};

    clock_gettime(thread->cpu_clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void sample_loop(struct thread_record *thread, unsigned state, double time)
{
    struct thread_history *history = &thread->history;
    unsigned tests = GET(thread->tests);

    if (tests != history->tests) {
        double cpu_seconds = cpu_seconds_of(thread);

        history->cpu_per_test = (cpu_seconds - history->cpu_seconds) / (tests - history->tests);
        history->cpu_seconds = cpu_seconds;
        history->tests = tests;
        history->last_test = time;
    }

    struct cpu_ticks ticks = proc_cpu_ticks(thread->thread_id);
    double io_bytes = proc_io_bytes(thread->thread_id);
    if (history->samples == 0) {
        history->first_io_bytes = io_bytes;
        history->user_ticks = ticks.user;
        history->system_ticks = ticks.system;
    }
    history->io_bytes = io_bytes - history->first_io_bytes;
    history->is_in_kernel =
        2 * (ticks.system - history->system_ticks) >= ticks.user - history->user_ticks;
    if (history->samples == MOST_SAMPLES) {
        history->samples /= 2;
        history->inside /= 2;
        history->asleep /= 2;
    }
    history->samples++;
    if (!(state & STATE_RETURNED))
        history->inside++;
    else
        history->asleep += proc_state(thread->thread_id, NULL) == 'S';
}

static void sample_thread(struct thread_record *thread, double time)
{
    struct thread_history *history = &thread->history;
    bool finished = GET(thread->finished) && atomic_exchange(&thread->finished, false);
    unsigned state = atomic_load(&thread->state);

    if (!finished && polls(state) && polls(history->state)) {
        sample_loop(thread, state, time);
    } else if (finished || state != history->state) {
        *history =
            (struct thread_history){.tests = GET(thread->tests),
                                    .tests_at_start = GET(thread->tests),
                                    .changes_at_start = GET(thread->changes),
                                    .since = time,
                                    .last_test = time,
                                    .cpu_seconds = polls(state) ? cpu_seconds_of(thread) : 0};
        process.last_activity = time;
    }
    history->state = state;
}

/* A loop is only waiting if its tests come cheap, and it is often found in MPI, asleep, or in the
 * kernel to sleep or yield. */
static enum activity classify_loop(const struct thread_record *thread)
{
    const struct thread_history *history = &thread->history;
    unsigned requests = GET(thread->requests) ? GET(thread->count) : 1;
    double cost = history->cpu_per_test - requests * REQUEST_SECONDS;
    unsigned tests = history->tests - history->tests_at_start;
    double pause = (history->last_test - history->since) / tests;
    bool is_in_mpi =
        (history->state & STATE_CALL) == CALL_UNSEEN || 8 * history->inside >= history->samples;
    bool rests = history->is_in_kernel || 8 * history->asleep >= history->samples;

    if (history->io_bytes <= tests * TEST_IO_BYTES &&
        ((is_in_mpi && cost < TEST_SECONDS) || (rests && cost < TEST_AND_SLEEP_SECONDS)))
        return pause < SHORT_PAUSE ? TESTING : TESTING_AND_ASLEEP;
    return 2 * history->asleep >= history->samples ? TESTING_AND_ASLEEP : TESTING_AND_WORKING;
}

static enum activity activity_of(const struct thread_record *thread)
{
    const struct thread_history *history = &thread->history;
    bool has_returned = history->state & STATE_RETURNED;

    if (!polls(history->state))
        return has_returned ? OUTSIDE : IN_CALL;
    if (process.clock > history->last_test + LONGEST_TEST_GAP)
        return has_returned ? OUTSIDE : IN_CALL;
    if (history->last_test == history->since)
        return OUTSIDE;
    if (history->samples < FEWEST_SAMPLES)
        return TESTING_AND_WORKING;
    return classify_loop(thread);
}

static bool is_waiting(enum activity activity)
{
    return activity != OUTSIDE && activity != TESTING_AND_WORKING;
}

/* A loop has lasted only until its latest test. */
static double seconds_waited(const struct thread_history *history, enum activity activity)
{
    return (activity == IN_CALL ? process.clock : history->last_test) - history->since;
}

static double sample_locked(void)
{
    double time = sample_clock(), longest = 0;

    if (GET(watch_flags.thread_exited) && atomic_exchange(&watch_flags.thread_exited, false))
        process.last_activity = time;
    for (struct thread_record *thread = thread_list.first; thread; thread = thread->next) {
        sample_thread(thread, time);

        enum activity activity = activity_of(thread);
        if (is_waiting(activity))
            longest = longer(longest, seconds_waited(&thread->history, activity));
    }
    return longest;
}

double sample_threads(void)
{
    pthread_mutex_lock(&thread_list.lock);
    double longest = sample_locked();
    pthread_mutex_unlock(&thread_list.lock);
    return longest;
}

/* Copies the arguments of a thread's latest call, and returns its state. A loop may be making
 * different tests in turn, so this is tried until none has begun or ended meanwhile. */
static unsigned copy_call(const struct thread_record *thread, struct thread_record *copy)
{
    for (int attempt = 1;; attempt++) {
        unsigned tests = atomic_load(&thread->tests), state = atomic_load(&thread->state);

        PUT(copy->site, GET(thread->site));
        PUT(copy->handle, GET(thread->handle));
        PUT(copy->peer, GET(thread->peer));
        PUT(copy->tag, GET(thread->tag));
        PUT(copy->dest, GET(thread->dest));
        PUT(copy->send_tag, GET(thread->send_tag));
        PUT(copy->count, GET(thread->count));
        PUT(copy->sequence, GET(thread->sequence));
        PUT(copy->requests, GET(thread->requests));
        atomic_thread_fence(memory_order_acquire);
        if ((GET(thread->state) == state && GET(thread->tests) == tests) || attempt == MOST_COPIES)
            return state;
    }
}

/* Returns false if the thread turns out to wait for nothing. The site's address is the return
 * address. */
static bool describe_wait(const struct thread_record *thread, enum activity activity,
                          struct wait *wait)
{
    const struct thread_history *history = &thread->history;
    struct thread_record copy;
    unsigned state = copy_call(thread, &copy);

    *wait = (struct wait){.seconds = seconds_waited(history, activity),
                          .call = state & STATE_CALL,
                          .is_loop = activity != IN_CALL,
                          .may_be_working = activity == TESTING_AND_ASLEEP,
                          .site.address = (uintptr_t)GET(copy.site)};
    dependencies_find(&copy, state, wait);

    /* The record shows only the latest of the objects that a loop tests in turn. */
    if (wait->is_loop && GET(thread->changes) - history->changes_at_start > 1)
        dependencies_add_unknown(wait);

    /* If the thread has gone on meanwhile, the requests that were read may be a later call's. */
    atomic_thread_fence(memory_order_acquire);
    if (GET(thread->finished) ||
        (wait->is_loop ? !polls(state) : GET(thread->state) != history->state)) {
        wait->seconds = 0;
        process.last_activity = process.clock;
    }
    return wait->dependency_count > 0 || !wait->is_loop;
}

/* Sets each site's address to the return address, since site_of() takes the loader's lock. */
static void describe_threads(struct rank_state *state, int *waiting)
{
    double latest = -1;

    for (const struct thread_record *thread = thread_list.first; thread; thread = thread->next) {
        enum activity activity = activity_of(thread);
        struct wait *wait = &state->waits[state->wait_count];

        if (is_waiting(activity) && state->wait_count < MOST_WAITS &&
            describe_wait(thread, activity, wait)) {
            waiting[state->wait_count++] = thread->thread_id;
        } else if (thread->history.since > latest) {
            latest = thread->history.since;
            state->last_call = thread->history.state & STATE_CALL;
            state->last_test_failed = activity == TESTING_AND_WORKING;
            state->last_site.address = (uintptr_t)GET(thread->site);
            state->last_thread = thread->thread_id;
        }
    }
}

/* Below MPI_THREAD_MULTIPLE, no other thread may call MPI while one is inside it. But a loop of
 * tests may be waiting for other threads too. */
static bool has_free_thread(const struct rank_state *state, const int *waiting)
{
    if (state->wait_count == 0)
        return true;
    if (state->waits[0].call == CALL_FINALIZE || !(job.is_threaded || state->waits[0].is_loop))
        return false;
    return threads_can_go_on(waiting, (int)state->wait_count);
}

static void add_positions(struct rank_state *state, const uint64_t *ids, size_t count)
{
    for (const struct watched_group *group = groups_first(); group; group = group->next)
        for (size_t i = 0; i < count && state->position_count < count; i++) {
            if (ids[i] != group->id)
                continue;

            struct position *position = &positions_of(state)[state->position_count++];
            position->group = group->id;
            position->sequence = atomic_load(&group->sequence);
            for (int entry = 0; entry < GROUP_HISTORY; entry++)
                position->signatures[entry] = GET(group->history[entry].signature);
        }
}

struct payload sample_state(const uint64_t *groups, size_t count)
{
    struct rank_state *state = calloc(1, rank_state_bytes(MOST_WAITS, count));
    int waiting[MOST_WAITS];

    if (!state)
        return (struct payload){0};
    pthread_mutex_lock(&thread_list.lock);
    sample_locked();
    groups_lock();
    describe_threads(state, waiting);
    add_positions(state, groups, count);
    groups_unlock();
    pthread_mutex_unlock(&thread_list.lock);

    state->idle_seconds = process.clock - process.last_activity;
    state->has_free_thread = has_free_thread(state, waiting);
    state->last_site = site_of((const void *)state->last_site.address);
    for (struct wait *wait = state->waits; wait < state->waits + state->wait_count; wait++)
        wait->site = site_of((const void *)wait->site.address);
    return (struct payload){state, rank_state_bytes(state->wait_count, state->position_count)};
}
