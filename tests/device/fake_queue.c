/* The test-only device: when jobs run. One thread polls the jobs whose predecessors have ended. A
 * job waits for a few polls, and then runs one piece at each poll, in any order. So whoever does
 * not wait for it sees old or half-written data.
 *
 * A job holds a hardware queue until it starts, and a wait until it ends. No job starts while
 * CUDA_DEVICE_MAX_CONNECTIONS other streams of its context, or else eight, hold one for an earlier
 * job. CUDA may hold it back behind any one, and does so behind that many.
 */
#include "fake_queue.h"

#include "base/basics.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_IDLE_POLLS = 3, POLLS_PER_TICK = 32, TICK_NANOSECONDS = 20000, LONGEST_TICKS = 25 };

static struct job_list pending = TAILQ_HEAD_INITIALIZER(pending);
static struct job_list ready = TAILQ_HEAD_INITIALIZER(ready);
static pthread_cond_t readied = PTHREAD_COND_INITIALIZER, changed = PTHREAD_COND_INITIALIZER;
static uint64_t last_serial;
static unsigned seed = 1;

static unsigned random_below(unsigned limit)
{
    return (unsigned)rand_r(&seed) % limit;
}

void pointers_add(struct pointers *pointers, void *item)
{
    for (size_t i = 0; i < pointers->count; i++)
        if (pointers->items[i] == item)
            return;

    void **items = realloc(pointers->items, (pointers->count + 1) * sizeof item);

    if (!items)
        fake_abort("out of host memory");
    items[pointers->count++] = item;
    pointers->items = items;
}

void pointers_clear(struct pointers *pointers)
{
    free(pointers->items);
    *pointers = (struct pointers){0};
}

struct work work_copy(const struct work *work)
{
    struct work copy = *work;

    if (work->data)
        copy.data = memcpy(fake_allocate_zeroed(work->data_bytes), work->data, work->data_bytes);
    return copy;
}

/* ---- A job's life ---- */

void job_keep(struct job **place, struct job *job)
{
    if (job)
        job->references++;
    if (*place && --(*place)->references == 0)
        free(*place);
    *place = job;
}

bool job_has_ended(const struct job *job)
{
    return !job || job->ended;
}

struct job *job_create(struct stream *stream, const struct work *work)
{
    struct job *job = fake_allocate_zeroed(sizeof *job);

    *job = (struct job){.work = work_copy(work),
                        .stream = stream,
                        .device = stream->device,
                        .serial = ++last_serial,
                        .references = 1,
                        .unmet = 1,
                        .holds_queue = !work->ends,
                        .idle_polls = 1 + random_below(MOST_IDLE_POLLS)};
    if (work->awaits)
        job_follow(job, work->awaits->record);
    if (work->records)
        job_keep(&work->records->record, job);
    return job;
}

void job_follow(struct job *job, struct job *earlier)
{
    if (job_has_ended(earlier))
        return;

    size_t before = earlier->followers.count;

    pointers_add(&earlier->followers, job);
    job->unmet += earlier->followers.count > before;
}

static void meet_condition(struct job *job)
{
    if (--job->unmet > 0)
        return;
    TAILQ_INSERT_TAIL(&ready, job, in_ready);
    pthread_cond_signal(&readied);
}

static void leave_queue(struct job *job)
{
    if (job->holds_queue)
        TAILQ_REMOVE(&job->stream->holders, job, in_stream);
    job->holds_queue = false;
    pthread_cond_broadcast(&changed);
}

void job_end(struct job *job)
{
    leave_queue(job);
    TAILQ_REMOVE(&pending, job, in_pending);
    job->ended = true;
    for (size_t i = 0; i < job->followers.count; i++)
        meet_condition(job->followers.items[i]);
    pointers_clear(&job->followers);
    if (job->work.ends)
        graph_release(job->work.ends);
    free((void *)job->work.data);
    job_keep(&job, NULL);
}

/* ---- Running ---- */

static bool has_no_connection(const struct stream *own, int device, uint64_t serial)
{
    int free_connections = device_connections();

    for (const struct stream *stream = fake_streams; stream; stream = stream->next)
        free_connections -= stream != own && stream->device == device &&
                            !TAILQ_EMPTY(&stream->holders) &&
                            TAILQ_FIRST(&stream->holders)->serial < serial;
    return free_connections <= 0;
}

enum poll_result { WAITS, ADVANCED, ENDS, RUNS_ON_THREADS };

static enum poll_result pass_signal(struct job *job)
{
    const struct device_signal *signal =
        (const struct device_signal *)job->work.data + job->progress;

    fake_pinned_range(signal->flag, sizeof *signal->flag);
    if (!signal->waits)
        atomic_store(signal->flag, signal->value);
    else if (!flag_has_reached(signal->flag, signal->value))
        return WAITS;
    return ++job->progress == job->work.signals ? ENDS : ADVANCED;
}

static enum poll_result run_piece(struct job *job)
{
    unsigned piece = random_below(PIECES);

    while (job->progress >> piece & 1)
        piece = (piece + 1) % PIECES;
    job->work.run(job, piece);
    job->progress |= 1U << piece;
    return job->progress == (1U << PIECES) - 1 ? ENDS : ADVANCED;
}

static enum poll_result poll_job(struct job *job)
{
    if (fake_has_faulted(job->device))
        return ENDS;
    if (job->holds_queue && has_no_connection(job->stream, job->device, job->serial))
        return WAITS;
    if (job->idle_polls > 0) {
        job->idle_polls--;
        return ADVANCED;
    }
    if (job->work.signals > 0)
        return pass_signal(job);
    if (job->start == 0) {
        job->start = now();
        leave_queue(job);
        return ADVANCED;
    }
    if (job->work.delay > 0 && now() < job->start + job->work.delay)
        return WAITS;
    if (job->work.faults)
        fake_set_faulted(job->device);
    return job->work.blocks > 0 ? RUNS_ON_THREADS : job->work.run ? run_piece(job) : ENDS;
}

/* Returns whether anything happened. */
static bool poll_jobs(void)
{
    bool advanced = false;

    for (struct job *job = TAILQ_FIRST(&ready), *next; job; job = next) {
        enum poll_result result = poll_job(job);

        next = TAILQ_NEXT(job, in_ready);
        advanced |= result != WAITS;
        if (result == ENDS || result == RUNS_ON_THREADS) {
            TAILQ_REMOVE(&ready, job, in_ready);
            (result == ENDS ? job_end : kernel_start)(job);
        }
    }
    return advanced;
}

static void *poll_for_ever(void *unused)
{
    fake_lock();
    for (size_t ticks = 1;;) {
        unsigned polls = 1 + random_below(POLLS_PER_TICK);

        while (TAILQ_EMPTY(&ready))
            fake_await(&readied);
        fake_await_briefly(&readied, TICK_NANOSECONDS * (long)min_size(ticks++, LONGEST_TICKS));
        for (; polls > 0 && poll_jobs(); polls--)
            ticks = 1;
    }
    return unused;
}

void job_queue(struct job *job)
{
    static bool polls;

    if (!polls)
        fake_start_thread(poll_for_ever, NULL);
    polls = true;
    TAILQ_INSERT_TAIL(&pending, job, in_pending);
    if (job->holds_queue)
        TAILQ_INSERT_TAIL(&job->stream->holders, job, in_stream);
    meet_condition(job);
}

/* ---- Waiting ---- */

void job_await(struct job *job)
{
    struct job *kept = NULL;

    for (job_keep(&kept, job); !job_has_ended(kept);)
        fake_await(&changed);
    job_keep(&kept, NULL);
}

static bool has_jobs(int device, uint64_t serial)
{
    const struct job *job = TAILQ_FIRST(&pending);

    while (job && device != EVERY_DEVICE && job->device != device)
        job = TAILQ_NEXT(job, in_pending);
    return job && job->serial <= serial;
}

void fake_await_jobs(int device)
{
    for (uint64_t serial = last_serial; has_jobs(device, serial);)
        fake_await(&changed);
}

void fake_await_default_stream(void)
{
    job_await(stream_of(NULL, fake_current_device())->last);
}

void fake_await_connection(void)
{
    uint64_t serial = last_serial + 1;

    fake_await_default_stream();
    while (has_no_connection(NULL, fake_current_device(), serial))
        fake_await(&changed);
}
