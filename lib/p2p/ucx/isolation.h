/* Keeps UCX's start-up from changing the state of the process. These functions expect the p2p lock
 * to be held. */
#ifndef TUTTI_P2P_UCX_ISOLATION_H
#define TUTTI_P2P_UCX_ISOLATION_H

#include <stdbool.h>

/* Between these two the thread takes no signals, so that UCX's own thread, which inherits that,
 * takes none of the program's. Its alternate signal stack and its floating-point environment are
 * put back at the end. */
void isolation_begin(void);
void isolation_end(void);

/* Works like dlopen(), but without the signal handlers and the monitoring thread that UCX adds as
 * it loads. */
void *isolation_dlopen(const char *path);

/* Between these two, UCX loads no module that would change the process. With `wants_cuda` it may
 * initialize CUDA. */
void isolation_restrict_modules(bool wants_cuda);
void isolation_restore_modules(void);

#endif
