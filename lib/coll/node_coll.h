/* Runs one collective among the ranks of a node, either as a whole call or as a step of a plan. A
 * node collective is a state machine of phases. A phase returns false when it has to wait or has
 * set `status`, and one that has to wait is called again later. */
#ifndef TUTTI_COLL_NODE_COLL_H
#define TUTTI_COLL_NODE_COLL_H

#include "call/call.h"
#include "device/scratch.h"
#include "shm/channel.h"

struct node_coll;
struct fragment;
struct gpu_coll;
typedef bool node_coll_phase(struct node_coll *coll);

/* How peers read this rank's input. */
enum exposure { STAGED, SINGLE_COPY, ZERO_COPY };

struct node_coll {
    struct channel *channel;
    const struct call *call;
    node_coll_phase *phase;
    node_coll_phase *copying; /* the path that works for any buffers, and needs no agreement */
    tutti_status status;
    const char *path;
    enum message_kind rendezvous; /* MESSAGE_DATA for none */
    enum exposure exposure;
    bool by_kernel;       /* GPU kernels have done it, and have compared their calls themselves */
    bool first_posted;    /* this rank has posted in the first round */
    bool only_root_reads; /* no other rank looks at this rank's messages */
    bool exposed;         /* peers may be reading its buffers directly */
    bool bypass;          /* the output is too large to stay in the cache */
    int spin_polls;       /* extra polls for a message before a phase returns */
    size_t message_bytes; /* the most that this rank posts at once */
    size_t width;         /* the bytes of a block that one round carries */
    size_t rounds, posted, read;
    size_t own_copied; /* bytes of the block that this rank sends itself */
    size_t
        head;   /* bytes of each block that an exposing root stages; readers get it from the root */
    int source; /* in a loop over peers that may have to wait: how many are done */
    size_t got; /* likewise, the bytes done of a block that is read in pieces */
    struct fragment *incoming, *outgoing; /* replace a single copy that the system refused */
    struct scratch *scratch;
    struct scratch *pieces; /* what a reduction has got from exposed inputs */
    struct gpu_coll *gpu;
};

/* Returns whether a node collective can divide a reduction of such elements into messages. */
static inline bool node_coll_fits(size_t element_bytes, int ranks, size_t chunk)
{
    return element_bytes <= CACHE_LINE || element_bytes <= chunk / (size_t)ranks;
}

/* For a small call in which this rank only sends, returns whether there is room for its message,
 * now or after a short spin. */
bool node_coll_can_post(struct channel *channel, const struct call *call);

/* `call` uses local ranks, and must outlive the node collective. */
void node_coll_start(struct node_coll *coll, struct channel *channel, const struct call *call);

/* Sends peers the parts of this rank's exposed buffers that the system did not let them read. */
void node_coll_supply(struct node_coll *coll);

static inline bool node_coll_advance(struct node_coll *coll)
{
    if (coll->phase(coll))
        return true;
    if (unlikely(coll->exposed))
        node_coll_supply(coll);
    return false;
}

/* Abandons an unfinished collective on a failed channel. Returns false while a peer's kernel may
 * still write to this rank's buffers. */
bool node_coll_abandon(struct node_coll *coll);

/* ---- For the algorithms in coll/host and coll/gpu ---- */

/* Each sets `copying`, `message_bytes` and `rounds`, and may set `exposure`. */
void prepare_move(struct node_coll *coll);
void prepare_reduction(struct node_coll *coll);
void prepare_tree(struct node_coll *coll);

/* The phase of a collective that could not start. */
node_coll_phase node_coll_stay_failed;

static inline bool node_coll_enter(struct node_coll *coll, node_coll_phase *phase)
{
    coll->phase = phase;
    return phase(coll);
}

/* Records `status` if it is a failure, and returns true if it is not. */
static inline bool node_coll_check(struct node_coll *coll, tutti_status status)
{
    if (unlikely(status != TUTTI_OK))
        coll->status = status;
    return status == TUTTI_OK;
}

/* Here and below, rounds are counted from the first round of this collective. */
static inline char *node_coll_claim(struct node_coll *coll, size_t round, size_t bytes)
{
    return channel_claim(coll->channel, coll->channel->round + round, bytes,
                         coll->only_root_reads ? coll->call->root : ALL_READERS);
}

static inline void node_coll_post(struct node_coll *coll, size_t round, size_t bytes,
                                  enum message_kind kind)
{
    channel_post(coll->channel, coll->channel->round + round, bytes, kind);
    coll->first_posted = true;
}

static inline void node_coll_consume(struct node_coll *coll, size_t round)
{
    channel_consume(coll->channel, coll->channel->round + round);
}

/* Polls for one rank's message, and records it in the channel's `messages` and `peers`. */
bool node_coll_peek(struct node_coll *coll, size_t round, int rank);

/* Polls for the data of the ranks in [from, to) other than this one, and records it likewise.
 * Returns true once all of it has arrived. */
bool node_coll_collect(struct node_coll *coll, size_t round, int from, int to);

/* Returns the channel's last round that a rank must have consumed before it posts `round`. */
static inline uint64_t node_coll_consumed_before(const struct node_coll *coll, size_t round)
{
    return coll->channel->round + max_size(round, 1) - 2;
}

/* Records that every rank is known to have posted `round`. */
void node_coll_saw_all(struct node_coll *coll, size_t round);

/* For collectives whose sizes are private to each rank, checks that what one rank sends is what the
 * other expects. Returns false and sets `status` if it is not. */
bool node_coll_check_size(struct node_coll *coll, int sender, size_t sent, int receiver,
                          size_t expected);

/* Returns scratch memory that lasts until the collective ends. All calls in one collective must ask
 * for the same size. Returns NULL and sets `status` on failure. */
char *node_coll_scratch(struct node_coll *coll, size_t bytes);

static inline struct fill_policy *node_coll_fill_policy(const struct node_coll *coll)
{
    return &coll->channel->node_rank->staging_buffers[coll->channel->staging].policy;
}

/* Copies part of an input into a message that was claimed. */
static inline void node_coll_fill(struct node_coll *coll, const struct view *from, size_t offset,
                                  size_t bytes, char *to)
{
    if (likely(bytes < FILL_BYTES) || !view_is_plain(from))
        view_read(from, offset, bytes, to);
    else
        fill(node_coll_fill_policy(coll), to, from->base + offset, bytes);
}

/* Copies received data into the output. */
void node_coll_deliver(const struct node_coll *coll, const struct view *to, size_t offset,
                       size_t bytes, const void *from);

/* Returns whether this rank's input is worth exposing if it lies in shared pages. */
bool node_coll_wants_zero_copy(const struct node_coll *coll);

/* Returns the address that peers are given for a part of the exposed input. */
uint64_t node_coll_address_of(const struct node_coll *coll, const void *start);

/* As node_coll_post(), for a message of such addresses. */
void node_coll_post_addresses(struct node_coll *coll, size_t round, size_t bytes);

/* Returns where to read a buffer that `rank` has exposed, or NULL if it has to be got. */
const char *node_coll_map(struct node_coll *coll, int rank, uint64_t address, size_t bytes);

/* Copies from a buffer that `rank` has exposed. After it returns false, the collective's next get
 * must have the same arguments. */
bool node_coll_get(struct node_coll *coll, int rank, void *to, uint64_t from, size_t bytes);

/* Cancels the transfers that node_coll_get() and node_coll_supply() have in flight, and frees
 * `pieces`. */
void node_coll_end_gets(struct node_coll *coll);

/* Ends the collective after `rounds` rounds, and returns true. */
bool node_coll_finish(struct node_coll *coll, size_t rounds);

/* Rounds `bytes` down to whole elements, and also to whole cache lines where that is possible. */
size_t whole_elements(size_t bytes, size_t element);

#endif
