/* Ranks that leave for MPI_Finalize, which a scenario cannot do. */
#include "../support/expect.h"

#define EARLY_FINALIZE                                                                             \
    "$SOURCE/tests/support/launch -t 40 2 %s $BUILD/tests/scenarios/early_finalize %s"

Test(early_finalize, a_rank_that_finalizes_without_destroying_is_lost)
{
    succeeds_with(run_shell(EARLY_FINALIZE, "", "barrier"), "TUTTI_ERR_PEER_LOST", "lost: rank 1 ");
}

Test(early_finalize, the_same_holds_in_another_node)
{
    require_ucx();
    succeeds_with(run_shell(EARLY_FINALIZE, "TUTTI_NODE_MAP=0,1", "barrier"), "TUTTI_ERR_PEER_LOST",
                  "lost: rank 1 ");
}

Test(early_finalize, making_a_communicator_warns_and_times_out)
{
    succeeds_with(run_shell(EARLY_FINALIZE, "TUTTI_WARN_AFTER=100ms TUTTI_TIMEOUT=1", "create"),
                  "keeps waiting", "TUTTI_ERR_TIMEOUT", "tutti_comm_from_mpi timed out");
}
