/* Tests who runs the communicators that span nodes, on made-up lists of adapters and transports. */
#include "api/network_choice.h"

#include <criterion/criterion.h>
#include <string.h>

enum { RANKS = 2 };

static struct settings settings;
static struct process_info all[RANKS] = {{.host = "n0"}, {.host = "n1"}};
static const struct net_transports tcp[RANKS] = {{.tcp = true}, {.tcp = true}},
                                   rdma[RANKS] = {{.rdma = true}, {.rdma = true}},
                                   mixed[RANKS] = {{.rdma = true}, {.tcp = true}};

static bool runs_on_tutti(enum adapter adapter, const struct net_transports *offered)
{
    all[0].mpi_adapter = all[1].mpi_adapter = adapter;
    return network_choose(&settings, all, offered, RANKS) == TUTTI_OK;
}

Test(network_choice, is_tutti_where_ucx_has_what_mpi_has)
{
    cr_expect(runs_on_tutti(NO_ADAPTER, tcp));
    cr_expect(runs_on_tutti(NO_ADAPTER, rdma));
    cr_expect(runs_on_tutti(ADAPTER_RDMA, rdma));
    cr_expect(runs_on_tutti(ADAPTER_RDMA, NULL));
}

Test(network_choice, is_mpi_where_one_host_has_rdma_only_in_mpi)
{
    cr_expect_not(runs_on_tutti(ADAPTER_RDMA, mixed));
    cr_expect(strstr(tutti_last_error(), "RDMA on host n1"));
}

Test(network_choice, is_mpi_on_a_native_interface_whatever_ucx_offers)
{
    for (enum adapter adapter = ADAPTER_EFA; adapter <= ADAPTER_SLINGSHOT; adapter++) {
        cr_expect_not(runs_on_tutti(adapter, NULL));
        cr_expect_not(runs_on_tutti(adapter, rdma));
        cr_expect(strstr(tutti_last_error(), adapter_name(adapter)));
    }
}

Test(network_choice, is_tutti_if_any_rank_may_have_gpu_buffers_unless_switched_off)
{
    all[1].has_gpu_that_mpi_lacks = true;
    cr_expect(runs_on_tutti(ADAPTER_SLINGSHOT, tcp));
    settings.across_nodes = SWITCH_OFF;
    cr_expect_not(runs_on_tutti(NO_ADAPTER, tcp));
}
