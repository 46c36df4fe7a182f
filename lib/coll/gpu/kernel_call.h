/* A call among a node's ranks, or a message between two of them, as a command for the kernel. */
#ifndef TUTTI_COLL_GPU_KERNEL_CALL_H
#define TUTTI_COLL_GPU_KERNEL_CALL_H

#include "call/command_queue.h"
#include "ipc/windows.h"

/* Whether this rank's kernel can run the call, if its peers' can. The call has a queue. */
bool kernel_can_run(const struct channel *channel, const struct call *call);

struct kernel_call {
    struct command command;
    struct chain_id chain;
    unsigned blocks;
    unsigned phases; /* its launches, with a barrier between each two; 1 unless ranks take turns */
    bool is_on_gpu;  /* whether its windows are in GPU memory */

    /* Where the host starts the phases. */
    unsigned started;
    size_t signals_run;
    bool may_block; /* whether it has opened a blocking section; see device/quiescence.h */
};

/* Builds the command, with the next value of the queue's status. The chain must be ready. `output`
 * replaces the call's if it is not NULL. */
void kernel_call_describe(struct kernel_call *kernel, const struct channel *channel,
                          const struct call *call, struct chain_id chain,
                          const struct view *output);

/* Makes the command that of one phase. */
void kernel_call_set_phase(struct kernel_call *kernel, unsigned phase);

/* Runs it through the call's queue, unless that was launched. A size that differs is a mismatch. */
tutti_status kernel_call_advance(struct kernel_call *kernel, const struct channel *channel,
                                 struct command_queue *queue, bool *done);

/* Aborts the kernel after its channel has failed, and returns false while it may still run. A
 * kernel on the program's stream is left for its stream call to wait for. */
bool kernel_call_abandon(struct kernel_call *kernel, const struct channel *channel,
                         struct command_queue *queue);

#endif
