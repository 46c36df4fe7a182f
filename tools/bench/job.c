/* Finds the ranks and hosts of this run, and ends it on all ranks after a failure. */
#include "job.h"

#include "base/hardware.h"
#include "problem.h"

#include <stdlib.h>

struct job job;
char problem[PROBLEM_BYTES];

static bool ranks_outnumber_cores(void)
{
    struct hardware hardware;

    hardware_probe(&hardware);
    PMPI_Allreduce(MPI_IN_PLACE, hardware.cpus, HARDWARE_CPU_WORDS, MPI_UINT64_T, MPI_BOR,
                   job.node);
    return hardware_is_oversubscribed(&hardware, job.local_size);
}

void job_open(void)
{
    PMPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &job.size);
    PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &job.node);
    PMPI_Comm_rank(job.node, &job.local_rank);
    PMPI_Comm_size(job.node, &job.local_size);
    PMPI_Comm_split(MPI_COMM_WORLD, job.local_rank == 0 ? 0 : MPI_UNDEFINED, 0, &job.leaders);
    job.nodes = job.local_rank == 0;
    PMPI_Allreduce(MPI_IN_PLACE, &job.nodes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    job.oversubscribed = ranks_outnumber_cores();
}

void job_close(void)
{
    if (job.leaders != MPI_COMM_NULL)
        PMPI_Comm_free(&job.leaders);
    PMPI_Comm_free(&job.node);
    MPI_Finalize();
}

void job_maximize(double *values, int count)
{
    PMPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

void job_require(bool fine, int status)
{
    int first = fine ? job.size : job.rank;

    PMPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (first == job.size)
        return;
    if (first == job.rank)
        say("%s", problem);
    job_close();
    exit(status);
}
