/* Keeps UCX's file descriptors out of child processes. A child that holds a rank's sockets hides
 * that rank's death from its peers. UCX opens them without close-on-exec, at any time and on a
 * thread of its own, and has no setting for it. */
#ifndef TUTTI_P2P_UCX_DESCRIPTORS_H
#define TUTTI_P2P_UCX_DESCRIPTORS_H

#include <stdbool.h>

/* From now on, the descriptors that the library at `address` opens are close-on-exec,
 * and its sockets are closed in a forked child. No other library is affected. */
bool descriptors_keep_from_children(const void *address);

#endif
