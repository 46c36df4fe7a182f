/* tutti-bench --tune: finds what is fastest here, and writes it to a tuning file. */
#ifndef TUTTI_BENCH_TUNE_H
#define TUTTI_BENCH_TUNE_H

#include "call.h"
#include "options.h"

/* Collective. It ends the job on a failure, and then leaves an earlier file as it was. */
void tune(struct bench_call *call, const struct options *options);

#endif
