/* A stage is one collective among the ranks of a node, on a tuned path. It serves as a whole call
 * and as a step of a plan. It is a chain of phases, each of which returns false when it has to wait
 * or has set `status`, and is called again later. */
#ifndef TUTTI_COLL_NODE_COLL_H
#define TUTTI_COLL_NODE_COLL_H

#include "call/call.h"
#include "device/scratch.h"
#include "shm/channel.h"

struct stage;
struct flight;
struct gpu_run;
typedef bool stage_phase(struct stage *stage);

struct stage {
    struct channel *channel;
    const struct call *call;
    stage_phase *phase;
    stage_phase *copying; /* the path that works for any buffers, and needs no agreement */
    tutti_status status;
    const char *path;
    enum message_kind offer; /* MESSAGE_DATA for none */
    bool first_posted;       /* peers can tell from this rank's first cell where it stands */
    bool lent;               /* peers may be reading its buffers themselves */
    bool bypass;             /* the output is too large to stay in the cache */
    int patience;            /* how often it looks again for a message before it returns */
    size_t message_bytes;    /* the most that this rank posts at once */
    size_t width;            /* the bytes of a block that one round carries */
    size_t rounds, posted, read;
    size_t own_copied; /* bytes of the block that this rank sends itself */
    size_t head;   /* bytes staged of each block, if a root lends; a reader learns it from there */
    int source;    /* in a loop over peers that may have to wait: how many are done */
    size_t pulled; /* likewise, the bytes of a block that is pulled in pieces */
    struct flight *incoming, *outgoing; /* in place of a single copy that was refused */
    struct scratch *scratch;
    struct gpu_run *gpu;
    struct ticket *ticket; /* if its stream waits for it; see gpu_stream.h */
};

/* Whether the tuned paths can cut a reduction of such elements into messages. */
static inline bool stage_fits(size_t element_bytes, int ranks, size_t chunk)
{
    return element_bytes <= CACHE_LINE || element_bytes <= chunk / (size_t)ranks;
}

/* For a small call in which this rank only sends: whether there is room for its message, now or
 * after a moment. */
bool stage_can_post(struct channel *channel, const struct call *call);

/* `call` uses the channel's ranks, and must outlive the stage. */
void stage_start(struct stage *stage, struct channel *channel, const struct call *call);

/* Sends peers the parts of its lent buffers that they were not allowed to read. */
void stage_supply(struct stage *stage);

static inline bool stage_advance(struct stage *stage)
{
    if (stage->phase(stage))
        return true;
    if (unlikely(stage->lent))
        stage_supply(stage);
    return false;
}

/* Gives up an unfinished stage of a failed channel. False while a peer's kernel may still write. */
bool stage_abandon(struct stage *stage);

/* ---- For the paths ---- */

/* Each sets `copying`, `message_bytes` and `rounds`, and may make a host offer. */
void prepare_move(struct stage *stage);
void prepare_reduction(struct stage *stage);
void prepare_tree(struct stage *stage);

/* Where all ranks have made a host offer. */
void write_host_offer(const struct stage *stage, void *message);
enum { HOST_OFFER_BYTES = 16 };
stage_phase reduce_by_pulling;

static inline bool stage_enter(struct stage *stage, stage_phase *phase)
{
    stage->phase = phase;
    return phase(stage);
}

/* Records a failure; true if there is none. */
static inline bool stage_check(struct stage *stage, tutti_status status)
{
    if (unlikely(status != TUTTI_OK))
        stage->status = status;
    return status == TUTTI_OK;
}

/* Rounds are counted from the stage's first. */
static inline char *stage_claim(struct stage *stage, size_t round, size_t bytes)
{
    return channel_claim(stage->channel, stage->channel->round + round, bytes);
}

static inline void stage_post(struct stage *stage, size_t round, size_t bytes,
                              enum message_kind kind)
{
    channel_post(stage->channel, stage->channel->round + round, bytes, kind);
    stage->first_posted = true;
}

static inline void stage_consume(struct stage *stage, size_t round)
{
    channel_consume(stage->channel, stage->channel->round + round);
}

/* Looks for one rank's message, and notes it in the channel's `messages` and `peers`. */
bool stage_peek(struct stage *stage, size_t round, int rank);

/* Waits for the data of ranks [from, to), this one aside, and notes it likewise. */
bool stage_collect(struct stage *stage, size_t round, int from, int to);

/* Notes that every rank is known to have posted `round`. */
void stage_saw_all(struct stage *stage, size_t round);

/* Where sizes are private: whether what one rank sends is what another expects. */
bool stage_check_size(struct stage *stage, int sender, size_t sent, int receiver, size_t expected);

/* Room that lasts until the stage ends; one size for each stage. NULL sets `status`. */
char *stage_scratch(struct stage *stage, size_t bytes);

static inline struct fill_habit *stage_habit(const struct stage *stage)
{
    return &stage->channel->seat->lanes[stage->channel->lane].habit;
}

/* Copies part of an input into a message that was claimed. */
static inline bool stage_fill(struct stage *stage, const struct view *from, size_t offset,
                              size_t bytes, char *to)
{
    if (likely(bytes < FILL_BYTES) || !view_is_plain(from))
        return stage_check(stage, view_read(from, offset, bytes, to));
    fill(stage_habit(stage), to, from->base + offset, bytes);
    return true;
}

/* Copies received data to its place. */
bool stage_deliver(struct stage *stage, const struct view *to, size_t offset, size_t bytes,
                   const void *from);

/* Copies from a buffer that `rank` has lent. After false, the stage's next pull must be the same.
 */
bool stage_pull(struct stage *stage, int rank, void *to, uint64_t from, size_t bytes);

/* Stops what stage_pull() and stage_supply() have under way. */
void stage_end_pulls(struct stage *stage);

/* Ends the stage after `rounds` rounds, and returns true. */
bool stage_finish(struct stage *stage, size_t rounds);

/* Starts again without an offer, after `rounds` rounds. */
bool stage_fall_back(struct stage *stage, size_t rounds);

/* The largest multiple of `element` up to `bytes`, in whole cache lines where that is possible. */
size_t whole_elements(size_t bytes, size_t element);

#endif
