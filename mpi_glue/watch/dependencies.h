/* Finds what a recorded call waits for, in terms that other ranks understand. */
#ifndef TUTTI_WATCH_DEPENDENCIES_H
#define TUTTI_WATCH_DEPENDENCIES_H

#include "watch/messages.h"

/* Fills in the dependencies of a thread in `state`. The caller holds the groups' lock. The thread
 * may go on meanwhile, so nothing that it has recorded is trusted. */
void dependencies_find(const struct thread_record *thread, unsigned state, struct wait *wait);

/* Adds one that any rank might satisfy. */
void dependencies_add_unknown(struct wait *wait);

#endif
