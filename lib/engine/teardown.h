/* Ends the progress thread and UCX, so that neither keeps the process alive after MPI, nor runs
 * while the libraries that it uses are finalized. */
#ifndef TUTTI_ENGINE_TEARDOWN_H
#define TUTTI_ENGINE_TEARDOWN_H

/* Has both end at exit, unless MPI is still running then. */
void teardown_at_exit(void);

/* For the thread that has entered MPI_Finalize. Without UCX, the progress thread ends now. With it,
 * a slower peer may need both until MPI_Finalize returns, and MPI has no callback for that. So they
 * end at tutti_private_finalized(), or else when this thread or the process does. */
void teardown_after_finalize(void);

/* Keeps UCX and the progress thread past MPI_Finalize, for communicators that do not use MPI. */
void teardown_keep_network(void);

#endif
