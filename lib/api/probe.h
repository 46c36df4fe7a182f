/* Tries a world's links before any call depends on them. The nodes form a ring, and each rank sends
 * one message to a rank of the next node, so the cost for a rank does not grow with the job. */
#ifndef TUTTI_API_PROBE_H
#define TUTTI_API_PROBE_H

#include "comm/world.h"

/* This is collective, and needs a world of several nodes. It fails on all ranks or on none, in
 * bounded time. */
tutti_status probe_links(const struct world *world, const struct bootstrap *bootstrap);

#endif
