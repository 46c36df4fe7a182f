/* Times one call on Tutti and on MPI, alternating between them. */
#ifndef TUTTI_BENCH_MEASURE_H
#define TUTTI_BENCH_MEASURE_H

#include "call.h"
#include "options.h"

/* The same on every rank. */
struct measurement {
    double seconds; /* for one call; 0 if this side was left out */
    double hidden;  /* with OVERLAP: the share of that which passes behind computation */
    bool wrong;
};

/* Collective. Ends the job unless Tutti takes `collective`; it may hand a call to MPI. */
void require_tutti(struct bench_call *call, enum collective collective);

/* Collective. */
void measure(struct bench_call *call, const struct options *options, bool with_mpi,
             struct measurement results[SIDE_COUNT]);

#endif
