/* Helpers that the shared-memory reduction algorithms share. */
#ifndef TUTTI_COLL_HOST_REDUCTION_H
#define TUTTI_COLL_HOST_REDUCTION_H

#include "coll/node_coll.h"

/* Reduces `bytes` at `offset` of the collected messages, and of `own` in place of this rank's. */
static inline bool reduce_messages(struct node_coll *coll, size_t offset, const void *own,
                                   size_t bytes, struct reduce_job *job)
{
    struct channel *channel = coll->channel;
    const struct call *call = coll->call;

    job->inputs = channel->messages;
    job->operands = job->divisor = call_operands(call, channel->rank, channel->size);
    job->form = call->form;
    job->count = bytes / call->element_bytes;
    if (offset > 0)
        for (int rank = 0; rank < job->operands; rank++)
            if (rank != channel->rank)
                channel->messages[rank] = (const char *)channel->messages[rank] + offset;
    channel->messages[channel->rank] = own;
    return node_coll_check(coll, reduce(call->reducer, job));
}

/* In place, a reduce-scatter's output overlaps its own block at another offset. */
static inline bool reads_own_input(const struct call *call)
{
    return view_is_plain(&call->input.whole) &&
           !(call->in_place && collective_is(call->collective, SPLIT_INPUT));
}

/* These are in reduction_exposed.c. The first may set `exposure`. */
void choose_to_expose_input(struct node_coll *coll, bool is_sliced);
bool post_input_address(struct node_coll *coll, size_t round);

/* Points each collected message at `bytes` of its rank's input: `in_message` bytes into a staged
 * message, or `in_input` bytes into an exposed input. It may have to wait. */
bool locate_operands(struct node_coll *coll, size_t in_message, size_t in_input, size_t bytes);

void prepare_lines(struct node_coll *coll);

/* This serves plain buffers that fit one round. It writes the same messages as the whole algorithm
 * in reduction.c. */
node_coll_phase reduce_small;

#endif
