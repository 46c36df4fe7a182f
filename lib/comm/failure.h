/* The one path by which a communicator fails. The first failure stays, and all ranks report it in
 * the same words. */
#ifndef TUTTI_COMM_FAILURE_H
#define TUTTI_COMM_FAILURE_H

#include "comm/comm.h"
#include "comm/freed_comms.h"

/* Fails it on every rank, with no help from them. Any thread may, at any time. */
void failure_raise(tutti_comm *comm, tutti_status status, const char *text);

/* Tells a rank in another node of the failure. */
void failure_send(const tutti_comm *comm, int rank);
void failure_send_for_freed(const struct freed_comm *freed, int rank, struct link *link);

/* Takes over what failure_send() sent. */
void failure_receive(tutti_comm *comm, const struct unexpected_message *unexpected);

/* For when a split has ended, well or not. An abort that came too late to stop it strikes now. */
void failure_end_split(tutti_comm *child);

/* Its status; if it has failed, that is worded as this thread's last error. */
tutti_status failure_report(tutti_comm *comm);

/* Writes the flight recorder, the first time that this rank finds the communicator failed. */
void failure_notice(tutti_comm *comm);

#endif
