#include "base/hardware.h"

#include "base/basics.h"
#include "base/cgroup.h"

#include <errno.h>
#include <hwloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <unistd.h>

enum { MAX_CPUS = 8192 }; /* the most that Linux can be built for */

static struct hardware caches = {
    .l1_bytes = 32 * KIB, .l2_bytes = MIB, .l3_bytes = 32 * MIB, .cores_per_l3 = 8};

/* Loads only cores and caches, as the kernel lists them. The x86 component would move this thread
 * to every processor in turn, and the other unwanted ones look for devices. */
static bool load_topology(hwloc_topology_t topology)
{
    static const char *const unwanted[] = {"x86", "pci", "opencl", "gl", "cuda", "nvml", "rsmi"};
    static const hwloc_obj_type_t wanted[] = {HWLOC_OBJ_CORE, HWLOC_OBJ_L1CACHE, HWLOC_OBJ_L2CACHE,
                                              HWLOC_OBJ_L3CACHE};

    for (size_t i = 0; i < LENGTH_OF(unwanted); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    for (size_t i = 0; i < LENGTH_OF(wanted); i++)
        hwloc_topology_set_type_filter(topology, wanted[i], HWLOC_TYPE_FILTER_KEEP_ALL);
    /* Cores that other jobs own share the caches too. */
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    return hwloc_topology_load(topology) == 0;
}

static hwloc_obj_t cache_above(hwloc_topology_t topology, hwloc_obj_t cpu, hwloc_obj_type_t level)
{
    hwloc_obj_t cache = hwloc_get_ancestor_obj_by_type(topology, level, cpu);

    return cache && cache->attr->cache.size > 0 ? cache : NULL;
}

static int cores_below(hwloc_topology_t topology, hwloc_obj_t cache)
{
    int cores = hwloc_get_nbobjs_inside_cpuset_by_type(topology, cache->cpuset, HWLOC_OBJ_CORE);

    return cores > 0 ? cores : 1;
}

static void read_caches(hwloc_topology_t topology)
{
    hwloc_obj_t cpu = hwloc_get_pu_obj_by_os_index(topology, sched_getcpu());

    if (!cpu)
        cpu = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0);

    hwloc_obj_t l1 = cache_above(topology, cpu, HWLOC_OBJ_L1CACHE);
    hwloc_obj_t l2 = cache_above(topology, cpu, HWLOC_OBJ_L2CACHE);
    hwloc_obj_t l3 = cache_above(topology, cpu, HWLOC_OBJ_L3CACHE);
    hwloc_obj_t last = l3 ? l3 : l2;

    if (l1)
        caches.l1_bytes = l1->attr->cache.size;
    if (l2)
        caches.l2_bytes = l2->attr->cache.size / cores_below(topology, l2);
    if (last) {
        caches.l3_bytes = last->attr->cache.size;
        caches.cores_per_l3 = cores_below(topology, last);
    }
}

static void find_caches(void)
{
    hwloc_topology_t topology;

    if (hwloc_topology_init(&topology) != 0)
        return;
    if (load_topology(topology))
        read_caches(topology);
    hwloc_topology_destroy(topology);
}

static void find_affinity(uint64_t *words)
{
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    bool known = sched_getaffinity(0, sizeof mask, mask) == 0;
    long online = known ? 0 : sysconf(_SC_NPROCESSORS_ONLN);

    for (int cpu = 0; cpu < MAX_CPUS; cpu++)
        if (known ? CPU_ISSET_S(cpu, sizeof mask, mask) : cpu == 0 || cpu < online)
            words[cpu / 64 % HARDWARE_CPU_WORDS] |= UINT64_C(1) << cpu % 64;
}

void hardware_probe(struct hardware *hardware)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;

    pthread_once(&once, find_caches);
    *hardware = caches;
    hardware->cpu_quota = cgroup_cpu_quota("/proc/self/cgroup", "/proc/self/mountinfo");
    hardware->memory_limit = cgroup_memory_limit("/proc/self/cgroup", "/proc/self/mountinfo");
    find_affinity(hardware->cpus);
    errno = saved_errno;
}

void hardware_join(struct hardware *hardware, const struct hardware *other)
{
    for (int word = 0; word < HARDWARE_CPU_WORDS; word++)
        hardware->cpus[word] |= other->cpus[word];
}

int hardware_processors(const struct hardware *hardware)
{
    int processors = 0;

    for (int word = 0; word < HARDWARE_CPU_WORDS; word++)
        processors += __builtin_popcountll(hardware->cpus[word]);
    return processors;
}

bool hardware_is_oversubscribed(const struct hardware *hardware, int ranks)
{
    return ranks > hardware_processors(hardware) ||
           (hardware->cpu_quota > 0 && ranks > hardware->cpu_quota);
}
