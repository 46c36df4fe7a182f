/* The direct path of stream-ordered collectives in a node: one kernel, and no host in between.
 *
 * At its call each rank queues a store of `ready`, enters an offer in its log, and queues a wait
 * for `done`. The last to call also queues waits for every `ready`, the kernel, and stores of every
 * `done`. The engine follows with an ordinary stage, so numbers, mismatches, deadlines and abort
 * are as in any call. If it finds a rank that took another way, it runs the call that way too, and
 * stores `done` itself.
 */
#ifndef TUTTI_COLL_GPU_GPU_STREAM_H
#define TUTTI_COLL_GPU_GPU_STREAM_H

#include "coll/node_coll.h"
#include "device/signal_batch.h"
#include "shm/record.h"

/* A communicator has at most this many calls on the path before a group, and as many in it. Ranks
 * then agree on which calls take it, as they would not if their logs ran full. */
enum { GPU_STREAM_CALLS = 256 };

enum {
    VETO_KERNELS = 1,      /* in the first rank's flags: no kernel may start any more */
    VETO_QUEUE_IS_LOST = 2 /* this rank's queue will never store `written` */
};

/* A rank's flags for one communicator, in pinned shared memory. All but `veto` hold the number of
 * a call. */
struct stream_flags {
    alignas(CACHE_LINE) device_flag ready; /* its stream has reached the call */
    device_flag writing, written; /* `written` lags while its kernel may write to peers' buffers */
    device_flag veto;
    device_flag done[]; /* in the first rank's: one for each rank */
};

/* A communicator's state on this path. For the thread that makes its calls. */
struct board {
    struct channel *mirror; /* of the channel, for stages that run at call time */
    int device;             /* of the first call; another would have a queue of its own */
    uint64_t last_launch;   /* the call that this rank last launched, or 0 */
    atomic_int tickets;     /* taken and not yet returned */
    atomic_int entries;     /* in the log */
};

/* One rank's part in one call. */
struct ticket {
    struct channel *channel;
    struct board *board;
    uint64_t number;
    struct stream_flags *flags;
    device_flag *done;
    struct log_entry *entry;

    /* Set by the calling thread while the engine has the operation. */
    atomic_bool launches, chained;
    _Atomic tutti_status refusal; /* TUTTI_ERR_UNSUPPORTED, or a fault; it publishes `reason` */
    char *reason;

    /* The engine's: the phases that the stage would have had. */
    node_coll_phase *ordinary, *copying;
};

/* Whether this rank can take the path with call `number`. Unless their buffers differ in kind, all
 * ranks find the same. If so, `needs_staging` tells which sides peers cannot reach as they are. */
bool gpu_stream_admits(struct board *board, struct channel *channel, const struct call *call,
                       uint64_t number, int device, bool needs_staging[2]);

/* Whether a further call should wait for room in the log. */
bool gpu_stream_is_oversubscribed(const struct board *board);

/* Writes the offer for a call whose buffers peers can reach. `after` is 0, or an earlier call that
 * need not be over when this one is ready. False if the call has to go another way. */
bool gpu_stream_take_ticket(struct ticket *ticket, struct board *board, struct channel *channel,
                            const struct call *call, uint64_t number, uint64_t after);

/* Gives peers a moment to call first, if this rank should launch again. */
void gpu_stream_linger(const struct ticket *ticket);

/* Shows the offer to peers. The store of `ready` is queued, or about to be. */
void gpu_stream_publish(struct ticket *ticket);

/* If this rank is the last to call, queues the whole collective and returns true. */
bool gpu_stream_launch(struct ticket *ticket, const struct call *call, int device,
                       struct signal_batch *batch);

/* After a job could not be queued: sees to it that no error waits for this rank's kernel for ever.
 */
void gpu_stream_end_claim(const struct ticket *ticket, struct signal_batch *batch);

/* Makes a stage that has just started follow the ticket. */
void gpu_stream_follow(struct node_coll *coll, struct ticket *ticket);

/* After a failure: forbids further kernels. Returns a live rank whose kernel may still write, or
 * -1. */
int gpu_stream_stop(const struct ticket *ticket);

/* Once the stage is over, or stopped: takes the offer back. */
void gpu_stream_withdraw(struct ticket *ticket);

/* Once stopped: ends this rank's waits for its peers. A late store may undo that, so it is repeated
 * until the queue has drained. */
void gpu_stream_drain(const struct ticket *ticket);

/* Once the queue has passed all that was queued for the ticket. */
void gpu_stream_return_ticket(struct ticket *ticket);

void gpu_stream_close(struct board *board);

/* Flags only rise, modulo 2^32. */
static inline bool flag_has_reached(const device_flag *flag, uint32_t value)
{
    return (int32_t)(atomic_load(flag) - value) >= 0;
}

static inline void flag_raise(device_flag *flag, uint32_t value)
{
    if (!flag_has_reached(flag, value))
        atomic_store(flag, value);
}

#endif
