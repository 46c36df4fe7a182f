/* Fails a communicator and propagates the failure to all its ranks. Only the first failure is kept,
 * and all ranks report it with the same text. */
#ifndef TUTTI_COMM_FAILURE_H
#define TUTTI_COMM_FAILURE_H

#include "comm/comm.h"
#include "comm/freed_comms.h"

/* Fails the communicator on every rank, without a call from the other ranks. Any thread may call
 * this at any time. */
void failure_raise(tutti_comm *comm, tutti_status status, const char *text);

/* Notifies a rank in another node of the failure. */
void failure_send(const tutti_comm *comm, int rank);
void failure_send_for_freed(const struct freed_comm *freed, int rank, struct link *link);

/* Handles a message from failure_send(). */
void failure_receive(tutti_comm *comm, const struct unexpected_message *unexpected);

/* Whether it was aborted while it was being created. */
bool failure_is_aborted_early(tutti_comm *comm);

/* Called when a creation that can be aborted has ended, with or without success. An abort that came
 * too late to stop it takes effect now. */
void failure_end_creation(tutti_comm *comm);

/* Returns the communicator's status, and sets the last error if it has failed. */
tutti_status failure_report(tutti_comm *comm);

/* These two are for when TUTTI_FLIGHT_RECORDER is set. `text` says why the record is written. */
void failure_write_record(tutti_comm *comm, const char *text);
void failure_remove_record(const tutti_comm *comm);

/* Records the time if the failure is a lost peer. Writes the flight record the first time that this
 * rank finds the communicator failed. */
void failure_notice(tutti_comm *comm);

#endif
