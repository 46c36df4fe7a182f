/* The way by which one operation's commands and copies reach its GPU. They start and are polled,
 * and no function here waits for the GPU.
 *
 * An operation without a stream launches each command on a stream of Tutti's. One on a stream posts
 * them to its proxy. Or it has just one command, which was launched by its call. */
#ifndef TUTTI_CALL_COMMAND_QUEUE_H
#define TUTTI_CALL_COMMAND_QUEUE_H

#include "call/call.h"
#include "device/proxy.h"

/* A copy between two views of one size, of which at most one is on the host. It is zeroed but for
 * the fields up to `scales`, and stays where it is until it is done or its queue has drained. */
struct gpu_copy {
    struct view to, from;
    const struct reducer *converter; /* or NULL; the host's side is one run in its partial form */
    int divisor;                     /* of an average that is converted on its way to the GPU */
    bool scales;                     /* it reads the input of a scaled sum */
    size_t started, finished;        /* bytes on the GPU */
};

struct queued_command {
    struct gpu_copy *copy; /* or NULL */
    char *bounce;          /* or NULL */
    size_t offset, bytes;
    uint32_t number; /* in the proxy */
};

enum { QUEUED_COMMANDS = 4 };

struct command_queue {
    int device;
    struct device_facts facts;
    const struct reducer *reducer; /* the call's, or NULL */
    struct proxy *proxy;           /* or NULL */
    struct pooled_stream *stream;  /* without a proxy, once it is needed */
    bool uses_default_stream;      /* if the GPU has no room for `stream` */
    bool is_launched;              /* its one command is on the program's stream */
    bool has_started;              /* the stream has reached it, as far as the engine has seen */
    atomic_bool is_lost;           /* its GPU will do no more work */
    struct command_status *status; /* of its commands among ranks */
    uint32_t value;                /* of the last of those */
    unsigned first, end;
    struct queued_command queued[QUEUED_COMMANDS];

    /* In pinned memory: room for the lists of one command, and the call's layouts. Kernels find the
     * latter at `layouts_for_kernels`, which is a copy on the GPU if the owner has made one. */
    struct gpu_peer *peers;
    struct gpu_side *sides;
    char *layouts, *layouts_for_kernels;
    size_t layout_bytes, pinned_bytes;

    struct command_queue *other; /* for an output on another GPU, or NULL */
    struct scratch *memory;
};

/* The queue's commands have at most `ranks` ranks. Returns NULL and sets `status` on failure. */
struct command_queue *command_queue_create(const struct call *call, int device, int ranks,
                                           tutti_status *status);

/* The queue must have drained. Accepts NULL. */
void command_queue_destroy(struct command_queue *queue);

/* The queue's own stream, for an operation without one. */
struct device_queue command_queue_stream(struct command_queue *queue);

/* Counts a job that was queued there, so that the queue is not idle before that is done. */
void command_queue_mark(struct command_queue *queue);

struct gpu_side command_queue_side(const struct command_queue *queue, const struct view *view);
void command_queue_set_scale(const struct command_queue *queue, struct command *command);

/* Starts a command that has a status, and sets `started` unless the caller must try again. With
 * IS_PHASED it is over once command_queue_is_idle(). Any other, and the last phase, tell by that
 * status. */
tutti_status command_queue_start(struct command_queue *queue, const struct command *command,
                                 unsigned blocks, bool *started);

/* Starts as much of the copy as there is room for. */
tutti_status gpu_copy_advance(struct gpu_copy *copy, struct command_queue *queue);

static inline size_t gpu_copy_bytes(const struct gpu_copy *copy)
{
    return copy->to.device != HOST ? copy->to.bytes : copy->from.bytes;
}

static inline bool gpu_copy_is_done(const struct gpu_copy *copy)
{
    return copy->finished == gpu_copy_bytes(copy);
}

/* Completes the copies that the GPU has done. */
tutti_status command_queue_poll(struct command_queue *queue);

static inline bool command_queue_is_idle(const struct command_queue *queue)
{
    return queue->first == queue->end;
}

/* Gives up all copies. Returns true once the GPU does none of them any more. */
bool command_queue_drain(struct command_queue *queue);

/* The bytes that kernels of this process have written into layouts, or for a proxy. */
uint64_t command_queue_unpacked_bytes(void);

#endif
