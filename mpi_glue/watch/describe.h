/* Puts a diagnosis, or the state of every rank, into words. Ranks that do the same share a line. */
#ifndef TUTTI_WATCH_DESCRIBE_H
#define TUTTI_WATCH_DESCRIBE_H

#include "base/text.h"
#include "watch/wait_graph.h"

enum verdict { KEEPS_WAITING, TIMED_OUT };

/* Blames the waits that have stalled for `stalled` seconds, or been deadlocked for `deadlocked`,
 * and writes the message without "tutti: ". */
void describe_stall(struct wait_graph *graph, double stalled, double deadlocked,
                    enum verdict verdict, struct text *text);

/* Adds the lines for the ranks in Tutti's collectives on a group, and for those that they miss. */
void describe_failed_waits(struct wait_graph *graph, uint64_t group, struct text *text);

void describe_job(struct wait_graph *graph, struct text *text);

/* Adds a line for each different call that the `count` queries were answered with. */
void describe_calls(const struct query *queries, int count, struct text *text);

#endif
