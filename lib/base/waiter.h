/* The common wait loop: it spins, then yields, then sleeps, and keeps all other work advancing. */
#ifndef TUTTI_BASE_WAITER_H
#define TUTTI_BASE_WAITER_H

#include "tutti.h"

#include <stdbool.h>
#include <stdint.h>

/* The caller sets `needed` and `oversubscribed`, and zeroes the rest. */
struct waiter {
    tutti_comm *needed;  /* the communicator that it waits on, or NULL */
    bool oversubscribed; /* ranks outnumber cores, so spinning only keeps a peer from running */
    bool sleeping;
    unsigned pauses;
    uint64_t activity;
    double idle_since;
};

/* Call it between attempts, with a number that changes whenever they make progress. Now and then it
 * returns the time, for the caller's own slow checks, and otherwise 0. Only the program's threads
 * may call it. */
double waiter_pause(struct waiter *waiter, uint64_t activity);

void sleep_for(double seconds);

#endif
