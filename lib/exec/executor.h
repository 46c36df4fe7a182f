/* The one executor of plans. A communicator gets one with its first plan, and runs one call at a
 * time on it. */
#ifndef TUTTI_EXEC_EXECUTOR_H
#define TUTTI_EXEC_EXECUTOR_H

#include "call/call.h"
#include "comm/comm.h"

struct executor;

/* Chooses the algorithm for the communicator's current call, which must outlive the run. `*kept` is
 * the communicator's executor, which is made if it is NULL. */
tutti_status executor_start(struct executor **kept, tutti_comm *comm, const struct call *call);

tutti_status executor_advance(struct executor *executor, bool *done);

/* As transfer_recall() and transfer_abandon(), for all that is under way. */
bool executor_recall(const struct executor *executor, bool force);
bool executor_abandon(struct executor *executor, bool force);

const char *executor_algorithm(const struct executor *executor);
uint64_t executor_activity(const struct executor *executor);
int executor_awaited(const struct executor *executor, int *ranks, int limit);

/* A rank whose message is awaited while none of this call's has come yet, or -1. */
int executor_unheard(const struct executor *executor);

/* For when the team's scale has changed. */
void executor_forget_plans(struct executor *executor);

void executor_destroy(struct executor *executor);

#endif
