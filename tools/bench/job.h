/* The ranks of this run. All of the benchmark's own traffic goes straight to MPI. */
#ifndef TUTTI_BENCH_JOB_H
#define TUTTI_BENCH_JOB_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

extern struct job {
    int rank, size;
    int local_rank, local_size;
    int nodes;
    bool oversubscribed; /* this node's ranks outnumber its cores */
    MPI_Comm node;       /* the ranks of this host */
    MPI_Comm leaders;    /* on the first rank of each host */
} job;

void job_open(void);
void job_close(void);

/* Replaces each value by the largest of all ranks. */
void job_maximize(double *values, int count);

/* Collective. Unless all ranks are `fine`, the first that is not prints `problem`, and all exit
 * with `status`. */
void job_require(bool fine, int status);

#endif
