/* A world is a set of processes that have been set up together: they know one another's nodes and
 * addresses, and each node has its shared memory. Communicators are cheap subsets of a world. */
#ifndef TUTTI_COMM_WORLD_H
#define TUTTI_COMM_WORLD_H

#include "base/hardware.h"
#include "base/spinlock.h"
#include "comm/bootstrap.h"
#include "plan/plan.h"
#include "shm/node_rank.h"

enum { HOST_NAME_BYTES = 64 };

struct world_peer {
    int node;      /* the lowest world rank in it */
    int node_rank; /* its index among the ranks of that node */
    int pid, job_rank;
    struct link *link; /* NULL in this node, or without a network */
    char host[HOST_NAME_BYTES];
};

struct world {
    atomic_int references;
    uint64_t id;
    int size;
    int rank; /* of this process's first rank; its others follow consecutively */
    struct world_peer *peers;
    struct settings settings;
    struct forced_algorithms forced;
    struct scale scale;         /* before the tuning file is applied */
    struct node_tuning untuned; /* of the node ranks, before the tuning file is applied */
    struct shm shm;
    int node_rank_count; /* in this process */
    struct node_rank *node_ranks;
    struct fifo *fifos; /* one for each node rank */
    int ranks_on_machine;
    size_t memory_share;  /* a rank's part of the control group's limit, or 0 */
    int most_on_a_gpu;    /* most ranks of this process that share a GPU, or 0 */
    bool has_spare_cores; /* one for the progress thread of each rank of this machine */
    char *no_network;     /* why ranks of different nodes cannot talk, or NULL */
    char *left_to_mpi;    /* why the interposer gets no communicator that spans nodes, or NULL */
    bool skipped_network; /* it was set up for the interposer, which needed none */
    bool outlives_mpi;    /* it was set up from a unique ID */
};

/* Creates a world of `size` ranks that are all in this process. */
tutti_status world_in_process(int size, struct world **created);

/* Notes the GPU of each of this process's ranks. */
void world_set_gpus(struct world *world, const int *gpus);

bool world_spans_nodes(const struct world *world);

void world_retain(struct world *world);
void world_release(struct world *world);

/* The largest world so far of one kind, which the process keeps for its later communicators. It is
 * zeroed at first. */
struct kept_world {
    spinlock lock;
    struct world *world;
};

/* Keeps `world` unless a larger one is kept. NULL drops the one that is kept. */
void world_keep(struct kept_world *kept, struct world *world);

/* Returns a new reference, or NULL if none is kept. */
struct world *world_take_kept(struct kept_world *kept);

static inline struct node_rank *world_node_rank(const struct world *world, int rank)
{
    return &world->node_ranks[rank - world->rank];
}

/* ---- Shared by world_in_process() and world_from_bootstrap() ---- */

tutti_status world_allocate(int size, int rank, struct world **created);

/* Checks and applies the settings that have been merged. */
tutti_status world_apply_settings(const struct settings *settings,
                                  struct forced_algorithms *forced);

size_t world_best_chunk(const struct world *world, size_t l2_bytes, int largest_node);

/* `hardware` is that of the node's first rank. */
struct node_tuning world_default_tuning(const struct world *world, const struct hardware *hardware,
                                        bool oversubscribed, bool can_get);

/* Initializes this process's `count` node ranks. The node's shared memory must be ready. */
tutti_status world_open_node_ranks(struct world *world, int count,
                                   const struct node_tuning *tuning);

#endif
