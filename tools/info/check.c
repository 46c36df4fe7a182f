/* Runs tutti-info --check: gathers each rank's facts, prints the advice, and tests some
 * collectives. */
#include "check.h"

#include "../bench/buffer.h"
#include "../bench/job.h"
#include "../bench/problem.h"
#include "findings.h"
#include "mpi_version.h"
#include "trials.h"
#include "tutti_mpi.h"

#include <stdlib.h>

/* A site whose network drops Tutti's traffic must get an answer too. */
enum { DEFAULT_TIMEOUT_SECONDS = 60 };

static void announce(const char *text)
{
    if (job.rank == 0)
        puts(text);
    fflush(stdout);
}

static tutti_comm *open_communicator(void)
{
    tutti_options options = TUTTI_OPTIONS_INIT;
    tutti_comm *comm = NULL;
    char timeout[16];

    options.name = "tutti-info --check";
    if (!*tutti_private_own_setting("TUTTI_TIMEOUT", timeout, sizeof timeout))
        options.timeout = DEFAULT_TIMEOUT_SECONDS;
    job_require(
        tutti_comm_from_mpi(MPI_COMM_WORLD, &options, &comm) == TUTTI_OK || refuse_as_tutti(), 1);
    return comm;
}

/* Gives rank 0 a new array of all ranks' facts, and the others NULL. */
static struct facts *gather_facts(const struct facts *own)
{
    struct facts *all = job.rank == 0 ? calloc((size_t)job.size, sizeof *all) : NULL;

    job_require(all || job.rank != 0 || refuse("no memory for %d ranks", job.size), 1);
    PMPI_Gather(own, sizeof *own, MPI_BYTE, all, sizeof *own, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (all)
        sort_facts(all, job.size);
    return all;
}

static void try_gpus(tutti_comm *comm, const struct gpu_facts *gpu)
{
    int usable = gpu->count > 0 && gpu_select(job.local_rank);

    PMPI_Allreduce(MPI_IN_PLACE, &usable, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (usable == job.size) {
        announce("\nPaths on GPU buffers, with results checked:");
        run_trials(comm, true);
    } else if (job.rank == 0) {
        printf("\nGPU buffers were not tried: %d of %d ranks can use a GPU.\n", usable, job.size);
    }
}

void check_site(void)
{
    struct facts own;

    MPI_Init(NULL, NULL);
    job_open();
    tutti_comm *comm = open_communicator();
    facts_collect(&own, comm, job.local_rank);
    struct facts *all = gather_facts(&own);

    if (all) {
        printf("Tutti %s on %s\n\nNodes:\n", tutti_version(), mpi_version());
        print_nodes(stdout, all, job.size);
        puts("\nWhat holds speed back:");
        if (print_findings(stdout, all, job.size) == 0)
            puts("  nothing was found");
    }
    announce("\nPaths on host buffers, with results checked:");
    run_trials(comm, false);
    try_gpus(comm, &own.gpu);
    announce(job.size > 1
                 ? "\nTutti works here."
                 : "\nOne rank shows little. Start this as you start your jobs, as in:\n"
                   "  mpirun -n 4 tutti-info --check\n"
                   "If you did, that mpirun may belong to another MPI than the one above.");
    free(all);
    tutti_comm_destroy(comm);
    job_close();
}
