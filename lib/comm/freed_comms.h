/* Keeps the final state of the communicators that this process has freed most recently. Ranks in
 * other nodes may still ask whether it freed one before or after the call that they wait in, or may
 * have missed the notification of a failure. */
#ifndef TUTTI_COMM_FREED_COMMS_H
#define TUTTI_COMM_FREED_COMMS_H

#include "comm/comm.h"
#include "shm/record.h"

struct freed_comm {
    tutti_id id;
    int rank;
    struct history history;
    tutti_status failure;
    uint64_t spared;
    char failure_text[FAILURE_BYTES];
};

void freed_comms_add(const tutti_comm *comm);

/* Returns false if there was no such communicator, or its entry has been overwritten. */
bool freed_comms_find(const tutti_id *id, int rank, struct freed_comm *freed);

#endif
