/* Decides whether Tutti or MPI takes a call, and runs those that are Tutti's. Only what MPI
 * guarantees to be equal on all ranks may count: the communicator, the collective, its form, the op
 * and a reduction's predefined type. */
#ifndef TUTTI_PMPI_DISPATCH_H
#define TUTTI_PMPI_DISPATCH_H

#include "call.h"
#include "watch/record.h"

#include <stdbool.h>

/* MPI may let ranks skip such a call, and Tutti does, so it gets no number. */
static inline bool is_no_call(const struct interposed_call *call)
{
    return call->output.count == 0 && call->collective != REDUCE_SCATTERV &&
           (call->collective == BROADCAST || collective_is(call->collective, REDUCES));
}

/* Runs or starts the call, and sets MPI's return code. It returns false if the call is MPI's, and
 * all ranks then agree that it is. */
bool dispatch_call(const struct interposed_call *call, struct watch_scope *scope, int *result);

/* Follows either. `request` is the handle that the program gets, in its own binding. */
#define NO_REQUEST UINTPTR_MAX
void end_call(const struct interposed_call *call, struct watch_scope *scope, uintptr_t request);

#endif
