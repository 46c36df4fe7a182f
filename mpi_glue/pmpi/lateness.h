/* Finds how much of the collectives' time was spent waiting for a late rank, and for which.
 *
 * Each rank logs when it came to each call and how long it waited there. At MPI_Finalize the logs
 * of one call meet on one rank, so the program's calls carry nothing extra, whoever runs them. */
#ifndef TUTTI_PMPI_LATENESS_H
#define TUTTI_PMPI_LATENESS_H

#include <mpi.h>
#include <stdint.h>

struct timed_collective {
    uint64_t key;   /* the same on all ranks of the call, or 0 */
    unsigned state; /* see watch/record.h */
    int site;       /* see call_sites.h */
    double start;   /* of the wait */
    double arrival; /* 0 if the rank came in an earlier call, which started a request */
    /* The seconds since it came to the communicator's previous call, and those of them in which it
     * waited for no other rank. */
    double since_last_call, busy;
};

/* Collective over MPI_COMM_WORLD. */
void lateness_start(void);

/* `seconds` is the call's share of the wait, which has lasted until `end`. */
void lateness_log(const struct timed_collective *collective, double end, double seconds);

/* Collective over `comm`. Adds this rank's late seconds to the report, and to `waited_for` its part
 * of the seconds waited for each world rank. */
void lateness_finish(MPI_Comm comm, double *waited_for);

#endif
