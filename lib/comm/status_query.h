/* Finds out which calls the ranks of a communicator have made, and describes mismatched, lost and
 * missing ranks for error messages. The status of a rank in this node is read from shared memory. A
 * rank in another node answers a control message, whatever its program is doing. */
#ifndef TUTTI_COMM_STATUS_QUERY_H
#define TUTTI_COMM_STATUS_QUERY_H

#include "base/text.h"
#include "comm/comm.h"
#include "shm/record.h"

struct status_query;

/* Asks all ranks if `remote` is NULL, and otherwise the local ranks and the `count` ranks in
 * `remote`. Returns NULL if there is no memory. */
struct status_query *status_query_start(tutti_comm *comm, const int *remote, int count);

/* Returns true once all ranks have answered, or their time to answer is up. */
bool status_query_poll(struct status_query *query, double time);
void status_query_free(struct status_query *query);

/* Answers a query. `comm` is NULL if this process does not have the communicator. */
void status_query_answer(const tutti_comm *comm, const struct unexpected_message *message);

/* Returns the number of the first call in which some rank differs from this one, or 0. */
uint64_t status_query_first_difference(const struct status_query *query);
/* Lists the different calls that the ranks made as number `sequence`, and returns how many. */
int status_query_list_calls(const struct status_query *query, uint64_t sequence,
                            struct record *records, int limit);

/* Returns whether those calls differ only in size, and some rank's buffer is too small for what it
 * is sent. */
bool status_query_finds_truncation(const struct status_query *query, uint64_t sequence);

void status_query_describe_difference(const struct status_query *query, uint64_t sequence,
                                      struct text *text);

/* Returns whether a rank that has not made the call has recently seen the loss of a peer, on any
 * communicator. */
bool status_query_saw_loss(const struct status_query *query, uint64_t sequence);

/* Each adds a line to `text` that names ranks and says what is known of them: those that have
 * exited or are unreachable, those that freed the communicator instead of making the call, or those
 * that the call still waits for. They consider only `peer`, or with ALL_PEERS every rank that the
 * collective `sequence` needs. The first two return false if there is no such rank. */
enum { ALL_PEERS = -1 };
bool status_query_describe_lost(const struct status_query *query, uint64_t sequence, int peer,
                                struct text *text);
bool status_query_describe_freed(const struct status_query *query, uint64_t sequence, int peer,
                                 struct text *text);
void status_query_describe_missing(const struct status_query *query, uint64_t sequence, int peer,
                                   struct text *text);

#endif
