/* Finds the processor time that control groups, of version 1 or 2, allow this process. */
#ifndef TUTTI_BASE_CGROUP_H
#define TUTTI_BASE_CGROUP_H

/* Returns the tightest quota of the process's group and its ancestors, in whole processors and
 * rounded up, or 0 if there is none. The arguments name /proc/self/cgroup and
 * /proc/self/mountinfo. */
int cgroup_cpu_quota(const char *groups_file, const char *mounts_file);

#endif
