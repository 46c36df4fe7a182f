/* The part of the device interface that orders work on streams. The conventions are device.h's.
 * None of these waits for a stream, and none fails to return while a stream is blocked. Nor do
 * device.h's jobs on device and pinned memory, until about a thousand are pending. But destroying a
 * queue waits for it, and freeing, unpinning and closing a mapping may wait for every stream. */
#ifndef TUTTI_DEVICE_DEVICE_STREAM_H
#define TUTTI_DEVICE_DEVICE_STREAM_H

#include "device/device.h"

#include <stdatomic.h>

/* Gives the stream's device, and whether it is capturing a graph. */
tutti_status device_stream_examine(tutti_stream stream, int *device, bool *capturing);

/* Gives an ID that is unique to the stream. Its handle is not: CUDA reuses handles, and NULL names
 * many streams. Returns TUTTI_ERR_UNSUPPORTED for a stream that is capturing a graph. */
tutti_status device_stream_identify(tutti_stream stream, uint64_t *id);

/* NULL or cudaStreamLegacy: the one stream of a GPU that all threads share. */
static inline bool device_stream_is_legacy(tutti_stream stream)
{
    return (uintptr_t)stream <= 1;
}

/* The legacy stream, or cudaStreamPerThread. */
static inline bool device_stream_is_default(tutti_stream stream)
{
    return (uintptr_t)stream <= 2;
}

/* Returns the queue as a stream, for events and for the allocator. */
tutti_stream device_queue_stream(struct device_queue *queue);

/* Puts the queue's next jobs on a stream of its device, until TUTTI_NO_STREAM ends that. The caller
 * orders them against the queue's other jobs, with which they share state. */
void device_queue_borrow(struct device_queue *queue, tutti_stream stream);

/* A process's streams on a GPU share this many connections (CUDA's hardware queues), and a wait
 * blocks its whole connection. */
int device_connections(void);

/* Whether nothing that is queued after a wait, on any stream, runs until that wait has ended. */
static inline bool device_is_serial(void)
{
    return device_connections() == 1;
}

/* Whether one call can block every connection: one with Tutti's stream, and one with a stream that
 * has joined it. */
static inline bool device_has_few_connections(void)
{
    return device_connections() <= 2;
}

struct device_event;
tutti_status device_event_create(int device, struct device_event **event);
void device_event_destroy(struct device_event *event);
tutti_status device_event_record(struct device_event *event, tutti_stream stream);
tutti_status device_event_query(struct device_event *event, bool *done);

/* Later work on `stream` waits for the event's last record. */
tutti_status device_stream_wait(tutti_stream stream, struct device_event *event);

/* Work on legacy default streams that had not ended when it was noted. NULL stands for none. */
struct device_backlog;

/* Adds what is queued so far on the default stream of `device`, and on that of this thread's
 * current context. It blocks no stream, and invalidates no graph capture. */
tutti_status device_backlog_add(int device, struct device_backlog **backlog);

/* Removes the work that has ended. Any thread may call these two. */
tutti_status device_backlog_poll(struct device_backlog **backlog);
void device_backlog_drop(struct device_backlog **backlog);

/* A flag is in host memory that this process has pinned. Flags only rise, modulo 2^32. */
typedef _Atomic uint32_t device_flag;

struct device_signal {
    device_flag *flag;
    uint32_t value;
    bool waits; /* until the flag has reached the value; otherwise it stores the value */
};

/* Queues stores and waits, in order, as one job that needs no kernel and no context switch. A store
 * makes the results of all earlier jobs visible. A plain store by any process ends a wait. */
void device_signal(struct device_queue *queue, const struct device_signal *signals, size_t count);

/* Reductions, moves, packs and unpacks that are queued from now on look at `veto` when they run,
 * after the stores before them, and write nothing if it is not zero. NULL ends that. The veto
 * need not stop device_copy(), nor a dense unpack from pageable memory. */
void device_set_veto(struct device_queue *queue, const device_flag *veto);

/* Of one value, in 1 to DEVICE_MAX_RANKS adjacent flags. */
struct device_stores {
    device_flag *flags;
    size_t count;
    uint32_t value;
};

/* One call of device_reduce(), device_move() or device_move_layouts() may lie between these. The
 * stores follow its jobs, vetoed or not, unless one could not be queued. Where its last kernel can
 * make them, each is microseconds sooner than by device_signal(). */
void device_set_stores(struct device_queue *queue, const struct device_stores *stores);
void device_end_stores(struct device_queue *queue);

/* The first failure to queue a job since the last call, without looking at the jobs themselves. */
tutti_status device_queue_status(struct device_queue *queue);

/* Fails once a fault has ended the work of the queue's GPU. Any thread may call it at any time. */
tutti_status device_queue_check(const struct device_queue *queue);

/* A named range on this thread for profilers. It costs next to nothing without one. */
void device_range_push(const char *name);
void device_range_pop(void);

#endif
