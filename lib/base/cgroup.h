/* Finds the processor time and memory that control groups, of version 1 or 2, allow this process.
 */
#ifndef TUTTI_BASE_CGROUP_H
#define TUTTI_BASE_CGROUP_H

#include <stddef.h>

/* Returns the tightest quota of the process's group and its ancestors, in whole processors and
 * rounded up, or 0 if there is none. The arguments name /proc/self/cgroup and
 * /proc/self/mountinfo. */
int cgroup_cpu_quota(const char *groups_file, const char *mounts_file);

/* Likewise in bytes. Version 1 gives a huge number where there is no limit. */
size_t cgroup_memory_limit(const char *groups_file, const char *mounts_file);

#endif
