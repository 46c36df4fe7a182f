/* Under TUTTI_REPRODUCIBLE=1, a floating-point reduction goes to MPI only if TUTTI_DISABLE says so,
 * since MPI combines the operands in an order of its own. */
#ifndef TUTTI_PMPI_REPRODUCIBLE_H
#define TUTTI_PMPI_REPRODUCIBLE_H

#include "call.h"
#include "summary.h"

bool needs_fixed_order(const struct interposed_call *call);

/* Prints why such a call cannot run, and returns the error class. */
int refuse_other_order(const struct interposed_call *call, enum reason reason);

#endif
