/* A communicator's edges to and from its neighbours, and the neighbourhood collective that is
 * running on them. Each edge carries one block in every call and advances by itself, so a late
 * neighbour holds up no other. */
#ifndef TUTTI_EXEC_NEIGHBORHOOD_H
#define TUTTI_EXEC_NEIGHBORHOOD_H

#include "call/call.h"
#include "comm/comm.h"
#include "p2p/transfer.h"
#include "shm/edge_ring.h"
#include "tutti_private.h"

enum edge_state {
    EDGE_DONE,
    EDGE_IN_RING,
    EDGE_EXPOSED,    /* the sender waits until the receiver has copied its block */
    EDGE_CONNECTING, /* in its first call: a transfer tells the receiver which ring is the edge's */
    EDGE_IN_TRANSFER
};

/* One end of an edge between two different ranks. */
struct edge {
    enum edge_state state;
    int block;
    struct view view;
    size_t moved; /* bytes of the block that have passed through the ring */

    struct edge_ring *ring; /* NULL between nodes, or if shared memory is short */
    uint64_t next;          /* the number of the next message in the ring */
    uint64_t first;         /* the sender's: what `next` was when the call started */
    uint64_t consumed;      /* the sender's: the receiver has read at least this many */
    bool sending;
    bool mutual; /* the sender's: an edge leads back from the receiver */

    int peer;
    int tag;        /* equal at both ends, and different for each edge between two ranks */
    int ring_index; /* what EDGE_CONNECTING transfers; negative for no ring */
    struct transfer *transfer;
    struct gpu_copy copy; /* of a piece from the ring to a GPU */
    bool is_copying;
};

/* An edge from a rank to itself. */
struct self_edge {
    int from_block, to_block;
    struct gpu_copy copy; /* empty unless a block is on a GPU */
};

struct neighborhood {
    tutti_comm *comm;
    int indegree, outdegree;             /* with the missing neighbours, and the rank itself */
    struct edge *sends, *receives, *end; /* one array */
    struct self_edge *self_edges;
    int self_edge_count;
    struct transfer *transfers;
    struct fill_policy fill_policy;
    uint64_t calls;

    /* These describe the current call. */
    struct command_queue *queue;
    uint64_t signature;
    size_t received; /* bytes, by ring and by single copy */
    int open_edges, open_transfers;
    size_t single_copy_bytes; /* a block of this size or more is exposed */
    bool bypass;              /* the output is written past the cache */
    uint64_t activity;
    const char *path;
};

tutti_status neighborhood_create(tutti_comm *comm, const struct tutti_private_neighbors *neighbors,
                                 struct neighborhood **created);

/* Takes NULL too. */
void neighborhood_destroy(struct neighborhood *neighborhood);

/* Starts the communicator's current call, and sends what it can. */
tutti_status neighborhood_start(struct neighborhood *neighborhood, const struct call *call);

/* Looks at the rings up to `polls` more times before it returns with the call unfinished. */
tutti_status neighborhood_advance(struct neighborhood *neighborhood, int polls, bool *done);

/* Applies transfer_abandon() to everything in flight. */
bool neighborhood_abandon(struct neighborhood *neighborhood, bool force);

/* Lists the ranks of the edges that are not done, and returns how many. */
int neighborhood_awaited(const struct neighborhood *neighborhood, int *ranks, int limit);

#endif
