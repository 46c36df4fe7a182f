/* The properties of the network and the caches with which the thresholds of the algorithms scale.
 * They are equal on all ranks. */
#ifndef TUTTI_PLAN_SCALE_H
#define TUTTI_PLAN_SCALE_H

#include "base/basics.h"

#include <stdbool.h>

struct scale {
    bool over_tcp;          /* a message costs its two cores more than it costs the wire */
    size_t message_bytes;   /* what a link carries in the time that one more message takes */
    size_t aggregate_bytes; /* the largest block that is cheaper to aggregate than to send */
    size_t cache_bytes;     /* a rank's share of the caches */
};

/* Their values on the reference machine, on which the table of algorithms was measured. */
#define MESSAGE (32 * KIB)
#define AGGREGATE (16 * KIB)
#define CACHE (8 * MIB)
#define USUAL_SCALE ((struct scale){true, MESSAGE, AGGREGATE, CACHE})

/* `megabits` a second is the speed of a TCP link, or 0 if it is not known. */
struct scale scale_of(bool over_tcp, size_t megabits, size_t cache_bytes);

#endif
