/* The one way to wait: spin, then yield, then sleep, while all other work keeps advancing. */
#ifndef TUTTI_BASE_WAITER_H
#define TUTTI_BASE_WAITER_H

#include "tutti.h"

#include <stdbool.h>
#include <stdint.h>

/* Zeroed at first, but for `needed` and `oversubscribed`. */
struct waiter {
    tutti_comm *needed;  /* the communicator that it waits on, or NULL */
    bool oversubscribed; /* ranks outnumber cores, so spinning only keeps a peer from running */
    bool sleeping;
    unsigned pauses;
    uint64_t activity;
    double idle_since;
};

/* Call it between attempts, with a number that changes whenever they get somewhere. Now and then it
 * returns the time, for the caller's own slow checks; otherwise 0. For the program's threads. */
double waiter_pause(struct waiter *waiter, uint64_t activity);

void sleep_for(double seconds);

#endif
