/* Decides whether Tutti or MPI takes a call, and runs those that are Tutti's. Only what MPI
 * guarantees to be equal on all ranks may count: the communicator, the collective, its form, the op
 * and a reduction's predefined type. */
#ifndef TUTTI_PMPI_DISPATCH_H
#define TUTTI_PMPI_DISPATCH_H

#include "call.h"

#include <stdbool.h>

struct call_outcome {
    bool handled;
    int result;     /* MPI's return code, if handled */
    double started; /* only for the report */
};

/* Runs or starts the call, unless it is MPI's; all ranks then agree that it is. */
struct call_outcome dispatch_call(const struct interposed_call *call);

/* Counts the time that MPI took over a call that was not handled. */
void count_passed_time(const struct interposed_call *call, struct call_outcome outcome);

#endif
