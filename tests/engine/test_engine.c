/* The engine's work stays in proportion to the number of calls. */
#include "../hardening/faults.h"
#include "tutti.h"

#include <criterion/criterion.h>

enum { COMMS = 2000, MOST_COUNT = 1000 };

static tutti_comm *comms[COMMS][2];
static tutti_work *works[COMMS][2];
static int sums[COMMS][2][MOST_COUNT];

static void start(int index, int rank, size_t count)
{
    sums[index][rank][0] = 1;
    cr_assert_eq(tutti_allreduce(TUTTI_IN_PLACE, sums[index][rank], count, TUTTI_INT32, TUTTI_SUM,
                                 comms[index][rank], TUTTI_NO_STREAM, &works[index][rank]),
                 TUTTI_OK);
}

static void start_in_opposite_orders(size_t count)
{
    bool done = false;

    cr_assert_eq(tutti_comm_init_all(2, NULL, NULL, comms[0]), TUTTI_OK);
    for (int i = 1; i < COMMS; i++) {
        tutti_group_start();
        for (int rank = 0; rank < 2; rank++)
            tutti_comm_dup(comms[0][rank], &comms[i][rank]);
        cr_assert_eq(tutti_group_end(NULL), TUTTI_OK);
    }

    size_t before = advances_on_this_thread();
    for (int i = 0; i < COMMS; i++) {
        start(i, 0, count);
        cr_assert(tutti_work_test(works[i][0], &done) == TUTTI_OK && !done);
    }
    for (int i = COMMS - 1; i >= 0; i--)
        start(i, 1, count);
    for (int i = 0; i < 2 * COMMS; i++) {
        cr_assert_eq(tutti_work_wait(works[i / 2][i % 2], TUTTI_KEEP_TIMEOUT), TUTTI_OK);
        cr_assert_eq(sums[i / 2][i % 2][0], 2);
    }
    size_t advances = advances_on_this_thread() - before;
    cr_assert(advances >= COMMS && advances < 200 * (size_t)COMMS, "%zu advances", advances);
}

Test(engine, takes_linear_time_for_communicators_that_start_in_opposite_orders)
{
    start_in_opposite_orders(1);
}

Test(engine, takes_linear_time_for_calls_that_compete_for_staging_buffers)
{
    start_in_opposite_orders(MOST_COUNT);
}
