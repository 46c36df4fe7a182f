/* A pass runs one plan over one segment of a call. */
#ifndef TUTTI_EXEC_PLAN_RUN_H
#define TUTTI_EXEC_PLAN_RUN_H

#include "comm/comm.h"
#include "p2p/transfer.h"
#include "coll/node_coll.h"

/* The executor sets the fields up to `paced`, and zeroes the rest. */
struct pass {
    tutti_comm *comm;
    const struct plan *plan;
    const struct reducer *reducer;
    struct buffer input, output; /* in a reduction: flat, on the host, and in partial form */
    uint32_t segment;
    bool bypass; /* messages for the output are written past the cache */
    bool paced;

    int next_step;
    int node_steps_done, node_steps;
    bool may_enter_node; /* set by the executor, which orders the node steps of all passes */
    bool in_stage, heard;
    uint64_t activity;
    struct scratch *scratch, *tables;
    struct transfer *transfers; /* those since the last fence */
    int transfer_count, open_transfers;
    void *listed; /* room for the current step's regions */
    struct call node_call;
    struct stage stage;
};

tutti_status pass_start(struct pass *pass);
tutti_status pass_advance(struct pass *pass, bool *done);
bool pass_abandon(struct pass *pass, bool force);
void pass_release(struct pass *pass);

/* Fails if a rank of the node has given up, as what was read from it must not be used. */
tutti_status check_node_reads(const struct channel *channel);

/* The memory behind a region. */
struct view pass_view(const struct pass *pass, const struct region *region);

/* Describes a node step in `node_call`. */
void pass_describe_node_step(struct pass *pass, const struct step *step);

void pass_write_label(const struct pass *pass, const struct step *step);
tutti_status pass_check_label(const struct pass *pass, const struct step *step, size_t received);

#endif
