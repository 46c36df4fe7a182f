/* Fault injection for tests. Only the tests' own builds of the library define PLANTED_FAULTS. In
 * any other, the compiler drops the code behind these conditions. */
#ifndef TUTTI_BASE_PLANTED_H
#define TUTTI_BASE_PLANTED_H

#include <stdbool.h>

#ifdef PLANTED_FAULTS
#define PLANTED(condition) (condition)
#else
#define PLANTED(condition) (false && (condition))
#endif

/* Whether a test has injected a fault at the step `site` on this rank of the job. */
#define FAULT_AT(site, rank) PLANTED(fault_is_planted(site, rank))
bool fault_is_planted(const char *site, int rank);

#endif
