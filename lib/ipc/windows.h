/* A communicator's windows in a node: the memory in which its ranks' kernels meet.
 *
 * Each rank opens its windows with its first call on a GPU, and maps those that its peers have
 * opened so far. No step waits for a peer. Ranks publish what they have mapped or refused, so all
 * find the same state for a set of ranks, and once that is not WINDOWS_PENDING it never changes. */
#ifndef TUTTI_IPC_WINDOWS_H
#define TUTTI_IPC_WINDOWS_H

#include "device/pools.h"
#include "shm/channel.h"

/* A chain of the communicator, as one of its ranks sees it. */
struct chain_id {
    enum { CHAIN_COLLECTIVES, CHAIN_SENDS, CHAIN_RECEIVES } kind;
    int peer; /* a local rank, unless it is the chain of collectives */
};

enum windows_state { WINDOWS_PENDING, WINDOWS_READY, WINDOWS_FAILED };

/* Opens this rank's windows on `device` if it has none, and maps what it can for the chain. */
enum windows_state windows_connect(struct channel *channel, int device, struct chain_id chain);

/* The rest make no CUDA call. */

enum windows_state windows_state(const struct channel *channel, struct chain_id chain);

/* Whether the ranks are in one process whose launches block, so that no kernel could wait for
 * another. */
static inline bool windows_cannot_meet(const struct channel *channel)
{
    return unlikely(channel->node_rank->shm->file < 0) && channel->size > 1 &&
           device_launches_block();
}

/* The device that this rank's windows serve, or -1 if it has none. */
int windows_device(const struct channel *channel);

/* Whether some of the chain's ranks that have opened their windows share a GPU without MPS, on
 * which processes take turns. */
bool windows_take_turns(const struct channel *channel, struct chain_id chain);

/* Whether all ranks, which have opened their windows, are on one GPU. */
bool windows_share_one_gpu(const struct channel *channel);

/* This rank's share of its GPU's multiprocessors. */
size_t windows_multiprocessors(const struct node_rank *node_rank, const struct device_facts *facts);

/* How many blocks of this rank may wait for peers at a time, so that they leave room on the GPU. */
unsigned windows_block_budget(const struct node_rank *node_rank, const struct device_facts *facts);

/* The rest are for a chain that is ready. */

struct chain_facts {
    unsigned stripes; /* the most that all of its ranks can run side by side */
    bool takes_turns, is_on_gpu;
};

/* Fills in the team. More than INLINE_PEERS ranks go to `peers`, which must be pinned. */
struct chain_facts windows_team(const struct channel *channel, struct chain_id chain,
                                struct gpu_team *team, struct gpu_peer *peers);

/* Where ranks take turns, they meet between two launches by these signals, which a stream or the
 * host runs in order. Returns how many there are. */
enum { MOST_BARRIER_SIGNALS = 6 * DEVICE_MAX_RANKS };
size_t windows_barrier(const struct channel *channel, struct chain_id chain,
                       struct device_signal *signals);

/* Ends every wait of this rank's kernels, now and later. A stream that waits in a barrier goes on
 * to the next, so the caller repeats this until its command has finished. */
void windows_abort(const struct channel *channel);

/* In one process: the last collective that a rank has launched, and the thread that did so. */
struct launch_record {
    _Atomic uint64_t number, thread;
};
struct launch_record *windows_launch_record(const struct channel *channel, int rank);

#endif
