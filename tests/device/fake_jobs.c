/* The test-only device: the jobs of the device interface, and a program's kernels and copies. */
#include "base/error.h"
#include "fake_queue.h"

#include <string.h>

/* How late a copy that has returned early starts. */
#define COPY_DELAY 200e-6

static size_t mismatches;
static struct refusals {
    int to_spare, to_refuse, made;
} refusals;

/* ---- Running ---- */

static struct operand operand_of(const void *pointer, size_t bytes)
{
    const struct region *region = fake_region(pointer, bytes);

    return (struct operand){pointer, bytes, region ? region->id : 0};
}

/* It looks the region up again, since that may have been freed while the job waited. */
static char *data_of(struct operand operand)
{
    if (operand_of(operand.pointer, operand.bytes).id != operand.id)
        fake_abort("%p was freed while a job used it", (const void *)operand.pointer);
    return tutti_fake_host_address(operand.pointer);
}

#define FOR_PIECE(i, total, piece)                                                                 \
    for (size_t i = (total) * (piece) / PIECES, end = (total) * ((piece) + 1) / PIECES; i < end;   \
         i++)

static void run_copy(const struct job *job, size_t piece)
{
    const struct work *work = &job->work;
    const char *from = work->data ? work->data : data_of(work->from);
    char *to = data_of(work->to);
    size_t start = work->to.bytes * piece / PIECES;

    memcpy(to + start, from + start, work->to.bytes * (piece + 1) / PIECES - start);
    if (fake_is_corrupt(job->device, fake_region(work->from.pointer, work->from.bytes)))
        FOR_PIECE(i, work->to.bytes, piece) to[i] = (char)~to[i];
}

static void run_set(const struct job *job, size_t piece)
{
    size_t bytes = job->work.to.bytes, start = bytes * piece / PIECES;

    memset(data_of(job->work.to) + start, (int)job->work.first,
           bytes * (piece + 1) / PIECES - start);
}

#define DEFINE_WORDS_KERNEL(name, statement)                                                       \
    static void name(const struct job *job, size_t piece)                                          \
    {                                                                                              \
        uint32_t *words = (uint32_t *)data_of(job->work.to);                                       \
        FOR_PIECE(i, job->work.to.bytes / sizeof *words, piece)                                    \
        {                                                                                          \
            uint32_t word = job->work.first + (uint32_t)i * job->work.step;                        \
            statement;                                                                             \
        }                                                                                          \
    }
DEFINE_WORDS_KERNEL(run_fill, words[i] = word)
DEFINE_WORDS_KERNEL(run_check, mismatches += words[i] != word)
DEFINE_WORDS_KERNEL(run_add, words[i] += word)

static struct work copy_of(void *to, const void *from, size_t bytes)
{
    if ((uintptr_t)to < (uintptr_t)from + bytes && (uintptr_t)from < (uintptr_t)to + bytes)
        fake_abort("%zu bytes at %p overlap those at %p", bytes, to, from);
    return (struct work){run_copy, .to = operand_of(to, bytes), .from = operand_of(from, bytes)};
}

/* ---- The library's side ---- */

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

struct stream *queue_enter(struct device_queue *queue)
{
    if (queue->status != TUTTI_OK || (queue->status = fake_enter(queue->device)) != TUTTI_OK)
        return NULL;
    fake_lock();

    struct stream *stream = stream_of(queue->stream, queue->device);

    if (stream->device != queue->device)
        fake_abort("a queue of device %d has a stream of device %d", queue->device, stream->device);
    return stream;
}

/* It gives the lock back. Events are never refused. */
static void submit(struct device_queue *queue, struct stream *stream, struct work work)
{
    if (!work.records && !work.awaits && is_refused())
        queue->status = fail(TUTTI_ERR_SYSTEM, "a job on GPU %d failed: a planted fault",
                             device_gpu(queue->device));
    else
        queue->status = stream_submit(stream, &work);
    fake_unlock();
}

void device_launch(struct device_queue *queue, const struct launch *launch, unsigned blocks)
{
    struct stream *stream = queue_enter(queue);

    if (!stream)
        return;
    if (blocks == 0 || !fake_is_prepared(queue->device))
        fake_abort("a launch has no blocks, or device %d is not prepared", queue->device);
    submit(queue, stream,
           (struct work){.blocks = blocks, .data = launch, .data_bytes = sizeof *launch});
}

void device_copy(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
    struct stream *stream = bytes > 0 ? queue_enter(queue) : NULL;

    if (!stream)
        return;

    struct work work = copy_of(to, from, bytes);

    if (work.to.id == 0)
        fake_pinned_range(to, bytes);
    if (work.from.id == 0)
        fake_pinned_range(from, bytes);
    submit(queue, stream, work);
}

void device_zero(struct device_queue *queue, void *start, size_t bytes)
{
    struct stream *stream = bytes > 0 ? queue_enter(queue) : NULL;

    if (!stream)
        return;
    fake_reach(queue->device, start, bytes);
    submit(queue, stream, (struct work){run_set, .to = operand_of(start, bytes)});
}

void device_signal(struct device_queue *queue, const struct device_signal *signals, size_t count)
{
    struct stream *stream = count > 0 ? queue_enter(queue) : NULL;

    if (!stream)
        return;
    for (size_t i = 0; i < count; i++)
        fake_pinned_range(signals[i].flag, sizeof *signals[i].flag);
    submit(queue, stream,
           (struct work){.signals = count, .data = signals, .data_bytes = count * sizeof *signals});
}

void device_record(struct device_queue *queue, struct device_event *event)
{
    struct stream *stream = queue_enter(queue);

    if (!stream)
        return;
    if (event->device != queue->device)
        fake_abort("an event of device %d is recorded on device %d", event->device, queue->device);
    submit(queue, stream, (struct work){.records = event});
}

void device_wait(struct device_queue *queue, struct device_event *event)
{
    struct stream *stream = queue_enter(queue);

    if (!stream)
        return;
    if (!device_is_alive(event->device))
        fake_abort("a stream waits for an event of a destroyed context");
    submit(queue, stream, (struct work){.awaits = event});
}

/* ---- The application's side ---- */

/* It gives the lock back. */
static void submit_own(void *stream, struct work work)
{
    if (stream_submit(stream_of(stream, fake_current_device()), &work) != TUTTI_OK)
        fake_abort("%s", error_text());
    fake_unlock();
}

void tutti_fake_launch(void *stream, enum fake_kernel kernel, struct test_words words, double delay)
{
    struct work work = {.first = words.first, .step = words.step, .delay = delay};

    fake_lock();
    work.faults = kernel == FAKE_FAULT;
    if (words.count > 0) {
        work.run = kernel == FAKE_FILL ? run_fill : kernel == FAKE_ADD ? run_add : run_check;
        work.to = operand_of(words.data, words.count * sizeof(uint32_t));
        fake_reach(stream_of(stream, fake_current_device())->device, words.data, work.to.bytes);
    }
    submit_own(stream, work);
}

void tutti_fake_queue_copy(void *stream, void *to, const void *from, size_t bytes)
{
    if (bytes == 0)
        return;
    fake_lock();
    submit_own(stream, copy_of(to, from, bytes));
}

void tutti_fake_copy_early(void *to, const void *from, size_t bytes)
{
    fake_lock();

    struct work work = copy_of(to, from, bytes);

    work.delay = COPY_DELAY;
    work.data = work.from.id == 0 ? from : NULL;
    work.data_bytes = bytes;
    submit_own(NULL, work);
}

void tutti_fake_set_early(void *to, int byte, size_t bytes)
{
    fake_lock();
    submit_own(NULL, (struct work){run_set, .to = operand_of(to, bytes), .first = (uint32_t)byte,
                                   .delay = COPY_DELAY});
}

size_t tutti_fake_take_mismatches(void)
{
    fake_lock();

    size_t count = mismatches;

    mismatches = 0;
    fake_unlock();
    return count;
}
