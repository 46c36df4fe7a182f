#include "api/network_choice.h"

#include "base/error.h"
#include "tutti_private.h"

/* MPI would give other bits, or fail on a GPU buffer. A rank cannot know what memory its peers give
 * to a call, so that cannot be decided call by call. */
static bool needs_tutti(const struct settings *settings, const struct process_info *all, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (all[rank].has_gpu_that_mpi_lacks)
            return true;
    return settings->reproducible;
}

tutti_status network_choose(const struct settings *settings, const struct process_info *all,
                            const struct net_transports *offered, int size)
{
    if (settings->across_nodes == SWITCH_OFF)
        return fail(TUTTI_ERR_UNSUPPORTED, TUTTI_PRIVATE_LEFT_TO_MPI ": TUTTI_ACROSS_NODES is off");
    if (settings->across_nodes == SWITCH_ON || needs_tutti(settings, all, size))
        return TUTTI_OK;
    for (int rank = 0; rank < size; rank++) {
        enum adapter adapter = all[rank].mpi_adapter;

        if (adapter > ADAPTER_RDMA || (adapter == ADAPTER_RDMA && offered && !offered[rank].rdma))
            return fail(TUTTI_ERR_UNSUPPORTED,
                        TUTTI_PRIVATE_LEFT_TO_MPI ": it uses %s on host %s, for which UCX has no "
                                                  "%s; TUTTI_ACROSS_NODES=on overrides this",
                        adapter_name(adapter), all[rank].host,
                        adapter == ADAPTER_RDMA ? "transport there" : "transport as fast");
    }
    return TUTTI_OK;
}
