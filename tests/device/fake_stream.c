/* The test-only device: streams, events and flags, and an application's kernels. */
#include "base/basics.h"
#include "base/error.h"
#include "fake_queue.h"

#include <stdlib.h>
#include <string.h>

/* CUDA's handles. */
enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };

/* How late a copy that has returned early starts. */
#define COPY_DELAY 200e-6

struct device_backlog {
    struct device_backlog *next;
    struct mark end;
};

struct device_event {
    int device;
    struct mark mark;
};

static size_t mismatches;

/* ---- Streams ---- */

static struct device_queue *legacy[MAX_DEVICES];

/* A default stream is that of `device`. NULL if there is no such stream. */
static struct device_queue *look_up(void *stream, int device)
{
    static _Thread_local struct device_queue *per_thread[MAX_DEVICES];

    queues_run_freely();
    if ((uintptr_t)stream > PER_THREAD_STREAM) {
        if (!queue_is_live(stream) && fake_has_fault(FAKE_CRASH_ON_DESTROYED))
            fake_abort("stream %p is used after it was destroyed", stream);
        return queue_is_live(stream) ? stream : NULL;
    }
    if (fake_enter(device) != TUTTI_OK)
        return NULL;

    struct device_queue **queue =
        (uintptr_t)stream == PER_THREAD_STREAM ? &per_thread[device] : &legacy[device];

    if (!*queue) {
        *queue = queue_add(device);
        (*queue)->of_application = true;
        (*queue)->kind = (uintptr_t)stream == PER_THREAD_STREAM ? BLOCKING : LEGACY;
    }
    return *queue;
}

static struct device_queue *queue_of(void *stream, int device)
{
    struct device_queue *queue = look_up(stream, device);

    if (!queue)
        fake_abort("%p is no stream, or was destroyed", stream);
    return queue;
}

static int current_or(int device)
{
    return tutti_fake_current() < 0 ? device : tutti_fake_current();
}

static tutti_status describe(tutti_stream stream, struct device_queue *copy)
{
    fake_lock();

    const struct device_queue *queue = look_up(stream, current_or(0));

    *copy = queue ? (struct device_queue){.id = queue->id,
                                          .device = queue->device,
                                          .capturing = queue->capturing}
                  : (struct device_queue){0};
    fake_unlock();
    return queue ? TUTTI_OK : fail(TUTTI_ERR_INVALID, "cannot use stream %p", (void *)stream);
}

tutti_status device_stream_examine(tutti_stream stream, int *device, bool *capturing)
{
    struct device_queue queue;
    tutti_status status = describe(stream, &queue);

    *device = queue.device;
    *capturing = queue.capturing;
    return status;
}

tutti_status device_stream_identify(tutti_stream stream, uint64_t *id)
{
    struct device_queue queue;
    tutti_status status = describe(stream, &queue);

    *id = queue.id;
    if (queue.capturing)
        return fail(TUTTI_ERR_UNSUPPORTED, "stream %p is capturing a graph", (void *)stream);
    return status;
}

tutti_stream device_queue_stream(struct device_queue *queue)
{
    return (tutti_stream)queue;
}

void device_queue_borrow(struct device_queue *queue, tutti_stream stream)
{
    fake_lock();
    queue->borrowed = stream == TUTTI_NO_STREAM ? NULL : queue_of(stream, queue->device);
    if (queue->borrowed && queue->borrowed->device != queue->device)
        fake_abort("a queue of GPU %d borrows a stream of another", queue->device);
    fake_unlock();
}

/* ---- Events ---- */

tutti_status device_event_create(int device, struct device_event **event)
{
    if (fake_enter(device) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    if (fake_has_fault(FAKE_FAIL_EVENTS))
        return fail(TUTTI_ERR_NO_MEMORY, "cannot make an event on GPU %d: a planted fault", device);
    *event = fake_allocate_zeroed(sizeof **event);
    (*event)->device = device;
    return TUTTI_OK;
}

void device_event_destroy(struct device_event *event)
{
    free(event);
}

tutti_status device_event_record(struct device_event *event, tutti_stream stream)
{
    struct job *job = job_begin(NULL, 0);
    struct device_queue *queue = queue_of(stream, event->device);

    if (queue->device != event->device)
        fake_abort("an event of GPU %d is recorded on GPU %d", event->device, queue->device);
    queue->capture_spoiled |= queue->capturing;

    struct mark mark = job_submit(queue, job);

    fake_lock();
    event->mark = mark;
    fake_unlock();
    return TUTTI_OK;
}

tutti_status device_event_query(struct device_event *event, bool *done)
{
    fake_lock();
    *done = mark_is_passed(event->mark);
    fake_unlock();
    return TUTTI_OK;
}

tutti_status device_stream_wait(tutti_stream stream, struct device_event *event)
{
    struct job *job = job_begin(NULL, 0);
    struct device_queue *queue = queue_of(stream, current_or(event->device));

    queue->capture_spoiled |= queue->capturing;
    job->after = event->mark;
    job_submit(queue, job);
    return TUTTI_OK;
}

static void note_backlog(int device, struct device_backlog **backlog)
{
    const struct device_queue *queue = legacy[device];

    if (!queue || !queue->jobs)
        return;

    struct device_backlog *entry = fake_allocate_zeroed(sizeof *entry);

    *entry = (struct device_backlog){*backlog, {queue, queue->last_job->serial}};
    *backlog = entry;
}

tutti_status device_backlog_add(int device, struct device_backlog **backlog)
{
    if (fake_enter(device) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    fake_lock();
    note_backlog(device, backlog);
    if (current_or(device) != device)
        note_backlog(current_or(device), backlog);
    fake_unlock();
    return TUTTI_OK;
}

static void drop_first(struct device_backlog **backlog)
{
    struct device_backlog *entry = *backlog;

    *backlog = entry->next;
    free(entry);
}

tutti_status device_backlog_poll(struct device_backlog **backlog)
{
    fake_lock();
    while (*backlog && mark_is_passed((*backlog)->end))
        drop_first(backlog);
    fake_unlock();
    return TUTTI_OK;
}

void device_backlog_drop(struct device_backlog **backlog)
{
    while (*backlog)
        drop_first(backlog);
}

/* ---- Flags and ranges ---- */

static void require_pinned(const device_flag *flag)
{
    if (!fake_is_pinned(flag, sizeof *flag))
        fake_abort("the flag at %p is not in pinned memory", (const void *)flag);
}

void device_signal(struct device_queue *queue, const struct device_signal *signals, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct job *job = job_begin(NULL, 0);

        queues_run_freely();
        require_pinned(signals[i].flag);
        job->signal = signals[i];
        job_submit(queue, job);
    }
}

void device_set_veto(struct device_queue *queue, const device_flag *veto)
{
    fake_lock();
    if (veto)
        require_pinned(veto);
    queue->veto = veto;
    fake_unlock();
}

static _Thread_local struct device_stores set_stores;

void device_set_stores(struct device_queue *queue, const struct device_stores *stores)
{
    (void)queue;
    if (stores->count < 1 || stores->count > DEVICE_MAX_RANKS || set_stores.count > 0)
        fake_abort("%zu stores are set, and %zu were already", stores->count, set_stores.count);
    set_stores = *stores;
}

bool fake_is_first_store(const void *pointer)
{
    return set_stores.count > 0 && pointer == set_stores.flags;
}

void device_end_stores(struct device_queue *queue)
{
    if (set_stores.count == 0)
        fake_abort("no stores are set");
    for (; set_stores.count > 0; set_stores.count--, set_stores.flags++)
        device_signal(queue, &(struct device_signal){set_stores.flags, set_stores.value, false}, 1);
}

static _Thread_local int open_ranges;
static _Thread_local const char *last_range;

void device_range_push(const char *name)
{
    if (!name)
        fake_abort("a range has no name");
    open_ranges++;
    last_range = name;
}

void device_range_pop(void)
{
    if (--open_ranges < 0)
        fake_abort("a range is popped that this thread never pushed");
}

/* ---- The application's side ---- */

const char *tutti_fake_take_range(void)
{
    const char *name = open_ranges == 0 && last_range ? last_range : "";

    last_range = NULL;
    return name;
}

void *tutti_fake_stream_create(int device, bool blocking)
{
    fake_lock();

    struct device_queue *queue = queue_add(device);

    queue->of_application = true;
    queue->kind = blocking ? BLOCKING : NON_BLOCKING;
    fake_unlock();
    return queue;
}

bool tutti_fake_stream_do(void *stream, enum fake_stream_action action)
{
    fake_lock();

    struct device_queue *queue = queue_of(stream, current_or(0));
    bool answer = action == FAKE_END_CAPTURE ? !queue->capture_spoiled : !queue->jobs;

    if (action == FAKE_SYNCHRONIZE)
        queue_drain(queue);
    if (action == FAKE_DESTROY)
        queue->destroyed = true;
    if (action == FAKE_BEGIN_CAPTURE || action == FAKE_END_CAPTURE) {
        queue->capturing = action == FAKE_BEGIN_CAPTURE;
        queue->capture_spoiled = false;
    }
    fake_unlock();
    return answer;
}

static void run_words(const struct job *job, size_t piece)
{
    const struct operand *operand = &job->operands[0];
    uint32_t *words = (uint32_t *)operand_data(operand);
    size_t count = operand->bytes / sizeof *words;

    for (size_t i = piece_start(count, piece); i < piece_start(count, piece + 1); i++) {
        uint32_t word = job->first + (uint32_t)i * job->step;

        if (operand->written)
            words[i] = word;
        else
            mismatches += words[i] != word;
    }
}

void tutti_fake_launch(void *stream, struct test_words words, bool fills, double delay)
{
    struct job *job = job_begin(words.count > 0 ? run_words : NULL, 1);
    struct device_queue *queue = queue_of(stream, current_or(0));

    if (words.count > 0)
        job_add_kernel_operand(queue, job, words.data, words.count * sizeof(uint32_t), fills);
    job->first = words.first;
    job->step = words.step;
    job->delay = delay;
    job_submit(queue, job);
}

void tutti_fake_launch_fault(void *stream, double delay)
{
    struct job *job = job_begin(NULL, 0);

    job->faults = true;
    job->delay = delay;
    job_submit(queue_of(stream, current_or(0)), job);
}

void tutti_fake_queue_copy(void *stream, void *to, const void *from, size_t bytes)
{
    fake_lock();

    struct device_queue *queue = queue_of(stream, current_or(0));

    fake_unlock();
    device_copy(queue, to, from, bytes);
}

/* The source is the second operand, or else the job's state. */
static void run_early_copy(const struct job *job, size_t piece)
{
    const struct operand *to = &job->operands[0];
    const char *from = job->state ? job->state : operand_data(to + 1);
    size_t start = piece_start(to->bytes, piece);

    memcpy(operand_data(to) + start, from + start, piece_size(to->bytes, piece));
}

void tutti_fake_copy_early(void *to, const void *from, size_t bytes)
{
    struct job *job = job_begin(run_early_copy, 2);

    job_add_operand(job, to, bytes, true);
    if (!job_add_operand(job, from, bytes, false))
        job->state = memcpy(fake_allocate_zeroed(bytes), from, bytes);
    job->delay = COPY_DELAY;
    job_submit(queue_of(NULL, current_or(0)), job);
}

void tutti_fake_set_early(void *to, int byte, size_t bytes)
{
    void *from = memset(fake_allocate_zeroed(bytes), byte, bytes);

    tutti_fake_copy_early(to, from, bytes);
    free(from);
}

size_t tutti_fake_take_mismatches(void)
{
    fake_lock();

    size_t count = mismatches;

    mismatches = 0;
    fake_unlock();
    return count;
}

void tutti_fake_synchronize(void)
{
    fake_lock();
    fake_drain();
    fake_unlock();
}
