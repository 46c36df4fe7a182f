/* Fortran, Python, and real applications. */
#include "report_check.h"

#include <stdio.h>

/* The distribution's Python and applications are built on the distribution's Open MPI. */
#define PYTHON "${PYTHON:-/usr/bin/python3}"
#define SYSTEM_MPI "ldd " INTERPOSER " | grep -q 'libmpi.so.40 => \\(/usr\\)\\?/lib'"

static void check_binding(const char *binding)
{
    char command[256];

    require("test -x $BUILD/tests/pmpi/use_mpi", "a Fortran compiler");
    snprintf(command, sizeof command, TUTTI_RUN "$BUILD/tests/pmpi/%s", binding);

    check_report(
        4, command,
        "(.collectives | del(.scan) | map_values(.handled | select(. > 0))) == {allreduce: 16, "
        "bcast: 4, barrier: 4, ibarrier: 4, "
        "alltoallw: 4, allgather: 4, iallreduce: 36, allreduce_init: 8, neighbor_allgather: 4, "
        "ineighbor_allgatherv: 4, neighbor_alltoall_init: 4, neighbor_alltoallv: 4, "
        "neighbor_alltoallw: 4} and all_passed == 0 and "
        "any(.communicators[]; .name == \"halves\")");

    succeeds(launch(4, "%s", command));
}

Test(fortran, runs_through_mpif_h)
{
    check_binding("mpif_h");
}

Test(fortran, runs_through_use_mpi)
{
    check_binding("use_mpi");
}

Test(fortran, runs_through_use_mpi_f08)
{
    check_binding("use_mpi_f08");
}

Test(python, runs_through_mpi4py)
{
    require(SYSTEM_MPI " && " PYTHON " -c 'import mpi4py, numpy'", "mpi4py on the same MPI");
    check_report(2, TUTTI_RUN PYTHON " $SOURCE/tests/pmpi/python_objects.py",
                 "all_passed == 0 and [handled(\"allreduce\", \"iallreduce\", "
                 "\"allgatherv\")] == [2, 2, 2]");
}

Test(python, runs_on_cupy_arrays)
{
    require(PYTHON " -c 'import mpi4py, cupy'", "mpi4py and CuPy");
    check_report(2, TUTTI_RUN PYTHON " $SOURCE/tests/pmpi/python_gpu.py",
                 "all_passed == 0 and .bytes.cuda > 0");
}

static void check_application(const char *name)
{
    require(SYSTEM_MPI, "Tutti built on the MPI of the distribution's applications");
    succeeds(run_shell("$SOURCE/tests/pmpi/applications -t " TUTTI_RUN "%s", name));
}

Test(applications, lammps_melt_gives_its_usual_answers)
{
    check_application("melt");
}

Test(applications, hpcc_passes_its_own_checks)
{
    check_application("hpcc-small");
}
