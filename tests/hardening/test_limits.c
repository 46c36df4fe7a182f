/* The limits on ranks and communicators. tests/data has those on types. */
#include "shm/shm.h"

#include <criterion/criterion.h>
#include <string.h>

Test(limits, ranks_in_one_process_stop_at_1024)
{
    static tutti_comm *comms[1025];

    cr_assert_eq(tutti_comm_init_all(LENGTH_OF(comms), NULL, NULL, comms), TUTTI_ERR_INVALID);
    cr_assert(strstr(tutti_last_error(), "from 1 to 1024"), "%s", tutti_last_error());
}

Test(limits, communicators_stop_at_16384_until_one_is_destroyed)
{
    static tutti_comm *comms[SLOT_LIMIT], *extra;
    tutti_status status = tutti_comm_init_all(1, NULL, NULL, comms);

    for (int i = 1; i < SLOT_LIMIT && status == TUTTI_OK; i++)
        status = tutti_comm_dup(comms[0], &comms[i]);
    cr_assert_eq(status, TUTTI_OK, "%s", tutti_last_error());
    cr_assert_eq(tutti_comm_dup(comms[0], &extra), TUTTI_ERR_NO_MEMORY);
    cr_assert(strstr(tutti_last_error(), "16384 communicators at most"), "%s", tutti_last_error());
    tutti_comm_destroy(comms[7]);
    cr_assert_eq(tutti_comm_dup(comms[0], &extra), TUTTI_OK);
}

static void *reduce_in_process(void *sums)
{
    tutti_comm *comms[2];

    if (tutti_comm_init_all(2, NULL, NULL, comms) != TUTTI_OK)
        return NULL;
    tutti_group_start();
    for (int rank = 0; rank < 2; rank++)
        tutti_allreduce(TUTTI_IN_PLACE, (int *)sums + rank, 1, TUTTI_INT32, TUTTI_SUM, comms[rank],
                        TUTTI_NO_STREAM, NULL);
    tutti_group_end(NULL);
    return NULL;
}

Test(limits, set_up_runs_on_a_stack_of_16_kib)
{
    pthread_attr_t attributes;
    pthread_t thread;
    int sums[] = {1, 2};

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    cr_skip_test("sanitizers enlarge the frames");
#endif
    pthread_attr_init(&attributes);
    if (pthread_attr_setstacksize(&attributes, 16384) != 0)
        cr_skip_test("this system has no stacks of 16 KiB");
    cr_assert_eq(pthread_create(&thread, &attributes, reduce_in_process, sums), 0);
    pthread_join(thread, NULL);
    cr_assert(sums[0] == 3 && sums[1] == 3);
}
