/* One rank's own part of the node's shared memory, from which its communicators take slots and
 * staging buffers. */
#ifndef TUTTI_SHM_NODE_RANK_H
#define TUTTI_SHM_NODE_RANK_H

#include "base/settings.h"
#include "base/spinlock.h"
#include "shm/fill.h"
#include "shm/shm.h"

struct channel;
struct peer_mapping;

/* The thresholds that choose a path in a node. They are equal on all of the node's ranks. */
struct node_tuning {
    enum setting_switch single_copy; /* off where the system forbids it */
    enum setting_switch zero_copy;   /* likewise */
    int fan_in;                      /* a power of two */
    size_t bypass_bytes;             /* a larger output is written past the cache */
    size_t whole_allreduce_bytes;    /* this and the next three: see thresholds.h */
    size_t whole_reduce_bytes, pull_move_bytes, pull_reduction_bytes;
    bool oversubscribed; /* ranks outnumber cores */
    bool gpu_ipc, gpu_peer;
    enum setting_switch gpu_direct;
};

/* `busy` guards the rest, and changing `owner` takes the node rank's lock too. */
struct staging_buffer {
    spinlock busy;
    struct channel *_Atomic owner; /* whose messages it holds */
    uint64_t last_round;
    struct fill_policy policy;
    bool touched; /* all its pages are mapped */
};

struct node_rank {
    struct shm *shm;
    struct control_block *control;
    int index;
    struct node_tuning tuning;
    int gpu_label;                              /* from TUTTI_GPU_MAP */
    int ranks_on_machine, ranks_in_context;     /* the second may be an upper bound */
    int proxy_blocks;                           /* from TUTTI_UNPACK_BLOCKS, or 0 */
    bool import_fault, delay_fault, flag_fault; /* see base/planted.h */
    size_t chunk_bytes;                         /* of its GPU windows in shared memory */
    struct staging_buffer staging_buffers[STAGING_BUFFERS];
    struct peer_mapping *_Atomic *peer_mappings; /* a list for each node rank; see exposed.c */

    spinlock lock;
    uint64_t slots_used[SLOT_LIMIT / 64];
    int slots_reserved;
    int rings_reserved;
    const struct channel *ring_owners[RING_LIMIT];
    struct channel *retired; /* closed here, but peers may still read their slots */

    void *_Atomic ipc_state; /* that layer's, which releases it before node_rank_release() */
};

/* Takes a free slot, and clears it. */
tutti_status node_rank_take_slot(struct node_rank *node_rank, int *index);

/* For a slot that no peer has used. */
void node_rank_give_slot(struct node_rank *node_rank, int index);

/* Maps and clears a free edge ring, which stays the channel's until that is freed. Returns NULL if
 * there is none. */
struct edge_ring *node_rank_take_ring(struct node_rank *node_rank, const struct channel *channel,
                                      int *index);

/* Frees the channel, its slot and its rings, once all of its ranks have retired it. */
void node_rank_retire(struct node_rank *node_rank, struct channel *channel);

/* Never waits. After node_rank_give_staging() the buffer stays the channel's until another channel
 * needs it. */
bool node_rank_take_staging(struct node_rank *node_rank, int staging, struct channel *channel);
void node_rank_give_staging(struct node_rank *node_rank, int staging, uint64_t last_round);

void node_rank_release(struct node_rank *node_rank);

#endif
