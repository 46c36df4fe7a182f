#include "api/setup.h"

#include "api/connect.h"
#include "api/nodes.h"
#include "base/error.h"
#include "base/planted.h"
#include "base/random.h"
#include "comm/agree.h"
#include "comm/tuned.h"
#include "device/device.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

uint64_t kernel_identity(void)
{
    char text[HOST_NAME_BYTES] = {0};
    int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

    if (file < 0 || read(file, text, sizeof text) <= 0)
        gethostname(text, sizeof text - 1);
    if (file >= 0)
        close(file);
    return hash_text(text, sizeof text);
}

static enum adapter mpi_adapter;

/* Any MPI opens its adapters as it starts. This runs once, before Tutti's UCX opens others. */
static void find_mpi_adapter(void)
{
    mpi_adapter = adapter_in_use("");
}

static void describe_process(const struct bootstrap *bootstrap, struct process_info *self)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (bootstrap->progress) /* without it, MPI may not have started yet */
        pthread_once(&once, find_mpi_adapter);
    device_load();
    memset(self, 0, sizeof *self);
    self->process = *process_id();
    self->random = random_word();
    self->pid = getpid();
    self->job_rank = bootstrap->job_rank;
    gethostname(self->host, sizeof self->host - 1);
    self->kernel = kernel_identity();
    self->mpi_adapter = mpi_adapter;
    self->has_gpu_that_mpi_lacks = device_present && !bootstrap->takes_gpu_buffers;
    hardware_probe(&self->hardware);
}

static tutti_status share_settings(struct world *world, const struct bootstrap *bootstrap)
{
    size_t bytes = 0, stride = 0;
    char *exported = settings_export(&bytes);
    void *all = NULL;
    tutti_status status =
        exported ? TUTTI_OK : fail(TUTTI_ERR_NO_MEMORY, "no memory for the settings");

    status = agree_and_gather_uneven(bootstrap, status, exported, bytes, &all, &stride);
    free(exported);
    if (status != TUTTI_OK)
        return status;
    for (int rank = 0; rank < world->size && status == TUTTI_OK; rank++)
        status = settings_merge(&world->settings, (const char *)all + rank * stride, stride,
                                world->peers[rank].job_rank, world->rank == 0);
    free(all);
    return agree(bootstrap, status == TUTTI_OK
                                ? world_apply_settings(&world->settings, &world->forced)
                                : status);
}

/* Nodes that a setting or containers have made out of one machine still share its processors. */
static bool machine_is_oversubscribed(const struct world *world, const struct process_info *all,
                                      int threads_each)
{
    struct hardware shared = all[world->peers[world->rank].node].hardware;

    for (int rank = 0; rank < world->size; rank++)
        if (all[rank].kernel == all[world->rank].kernel)
            hardware_join(&shared, &all[rank].hardware);
    return hardware_is_oversubscribed(&shared, world->ranks_on_machine * threads_each);
}

static tutti_status open_node_rank(struct world *world, const struct bootstrap *bootstrap,
                                   const struct process_info *all)
{
    const struct world_peer *self = &world->peers[world->rank];
    bool can_get =
        world->settings.single_copy != SWITCH_OFF && !FAULT_AT("single_copy", self->job_rank);
    void *answers = NULL;

    for (int node_rank = 0; node_rank < world->shm.node_ranks && can_get; node_rank++)
        can_get = shm_can_get(&world->shm, node_rank);
    tutti_status status = agree_and_gather(bootstrap, TUTTI_OK, &can_get, sizeof can_get, &answers);
    if (status != TUTTI_OK)
        return status;
    for (int rank = 0; rank < world->size; rank++)
        can_get &= world->peers[rank].node != self->node || ((const bool *)answers)[rank];
    free(answers);

    world->ranks_on_machine = 1;
    for (int rank = 0; rank < world->size; rank++)
        world->ranks_on_machine +=
            rank != world->rank && all[rank].kernel == all[world->rank].kernel;
    world->memory_share = all[world->rank].hardware.memory_limit / (size_t)world->ranks_on_machine;
    world->has_spare_cores = !machine_is_oversubscribed(world, all, 2);

    struct node_tuning tuning = world_default_tuning(
        world, &all[self->node].hardware, machine_is_oversubscribed(world, all, 1), can_get);
    return agree(bootstrap, world_open_node_ranks(world, 1 + bootstrap->extra_ranks, &tuning));
}

static tutti_status set_up(struct world *world, const struct bootstrap *bootstrap,
                           const struct process_info *all)
{
    world->id = all[0].random;
    for (int rank = 0; rank < world->size; rank++) {
        world->peers[rank].pid = all[rank].pid;
        world->peers[rank].job_rank =
            bootstrap->job_ranks ? bootstrap->job_ranks[rank] : all[rank].job_rank;
        memcpy(world->peers[rank].host, all[rank].host, HOST_NAME_BYTES);
    }
    tutti_status status = share_settings(world, bootstrap);
    if (status == TUTTI_OK)
        status = world_load_tuning(world, bootstrap);
    if (status == TUTTI_OK)
        status = nodes_form(world, bootstrap, all);
    if (status == TUTTI_OK)
        status = open_node_rank(world, bootstrap, all);
    if (status == TUTTI_OK)
        status = world_connect(world, bootstrap, all);
    return status;
}

tutti_status world_from_bootstrap(const struct bootstrap *bootstrap, struct world **created)
{
    struct world *world = NULL;
    struct process_info self;
    void *all = NULL;

    describe_process(bootstrap, &self);
    tutti_status status = world_allocate(bootstrap->size, bootstrap->rank, &world);
    status = agree_and_gather(bootstrap, status, &self, sizeof self, &all);
    if (status == TUTTI_OK && world)
        status = set_up(world, bootstrap, all);
    free(all);
    if (status == TUTTI_OK)
        *created = world;
    else
        world_release(world);
    return status;
}
