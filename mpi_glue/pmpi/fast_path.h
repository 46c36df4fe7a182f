/* Runs the common case of a blocking call with no lock, allocation, clock or MPI call. */
#ifndef TUTTI_PMPI_FAST_PATH_H
#define TUTTI_PMPI_FAST_PATH_H

#include "arguments.h"
#include "dispatch.h"
#include "failure.h"
#include "interposer.h"

/* Returns false if anything is unusual. It has then done nothing, and dispatch_call() runs. */
ALWAYS_INLINE bool run_fast_path(const struct interposed_call *call, int *result)
{
    if (call->form != BLOCKING)
        return false;

    struct communicator *comm = communicator_find(call->comm);
    struct thread_record *thread = fast_record;
    struct arguments arguments;

    if (unlikely(!comm || (!thread && GET(watch_flags.on)) || !(comm->fast_rows >> call->row & 1) ||
                 (collective_is(call->collective, NEIGHBORS) && !comm->topology) ||
                 translate_arguments(call, comm, blocking_arrays(call, comm), &arguments) ||
                 (collective_is(call->collective, REDUCES) && !arguments.op)))
        return false;

    const unsigned id = COLLECTIVE_CALL(call->row, BLOCKING);
    if (likely(thread && !is_no_call(call))) {
        group_record_call(comm->group, thread, (uintptr_t)call->comm, id, call->root, call->site);
        record_begin(thread, id | STATE_BY_TUTTI, call->site);
    }
    tutti_status status = WITHIN_MPI_CALL(call->comm, comm->tutti,
                                          launch(call->collective, &arguments, comm->tutti, NULL));
    *result = likely(status == TUTTI_OK)
                  ? MPI_SUCCESS
                  : raise_error(call->comm, print_failure(call->comm, status));
    if (likely(thread))
        record_end(thread, id);
    return true;
}

#endif
