/* Prints the results on rank 0's stdout, as a table or as CSV. Each row is flushed as it comes. */
#ifndef TUTTI_BENCH_REPORT_H
#define TUTTI_BENCH_REPORT_H

#include "measure.h"

struct report {
    const struct options *options;
    double log_speed_ups; /* summed over the compared rows of this collective */
    int compared;
};

void report_start(struct report *report, const struct options *options);
void report_open_collective(struct report *report, enum collective collective);
void report_row(struct report *report, const struct bench_call *call,
                const struct measurement results[SIDE_COUNT]);
void report_close_collective(const struct report *report);

#endif
