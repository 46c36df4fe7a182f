/* Finds the processors, caches and limits of this process, from hwloc and the control groups. */
#ifndef TUTTI_BASE_HARDWARE_H
#define TUTTI_BASE_HARDWARE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HARDWARE_CPU_WORDS = 16 };

/* It holds no pointers, so ranks can exchange it. */
struct hardware {
    size_t l1_bytes;     /* for data */
    size_t l2_bytes;     /* one core's share */
    size_t l3_bytes;     /* one last-level cache */
    int cores_per_l3;    /* cores that share it */
    int cpu_quota;       /* the control group's limit in whole processors, rounded up; 0 if none */
    size_t memory_limit; /* the control group's, in bytes; 0 if none */
    uint64_t cpus[HARDWARE_CPU_WORDS]; /* the affinity mask; higher processors wrap around */
};

/* Never fails: what cannot be found gets a typical value. Caches are looked up once per process. */
void hardware_probe(struct hardware *hardware);

/* Returns one core's share of the L2 and last-level caches. */
static inline size_t hardware_cache_share(const struct hardware *hardware)
{
    int cores = hardware->cores_per_l3;

    return hardware->l2_bytes + hardware->l3_bytes / (size_t)(cores > 1 ? cores : 1);
}

/* Adds the processors of `other` to those of `hardware`. */
void hardware_join(struct hardware *hardware, const struct hardware *other);

int hardware_processors(const struct hardware *hardware);

/* Whether `ranks` outnumber the processors, or the quota. */
bool hardware_is_oversubscribed(const struct hardware *hardware, int ranks);

#endif
