/* A rank dies halfway through a loop, and the others finish it on a shrunken communicator.
 *
 *     mpirun -n 4 --enable-recovery ./survive              (Open MPI 4.1)
 *     mpirun -n 4 --runtime-options recoverable ./survive  (Open MPI 5)
 *     mpirun -n 4 -disable-auto-cleanup ./survive          (MPICH)
 *
 * All survivors must name the same ranks to tutti_comm_shrink(). Here they know who will die. A
 * real job learns it from its scheduler or its own monitor, since a rank's error names only the
 * losses that it has seen.
 */
#include <stdio.h>
#include <stdlib.h>
#include <tutti_mpi.h>
#include <unistd.h>

enum { STEPS = 10, FATAL_STEP = 5 };

static void check(tutti_status status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        exit(EXIT_FAILURE);
    }
}

/* Replaces the communicator, and gives the step to go on from. A survivor may have seen the failure
 * a step later than another, so all go back to the earliest. */
static int recover(tutti_comm **comm, int lost, int step)
{
    tutti_comm *rest;

    if (tutti_comm_rank(*comm) == 0)
        printf("%s\n", tutti_last_error());
    check(tutti_comm_shrink(*comm, &lost, 1, &rest));
    check(tutti_comm_destroy(*comm));
    *comm = rest;
    check(tutti_allreduce(TUTTI_IN_PLACE, &step, 1, TUTTI_INT32, TUTTI_MIN, rest, TUTTI_NO_STREAM,
                          NULL));
    return step;
}

int main(int argc, char **argv)
{
    tutti_comm *comm;
    int one = 1, present[STEPS];

    MPI_Init(&argc, &argv);
    check(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm));
    int rank = tutti_comm_rank(comm), ranks = tutti_comm_size(comm), victim = ranks - 1;

    for (int step = 0; step < STEPS;) {
        if (rank == victim && step == FATAL_STEP)
            _exit(EXIT_SUCCESS);
        tutti_status status = tutti_allreduce(&one, &present[step], 1, TUTTI_INT32, TUTTI_SUM, comm,
                                              TUTTI_NO_STREAM, NULL);

        if (status == TUTTI_ERR_PEER_LOST) {
            step = recover(&comm, victim, step);
        } else {
            check(status);
            step++;
        }
    }
    bool right = present[0] == ranks && present[STEPS - 1] == ranks - 1;
    if (rank == 0)
        printf("began with %d ranks and ended with %d: %s\n", present[0], present[STEPS - 1],
               right ? "correct" : "WRONG");
    check(tutti_comm_destroy(comm));

    /* MPI_Finalize() is left out, as it may wait for the lost rank. */
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
