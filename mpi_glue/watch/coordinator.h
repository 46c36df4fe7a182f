/* One rank speaks for the job: the first of a fixed order of candidates that answers. It checks the
 * job while any rank has a long wait, and acts on what it finds. */
#ifndef TUTTI_WATCH_COORDINATOR_H
#define TUTTI_WATCH_COORDINATOR_H

#include "watch/messages.h"
#include "watch/sockets.h"

/* Puts a question to the coordinator, and returns whether there is one. Any thread may call it. */
bool coordinator_ask(struct query *query);

/* Only the monitor thread calls the rest. These three answer the questions of their names, and
 * leave the work to coordinator_work(). */
void coordinator_check(void);
void coordinator_stop_checking(void);
struct payload coordinator_print(const struct failure_notice *notice);

/* `longest_wait` is this rank's own, and `unchecked` the seconds since anyone asked about it. */
void coordinator_work(double longest_wait, double unchecked);
void coordinator_release(void);

#endif
