#include "../support/expect.h"

#define SOLVER "$BUILD/examples/conjugate_gradient "

Test(examples, the_solver_is_correct_on_plain_mpi)
{
    succeeds_with(launch(3, SOLVER "50"), "on 3 ranks", ": correct");
}

Test(examples, the_solver_is_correct_on_tutti)
{
    succeeds_with(launch(3, "TUTTI_REPORT=1 $BUILD/tools/tutti-run " SOLVER "50"), ": correct",
                  "allreduce");
}

Test(examples, the_solver_refuses_fewer_rows_than_ranks)
{
    fails_with(launch(3, SOLVER "2"), "usage: ");
}

/* Four ranks have two dimensions of two ranks, and one in which a rank is its own neighbour. */
Test(examples, the_halo_exchange_is_correct_on_tutti)
{
    succeeds_with(
        launch(4, "TUTTI_REPORT=1 $BUILD/tools/tutti-run $BUILD/examples/halo_exchange 12"),
        "2 x 2 x 1 ranks", ": correct", "neighbor_alltoallw                800");
}

Test(examples, communicators_made_on_first_use_work_inside_a_group)
{
    succeeds_with(run_shell("timeout 60 $BUILD/examples/lazy_communicators"), ": correct");
}

/* After a loss, mpirun's status says little. */
Test(examples, survivors_finish_after_a_rank_has_died)
{
    succeeds_with(run_shell(LAUNCH "-k 3 $BUILD/examples/survive || :"), "lost: rank 2",
                  "began with 3 ranks and ended with 2: correct");
}

Test(examples, the_gpu_allreduce_is_correct)
{
#ifndef HAVE_CUDA
    cr_skip_test("built without CUDA");
#endif
    succeeds_with(launch(2, "$BUILD/examples/gpu_allreduce"), "on 2 ranks", ": correct");
}

Test(examples, training_with_overlapped_allreduces_is_correct)
{
#ifndef HAVE_CUDA
    cr_skip_test("built without CUDA");
#endif
    succeeds_with(launch(2, "$BUILD/examples/training_step"), "on 2 ranks", ": correct");
}

Test(examples, a_training_step_that_a_graph_replays_is_correct)
{
#ifndef HAVE_CUDA
    cr_skip_test("built without CUDA");
#endif
    succeeds_with(launch(2, "$BUILD/examples/graph"), "on 2 ranks", ": correct");
}

Test(examples, the_program_in_the_manual_builds_and_runs)
{
    succeeds_with(run_shell(IN_SCRATCH
                            "sed -n '/^#include/,/^}/p' $SOURCE/docs/api.md >app.c && "
                            "libs=$BUILD/mpi_glue/.libs && " MPICC " -Wall -Werror app.c -o app "
                            "-I$SOURCE/lib/include -I$SOURCE/mpi_glue/include -L$libs "
                            "-Wl,-rpath,$libs -ltutti && $SOURCE/tests/support/launch 2 ./app"),
                  "2 ranks");
}

Test(examples, each_has_a_test_above)
{
    succeeds_with(run_shell("for file in $SOURCE/examples/*.c; do name=${file##*/}; "
                            "grep -q \"BUILD/examples/${name%%.*}\\>\" "
                            "$SOURCE/tests/tools/test_examples.c || "
                            "{ echo no test runs $name; exit 1; }; echo has $name; done"),
                  "has conjugate_gradient.c");
}
