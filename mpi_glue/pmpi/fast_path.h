/* The common case of a blocking call: no lock, allocation, clock or MPI call on the way. */
#ifndef TUTTI_PMPI_QUICK_H
#define TUTTI_PMPI_QUICK_H

#include "arguments.h"
#include "failure.h"
#include "interposer.h"

/* False if anything is unusual. Nothing has happened then, and call_offer() sorts it out. */
ALWAYS_INLINE bool run_quickly(const struct interposed_call *call, int *result)
{
    if (call->collective == NEIGHBORLY || call->form != BLOCKING)
        return false;

    struct communicator *comm = communicator_find(call->comm);
    struct arguments arguments;

    if (unlikely(!comm || !(comm->quick >> call->row & 1) ||
                 translate_arguments(call, comm, &comm->arrays, &arguments) ||
                 (collective_is(call->collective, REDUCES) && !arguments.op)))
        return false;

    tutti_status status = WITHIN_MPI_CALL(call->comm, comm->tutti,
                                          launch(call->collective, &arguments, comm->tutti, NULL));
    *result = likely(status == TUTTI_OK) ? MPI_SUCCESS
                                         : raise_error(call->comm, explain(call->comm, status));
    return true;
}

#endif
