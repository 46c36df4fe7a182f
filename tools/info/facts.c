/* Collects one rank's facts about its processors, memory, network and GPU. */
#include "facts.h"

#include "base/adapters.h"
#include "mpi_version.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#ifdef HAVE_CUDA
#include <cuda_runtime_api.h>

/* cudaDevAttrMpsEnabled, which the first toolkits of CUDA 12 do not name. */
enum { ATTRIBUTE_MPS = 133 };

static void find_gpu(struct gpu_facts *gpu, int local_rank)
{
    struct cudaDeviceProp properties;
    int count = 0, mps = 0;

    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0 ||
        cudaGetDeviceProperties(&properties, local_rank % count) != cudaSuccess)
        return;
    cudaDeviceGetAttribute(&mps, (enum cudaDeviceAttr)ATTRIBUTE_MPS, local_rank % count);
    gpu->count = count;
    gpu->mps = mps != 0;
    memcpy(gpu->uuid, properties.uuid.bytes, sizeof gpu->uuid);
}
#else
#define find_gpu(gpu, local_rank) (void)(local_rank)
#endif

static int read_ptrace_scope(void)
{
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "r");
    int digit = file ? getc(file) : EOF;

    if (file)
        fclose(file);
    return digit == EOF ? 0 : digit - '0';
}

static void find_shared_memory(struct facts *facts, const char *folder)
{
    struct statfs store;
    bool known = statfs(folder, &store) == 0;

    snprintf(facts->shm_folder, sizeof facts->shm_folder, "%s", folder);
    facts->shm_free_bytes = known ? store.f_bavail * (size_t)store.f_bsize : 0;
    facts->shm_in_memory = !known || store.f_type == TMPFS_MAGIC || store.f_type == RAMFS_MAGIC;
}

static void find_network(struct facts *facts)
{
    struct rlimit limit;

    facts->rdma = adapter_has_active_rdma("");
    bool limited = getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    facts->lockable_bytes = limited ? limit.rlim_cur : SIZE_MAX;
}

void facts_collect(struct facts *facts, const tutti_comm *comm, int local_rank)
{
    memset(facts, 0, sizeof *facts);
    facts->rank = tutti_comm_rank(comm);
    facts->node = tutti_comm_node(comm, facts->rank);
    gethostname(facts->host, sizeof facts->host - 1);
    snprintf(facts->mpi, sizeof facts->mpi, "%.*s", NAME_BYTES - 1, mpi_version());
    hardware_probe(&facts->hardware);
    find_shared_memory(facts, tutti_private_describe_node(comm, &facts->tutti));
    facts->ptrace_scope = read_ptrace_scope();
    find_network(facts);
    facts->gpu.driver = access("/dev/nvidiactl", F_OK) == 0;
    find_gpu(&facts->gpu, local_rank);
}
