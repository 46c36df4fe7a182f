/* The driver refuses to queue a job of a call on a stream, though the GPU lives on. */
#include "suites.h"
#include "sums.h"

#include <limits.h>

enum shape { ALONE, WITH_A_HANDLE, TWO_IN_A_GROUP, SHAPES };

struct refusal {
    enum shape shape;
    bool calls_last;
    bool is_held; /* what was queued runs after the failure */
    int spared, refused;
};

/* A peer's failure may reach any of these calls, so only the communicator's status counts. */
static void start_sums(const struct sum sums[2], enum shape shape, tutti_work **work)
{
    if (shape != TWO_IN_A_GROUP) {
        sum_start(&sums[0], own_stream(), shape == WITH_A_HANDLE ? work : NULL);
        return;
    }
    MUST(tutti_group_start());
    sum_start(&sums[0], own_stream(), NULL);
    sum_start(&sums[1], own_stream(), NULL);
    tutti_group_end(NULL);
}

/* False if rank 0 had no more jobs than were spared. */
static bool refuse(struct refusal refusal)
{
    tutti_comm *comm = world_with_timeout(0);
    struct sum sums[] = {sum_create(comm, job.limit / 4, TEST_MEMORY_DEVICE),
                         sum_create(comm, job.limit / 4, TEST_MEMORY_DEVICE)};
    bool is_late = (job.rank == 0) == refusal.calls_last;
    tutti_work *work = NULL;

    connect_windows(comm); /* which would find another way if a job were refused */
    if (is_late)
        meet();
    sum_fill(&sums[0], own_stream(), refusal.is_held ? 0.002 : 0);
    test_refuse_jobs(refusal.spared, job.rank == 0 ? refusal.refused : 0);
    start_sums(sums, refusal.shape, &work);
    bool spared = test_refuse_jobs(0, 0) == 0;
    if (!is_late)
        meet();

    bool struck = !on_all_ranks(spared);
    if (struck)
        expect_to_fail(comm, TUTTI_ERR_SYSTEM, 1);
    if (work) {
        tutti_status status = tutti_work_wait(work, 20);

        expect(status == TUTTI_OK || (struck && status == TUTTI_ERR_SYSTEM), "the wait gave %s",
               tutti_status_name(status));
    }
    expect_to_drain(own_stream(), 1);
    meet();
    MUST(tutti_work_free(work));
    MUST(tutti_comm_destroy(comm));
    sum_release(&sums[0]);
    sum_release(&sums[1]);
    return struck;
}

/* Each job is refused in turn: alone, and with all that follow it. */
static void refused_job_fails_all_ranks(void)
{
    if (!need_gpu() || !need(!launches_block(), "launches block") ||
        !need(test_refuse_jobs(0, 0) >= 0, "it needs a GPU that refuses jobs"))
        return;
    for (enum shape shape = ALONE; shape < SHAPES; shape++) {
        for (int variant = 0; variant < 8; variant++) {
            struct refusal refusal = {shape, variant & 4, variant & 2, 0,
                                      variant & 1 ? INT_MAX : 1};

            while (refuse(refusal))
                refusal.spared++;
            expect(refusal.spared > 0, "no job was refused");
        }
    }
    expect_nothing_pending();
}

const struct scenario stream_refusals_scenarios[] = {SCENARIO(refused_job_fails_all_ranks, 2),
                                                     END_OF_SCENARIOS};
