/* What the MPI glue calls to start and to stop the runtime. */
#ifndef TUTTI_API_RUNTIME_H
#define TUTTI_API_RUNTIME_H

#include "comm/bootstrap.h"

/* Collective. Sets these processes up if need be, and fails on all ranks or on none. */
tutti_status comm_from_bootstrap(const struct bootstrap *bootstrap, const tutti_options *options,
                                 tutti_comm **created);

/* As MPI_Finalize begins: releases what the process keeps between communicators, and stops calling
 * `progress`. */
void runtime_shutdown(void);

#endif
