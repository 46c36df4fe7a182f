/* A stage is one collective among the ranks of a node, on a tuned path. It serves as a whole call
 * and as a step of a plan. It is a chain of phases, each of which returns false when it has to wait
 * or has set `status`, and is called again later. */
#ifndef TUTTI_COLL_NODE_COLL_H
#define TUTTI_COLL_NODE_COLL_H

#include "call/call.h"
#include "device/scratch.h"
#include "shm/channel.h"

struct node_coll;
struct fragment;
struct gpu_run;
typedef bool node_coll_phase(struct node_coll *coll);

struct node_coll {
    struct channel *channel;
    const struct call *call;
    node_coll_phase *phase;
    node_coll_phase *copying; /* the path that works for any buffers, and needs no agreement */
    tutti_status status;
    const char *path;
    enum message_kind rendezvous; /* MESSAGE_DATA for none */
    bool first_posted;            /* peers can tell from this rank's first cell where it stands */
    bool exposed;                 /* peers may be reading its buffers themselves */
    bool bypass;                  /* the output is too large to stay in the cache */
    int spin_polls;               /* how often it looks again for a message before it returns */
    size_t message_bytes;         /* the most that this rank posts at once */
    size_t width;                 /* the bytes of a block that one round carries */
    size_t rounds, posted, read;
    size_t own_copied; /* bytes of the block that this rank sends itself */
    size_t head; /* bytes staged of each block, if a root lends; a reader learns it from there */
    int source;  /* in a loop over peers that may have to wait: how many are done */
    size_t got;  /* likewise, the bytes of a block that is pulled in pieces */
    struct fragment *incoming, *outgoing; /* in place of a single copy that was refused */
    struct scratch *scratch;
    struct gpu_run *gpu;
    struct ticket *ticket; /* if its stream waits for it; see gpu_stream.h */
};

/* Whether the tuned paths can cut a reduction of such elements into messages. */
static inline bool node_coll_fits(size_t element_bytes, int ranks, size_t chunk)
{
    return element_bytes <= CACHE_LINE || element_bytes <= chunk / (size_t)ranks;
}

/* For a small call in which this rank only sends: whether there is room for its message, now or
 * after a moment. */
bool node_coll_can_post(struct channel *channel, const struct call *call);

/* `call` uses the channel's ranks, and must outlive the stage. */
void node_coll_start(struct node_coll *coll, struct channel *channel, const struct call *call);

/* Sends peers the parts of its lent buffers that they were not allowed to read. */
void node_coll_supply(struct node_coll *coll);

static inline bool node_coll_advance(struct node_coll *coll)
{
    if (coll->phase(coll))
        return true;
    if (unlikely(coll->exposed))
        node_coll_supply(coll);
    return false;
}

/* Gives up an unfinished stage of a failed channel. False while a peer's kernel may still write. */
bool node_coll_abandon(struct node_coll *coll);

/* ---- For the paths ---- */

/* Each sets `copying`, `message_bytes` and `rounds`, and may make a host offer. */
void prepare_move(struct node_coll *coll);
void prepare_reduction(struct node_coll *coll);
void prepare_tree(struct node_coll *coll);

/* Where all ranks have made a host offer. */
void write_host_rendezvous(const struct node_coll *coll, void *message);
enum { HOST_RENDEZVOUS_BYTES = 16 };
node_coll_phase reduce_by_get;

static inline bool node_coll_enter(struct node_coll *coll, node_coll_phase *phase)
{
    coll->phase = phase;
    return phase(coll);
}

/* Records a failure; true if there is none. */
static inline bool node_coll_check(struct node_coll *coll, tutti_status status)
{
    if (unlikely(status != TUTTI_OK))
        coll->status = status;
    return status == TUTTI_OK;
}

/* Rounds are counted from the stage's first. */
static inline char *node_coll_claim(struct node_coll *coll, size_t round, size_t bytes)
{
    return channel_claim(coll->channel, coll->channel->round + round, bytes);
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

/* Looks for one rank's message, and notes it in the channel's `messages` and `peers`. */
bool node_coll_peek(struct node_coll *coll, size_t round, int rank);

/* Waits for the data of ranks [from, to), this one aside, and notes it likewise. */
bool node_coll_collect(struct node_coll *coll, size_t round, int from, int to);

/* Notes that every rank is known to have posted `round`. */
void node_coll_saw_all(struct node_coll *coll, size_t round);

/* Where sizes are private: whether what one rank sends is what another expects. */
bool node_coll_check_size(struct node_coll *coll, int sender, size_t sent, int receiver,
                          size_t expected);

/* Room that lasts until the stage ends; one size for each stage. NULL sets `status`. */
char *node_coll_scratch(struct node_coll *coll, size_t bytes);

static inline struct fill_policy *node_coll_fill_policy(const struct node_coll *coll)
{
    return &coll->channel->node_rank->staging_buffers[coll->channel->staging].policy;
}

/* Copies part of an input into a message that was claimed. */
static inline bool node_coll_fill(struct node_coll *coll, const struct view *from, size_t offset,
                                  size_t bytes, char *to)
{
    if (likely(bytes < FILL_BYTES) || !view_is_plain(from))
        return node_coll_check(coll, view_read(from, offset, bytes, to));
    fill(node_coll_fill_policy(coll), to, from->base + offset, bytes);
    return true;
}

/* Copies received data to its place. */
bool node_coll_deliver(struct node_coll *coll, const struct view *to, size_t offset, size_t bytes,
                       const void *from);

/* Copies from a buffer that `rank` has lent. After false, the stage's next pull must be the same.
 */
bool node_coll_get(struct node_coll *coll, int rank, void *to, uint64_t from, size_t bytes);

/* Stops what node_coll_get() and node_coll_supply() have under way. */
void node_coll_end_gets(struct node_coll *coll);

/* Ends the stage after `rounds` rounds, and returns true. */
bool node_coll_finish(struct node_coll *coll, size_t rounds);

/* Starts again without an offer, after `rounds` rounds. */
bool node_coll_fall_back(struct node_coll *coll, size_t rounds);

/* The largest multiple of `element` up to `bytes`, in whole cache lines where that is possible. */
size_t whole_elements(size_t bytes, size_t element);

#endif
