/* Finds the process's control group in /proc, and reads its CPU quota. */
#include "base/cgroup.h"

#include "base/basics.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The process's place in the one hierarchy that has the cpu controller. */
struct cgroup {
    bool unified; /* version 2 */
    char path[PATH_MAX];
};

static bool lists_cpu(char *list)
{
    while (list)
        if (strcmp(strsep(&list, ",\n"), "cpu") == 0)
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

        if (unified || lists_cpu(controllers)) {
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

static int tighter(int a, int b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

static int quota_of_folder(const char *folder, bool unified)
{
    long long time = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);

    if (time <= 0)
        return 0;

    long long period =
        unified ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);

    return period > 0 ? (int)min_size(divide_up(time, period), INT_MAX) : 0;
}

/* `point` shows the hierarchy from `root` down, which in a container is often the group itself. */
static int quota_under_mount(const struct cgroup *group, const char *root, const char *point)
{
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    char folder[PATH_MAX];
    int quota = 0;

    if (strncmp(group->path, root, hidden) != 0 ||
        (group->path[hidden] != '/' && group->path[hidden] != '\0') ||
        snprintf(folder, sizeof folder, "%s%s", point, group->path + hidden) >= (int)sizeof folder)
        return 0;
    for (char *below = folder + strlen(point);;) {
        char *slash = strrchr(below, '/');

        quota = tighter(quota, quota_of_folder(folder, group->unified));
        if (!slash)
            return quota;
        *slash = '\0';
    }
}

/* A line reads "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS". */
static int quota_of_mount(const struct cgroup *group, char *line)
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
    if (!group->unified && !lists_cpu(tail))
        return 0;
    return quota_under_mount(group, unescape(words[3]), unescape(words[4]));
}

int cgroup_cpu_quota(const char *groups_file, const char *mounts_file)
{
    struct cgroup group;
    FILE *file = find_group(groups_file, &group) ? fopen(mounts_file, "re") : NULL;
    char *line = NULL;
    size_t capacity = 0;
    int quota = 0;

    if (!file)
        return 0;
    while (getline(&line, &capacity, file) > 0)
        quota = tighter(quota, quota_of_mount(&group, line));
    free(line);
    fclose(file);
    return quota;
}
