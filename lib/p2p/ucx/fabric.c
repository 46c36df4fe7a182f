#include "p2p/ucx/fabric.h"

#include "base/basics.h"
#include "base/text.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_rdma(const char *transport)
{
    static const char *const families[] = {"rc_", "dc_", "ud_", "srd", "ugni_"};

    for (size_t index = 0; index < LENGTH_OF(families); index++)
        if (starts_with(transport, families[index]))
            return true;
    return false;
}

/* UCP has no query for a context's transports. It prints a line for each, which ends like
 * "flags a- ud_mlx5/mlx5_0:1". The flag "a" marks one that may only connect others. */
struct net_transports fabric_transports(const char *description)
{
    struct net_transports found = {0};
    char flags[8], transport[32];

    for (const char *at = description; (at = strstr(at, " flags ")); at++) {
        if (sscanf(at, " flags %7s %31[^/\n]", flags, transport) != 2)
            continue;
        found.ud |= starts_with(transport, "ud_");
        found.tcp |= flags[0] != 'a' && strcmp(transport, "tcp") == 0;
        found.rdma |= flags[0] != 'a' && is_rdma(transport);
    }
    return found;
}

/* A list that starts with ^ names what is left out. */
static bool names_all_it_allows(const char *list)
{
    return list && *list && *list != '^' && strcmp(list, "all") != 0;
}

static bool allows(const char *devices, const char *name)
{
    bool listed = false;

    for (const char *item = devices ? devices : ""; *(item += strspn(item, "^,"));) {
        size_t length = strcspn(item, ",");

        listed |= length == strlen(name) && strncmp(item, name, length) == 0;
        item += length;
    }
    return listed == names_all_it_allows(devices);
}

/* An interface that is down has no speed, and a virtual one may report -1. */
static size_t speed_of(const char *folder, const char *name)
{
    char path[PATH_MAX], text[32];

    snprintf(path, sizeof path, "%s/%s/speed", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long speed = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    fclose(file);
    return speed > 0 && speed < INT_MAX ? (size_t)speed : 0;
}

size_t fabric_megabits(const char *folder, const char *devices)
{
    DIR *interfaces = opendir(folder);
    size_t fastest = 0;

    if (!interfaces)
        return 0;
    for (const struct dirent *entry = NULL; (entry = readdir(interfaces));)
        if (allows(devices, entry->d_name))
            fastest = max_size(fastest, speed_of(folder, entry->d_name));
    closedir(interfaces);
    return fastest;
}
