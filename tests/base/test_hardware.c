/* Tests the reading of CPU quotas, network adapters, cache sizes and the affinity mask. */
#include "base/adapters.h"
#include "base/basics.h"
#include "base/cgroup.h"
#include "base/hardware.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char scratch[] = "/tmp/tutti-cgroup-XXXXXX";

static void enter_scratch(void)
{
    cr_assert(mkdtemp(scratch) && chdir(scratch) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char *folder = strndup(path, slash - path);

        mkdir(folder, 0700);
        free(folder);
    }

    FILE *file = fopen(path, "w");

    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int quota(void)
{
    return cgroup_cpu_quota("groups", "mounts");
}

TestSuite(cgroup, .init = enter_scratch, .fini = remove_scratch);

Test(cgroup, version_2_takes_the_tightest_ancestor_rounded_up)
{
    put("groups", "0::/job/step\n");
    put("mounts", "1 0 0:1 / / rw - ext4 /dev/sda rw\n"
                  "2 1 0:2 / my\\040groups rw shared:4 - cgroup2 cgroup2 rw\n");
    put("my groups/job/step/cpu.max", "max 100000\n");
    cr_expect_eq(quota(), 0);
    put("my groups/job/cpu.max", "250000 100000\n");
    cr_expect_eq(quota(), 3);
    put("my groups/job/step/cpu.max", "800000 100000\n");
    cr_expect_eq(quota(), 3);
    put("my groups/job/step/cpu.max", "5000 100000\n");
    cr_expect_eq(quota(), 1);
}

Test(cgroup, version_1_in_a_container_whose_mount_hides_the_ancestors)
{
    put("groups", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n");
    put("mounts", "2 1 0:2 / unified rw - cgroup2 cgroup2 rw\n"
                  "3 1 0:3 /docker/1f cpu ro - cgroup cgroup rw,cpu,cpuacct\n");
    put("cpu/cpu.cfs_period_us", "50000\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    cr_expect_eq(quota(), 0);
    put("cpu/cpu.cfs_quota_us", "100000\n");
    cr_expect_eq(quota(), 2);
}

Test(cgroup, memory_limit_is_the_tightest_in_either_version)
{
    put("groups", "0::/job/step\n");
    put("mounts", "2 1 0:2 / top rw - cgroup2 cgroup2 rw\n"
                  "3 1 0:3 / memory rw - cgroup cgroup rw,memory\n");
    put("top/job/step/memory.max", "max\n");
    cr_expect_eq(cgroup_memory_limit("groups", "mounts"), 0);
    put("top/job/memory.max", "8589934592\n");
    cr_expect_eq(cgroup_memory_limit("groups", "mounts"), (size_t)8 << 30);
    put("groups", "4:memory:/job\n0::/job/step\n");
    put("memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("memory/job/memory.limit_in_bytes", "4096\n");
    cr_expect_eq(cgroup_memory_limit("groups", "mounts"), 4096);
}

Test(cgroup, missing_and_damaged_files_mean_no_quota)
{
    cr_expect_eq(quota(), 0);
    put("groups", "junk\n\n0::/\n");
    put("mounts", "junk\n - \n1 2 3 4 5 - cgroup\n2 1 0:2 / top rw - cgroup2 cgroup2 rw\n");
    put("top/cpu.max", "100000 0\n");
    cr_expect_eq(quota(), 0);
    put("top/cpu.max", "100000");
    cr_expect_eq(quota(), 0);
}

TestSuite(adapters, .init = enter_scratch, .fini = remove_scratch);

static void add_rdma_device(const char *second_ports_state)
{
    put("sys/class/infiniband_verbs/uverbs3/ibdev", "hca0\n");
    put("sys/class/infiniband/hca0/ports/1/state", "1: DOWN\n");
    put("sys/class/infiniband/hca0/ports/2/state", second_ports_state);
}

static enum adapter with_open(const char *device)
{
    put("proc/self/fd/0", "");
    unlink("proc/self/fd/7");
    cr_assert_eq(symlink(device, "proc/self/fd/7"), 0);
    return adapter_in_use(".");
}

Test(adapters, rdma_needs_a_device_file_and_an_active_port)
{
    add_rdma_device("4: ACTIVE\n");
    cr_expect_not(adapter_has_active_rdma("."));
    put("dev/infiniband/uverbs3", "");
    cr_expect(adapter_has_active_rdma("."));
    cr_expect_eq(with_open("/dev/null"), NO_ADAPTER);
    cr_expect_eq(with_open("/dev/infiniband/uverbs3"), ADAPTER_RDMA);
    add_rdma_device("2: INIT\n");
    cr_expect_not(adapter_has_active_rdma("."));
    cr_expect_eq(with_open("/dev/infiniband/uverbs3"), NO_ADAPTER);
}

Test(adapters, with_a_native_interface_come_before_rdma)
{
    add_rdma_device("4: ACTIVE\n");
    cr_expect_eq(with_open("/home/cxi0"), NO_ADAPTER);
    cr_assert_eq(symlink("/dev/infiniband/uverbs3", "proc/self/fd/8"), 0);
    cr_expect_eq(with_open("/dev/cxi2"), ADAPTER_SLINGSHOT);
    cr_expect_eq(with_open("/dev/hfi1_0"), ADAPTER_OMNI_PATH);
    put("sys/class/infiniband_verbs/uverbs3/device/vendor", "");
    cr_assert_eq(
        symlink("../../bus/pci/drivers/efa", "sys/class/infiniband_verbs/uverbs3/device/driver"),
        0);
    cr_expect_eq(with_open("/dev/null"), ADAPTER_EFA);
}

static struct hardware probe_machine(const char *description)
{
    struct hardware hardware;

    setenv("HWLOC_SYNTHETIC", description, 1);
    hardware_probe(&hardware);
    return hardware;
}

Test(hardware, a_shared_l2_is_divided_among_its_cores)
{
    struct hardware found = probe_machine(
        "pack:2 l3:2(size=16777216) l2:3(size=4194304) l1d:2(size=65536) core:1 pu:2");

    cr_expect_eq(found.l1_bytes, 64 * KIB);
    cr_expect_eq(found.l2_bytes, 2 * MIB);
    cr_expect_eq(found.l3_bytes, 16 * MIB);
    cr_expect_eq(found.cores_per_l3, 6);
}

Test(hardware, unknown_caches_get_common_values)
{
    struct hardware found = probe_machine("pack:1 core:4 pu:1");

    cr_expect(found.l1_bytes >= 16 * KIB && found.l2_bytes > found.l1_bytes);
    cr_expect(found.l2_bytes >= 256 * KIB && found.l3_bytes > found.l2_bytes);
    cr_expect_gt(found.cores_per_l3, 0);
}

Test(hardware, the_mask_follows_the_affinity)
{
    uint64_t expected[HARDWARE_CPU_WORDS] = {0};
    struct hardware found;
    int cpu = sched_getcpu();
    cpu_set_t mask;

    hardware_probe(&found);
    CPU_ZERO(&mask);
    CPU_SET(cpu, &mask);
    cr_assert_eq(sched_setaffinity(0, sizeof mask, &mask), 0);
    hardware_probe(&found);
    expected[cpu / 64] = UINT64_C(1) << cpu % 64;
    cr_expect_arr_eq(found.cpus, expected, sizeof expected);
}
