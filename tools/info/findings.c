/* The rules that find what slows a site down, each with its remedy. */
#include "findings.h"

#include "base/basics.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { FINDING_BYTES = 512, LISTED_RANKS = 1024 };

struct host {
    const struct facts *ranks;
    int count;
    bool alone; /* the job has no other host */
};

/* A rule describes its finding about the host and returns the remedy, or returns NULL. */
typedef const char *rule(const struct host *host, struct text *finding);

static int compare_facts(const void *left, const void *right)
{
    const struct facts *a = left, *b = right;
    int order = strcmp(a->host, b->host);

    return order != 0 ? order : a->node != b->node ? a->node - b->node : a->rank - b->rank;
}

void sort_facts(struct facts *all, int ranks)
{
    qsort(all, (size_t)ranks, sizeof *all, compare_facts);
}

static struct host host_at(const struct facts *all, int ranks, int first)
{
    int end = first;

    while (end < ranks && strcmp(all[end].host, all[first].host) == 0)
        end++;
    return (struct host){all + first, end - first, end - first == ranks};
}

/* The processors that at least one of the ranks may run on. */
static int processors_of(const struct facts *ranks, int count)
{
    struct hardware all = {0};

    for (int rank = 0; rank < count; rank++)
        hardware_join(&all, &ranks[rank].hardware);
    return hardware_processors(&all);
}

static const char *too_many_ranks(const struct host *host, struct text *finding)
{
    int processors = processors_of(host->ranks, host->count);

    if (host->count <= processors)
        return NULL;
    text_add(finding, "%d ranks take turns on %d processor%s", host->count, processors,
             plural(processors));
    return "start fewer ranks on the host, or ask the scheduler for more cores";
}

static const char *small_quota(const struct host *host, struct text *finding)
{
    int quota = host->ranks->hardware.cpu_quota;

    if (quota == 0 || quota >= host->count || quota >= processors_of(host->ranks, host->count))
        return NULL;
    text_add(finding, "a CPU quota of %d throttles %d ranks", quota, host->count);
    return "raise the container's CPU limit, or start fewer ranks in it";
}

static const char *unbound_ranks(const struct host *host, struct text *finding)
{
    int processors = processors_of(host->ranks, host->count), claimed = 0;

    for (int rank = 0; rank < host->count; rank++)
        claimed += processors_of(&host->ranks[rank], 1);
    if (claimed == processors || host->count > processors)
        return NULL;
    text_add(finding, "ranks are not bound to cores of their own, so they can move and collide");
#define OR_SLURM " for N threads a rank), or srun --cpu-bind=cores"
    if (strstr(host->ranks->mpi, "Open MPI"))
        return "mpirun --bind-to core (--map-by slot:PE=N" OR_SLURM;
    if (strstr(host->ranks->mpi, "Intel"))
        return "set I_MPI_PIN=1 (and I_MPI_PIN_DOMAIN=N" OR_SLURM;
    return "mpiexec -bind-to core (-bind-to core:N" OR_SLURM;
#undef OR_SLURM
}

static const char *split_host(const struct host *host, struct text *finding)
{
    int nodes = 1;

    for (int rank = 1; rank < host->count; rank++)
        nodes += host->ranks[rank].node != host->ranks[rank - 1].node;
    if (nodes == 1)
        return NULL;
    text_add(finding, "ranks form %d nodes that share no memory, and talk through UCX", nodes);
    return "unset TUTTI_NODE_MAP, and give the host's ranks one /dev/shm, as in one container";
}

static const char *no_single_copy(const struct host *host, struct text *finding)
{
    const struct facts *first = host->ranks;

    if (host->count == 1 || first->tutti.single_copy)
        return NULL;
    text_add(finding, "no single copy, so large messages are copied twice: ");
    if (first->tutti.single_copy_switched_off) {
        text_add(finding, "a setting turns it off");
        return "unset TUTTI_SINGLE_COPY";
    }
    if (first->ptrace_scope > 0) {
        text_add(finding, "kernel.yama.ptrace_scope is %d", first->ptrace_scope);
        return "have an administrator run sysctl kernel.yama.ptrace_scope=0";
    }
    text_add(finding, "process_vm_readv cannot read a peer");
    return "allow it (Docker: --cap-add SYS_PTRACE), and run the ranks in one PID namespace";
}

/* All nodes use the chunk that fits the one with least room, so a small chunk blames no host. */
static const char *small_shared_memory(const struct host *host, struct text *finding)
{
    const struct facts *first = host->ranks;
    size_t wanted = 3 * first->tutti.best_footprint;

    if (host->count == 1 || first->tutti.chunk >= first->tutti.best_chunk ||
        first->shm_free_bytes >= wanted)
        return NULL;
    text_add(finding,
             "%s is small: %zu KiB are free where %zu MiB would do, so data moves in pieces of "
             "%zu KiB and not %zu KiB",
             first->shm_folder, first->shm_free_bytes / KIB, divide_up(wanted, MIB),
             first->tutti.chunk / KIB, first->tutti.best_chunk / KIB);
    return "enlarge it (Docker: --shm-size), or name a larger tmpfs in TUTTI_SHM_DIR";
}

static const char *shared_memory_on_disk(const struct host *host, struct text *finding)
{
    if (host->count == 1 || host->ranks->shm_in_memory)
        return NULL;
    text_add(finding, "%s is not in memory, so messages are written back to its disk",
             host->ranks->shm_folder);
    return "name a tmpfs, such as /dev/shm, in TUTTI_SHM_DIR";
}

static const char *no_rdma(const struct host *host, struct text *finding)
{
    if (host->alone || host->ranks->rdma)
        return NULL;
    text_add(finding, "there is no RDMA device, so UCX reaches other hosts by TCP");
    return "if the host has InfiniBand or RoCE, load its driver and pass /dev/infiniband to the "
           "job";
}

static const char *little_lockable_memory(const struct host *host, struct text *finding)
{
    const struct facts *first = host->ranks;

    if (host->alone || !first->rdma || first->lockable_bytes >= 1024 * MIB)
        return NULL;
    text_add(finding, "a rank may lock only %zu KiB, too little for RDMA to register buffers",
             first->lockable_bytes / KIB);
    return "set ulimit -l unlimited for the job, in limits.conf or the scheduler's daemon";
}

static const char *unusable_gpu(const struct host *host, struct text *finding)
{
    if (!host->ranks->gpu.driver || host->ranks->gpu.count > 0)
        return NULL;
    text_add(finding, "NVIDIA's driver is loaded, but Tutti can use no GPU; tutti-info says why");
    return "for GPU buffers, ask the scheduler for a GPU, and configure Tutti --with-cuda";
}

static const char *shared_gpu(const struct host *host, struct text *finding)
{
    for (int rank = 0; rank < host->count; rank++) {
        const struct gpu_facts *gpu = &host->ranks[rank].gpu;
        int sharing = 0;

        for (int peer = 0; peer < host->count && gpu->count > 0 && !gpu->mps; peer++)
            sharing += memcmp(host->ranks[peer].gpu.uuid, gpu->uuid, sizeof gpu->uuid) == 0;
        if (sharing < 2)
            continue;
        text_add(finding, "%d ranks share a GPU without MPS, so their kernels take turns", sharing);
        return "start nvidia-cuda-mps-control -d before the job, or run one rank for each GPU";
    }
    return NULL;
}

static rule *const rules[] = {
    too_many_ranks,
    small_quota,
    unbound_ranks,
    split_host,
    no_single_copy,
    small_shared_memory,
    shared_memory_on_disk,
    no_rdma,
    little_lockable_memory,
    unusable_gpu,
    shared_gpu,
};

/* The first host that the rule objects to stands for the others. */
static bool apply_rule(FILE *out, rule *judge, const struct facts *all, int ranks)
{
    char finding[FINDING_BYTES], ignored[FINDING_BYTES];
    const char *remedy = NULL, *name = NULL;
    int others = 0;

    for (int first = 0; first < ranks;) {
        struct host host = host_at(all, ranks, first);
        struct text text = text_in(remedy ? ignored : finding, FINDING_BYTES);
        const char *advice = judge(&host, &text);

        if (advice && remedy) {
            others++;
        } else if (advice) {
            remedy = advice;
            name = host.ranks->host;
        }
        first += host.count;
    }
    if (!remedy)
        return false;
    fprintf(out, "  on %s", name);
    if (others > 0)
        fprintf(out, " and %d other host%s", others, plural(others));
    fprintf(out, ": %s\n    remedy: %s\n", finding, remedy);
    return true;
}

int print_findings(FILE *out, const struct facts *all, int ranks)
{
    int findings = 0;

    for (size_t index = 0; index < LENGTH_OF(rules); index++)
        findings += apply_rule(out, rules[index], all, ranks);
    return findings;
}

void print_nodes(FILE *out, const struct facts *all, int ranks)
{
    for (int first = 0, end = 0; first < ranks; first = end) {
        char line[FINDING_BYTES];
        struct text text = text_in(line, sizeof line);
        int members[LISTED_RANKS], listed = 0;

        for (; end < ranks && all[end].node == all[first].node; end++)
            if (listed < LISTED_RANKS)
                members[listed++] = all[end].rank;
        text_add_ranks(&text, members, listed);

        int processors = processors_of(all + first, end - first), gpus = all[first].gpu.count;

        fprintf(out, "  node %d on %s: %s; %d processor%s, %d GPU%s\n", all[first].node,
                all[first].host, line, processors, plural(processors), gpus, plural(gpus));
    }
}
