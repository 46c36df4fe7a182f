#include "launch.h"

#include <criterion/criterion.h>

Test(launch, gives_every_rank_the_variables)
{
    struct outcome job =
        launch(2, "WORD=hello sh -c 'echo $WORD-$OMPI_COMM_WORLD_RANK$PMI_RANK >&2'");

    expect_success(&job);
    expect_output(&job, "hello-0");
    expect_output(&job, "hello-1");
    expect_no_output(&job, "hello-2");
    outcome_release(&job);
}

Test(launch, hands_on_the_status_of_a_skip)
{
    struct outcome job = launch(2, "sh -c 'exit 77'");

    cr_assert_eq(job.status, STATUS_SKIPPED);
    outcome_release(&job);
}

Test(launch, stops_a_job_at_its_time_limit)
{
    struct outcome job = run_shell("$SOURCE/tests/support/launch -t 1 1 sleep 60");

    cr_assert_eq(job.status, STATUS_TIME_LIMIT);
    outcome_release(&job);
}
