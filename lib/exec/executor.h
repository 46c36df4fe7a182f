/* Runs a collective call by choosing an algorithm and executing its plan for each segment. A
 * communicator gets an executor with its first plan, and runs one call at a time on it. */
#ifndef TUTTI_EXEC_EXECUTOR_H
#define TUTTI_EXEC_EXECUTOR_H

#include "call/call.h"
#include "comm/comm.h"

struct executor;

/* Chooses the algorithm for the communicator's current call, which must outlive the run. `*cached`
 * is the communicator's executor, which is created if it is NULL. */
tutti_status executor_start(struct executor **cached, tutti_comm *comm, const struct call *call);

tutti_status executor_advance(struct executor *executor, bool *done);

/* Applies transfer_abandon() to everything in flight. */
bool executor_abandon(struct executor *executor, bool force);

const char *executor_algorithm(const struct executor *executor);
uint64_t executor_activity(const struct executor *executor);
int executor_awaited(const struct executor *executor, int *ranks, int limit);

/* Returns a rank from which a message is awaited, as long as no message of this call has arrived
 * from another node. Otherwise returns -1. */
int executor_first_awaited(const struct executor *executor);

/* Empties the plan cache, which is needed when the team's scale has changed. */
void executor_forget_plans(struct executor *executor);

void executor_destroy(struct executor *executor);

#endif
