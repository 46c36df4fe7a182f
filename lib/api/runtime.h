/* Starts and stops the runtime. The private calls are for the MPI glue. */
#ifndef TUTTI_API_RUNTIME_H
#define TUTTI_API_RUNTIME_H

#include "comm/bootstrap.h"

/* Checks the options, which may be NULL, and gives a pending communicator. */
tutti_status allocate_with_options(const tutti_options *options, tutti_comm **comm);

/* This is collective. It sets up these processes if they have no common world yet, and fails on all
 * ranks or on none. */
tutti_status tutti_private_comm_from_bootstrap(const struct bootstrap *bootstrap,
                                               const tutti_options *options, tutti_comm **created);

/* Called as MPI_Finalize begins. It releases what the process keeps between communicators, and
 * stops calling the bootstrap's `progress`. */
void tutti_private_shutdown(void);

#endif
