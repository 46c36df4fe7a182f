/* The one life cycle of an operation, blocking or not: it starts, advances without ever waiting,
 * and is over with a status. One thread at a time advances it. */
#ifndef TUTTI_ENGINE_OPERATION_H
#define TUTTI_ENGINE_OPERATION_H

#include "alloc/holds.h"
#include "call/request.h"
#include "coll/node_coll.h"
#include "engine/engine_comm.h"
#include "engine/watch.h"
#include "p2p/transfer.h"

#include <math.h>

enum operation_state {
    OPERATION_NEW,
    OPERATION_RUNNING,
    OPERATION_SUSPENDED, /* it has met a mismatch, which its watch is looking into */
    OPERATION_FAILING,   /* it waits until nothing can write to its buffers */
    OPERATION_OVER
};

enum operation_path { BY_NODE_COLL, BY_PLAN, BY_TRANSFER, BY_NEIGHBORS };

struct bounce;

struct operation {
    tutti_comm *comm;
    enum operation_state state;
    enum operation_path path;
    tutti_status status;
    int spin_polls;       /* for its collective in the node */
    uint64_t sequence;    /* among the communicator's collectives, or among one pair's messages */
    unsigned char caller; /* the communicator's, when the call was made */
    uint64_t earlier_signature; /* the channel's, before this collective */
    double failure_seen;
    struct gpu_work *gpu;            /* NULL if it has nothing to do with a GPU */
    struct stream_call *stream_call; /* NULL without a stream */
    bool is_captured;
    char *error; /* the text of a failure that is not the communicator's */

    /* Called when it is over. It may describe another collective, which then runs in its place. */
    bool (*then)(struct operation *operation);
    void *context;

    struct watch watch;
    struct description description;
    struct bounce *bounce; /* or NULL; it is freed when the operation is over */
    union {
        struct node_coll coll;
        struct transfer transfer;
    };

    /* The rest is only for one that does not block. */
    struct request request;
    const struct type *types[2]; /* the request's, retained */
    bool described, startable;
    int collectives; /* that it runs, one after another */
    uint64_t number; /* the sequence number that the first will have */
    struct holds holds;
    struct chain *unordered_in;          /* without a stream: the chain that counts it, or NULL */
    struct join_flag *_Atomic join_flag; /* without a stream: where joined streams wait for it */
    atomic_bool submitted, done;
    atomic_int references;
    tutti_work *work; /* whose communicators its expiry aborts; NULL once it is done */
    void (*create)(struct operation *operation);        /* see record_creation(); or NULL */
    void (*on_completion)(struct operation *operation); /* or NULL */
    struct operation *next;
    struct scratch *memory;
};

static inline bool operation_is_exchange(const struct operation *operation)
{
    return collective_is_exchange(operation->description.call.collective);
}

static inline void operation_init(struct operation *operation, tutti_comm *comm)
{
    operation->comm = comm;
    operation->state = OPERATION_NEW;
    operation->status = TUTTI_OK;
    operation->spin_polls = 0;
    operation->caller = comm->caller;
    operation->bounce = NULL;
    operation->stream_call = NULL;
    operation->is_captured = false;
    operation->failure_seen = 0;
    operation->gpu = NULL;
    operation->error = NULL;
    operation->then = NULL;
    operation->work = NULL;
    operation->description.room = NULL;
    operation->watch = (struct watch){0};
}

/* The rare part of operation_describe(). */
tutti_status operation_finish_describing(struct operation *operation, tutti_status status);

/* For the last operation that was described, if it is refused after all. */
void operation_return_number(const struct operation *operation);

/* Checks the request against the communicator, which is ready. A send or receive gets its number.
 */
static inline tutti_status operation_describe(struct operation *operation,
                                              const struct request *request)
{
    const struct team *team = &operation->comm->team;
    tutti_status status = request_describe(request, team->rank, team->size, operation->caller != 0,
                                           &operation->description);

    if (likely(status == TUTTI_OK && !operation_is_exchange(operation)))
        return TUTTI_OK;
    return operation_finish_describing(operation, status);
}

/* The first returns NULL for a message whose chain has not been needed yet. The second makes that,
 * and returns NULL and sets the last error if there is no memory. */
struct chain *operation_chain(const struct operation *operation);
struct chain *operation_make_chain(const struct operation *operation);

/* Notes that the message which the chain's `call`th call made has started. */
void operation_note_started(struct chain *chain, uint64_t call);

struct p2p_key operation_exchange_key(const struct operation *operation, uint64_t sequence);

/* Whether a collective runs as one node collective, and not by a plan. All ranks find the same. */
static inline bool operation_runs_as_node_coll(const tutti_comm *comm, const struct call *call)
{
    const struct channel *channel = comm->channel;
    bool needs_plan = comm->team.nodes > 1 || comm->world->forced.of[call->collective] ||
                      !node_coll_fits(call->element_bytes, channel->size, channel->chunk);

    return likely(!needs_plan) || comm->team.size == 1;
}

/* True once it is over. */
bool operation_advance(struct operation *operation);

/* Changes whenever it gets somewhere. */
uint64_t operation_activity(const struct operation *operation);

/* Lists ranks that it is waiting for a message from or to, and returns how many. */
int operation_awaited(const struct operation *operation, int *ranks, int limit);

/* Collectives that do not block, and were made earlier, go first. */
static inline bool operation_advance_in_turn(struct operation *operation)
{
    return (likely(atomic_load_explicit(&engine_of(operation->comm)->queued,
                                        memory_order_acquire) == 0) ||
            operation_is_exchange(operation)) &&
           operation_advance(operation);
}

/* The rest of operation_block_for(), after a first attempt. */
bool operation_wait(struct operation *operation, double seconds);

/* Runs it on this thread until it is over, or for about `seconds`. True if it is over. */
static inline bool operation_block_for(struct operation *operation, double seconds)
{
    /* A call that has a core of its own sees a message sooner if it polls right where it needs it.
     */
    enum { SPIN_POLLS = 16 };

    operation->spin_polls =
        operation->comm->channel->node_rank->tuning.oversubscribed ? 0 : SPIN_POLLS;
    return operation_advance_in_turn(operation) || operation_wait(operation, seconds);
}

static inline void operation_block(struct operation *operation)
{
    operation_block_for(operation, INFINITY);
}

/* The status of one that is over; a failure also sets the last error. */
tutti_status operation_result(const struct operation *operation);

#endif
