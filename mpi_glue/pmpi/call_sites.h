/* Sums the report's time by call site, call and communicator. Any thread may call these. */
#ifndef TUTTI_PMPI_CALL_SITES_H
#define TUTTI_PMPI_CALL_SITES_H

#include "summary.h"
#include "watch/group.h"

enum { NO_SITE = -1 };

/* Returns the index of an entry, or NO_SITE if the table is full. `group` may be NULL. */
int call_sites_find(const void *return_address, unsigned call, const struct watched_group *group);
void call_sites_count(int index, double seconds);

/* Returns the name of the entry's communicator, or "". */
const char *call_sites_comm_name(int index);

/* Collective over `comm`. Gives its rank 0's summary the sites that cost most. */
void call_sites_finish(MPI_Comm comm, struct summary *summary);

#endif
