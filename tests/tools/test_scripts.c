#include "../support/expect.h"

#define COUNT "$SOURCE/tests/tools/count-results ."
#define RESULT(name, verdict, log)                                                                 \
    "echo ':global-test-result: " verdict "' >" name ".trs; printf '" log "' >" name ".log; "

Test(scripts, the_count_sums_tests_and_whole_programs)
{
    succeeds_with(run_shell(IN_SCRATCH RESULT("a", "PASS", "ok - x\\nok - y\\nok - z  # SKIP no\\n")
                                RESULT("b", "PASS", "fine\\n") RESULT("c", "SKIP", "") COUNT),
                  "3 passed, 0 failed, 2 skipped");
}

Test(scripts, the_count_misses_no_failure)
{
    fails_with(run_shell(IN_SCRATCH RESULT("a", "FAIL", "not ok - x\\nnot ok - y\\n")
                             RESULT("b", "FAIL", "ok - x\\n") COUNT),
               "1 passed, 3 failed, 0 skipped");
    fails_with(run_shell(IN_SCRATCH COUNT), "0 passed");
}

Test(scripts, dev_refuses_an_unknown_command)
{
    fails_with(run_shell("$SOURCE/dev fly"), "usage: ./dev");
}

/* configure refuses another folder once the source tree itself has been configured. */
#define CONFIGURE                                                                                  \
    "test -f $SOURCE/config.status && { echo built in the tree; exit 77; }; " IN_SCRATCH           \
    "env -u MPICC -u MPIRUN -u MPIFORT $SOURCE/configure --with-cuda=no "
#define WITH_BOTH_MPIS                                                                             \
    "for tool in mpicc.mpich mpifort.openmpi mpirun.openmpi; do "                                  \
    "test -x /usr/bin/$tool || { echo no $tool; exit 77; }; done; "

Test(scripts, configure_names_the_package_of_a_missing_mpi)
{
    fails_with(run_shell(CONFIGURE "--with-mpi=$PWD"), "bin/mpicc was not found", "libopenmpi-dev");
}

Test(scripts, configure_takes_the_tools_of_one_mpi_from_a_folder_that_has_two)
{
    succeeds_with(run_shell(WITH_BOTH_MPIS CONFIGURE "--with-mpi=/usr MPICC=mpicc.mpich"),
                  "MPI        MPICH ", "MPIRUN... /usr/bin/mpirun.mpich",
                  "MPIFORT... /usr/bin/mpifort.mpich");
}

Test(scripts, configure_refuses_the_tools_of_two_mpis)
{
    fails_with(run_shell(WITH_BOTH_MPIS CONFIGURE "MPICC=mpicc.mpich MPIRUN=mpirun.openmpi"),
               "belongs to MPICH", "mpirun.openmpi belongs to Open MPI");
    fails_with(run_shell(WITH_BOTH_MPIS CONFIGURE "MPICC=mpicc.mpich MPIFORT=mpifort.openmpi"),
               "belongs to MPICH", "mpifort.openmpi belongs to Open MPI");
}
