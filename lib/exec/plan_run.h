/* Executes the steps of one plan for one segment of a call. */
#ifndef TUTTI_EXEC_PLAN_RUN_H
#define TUTTI_EXEC_PLAN_RUN_H

#include "coll/node_coll.h"
#include "comm/comm.h"
#include "p2p/transfer.h"

/* The executor sets the fields up to `paced`, and zeroes the rest. */
struct plan_run {
    tutti_comm *comm;
    const struct plan *plan;
    const struct reducer *reducer;
    struct command_queue *queue; /* or NULL */
    /* In a reduction these are flat, on the host, and in partial form. But an input that only node
     * steps read may stay on its GPU as it is. */
    struct buffer input, output;
    uint32_t segment;
    bool bypass; /* messages for the output are written past the cache */
    bool paced;

    int next_step;
    int node_steps_done, node_steps;
    bool may_enter_node; /* set by the executor, which orders the node steps of all runs */
    bool in_node_coll, in_copy, has_received;
    uint64_t activity;
    struct scratch *scratch, *tables;
    struct transfer *transfers; /* those since the last fence */
    int transfer_count, open_transfers;
    void *listed; /* room for the current step's regions */
    struct gpu_copy copy;
    struct call node_call;
    struct node_coll coll;
};

tutti_status plan_run_start(struct plan_run *run);
tutti_status plan_run_advance(struct plan_run *run, bool *done);
bool plan_run_abandon(struct plan_run *run, bool force);
void plan_run_release(struct plan_run *run);

/* Fails if a rank of the node has abandoned the call, as what was read from it must not be used. */
tutti_status check_node_reads(const struct channel *channel);

/* Returns the memory that a region refers to. */
struct view plan_run_view(const struct plan_run *run, const struct region *region);

/* Describes a node step in `node_call`. */
void plan_run_describe_node_step(struct plan_run *run, const struct step *step);

void plan_run_write_header(const struct plan_run *run, const struct step *step);
tutti_status plan_run_check_header(const struct plan_run *run, const struct step *step,
                                   size_t received);

#endif
