/* Counts and times calls for TUTTI_REPORT. Any thread may call these. */
#ifndef TUTTI_PMPI_REPORT_H
#define TUTTI_PMPI_REPORT_H

#include "base/basics.h"
#include "interposer.h"
#include "summary.h"
#include "tutti.h"

/* Collective over MPI_COMM_WORLD. Makes a report due: as JSON in `file`, or as a table if that is
 * NULL. */
void report_start(const char *file);

/* Collective over MPI_COMM_WORLD. Sums the ranks' counts, and writes the report if one is due. */
void report_finish(void);

/* The clock is read only if a report is due. */
static inline double report_clock(void)
{
    return interposer.reporting ? now() : 0;
}

/* These are for when a report is due. The first two count a collective and its communicator's use.
 */
void report_handled(enum table_row row, enum form form, struct usage *comm, size_t bytes,
                    double seconds);
void report_passed(enum table_row row, enum form form, struct usage *comm, enum reason reason);
void report_collective_time(enum table_row row, enum form form, bool by_tutti, double seconds);
void report_late(unsigned state, const char *comm_name, double seconds);

/* Counts a call that is no collective. */
void report_call(unsigned call, double seconds);

/* These two do nothing unless a report is due. */
void report_usage(const struct usage *usage);
void report_setup_failure(const char *text);

#endif
