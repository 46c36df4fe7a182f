/* TUTTI_REPORT for NCCL's calls. NCCL has no moment at which all ranks end together, so nothing is
 * summed. The process that has rank 0 of its largest communicator reports its own calls, when it
 * has destroyed its last communicator or exits. */
#ifndef TUTTI_NCCL_REPORT_H
#define TUTTI_NCCL_REPORT_H

#include "base/collective.h"
#include "handle.h"

extern atomic_bool report_is_due;

/* These are for each communicator that has been made. The first fails on a bad setting. */
tutti_status report_open(nccl_comm *comm);
void report_close(nccl_comm *comm);

/* `bytes` are those of the call's count. */
void report_call(enum collective collective, size_t bytes);

#endif
