/* Plays out, on one thread, an interleaving that a real job meets too seldom to test. */
#include "comm/comm.h"

#include <criterion/criterion.h>

/* A reader looks for revoked data only once its own slot shows the failure. */
Test(staging_buffers, of_a_failed_communicator_are_reused_only_once_its_readers_know)
{
    tutti_comm *failed[2], *other[2];

    cr_assert_eq(tutti_comm_init_all(2, NULL, NULL, failed), TUTTI_OK);
    tutti_group_start();
    for (int rank = 0; rank < 2; rank++)
        tutti_comm_dup(failed[rank], &other[rank]);
    cr_assert_eq(tutti_group_end(NULL), TUTTI_OK);

    struct channel *writer = failed[0]->channel, *reader = failed[1]->channel;
    cr_assert(node_rank_take_staging(writer->node_rank, 0, writer));
    node_rank_give_staging(writer->node_rank, 0, writer->round);

    writer->own->failure = TUTTI_ERR_ABORTED;
    cr_assert_not(node_rank_take_staging(writer->node_rank, 0, other[0]->channel));
    channel_spread_failure(writer);
    cr_assert(node_rank_take_staging(writer->node_rank, 0, other[0]->channel));
    cr_assert_not(channel_reads_hold(reader));
}
