#include "api/connect.h"

#include "api/network_choice.h"
#include "api/probe.h"
#include "base/error.h"
#include "comm/agree.h"
#include "engine/progress_thread.h"
#include "p2p/interfaces.h"
#include "p2p/net.h"

#include <stdlib.h>
#include <string.h>

/* On success, `names` is a new list for UCX, which is empty if no interface will do. */
static tutti_status choose_interfaces(const struct bootstrap *bootstrap, uint64_t kernel,
                                      char **names)
{
    struct interface *own = NULL;
    size_t count = 0, stride = 0;
    void *all = NULL;
    tutti_status status = interfaces_list(kernel, bootstrap->included_interfaces,
                                          bootstrap->excluded_interfaces, &own, &count);

    if (status == TUTTI_OK && !(*names = malloc(count * IF_NAMESIZE + 1)))
        status = fail(TUTTI_ERR_NO_MEMORY, "no memory to list the network interfaces");
    status = agree_and_gather_uneven(bootstrap, status, own, count * sizeof *own, &all, &stride);
    if (status == TUTTI_OK) {
        size_t all_count = stride / sizeof *own * (size_t)bootstrap->size;

        interfaces_choose(own, count, all, all_count, *names);
        status = agree(bootstrap,
                       interfaces_check(own, count, all, all_count, getenv("UCX_NET_DEVICES")));
    }
    free(all);
    free(own);
    return status;
}

/* Sets the world's scale from its slowest link and its smallest caches. */
static tutti_status find_scale(struct world *world, const struct bootstrap *bootstrap,
                               const struct process_info *all, const struct net_transports *offered,
                               const char *interfaces)
{
    size_t own = world->peers[world->rank].node_rank == 0 ? net_tcp_megabits(interfaces) : 0;
    size_t megabits = 0, cache_bytes = SIZE_MAX;
    bool over_tcp = true;
    void *speeds = NULL;
    tutti_status status = agree_and_gather(bootstrap, TUTTI_OK, &own, sizeof own, &speeds);

    for (int rank = 0; rank < world->size && status == TUTTI_OK; rank++) {
        size_t speed = ((const size_t *)speeds)[rank];

        over_tcp &= offered[rank].tcp && !offered[rank].rdma;
        if (speed > 0 && (megabits == 0 || speed < megabits))
            megabits = speed;
        cache_bytes = min_size(cache_bytes, hardware_cache_share(&all[rank].hardware));
    }
    if (status == TUTTI_OK)
        world->scale = scale_of(over_tcp, megabits, cache_bytes);
    free(speeds);
    return status;
}

static tutti_status make_links(struct world *world, const struct process_info *all,
                               const char *addresses, size_t stride)
{
    tutti_status status = TUTTI_OK;

    p2p_lock();
    for (int rank = 0; rank < world->size && status == TUTTI_OK; rank++) {
        struct world_peer *peer = &world->peers[rank];

        if (peer->node == world->peers[world->rank].node)
            continue;
        peer->link = net_link(all[rank].process, addresses + rank * stride, stride);
        if (!peer->link)
            status =
                fail(TUTTI_ERR_NO_MEMORY, "no memory for the addresses of %d ranks", world->size);
    }
    p2p_unlock();
    return status;
}

static int largest_node(const struct world *world)
{
    int largest = 1;

    for (int rank = 0; rank < world->size; rank++)
        if (world->peers[rank].node_rank >= largest)
            largest = world->peers[rank].node_rank + 1;
    return largest;
}

static tutti_status start_and_link(struct world *world, const struct bootstrap *bootstrap,
                                   const struct process_info *all,
                                   const struct net_transports *offered, const char *interfaces)
{
    struct net_options options = {.over_tcp = world->scale.over_tcp,
                                  .has_ud = offered[world->rank].ud,
                                  .ranks = world->size,
                                  .largest_node = largest_node(world),
                                  .interfaces = interfaces,
                                  .wants_cuda = world->settings.gpu_direct == SWITCH_ON};
    const void *address = NULL;
    size_t bytes = 0, stride = 0;
    void *addresses = NULL;

    p2p_lock();
    tutti_status status = net_start(&options, &address, &bytes);
    p2p_unlock();
    if (status == TUTTI_OK)
        status = progress_thread_start();
    status = agree_and_gather_uneven(bootstrap, status, address, bytes, &addresses, &stride);
    if (status != TUTTI_OK)
        return status;
    status = make_links(world, all, addresses, stride);
    free(addresses);
    progress_thread_wake();
    return agree(bootstrap, status);
}

static tutti_status link_nodes(struct world *world, const struct bootstrap *bootstrap,
                               const struct process_info *all, const struct net_transports *offered)
{
    char *interfaces = NULL;
    tutti_status status = choose_interfaces(bootstrap, all[world->rank].kernel, &interfaces);

    if (status == TUTTI_OK)
        status = find_scale(world, bootstrap, all, offered, interfaces);
    if (status == TUTTI_OK)
        status = start_and_link(world, bootstrap, all, offered, interfaces);
    free(interfaces);
    return status == TUTTI_OK ? probe_links(world, bootstrap) : status;
}

/* On success, `offered` is a new array with every rank's transports. */
static tutti_status gather_transports(const struct world *world, const struct bootstrap *bootstrap,
                                      void **offered)
{
    p2p_lock();
    struct net_transports own = net_find_transports(world->settings.gpu_direct == SWITCH_ON);
    p2p_unlock();
    return agree_and_gather(bootstrap, TUTTI_OK, &own, sizeof own, offered);
}

/* This is collective. It copies the last error to `reason` if the agreed `status` is a failure. */
static tutti_status keep_reason(const struct bootstrap *bootstrap, tutti_status status,
                                char **reason)
{
    if (status == TUTTI_OK)
        return TUTTI_OK;
    *reason = strdup(error_text());
    return agree(bootstrap, *reason ? TUTTI_OK : fail(TUTTI_ERR_NO_MEMORY, "no memory for set-up"));
}

static tutti_status choose(struct world *world, const struct bootstrap *bootstrap,
                           const struct process_info *all, const struct net_transports *offered)
{
    if (world->left_to_mpi)
        return TUTTI_OK;
    tutti_status status =
        keep_reason(bootstrap, network_choose(&world->settings, all, offered, world->size),
                    &world->left_to_mpi);
    world->skipped_network = world->left_to_mpi && bootstrap->interposed;
    return status;
}

/* UCX hooks the process's memory calls as it loads, so a first choice is made without it. */
tutti_status world_connect(struct world *world, const struct bootstrap *bootstrap,
                           const struct process_info *all)
{
    void *offered = NULL;

    if (!world_spans_nodes(world))
        return TUTTI_OK;
    tutti_status status = choose(world, bootstrap, all, NULL);
    if (status != TUTTI_OK || world->skipped_network)
        return status;
    status = gather_transports(world, bootstrap, &offered);
    if (status == TUTTI_OK)
        status = choose(world, bootstrap, all, offered);
    if (status == TUTTI_OK && !world->skipped_network)
        status =
            keep_reason(bootstrap, link_nodes(world, bootstrap, all, offered), &world->no_network);
    free(offered);
    return status;
}
