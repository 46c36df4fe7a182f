/* The advice of tutti-info --check, on made-up facts about hardware that test machines lack. */
#include "../../tools/info/findings.h"
#include "base/basics.h"

#include <criterion/criterion.h>
#include <string.h>

enum { HOSTS = 3, RANKS_PER_HOST = 2, RANKS = HOSTS * RANKS_PER_HOST };

static struct facts site[RANKS];

/* Nothing is wrong with it. Ranks go round the hosts, and each has a core and a GPU. */
static void make_site(void)
{
    for (int rank = 0; rank < RANKS; rank++) {
        int host = rank % HOSTS, local = rank / HOSTS;

        site[rank] = (struct facts){
            .rank = rank,
            .node = host,
            .host = {'n', (char)('0' + host)},
            .hardware.cpus = {1u << local},
            .tutti = {.single_copy = true, .chunk = MIB, .best_chunk = MIB, .best_footprint = MIB},
            .shm_folder = "/dev/shm",
            .shm_free_bytes = 64 * MIB,
            .shm_in_memory = true,
            .rdma = true,
            .lockable_bytes = SIZE_MAX,
            .gpu = {.driver = true, .count = RANKS_PER_HOST, .uuid = {(unsigned char)(rank + 1)}},
        };
    }
}

TestSuite(findings, .init = make_site);

#define ON_HOST(host, change)                                                                      \
    for (struct facts *facts = site; facts < site + RANKS; facts++)                                \
        if (facts->node == (host))                                                                 \
    change

/* The site has exactly this finding, or none for NULL. */
static void expect_finding(const char *finding, const char *remedy)
{
    char text[2 * KIB] = "";
    FILE *out = fmemopen(text, sizeof text, "w");

    sort_facts(site, RANKS);
    int count = print_findings(out, site, RANKS);
    fclose(out);
    cr_expect_eq(count, finding != NULL, "%s", text);
    cr_expect(!finding || (strstr(text, finding) && strstr(text, remedy)), "%s", text);
}

Test(findings, a_good_site_has_none)
{
    expect_finding(NULL, NULL);
}

Test(findings, binding_is_advised_in_the_terms_of_each_mpi)
{
    ON_HOST(0, facts->hardware.cpus[0] = 3);
    ON_HOST(0, strcpy(facts->mpi, "Open MPI v5.0.10"));
    expect_finding("on n0: ranks are not bound", "mpirun --bind-to core");
    ON_HOST(0, strcpy(facts->mpi, "MPICH 5.0.2"));
    expect_finding("on n0: ranks are not bound", "mpiexec -bind-to core");
    ON_HOST(0, strcpy(facts->mpi, "Intel(R) MPI Library 2021.17 for Linux* OS"));
    expect_finding("on n0: ranks are not bound", "I_MPI_PIN=1");
}

Test(findings, a_shared_gpu_needs_mps)
{
    ON_HOST(1, facts->gpu.uuid[0] = 99);
    expect_finding("on n1: 2 ranks share a GPU without MPS", "nvidia-cuda-mps-control -d");
    ON_HOST(1, facts->gpu.mps = true);
    expect_finding(NULL, NULL);
}

Test(findings, a_driver_without_a_usable_gpu_is_named)
{
    ON_HOST(2, facts->gpu = (struct gpu_facts){.driver = true});
    expect_finding("on n2: NVIDIA's driver is loaded", "--with-cuda");
    ON_HOST(2, facts->gpu.driver = false);
    expect_finding(NULL, NULL);
}

Test(findings, the_ptrace_scope_explains_a_missing_single_copy)
{
    ON_HOST(0, facts->tutti.single_copy = false);
    expect_finding("process_vm_readv cannot read a peer", "SYS_PTRACE");
    ON_HOST(0, facts->ptrace_scope = 2);
    expect_finding("ptrace_scope is 2", "sysctl kernel.yama.ptrace_scope=0");
}

Test(findings, only_the_host_that_lacks_room_is_blamed_for_small_chunks)
{
    for (int host = 0; host < HOSTS; host++)
        ON_HOST(host, facts->tutti.chunk = 16 * KIB);
    ON_HOST(1, facts->shm_free_bytes = 100 * KIB);
    expect_finding("on n1: /dev/shm is small: 100 KiB are free where 3 MiB would do", "--shm-size");
}

Test(findings, shared_memory_on_a_disk_is_named)
{
    ON_HOST(0, facts->shm_in_memory = false);
    expect_finding("/dev/shm is not in memory", "TUTTI_SHM_DIR");
}

Test(findings, a_quota_below_the_ranks_is_named)
{
    ON_HOST(0, facts->hardware.cpu_quota = RANKS_PER_HOST);
    expect_finding(NULL, NULL);
    ON_HOST(0, facts->hardware.cpu_quota = 1);
    expect_finding("a CPU quota of 1 throttles 2 ranks", "CPU limit");
}

Test(findings, hosts_without_rdma_are_counted_in_one_line)
{
    for (int host = 0; host < HOSTS; host++)
        ON_HOST(host, facts->rdma = false);
    expect_finding("on n0 and 2 other hosts: there is no RDMA device", "/dev/infiniband");
}

Test(findings, rdma_needs_lockable_memory)
{
    ON_HOST(2, facts->lockable_bytes = 64 * KIB);
    expect_finding("on n2: a rank may lock only 64 KiB", "ulimit -l unlimited");
}
