/* Asks ranks where they stand, and words what the answers show. Ranks in this node are read from
 * shared memory. Those in others answer a query, whatever their programs are doing. */
#ifndef TUTTI_COMM_STATUS_QUERY_H
#define TUTTI_COMM_STATUS_QUERY_H

#include "base/text.h"
#include "comm/comm.h"
#include "shm/record.h"

struct status_query;

/* Asks all ranks if `remote` is NULL; otherwise those of this node and the `count` that are listed.
 * NULL if there is no memory. */
struct status_query *status_query_start(tutti_comm *comm, const int *remote, int count);

/* True once all have answered, or have had the time to. */
bool status_query_poll(struct status_query *status_query, double time);
void status_query_free(struct status_query *status_query);

/* Answers a query. `comm` is NULL if this process does not have the communicator. */
void status_query_answer(const tutti_comm *comm, const struct unexpected_message *query);

/* The first call in which some rank differs from this one, or 0. */
uint64_t status_query_first_difference(const struct status_query *status_query);
/* Lists the different calls that the ranks made as number `sequence`, and returns how many. */
int status_query_list_calls(const struct status_query *status_query, uint64_t sequence,
                            struct record *records, int limit);

/* Whether those differ only in size, and some rank has too little room for what it is sent. */
bool status_query_finds_truncation(const struct status_query *status_query, uint64_t sequence);

void status_query_describe_difference(const struct status_query *status_query, uint64_t sequence,
                                      struct text *text);

/* Whether a rank that has not made the call has lately met a lost rank, on any communicator. */
bool status_query_hints_at_loss(const struct status_query *status_query, uint64_t sequence);

/* Each adds a line that names ranks, with what is known of them. With a `peer` they look at that
 * rank alone, and otherwise at those that the collective `sequence` needs. */
enum { ALL_PEERS = -1 };
bool status_query_describe_lost(const struct status_query *status_query, uint64_t sequence,
                                int peer, struct text *text);
bool status_query_describe_freed(const struct status_query *status_query, uint64_t sequence,
                                 int peer,
                                 struct text *text); /* they destroyed the communicator instead */
void status_query_describe_missing(const struct status_query *status_query, uint64_t sequence,
                                   int peer, struct text *text);

#endif
