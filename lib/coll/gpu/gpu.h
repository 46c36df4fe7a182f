/* Stages on GPU buffers: one launch on each GPU reads and writes all ranks' buffers. */
#ifndef TUTTI_COLL_GPU_GPU_H
#define TUTTI_COLL_GPU_GPU_H

#include "coll/node_coll.h"
#include "device/device_pool.h"
#include "device/device_stream.h"
#include "ipc/gpu_maps.h"

/* Makes the stage's offer if its buffers allow one. */
void gpu_consider(struct node_coll *coll);

size_t gpu_offer_bytes(const struct node_coll *coll);

/* False if the offer cannot be made after all. */
bool gpu_write_offer(struct node_coll *coll, void *message);

/* The same, in a cell. Lines that would not change are left alone, and so stay in peers' caches. */
bool gpu_renew_offer(struct node_coll *coll, char *payload, size_t bytes);

/* Where all ranks have offered. */
node_coll_phase gpu_start;

/* Waits for this rank's own GPU work. */
void gpu_quiesce(struct node_coll *coll);

/* Does that too, and gives back all that the stage holds. */
void gpu_release(struct node_coll *coll);

/* ---- Shared by the gpu*.c files ---- */

/* What the GPU paths keep in a rank's slot. */
struct gpu_slot {
    /* For calls on streams: the owner's last in its log; and in the first rank's slot, the last
     * that was launched, and 2 * the last that chose the direct path, + 1 once no later one may. */
    _Atomic uint64_t logged, launched, frontier;
    /* In one process: the owner's last call whose head is queued, and the thread that made it or 0.
     */
    _Atomic uint64_t headed, caller;
    _Atomic uint64_t
        was_launcher; /* the owner launched the last kernel of a call without a stream */
};
_Static_assert(sizeof(struct gpu_slot) == GPU_SLOT_WORDS * sizeof(uint64_t),
               "it must fit its area");

static inline struct gpu_slot *gpu_slot(const struct channel *channel, int rank)
{
    return (struct gpu_slot *)channel->peers[rank].slot->gpu_area;
}

static inline bool gpu_was_launcher(const struct channel *channel)
{
    return atomic_load_explicit(&gpu_slot(channel, channel->rank)->was_launcher,
                                memory_order_relaxed);
}

enum side { INPUT, OUTPUT, SIDES };

/* A block, in its owner's address space. Through a slab, `address` is where its piece stands. */
struct gpu_span {
    uint64_t address, bytes;
};

/* A side whose blocks have layouts sends one of these for each block, and then the layouts. */
struct gpu_typing {
    uint64_t offset;    /* as in a view */
    uint64_t layout_at; /* bytes from the side's first typing; 0 for a block that is one run */
};

/* Every rank reads the fields up to `exports`, and only launchers read on. */
struct gpu_offer {
    double claim; /* on each GPU, the rank with the highest launches; below 0 it cannot */
    struct device_uuid uuid;
    int label, device; /* the device is HOST for a rank with no data */
    uint64_t largest;
    bool through_slab[SIDES];
    struct gpu_export exports[SIDES]; /* the ID is 0 if peers need not, or cannot, map it */
    uint32_t typing_bytes[SIDES];     /* which follow the spans */
    struct gpu_span spans[];          /* the input's blocks, then the output's */
};

struct gpu_rank {
    int launcher; /* of this rank's GPU, or -1 */
    /* On a launcher only. */
    bool through_slab[SIDES];
    struct gpu_import *imports[SIDES];
    struct gpu_span *spans[SIDES];           /* in the launcher's address space */
    const struct gpu_typing *typings[SIDES]; /* or NULL */
    struct scratch *kept_typings;            /* a copy, where the run outlasts the offer */
};

struct gpu_run {
    struct scratch *memory; /* holds this struct and its arrays */
    struct pooled_queue *queue;
    struct slab *slab;
    bool through_slab[SIDES];
    bool refuses;  /* this launcher cannot reach every buffer */
    bool meets;    /* ranks tell one another that they are ready, before each piece */
    int launchers; /* how many there are */
    int share;     /* which of them this rank is, or -1 */
    size_t width;  /* of a piece of a block */
    size_t pieces, piece;
    struct gpu_rank *ranks;
    struct gpu_span *spans;
    bool reaches_afar; /* on a launcher: some rank's buffers are on another GPU */
    bool typed;        /* on a launcher: some block has a layout */
    union {
        struct device_move *moves;
        struct device_layout_move *layout_moves;
    };
};

static inline const struct buffer *call_side(const struct call *call, enum side side)
{
    return side == INPUT ? &call->input : &call->output;
}

static inline int gpu_block_count(const struct node_coll *coll, enum side side)
{
    return collective_is(coll->call->collective, side == INPUT ? SPLIT_INPUT : SPLIT_OUTPUT)
               ? coll->channel->size
               : 1;
}

static inline size_t gpu_plain_offer_bytes(const struct node_coll *coll)
{
    size_t spans = (size_t)gpu_block_count(coll, INPUT) + (size_t)gpu_block_count(coll, OUTPUT);

    return sizeof(struct gpu_offer) + spans * sizeof(struct gpu_span);
}

/* This rank's own block; empty on a side that it does not have. */
struct view gpu_own_block(const struct node_coll *coll, enum side side, int block);

/* The width of a piece where some rank goes through its slab, and a piece's place there. */
size_t gpu_slab_width(const struct node_coll *coll);
char *gpu_slab_place(const struct node_coll *coll, enum side side, int block);

/* What one side's typings and layouts add to the offer. 0 if it has none, or if they cannot go. */
size_t gpu_typing_bytes(const struct node_coll *coll, enum side side);
void gpu_write_typings(const struct node_coll *coll, enum side side, struct gpu_typing *typings);

/* The lowest byte of a side, or NULL if it reaches beyond its allocation. */
const void *gpu_side_start(const struct node_coll *coll, enum side side);

/* On a launcher: maps all ranks' buffers, and checks private sizes. False if it cannot. */
bool gpu_resolve(struct node_coll *coll);

/* On a launcher: queues its share of the current piece. */
void gpu_launch(struct node_coll *coll);

/* Whether kernels of other ranks may work on this side where it is. */
bool gpu_offer_directly(struct node_coll *coll, enum side side, struct gpu_export *exported);

/* For a stage that has only its channel's `messages`, none through a slab: resolves them for one
 * launcher of the whole, and queues that whole, and then the stores. */
bool gpu_resolve_alone(struct node_coll *coll, int device);
void gpu_launch_alone(struct node_coll *coll, struct device_queue *queue,
                      struct device_stores stores);

#endif
