/* Short runs of the hardening programs. */
#include "../support/expect.h"

#define SCENARIOS "$BUILD/tests/hardening/scenarios "

Test(failures, in_a_node_reach_every_rank_and_leak_nothing)
{
    succeeds(launch(2, SCENARIOS "failures"));
}

Test(failures, between_nodes_reach_every_rank_and_leak_nothing)
{
    succeeds(launch(2, "TUTTI_NODE_MAP=0,1 " SCENARIOS "failures"));
}

Test(failures, under_the_interposer_leave_no_rank_waiting)
{
    succeeds(launch(2, "$BUILD/tests/hardening/interposed each_failure"));
}

Test(long_runs, keep_counting_and_stay_flat_in_a_node)
{
    succeeds(launch(3, SCENARIOS "counters soak"));
}

Test(long_runs, keep_counting_on_streams)
{
    succeeds(launch(2, SCENARIOS "--streams always --memory device counters"));
}

/* UCX's pools grow for longer than a short soak lasts. */
Test(long_runs, keep_counting_between_nodes)
{
    succeeds(launch(3, "TUTTI_NODE_MAP=0,0,1 " SCENARIOS "counters"));
}
