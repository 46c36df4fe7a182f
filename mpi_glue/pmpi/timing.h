/* Times the calls of the slow path for the report. A wait's time goes in equal shares to its
 * requests, and the share of a collective's request counts toward that collective, whoever runs it.
 */
#ifndef TUTTI_PMPI_TIMING_H
#define TUTTI_PMPI_TIMING_H

#include "interposer.h"
#include "watch/record.h"

/* The first follows watch_begin()'s record, and the second comes before watch_leave() ends. */
void timing_begin(struct watch_scope *scope);
void timing_end(struct watch_scope *scope);

#endif
