/* Finds the process's control group in /proc, and reads its limits. */
#include "base/cgroup.h"

#include "base/basics.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The process's place in the one hierarchy that has a controller. */
struct cgroup {
    const char *controller;
    size_t (*limit_of)(const char *folder, bool unified); /* 0 if there is none */
    bool unified;                                         /* version 2 */
    char path[PATH_MAX];
};

static bool lists(char *list, const char *controller)
{
    while (list)
        if (strcmp(strsep(&list, ",\n"), controller) == 0)
            return true;
    return false;
}

/* Lines read "ID:CONTROLLERS:PATH". A controller that version 1 has is absent from version 2. */
static bool find_group(const char *groups_file, struct cgroup *group)
{
    FILE *file = fopen(groups_file, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;

    if (!file)
        return false;
    while ((!found || group->unified) && getline(&line, &capacity, file) > 0) {
        char *rest = line;

        strsep(&rest, ":");

        char *controllers = strsep(&rest, ":");

        if (!rest)
            continue;

        bool unified = controllers[0] == '\0';

        if (unified || lists(controllers, group->controller)) {
            found = true;
            group->unified = unified;
            snprintf(group->path, sizeof group->path, "%s", strsep(&rest, "\n"));
        }
    }
    free(line);
    fclose(file);
    return found;
}

/* The kernel writes spaces and backslashes in a mount's paths as three octal digits. */
static char *unescape(char *path)
{
    char *to = path;

    for (const char *from = path; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return path;
}

/* Returns the number that is word `index` of a file. The result is not positive for "max", -1 or a
 * missing file. */
static long long read_number(const char *folder, const char *name, int index)
{
    char path[PATH_MAX], text[64] = "", *rest = text;

    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return 0;

    FILE *file = fopen(path, "re");

    if (!file)
        return 0;

    bool read = fgets(text, sizeof text, file) != NULL;

    fclose(file);
    for (; index > 0; index--)
        strsep(&rest, " ");
    return read && rest ? strtoll(rest, NULL, 10) : 0;
}

static size_t tighter(size_t a, size_t b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

static size_t cpu_quota_of(const char *folder, bool unified)
{
    long long time = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);

    if (time <= 0)
        return 0;

    long long period =
        unified ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);

    return period > 0 ? min_size(divide_up(time, period), INT_MAX) : 0;
}

static size_t memory_limit_of(const char *folder, bool unified)
{
    long long bytes = read_number(folder, unified ? "memory.max" : "memory.limit_in_bytes", 0);

    return bytes > 0 ? (size_t)bytes : 0;
}

/* `point` shows the hierarchy from `root` down, which in a container is often the group itself. */
static size_t limit_under_mount(const struct cgroup *group, const char *root, const char *point)
{
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    char folder[PATH_MAX];
    size_t limit = 0;

    if (strncmp(group->path, root, hidden) != 0 ||
        (group->path[hidden] != '/' && group->path[hidden] != '\0') ||
        snprintf(folder, sizeof folder, "%s%s", point, group->path + hidden) >= (int)sizeof folder)
        return 0;
    for (char *below = folder + strlen(point);;) {
        char *slash = strrchr(below, '/');

        limit = tighter(limit, group->limit_of(folder, group->unified));
        if (!slash)
            return limit;
        *slash = '\0';
    }
}

/* A line reads "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS". */
static size_t limit_of_mount(const struct cgroup *group, char *line)
{
    char *tail = strstr(line, " - "), *words[5];

    if (!tail)
        return 0;
    *tail = '\0';
    tail += strlen(" - ");
    for (size_t i = 0; i < LENGTH_OF(words); i++)
        if (!(words[i] = strsep(&line, " ")))
            return 0;
    if (strcmp(strsep(&tail, " "), group->unified ? "cgroup2" : "cgroup") != 0)
        return 0;
    strsep(&tail, " ");
    if (!group->unified && !lists(tail, group->controller))
        return 0;
    return limit_under_mount(group, unescape(words[3]), unescape(words[4]));
}

static size_t find_limit(struct cgroup *group, const char *groups_file, const char *mounts_file)
{
    FILE *file = find_group(groups_file, group) ? fopen(mounts_file, "re") : NULL;
    char *line = NULL;
    size_t capacity = 0;
    size_t limit = 0;

    if (!file)
        return 0;
    while (getline(&line, &capacity, file) > 0)
        limit = tighter(limit, limit_of_mount(group, line));
    free(line);
    fclose(file);
    return limit;
}

int cgroup_cpu_quota(const char *groups_file, const char *mounts_file)
{
    struct cgroup group = {.controller = "cpu", .limit_of = cpu_quota_of};

    return (int)find_limit(&group, groups_file, mounts_file);
}

size_t cgroup_memory_limit(const char *groups_file, const char *mounts_file)
{
    struct cgroup group = {.controller = "memory", .limit_of = memory_limit_of};

    return find_limit(&group, groups_file, mounts_file);
}
