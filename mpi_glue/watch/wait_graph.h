/* The graph of who waits for whom in a snapshot, and what follows from it. It involves no other
 * rank.
 *
 * A rank has an edge to each of its waits, and a wait to each rank or set of ranks that could end
 * it. Waits that need the same set share its node, so the edges grow with the job and not with its
 * square. */
#ifndef TUTTI_WATCH_WAIT_GRAPH_H
#define TUTTI_WATCH_WAIT_GRAPH_H

#include "watch/snapshot.h"

struct wait_node {
    int rank;                /* -1 for a set */
    const struct wait *wait; /* NULL for a rank or a set */
    bool is_collective; /* a wait in MPI's collectives alone, which counts whatever others do */
    bool is_under_way;  /* a set with nobody missing, or a wait for only such */
    bool is_deadlocked; /* nothing can end it */
    double stalled;     /* the seconds of a wait that count toward the warning and timeout */
    double deadlocked;  /* the seconds for which a wait has been deadlocked */

    /* These come from wait_graph_blame(). */
    bool is_involved; /* a wait that is due, or that leads to or from one */
    bool is_missing;  /* a rank */

    /* The rest is private. */
    bool needs_all, is_free, is_end;
    int unmet, mark;
    double idle, quiet;
};

struct edges {
    int *first, *to; /* those of node n are to[first[n]] up to to[first[n + 1]] */
};

/* The ranks are the first nodes, and the waits come next, in order of rank. */
struct wait_graph {
    const struct snapshot *snapshot;
    struct wait_node *nodes;
    int node_count, end_of_waits;
    struct edges out, in;
    int *stack, *order;
    int marks;
};

/* Returns false if there is no memory. The graph must be released either way. */
bool wait_graph_build(struct wait_graph *graph, const struct snapshot *snapshot);
void wait_graph_release(struct wait_graph *graph);

/* Follows the waits that have stalled, or been deadlocked, for at least these seconds to the ranks
 * at their end. Returns whether they end in a deadlock. It is called once for a graph. */
bool wait_graph_blame(struct wait_graph *graph, double stalled, double deadlocked);

/* Lists a shortest cycle through `rank`, starting there. Returns its length, or 0. */
int wait_graph_cycle(struct wait_graph *graph, int rank, int *ranks, int capacity);

#endif
