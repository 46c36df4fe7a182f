/* The test-only device: streams, events, the default stream's backlog, and profilers' ranges. */
#include "base/error.h"
#include "fake_queue.h"

#include <stdlib.h>

struct device_backlog {
    struct device_backlog *next;
    struct job *end;
    int device;
};

struct stream *fake_streams;

/* ---- Streams ---- */

static struct stream *add_stream(int device, enum stream_kind kind, uint64_t thread)
{
    static uint64_t last_id;
    struct stream *stream = fake_streams;

    while (stream && (!stream->destroyed || !job_has_ended(stream->last) || stream->capture))
        stream = stream->next;
    if (!stream) {
        stream = fake_allocate_zeroed(sizeof *stream);
        stream->next = fake_streams;
        fake_streams = stream;
    }
    job_keep(&stream->last, NULL);
    *stream = (struct stream){stream->next, ++last_id, device, kind, .thread = thread};
    TAILQ_INIT(&stream->holders);
    return stream;
}

static struct stream *default_stream(int device, bool is_legacy)
{
    static uint64_t threads;
    static _Thread_local uint64_t thread;

    if (thread == 0)
        thread = ++threads;
    for (struct stream *stream = fake_streams; stream; stream = stream->next)
        if (stream->device == device &&
            (is_legacy ? stream->kind == LEGACY : stream->thread == thread))
            return stream;
    return add_stream(device, is_legacy ? LEGACY : BLOCKING, is_legacy ? 0 : thread);
}

/* NULL if there is no such stream. */
static struct stream *look_up(void *handle, int device)
{
    struct stream *stream = fake_streams;

    if (device_stream_is_default(handle))
        return default_stream(device, device_stream_is_legacy(handle));
    while (stream && (stream != handle || stream->destroyed))
        stream = stream->next;
    if (!stream && fake_has_fault(FAKE_CRASH_ON_DESTROYED))
        fake_abort("stream %p is used after it was destroyed", handle);
    return stream;
}

struct stream *stream_of(void *handle, int device)
{
    struct stream *stream = look_up(handle, device);

    if (!stream)
        fake_abort("%p is no stream, or was destroyed", handle);
    return stream;
}

void fake_drop_streams(int device)
{
    for (struct stream *stream = fake_streams; stream; stream = stream->next)
        stream->destroyed |= stream->device == device;
}

/* A legacy stream and the blocking streams of its context wait for one another's earlier jobs. */
static bool waits_implicitly(const struct stream *stream, const struct stream *other)
{
    return other->device == stream->device && other->kind != stream->kind &&
           other->kind != NON_BLOCKING && stream->kind != NON_BLOCKING;
}

tutti_status stream_submit(struct stream *stream, const struct work *work)
{
    if (capture_forbids(stream))
        return capture_conflict(stream);
    if (stream->capture) {
        capture_add(stream, work);
        return TUTTI_OK;
    }

    struct job *job = job_create(stream, work);

    for (struct stream *other = fake_streams; other; other = other->next)
        if (other == stream || waits_implicitly(stream, other))
            job_follow(job, other->last);
    job_queue(job);
    job_keep(&stream->last, job);
    if (device_launches_block() && (work->run || work->blocks > 0))
        job_await(job);
    return TUTTI_OK;
}

tutti_status device_stream_examine(tutti_stream stream, struct stream_facts *facts)
{
    fake_lock();

    const struct stream *found = look_up(stream, fake_current_device());
    bool is_forbidden = found && capture_forbids(found);

    if (found)
        *facts =
            (struct stream_facts){found->device, found->capture ? 0 : found->id, capture_id(found)};
    fake_unlock();
    if (!found)
        return fail(TUTTI_ERR_INVALID, "cannot use stream %p", (void *)stream);

    tutti_status status = fake_enter(facts->device);

    if (is_forbidden)
        return fail(TUTTI_ERR_UNSUPPORTED,
                    "stream %p takes no work now, because of a CUDA graph that is being captured",
                    (void *)stream);
    return status;
}

tutti_status device_stream_identify(tutti_stream stream, uint64_t *id)
{
    struct stream_facts facts = {0};
    tutti_status status = device_stream_examine(stream, &facts);

    *id = facts.id;
    if (status == TUTTI_OK && facts.capture != 0)
        return fail(TUTTI_ERR_UNSUPPORTED, "stream %p is capturing a CUDA graph", (void *)stream);
    return status;
}

static void *create_stream(int device, enum stream_kind kind)
{
    fake_lock();

    struct stream *stream = add_stream(device, kind, 0);

    fake_unlock();
    return stream;
}

tutti_status device_stream_create(int device, tutti_stream *stream)
{
    tutti_status status = fake_need_room(device, "make a stream");

    if (status == TUTTI_OK)
        *stream = create_stream(device, NON_BLOCKING);
    return status;
}

/* A job that a fault has ended does not count as done. */
static tutti_status check_unfaulted(int device)
{
    return fake_has_faulted(device) ? fake_enter(device) : TUTTI_OK;
}

tutti_status device_stream_poll(int device, tutti_stream stream, bool *idle)
{
    struct device_queue queue = {device, stream, TUTTI_OK};
    const struct stream *found = queue_enter(&queue);

    if (!found)
        return queue.status;
    *idle = job_has_ended(found->last);
    queue.status = capture_conflict(found);
    fake_unlock();
    return queue.status == TUTTI_OK ? check_unfaulted(device) : queue.status;
}

/* As in CUDA, this invalidates the context's captures. */
tutti_status device_synchronize(int device)
{
    tutti_status status = fake_enter(device);

    fake_lock();
    for (const struct stream *stream = fake_streams; stream; stream = stream->next)
        if (stream->device == device && stream->capture)
            status = capture_conflict(stream);
    if (status == TUTTI_OK)
        fake_drain(device);
    fake_unlock();
    return status == TUTTI_OK ? check_unfaulted(device) : status;
}

/* ---- Events ---- */

tutti_status device_event_create(int device, struct device_event **event)
{
    tutti_status status = fake_enter(device);

    *event = NULL;
    if (status != TUTTI_OK)
        return status;
    if (fake_has_fault(FAKE_FAIL_EVENTS))
        return fail(TUTTI_ERR_NO_MEMORY, "cannot make an event on GPU %d: a planted fault",
                    device_gpu(device));
    *event = fake_allocate_zeroed(sizeof **event);
    **event = (struct device_event){.device = device, .references = 1};
    return TUTTI_OK;
}

void event_release(struct device_event *event)
{
    if (--event->references > 0)
        return;
    job_keep(&event->record, NULL);
    free(event);
}

void device_event_destroy(struct device_event *event)
{
    if (!event)
        return;
    fake_await_driver();
    fake_lock();
    event->destroyed = true;
    event_release(event);
    fake_unlock();
}

static tutti_status query(int device, struct job *const *job, bool *done)
{
    tutti_status status = fake_enter(device);

    if (status != TUTTI_OK)
        return status;
    fake_lock();
    *done = job_has_ended(*job);
    fake_unlock();
    return check_unfaulted(device);
}

tutti_status device_event_query(struct device_event *event, bool *done)
{
    return query(event->device, &event->record, done);
}

/* ---- The default stream's backlog ---- */

static void note_backlog(int device, struct device_backlog **backlog)
{
    struct job *last = stream_of(NULL, device)->last;

    if (job_has_ended(last))
        return;

    struct device_backlog *entry = fake_allocate_zeroed(sizeof *entry);

    *entry = (struct device_backlog){*backlog, NULL, device};
    job_keep(&entry->end, last);
    *backlog = entry;
}

tutti_status device_backlog_add(int device, struct device_backlog **backlog)
{
    tutti_status status = fake_enter(device);

    if (status != TUTTI_OK)
        return status;
    fake_lock();
    note_backlog(device, backlog);
    if (tutti_fake_current() >= 0 && fake_current_device() != device)
        note_backlog(fake_current_device(), backlog);
    fake_unlock();
    return TUTTI_OK;
}

static void drop_first(struct device_backlog **backlog)
{
    struct device_backlog *entry = *backlog;

    fake_await_driver();
    fake_lock();
    job_keep(&entry->end, NULL);
    fake_unlock();
    *backlog = entry->next;
    free(entry);
}

tutti_status device_backlog_poll(struct device_backlog **backlog)
{
    for (; *backlog; drop_first(backlog)) {
        bool done = false;
        tutti_status status = query((*backlog)->device, &(*backlog)->end, &done);

        if (status != TUTTI_OK || !done)
            return status;
    }
    return TUTTI_OK;
}

void device_backlog_drop(struct device_backlog **backlog)
{
    while (*backlog)
        drop_first(backlog);
}

/* ---- Ranges ---- */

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

void *tutti_fake_stream_create(bool blocking)
{
    return create_stream(fake_current_device(), blocking ? BLOCKING : NON_BLOCKING);
}

bool tutti_fake_stream_do(void *handle, enum fake_stream_action action)
{
    fake_lock();

    struct stream *stream = stream_of(handle, fake_current_device());
    bool is_idle = job_has_ended(stream->last);

    if (action == FAKE_DESTROY)
        stream->destroyed = true;
    else if (capture_conflict(stream) != TUTTI_OK)
        fake_abort("%s", error_text());
    if (action == FAKE_SYNCHRONIZE)
        job_await(stream->last);
    fake_unlock();
    return is_idle;
}

void tutti_fake_synchronize(void)
{
    fake_lock();
    fake_drain(EVERY_DEVICE);
    fake_unlock();
}
