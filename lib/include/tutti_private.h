/* What libtutti exports to its own interposer, tools and tests. It is not installed, and may change
 * in any release. */
#ifndef TUTTI_PRIVATE_H
#define TUTTI_PRIVATE_H

#include "tutti.h"

#include <stdint.h>
#include <stdio.h>

/* The payload bytes that this process has received, by transport. */
struct tutti_private_traffic {
    uint64_t shm, ucx, cuda;
    /* Point-to-point bytes that UCX itself wrote to a GPU, and that Tutti's kernel wrote. */
    uint64_t ucx_to_gpu, unpacked;
};
struct tutti_private_traffic tutti_private_traffic(void);

/* Leaves the stall warnings and the deadline of `comm` to the interposer's monitor. The runtime's
 * own deadline then comes `grace` seconds later. */
void tutti_private_set_watched(tutti_comm *comm, double grace);

/* Fails the communicator with TUTTI_ERR_TIMEOUT and that text. */
void tutti_private_time_out(tutti_comm *comm, const char *text);

/* Returns the agreed text of a setting, such as "TUTTI_REPORT", or NULL if no rank set it. */
const char *tutti_private_setting(const tutti_comm *comm, const char *name);

/* Replaces the name that messages give the communicator. */
void tutti_private_set_name(tutti_comm *comm, const char *name);

/* Marks later calls on `comm` as intercepted MPI calls. `caller`, which is not 0, tells the naming
 * function which call it is. Such calls never join a thread's open group, and they accept some
 * arguments that MPI libraries tolerate. */
void tutti_private_set_caller(tutti_comm *comm, unsigned char caller);

/* The name that messages give an intercepted call, and its name in TUTTI_DISABLE or NULL.
 * `collective` is an enum collective. */
struct tutti_private_call_name {
    const char *function, *word;
};
typedef struct tutti_private_call_name tutti_private_naming(unsigned char caller, int collective);
void tutti_private_set_naming(tutti_private_naming *naming);

/* Starts the error message when an intercepted call would receive more than it has room for. */
#define TUTTI_PRIVATE_TRUNCATION "size mismatch"

/* Starts the error message when the interposer is refused a communicator by choice, and not by a
 * fault. */
#define TUTTI_PRIVATE_LEFT_TO_MPI "communicators that span nodes stay with MPI"

/* The nonblocking form of tutti_comm_dup(). The copy can be used once the work is done. */
tutti_status tutti_private_idup(tutti_comm *comm, tutti_comm **copy, tutti_work **work);

/* A rank's neighbours in a topology, in the order of their blocks. A rank may be listed several
 * times, and a negative number stands for a missing neighbour.
 *
 * In a graph, the nth block that one rank sends to another is the nth that arrives from it. A
 * Cartesian topology lists the lower and the upper neighbour of each dimension, on both sides, and
 * what a rank sends to its lower neighbour arrives there from the upper one. */
struct tutti_private_neighbors {
    const int *sources, *destinations;
    int indegree, outdegree;
    bool cartesian;
};

/* Each rank calls it once, before its first neighbourhood collective. It involves no other rank. */
tutti_status tutti_private_set_neighbors(tutti_comm *comm,
                                         const struct tutti_private_neighbors *neighbors);

/* One side of a neighbourhood collective, of which the collective uses what its MPI call has. */
struct tutti_private_side {
    const void *buffer;
    size_t count;
    tutti_type type;
    const size_t *counts;
    const ptrdiff_t *displacements;
    const tutti_type *types;
};

/* Runs the neighbourhood collective `collective`, an enum collective. It blocks if `work` is NULL.
 */
tutti_status tutti_private_neighbor_collective(int collective,
                                               const struct tutti_private_side *send,
                                               const struct tutti_private_side *recv,
                                               tutti_comm *comm, tutti_work **work);

/* Unlike tutti_work_test(), it advances nothing. */
bool tutti_private_work_is_done(const tutti_work *work);

/* Prints every setting with its value in this environment, or as the manual's Markdown table. */
tutti_status tutti_private_print_settings(FILE *out, bool markdown);

/* Prints what was built and what this machine has: vector unit, caches, UCX and GPUs. */
void tutti_private_print_features(FILE *out);

/* What set-up found and chose in this rank's node. */
struct tutti_private_node {
    bool single_copy, single_copy_switched_off;
    size_t chunk, best_chunk; /* the first is smaller where shared memory is short */
    size_t best_footprint;    /* the node's shared memory with the best chunk */
};

/* Returns the folder that backs the node's shared memory. */
const char *tutti_private_describe_node(const tutti_comm *comm, struct tutti_private_node *node);

/* Checks this environment as set-up would, and prints what the file in TUTTI_TUNING says. */
tutti_status tutti_private_check_settings(FILE *out);

/* Replaces the tuning by that of `text`. All ranks do so between the same calls, with none open. */
tutti_status tutti_private_tune(tutti_comm *comm, const char *text);

/* Stops the progress thread and UCX. It is called once MPI_Finalize has returned. */
void tutti_private_finalized(void);

int tutti_private_nodes(const tutti_comm *comm);

/* Returns the name of the `index`th algorithm as TUTTI_ALGORITHM takes it, or NULL past the
 * last. */
const char *tutti_private_algorithm(int index);

/* Prints the conditions under which each algorithm is chosen. */
void tutti_private_print_rules(FILE *out);

#endif
