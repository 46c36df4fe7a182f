/* The part of the device interface that queues work on streams. The conventions are device.h's.
 *
 * None of these waits for a stream, until about a thousand jobs are pending on it. But any of them
 * may wait for another thread that is in a call such as cudaFree(), which does. So a thread that a
 * stream waits for must call none. */
#ifndef TUTTI_DEVICE_DEVICE_STREAM_H
#define TUTTI_DEVICE_DEVICE_STREAM_H

#include "device/command.h"
#include "device/device.h"

#include <stdatomic.h>

struct stream_facts {
    int device;
    uint64_t id;      /* as from device_stream_identify(); 0 while it captures */
    uint64_t capture; /* tells captures apart; 0 if it is not capturing a graph */
};

/* A stream that cannot take work because of a capture is TUTTI_ERR_UNSUPPORTED: its own capture has
 * been invalidated, or it is the legacy stream and a blocking stream is capturing. */
tutti_status device_stream_examine(tutti_stream stream, struct stream_facts *facts);

/* Tells streams apart, though a destroyed one's handle comes back and NULL means many. One that
 * is capturing a graph is TUTTI_ERR_UNSUPPORTED. */
tutti_status device_stream_identify(tutti_stream stream, uint64_t *id);

/* NULL or cudaStreamLegacy: the one stream of a context that all threads share. */
static inline bool device_stream_is_legacy(tutti_stream stream)
{
    return (uintptr_t)stream <= 1;
}

/* The legacy stream, or cudaStreamPerThread. */
static inline bool device_stream_is_default(tutti_stream stream)
{
    return (uintptr_t)stream <= 2;
}

/* The stream has the highest priority, does not wait for the default one, and lives until exit. */
tutti_status device_stream_create(int device, tutti_stream *stream);

/* Whether all its jobs are done. Unlike an event or a flag, this costs a shared GPU no switch. */
tutti_status device_stream_poll(int device, tutti_stream stream, bool *idle);

/* A process's streams on a GPU share this many hardware queues. A job that has to wait for an
 * earlier one, or for a flag, holds up its whole queue. */
int device_connections(void);

/* Whether a launch returns only once its kernel has ended, as with CUDA_LAUNCH_BLOCKING=1. */
bool device_launches_block(void);

struct device_event;

tutti_status device_event_create(int device, struct device_event **event);
void device_event_destroy(struct device_event *event);
tutti_status device_event_query(struct device_event *event, bool *done);

/* ---- Jobs ---- */

/* A stream of a device. It remembers its first failure and then takes no job, so no step needs a
 * check. If the stream is capturing, each job becomes a node of its graph. */
struct device_queue {
    int device;
    tutti_stream stream;
    tutti_status status;
};

/* `launch` may be reused at once. device_prepare() has been called, though on a full GPU it may
 * have failed. It is then tried again. */
void device_launch(struct device_queue *queue, const struct launch *launch, unsigned blocks);

/* Copies within device memory, or on a copy engine between pinned and device memory. */
void device_copy(struct device_queue *queue, void *to, const void *from, size_t bytes);

void device_zero(struct device_queue *queue, void *start, size_t bytes);

/* Stores the value in a pinned flag, or waits until the flag has reached it, modulo 2^32. */
struct device_signal {
    device_flag *flag;
    uint32_t value;
    bool waits;
};

/* Queues stores and waits, in order, as one job that needs no kernel. A store makes the results of
 * all earlier jobs visible. A plain store by any process ends a wait. */
void device_signal(struct device_queue *queue, const struct device_signal *signals, size_t count);

/* The event of a record is the queue's device's, and that of a wait any device's. In a graph, both
 * act on the event itself at each launch of the graph, in the order of the host's calls. */
void device_record(struct device_queue *queue, struct device_event *event);
void device_wait(struct device_queue *queue, struct device_event *event);

/* ---- For a stream that is capturing ---- */

/* Has this thread's device_classify() also know the memory that the stream's graph allocates, until
 * it is called with TUTTI_NO_STREAM. */
void device_classify_for(tutti_stream stream);

typedef void *device_node;

/* The nodes that the stream's next job would follow. The list holds until that job. */
size_t device_capture_get(struct device_queue *queue, const device_node **nodes);

/* Adds to those nodes, or replaces them. A node that is replaced need not be joined. */
void device_capture_set(struct device_queue *queue, const device_node *nodes, size_t count,
                        bool adds);

/* Makes `node` follow `to` instead of `from`. A graph that allocates memory keeps both edges. */
void device_capture_move_edge(struct device_queue *queue, device_node node, device_node from,
                              device_node to);

/* Unless it fails, has `release` called once the graph and all its copies are destroyed and none is
 * running. That is on a thread of CUDA's, where no CUDA call may be made. */
void device_capture_keep(struct device_queue *queue, void (*release)(void *context), void *context);

/* ---- The default stream, and profilers ---- */

/* Work on legacy default streams that had not ended when it was noted. NULL stands for none. */
struct device_backlog;

/* Adds what is queued so far on the default stream of `device`, and on that of this thread's
 * current context. It blocks no stream, and invalidates no graph capture. */
tutti_status device_backlog_add(int device, struct device_backlog **backlog);

/* Removes the work that has ended. Any thread may call these two. */
tutti_status device_backlog_poll(struct device_backlog **backlog);
void device_backlog_drop(struct device_backlog **backlog);

/* A named range on this thread for profilers. It costs next to nothing without one. */
void device_range_push(const char *name);
void device_range_pop(void);

static inline bool flag_has_reached(const device_flag *flag, uint32_t value)
{
    return (int32_t)(atomic_load_explicit(flag, memory_order_acquire) - value) >= 0;
}

#endif
