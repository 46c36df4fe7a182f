/* The test-only device: when jobs run. A job waits for a few polls, and then runs one piece at each
 * poll, in any order. So whoever does not wait for it sees old or half-written data. Once a process
 * uses streams, a thread polls as well.
 *
 * No job runs while CUDA_DEVICE_MAX_CONNECTIONS queues of its GPU, or else eight, have a wait that
 * was queued before it. CUDA may hold it back behind any one, and does so behind that many. With
 * CUDA_LAUNCH_BLOCKING=1, that is one, and a kernel or a copy has ended when its call returns.
 */
#include "fake_queue.h"

#include "base/basics.h"
#include "base/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_IDLE_POLLS = 3, MOST_POLLS_PER_TICK = 32, TICK_NANOSECONDS = 50000 };

static struct device_queue *queues;
static uint64_t last_serial;
static bool has_faulted[MAX_DEVICES];
static struct refusals {
    int to_spare, to_refuse, made;
} refusals;
static pthread_cond_t submitted = PTHREAD_COND_INITIALIZER;

/* ---- Jobs ---- */

struct job *job_begin(void (*run)(const struct job *, size_t), size_t most_operands)
{
    struct job *job = fake_allocate_zeroed(sizeof *job + most_operands * sizeof *job->operands);

    job->run = run;
    fake_lock();
    return job;
}

const struct region *job_add_operand(struct job *job, const void *pointer, size_t bytes,
                                     bool written)
{
    struct region *region = fake_region(pointer, bytes);

    if (region)
        region->jobs++;
    job->operands[job->operand_count++] = (struct operand){region, pointer, bytes, written};
    return region;
}

/* It looks the region up again, since its owner may have freed it while the job waited. */
char *operand_data(const struct operand *operand)
{
    return fake_view(fake_region(operand->pointer, operand->bytes), operand->pointer);
}

static void free_job(struct job *job)
{
    for (size_t i = 0; i < job->operand_count; i++)
        if (job->operands[i].region)
            job->operands[i].region->jobs--;
    type_release(job->type);
    free(job->state);
    free(job);
}

int tutti_fake_refuse_jobs(int spared, int refused)
{
    fake_lock();

    int made = refusals.made;

    refusals = (struct refusals){spared, refused, 0};
    fake_unlock();
    return made;
}

static bool is_refused(void)
{
    if (refusals.made == refusals.to_refuse || refusals.to_spare-- > 0)
        return fake_has_fault(FAKE_FAIL_JOBS);
    refusals.made++;
    return true;
}

struct mark job_submit(struct device_queue *queue, struct job *job)
{
    /* Events are no jobs of the queue, and do not fail with it. */
    bool fails = !queue->of_application && (job->run || job->advance || job->signal.flag) &&
                 (queue->failed || has_faulted[queue->device] || is_refused());

    queue->failed |= fails;
    if (queue->borrowed) {
        queue = queue->borrowed;
        queue->capture_spoiled |= queue->capturing;
    }

    struct mark mark = {queue, ++last_serial};

    job->serial = mark.serial;
    job->idle_polls = 1 + (unsigned)rand_r(&queue->seed) % MOST_IDLE_POLLS;
    if (fails || queue->capturing) {
        free_job(job);
    } else {
        *(queue->jobs ? &queue->last_job->next : &queue->jobs) = job;
        queue->last_job = job;
        pthread_cond_signal(&submitted);
        if (fake_launches_block() && (job->run || job->advance))
            queue_drain(queue);
    }
    fake_unlock();
    return mark;
}

/* ---- Running ---- */

bool mark_is_passed(struct mark mark)
{
    return !mark.queue || !mark.queue->jobs || mark.queue->jobs->serial > mark.serial;
}

static bool waits_before(const struct device_queue *queue, uint64_t serial)
{
    for (const struct job *job = queue->jobs; job && job->serial < serial; job = job->next)
        if (job->signal.waits || !mark_is_passed(job->after))
            return true;
    return false;
}

static bool is_behind_a_wait(int device, uint64_t serial)
{
    int free_channels = device_connections();

    for (const struct device_queue *queue = queues; queue; queue = queue->next)
        free_channels -= queue->device == device && waits_before(queue, serial);
    return free_channels <= 0;
}

/* A legacy stream and the blocking streams of its GPU wait for one another's earlier jobs. */
static bool waits_implicitly(const struct device_queue *own, uint64_t serial)
{
    if (own->kind == NON_BLOCKING)
        return false;
    for (const struct device_queue *queue = queues; queue; queue = queue->next)
        if (queue->device == own->device && queue->kind != NON_BLOCKING &&
            queue->kind != own->kind && !mark_is_passed((struct mark){queue, serial}))
            return true;
    return false;
}

static bool may_run(const struct device_queue *queue, struct job *job)
{
    if (!mark_is_passed(job->after) || waits_implicitly(queue, job->serial) ||
        is_behind_a_wait(queue->device, job->serial) || (job->is_parked && job->is_parked(job)))
        return false;
    if (job->signal.waits)
        return (int32_t)(atomic_load(job->signal.flag) - job->signal.value) >= 0;
    if (job->delay > 0 && job->end_of_delay == 0)
        job->end_of_delay = now() + job->delay;
    return job->delay == 0 || now() >= job->end_of_delay;
}

/* Returns whether the job has ended. */
static bool run_piece(struct job *job, unsigned piece)
{
    if (job->signal.flag && !job->signal.waits)
        atomic_store(job->signal.flag, job->signal.value);
    if (!job->run || (job->pieces_done == 0 && job->veto && atomic_load(job->veto)))
        return true;
    while (job->pieces_done >> piece & 1)
        piece = (piece + 1) % PIECES;
    job->run(job, piece);
    job->pieces_done |= 1U << piece;
    return job->pieces_done == (1U << PIECES) - 1;
}

/* Returns whether anything happened. */
static bool advance(struct device_queue *queue)
{
    struct job *job = queue->jobs;

    if (!job || (!has_faulted[queue->device] && !may_run(queue, job)))
        return false;
    has_faulted[queue->device] |= job->faults;
    if (job->idle_polls > 0) {
        job->idle_polls--;
    } else if (has_faulted[queue->device] ||
               (job->advance ? job->advance(job, &queue->seed)
                             : run_piece(job, (unsigned)rand_r(&queue->seed) % PIECES))) {
        queue->jobs = job->next;
        free_job(job);
    }
    return true;
}

static void sleep_unlocked(void)
{
    fake_unlock();
    nanosleep(&(struct timespec){.tv_nsec = TICK_NANOSECONDS}, NULL);
    fake_lock();
}

static void advance_or_sleep(void)
{
    bool advanced = false;

    for (struct device_queue *queue = queues; queue; queue = queue->next)
        advanced |= advance(queue);
    if (!advanced)
        sleep_unlocked();
}

void queue_drain(struct device_queue *queue)
{
    for (struct mark end = {queue, last_serial}; !mark_is_passed(end);)
        if (!advance(queue))
            sleep_unlocked();
}

void fake_drain(void)
{
    uint64_t serial = last_serial;

    for (struct device_queue *queue = queues; queue; queue = queue->next)
        while (!mark_is_passed((struct mark){queue, serial}))
            advance_or_sleep();
}

static int current_or_first(void)
{
    return tutti_fake_current() < 0 ? 0 : tutti_fake_current();
}

void fake_await_default_stream(void)
{
    struct device_queue own = {.device = current_or_first(), .kind = BLOCKING};

    for (uint64_t serial = last_serial; waits_implicitly(&own, serial);)
        sleep_unlocked();
}

void fake_await_connection(void)
{
    uint64_t serial = last_serial + 1;

    fake_await_default_stream();
    while (is_behind_a_wait(current_or_first(), serial))
        sleep_unlocked();
}

static void *poll_for_ever(void *unused)
{
    fake_lock();
    for (;;) {
        bool busy = false;

        sleep_unlocked();
        for (struct device_queue *queue = queues; queue; queue = queue->next) {
            int polls = rand_r(&queue->seed) % MOST_POLLS_PER_TICK;

            while (polls > 0 && advance(queue))
                polls--;
            busy |= queue->jobs != NULL;
        }
        if (!busy)
            fake_await(&submitted);
    }
    return unused;
}

void queues_run_freely(void)
{
    static bool started;
    pthread_t thread;

    if (!started && (pthread_create(&thread, NULL, poll_for_ever, NULL) || pthread_detach(thread)))
        fake_abort("cannot start a thread");
    started = true;
}

/* ---- Queues ---- */

tutti_status device_queue_status(struct device_queue *queue)
{
    if (!queue->failed)
        return TUTTI_OK;
    queue->failed = false;
    return fail(TUTTI_ERR_SYSTEM, "a job on GPU %d failed: a planted fault", queue->device);
}

tutti_status device_queue_check(const struct device_queue *queue)
{
    fake_lock();

    bool failed = has_faulted[queue->device];

    fake_unlock();
    return failed ? fail(TUTTI_ERR_SYSTEM, "a kernel on GPU %d faulted", queue->device) : TUTTI_OK;
}

tutti_status device_poll(struct device_queue *queue, bool *idle)
{
    fake_lock();
    advance(queue);
    *idle = !queue->jobs;
    queue->failed |= has_faulted[queue->device];
    fake_unlock();
    return *idle ? device_queue_status(queue) : TUTTI_OK;
}

struct device_queue *queue_add(int device)
{
    struct device_queue *queue = queues;

    while (queue && (!queue->destroyed || queue->jobs))
        queue = queue->next;
    if (!queue) {
        queue = fake_allocate_zeroed(sizeof *queue);
        queue->next = queues;
        queues = queue;
    }
    last_serial++;
    *queue = (struct device_queue){
        .next = queue->next, .id = last_serial, .device = device, .seed = (unsigned)last_serial};
    return queue;
}

bool queue_is_live(const struct device_queue *queue)
{
    const struct device_queue *known = queues;

    while (known && known != queue)
        known = known->next;
    return known && !known->destroyed;
}

tutti_status device_queue_create(int device, struct device_queue **queue)
{
    if (fake_enter(device) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    fake_lock();
    *queue = queue_add(device);
    fake_unlock();
    return TUTTI_OK;
}

void device_queue_destroy(struct device_queue *queue)
{
    if (!queue)
        return;
    fake_lock();
    queue_drain(queue);
    queue->destroyed = true;
    fake_unlock();
}
