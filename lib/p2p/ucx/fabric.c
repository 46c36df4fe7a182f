#include "p2p/ucx/fabric.h"

#include "base/basics.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Whether a name in one of UCX's lists starts with `prefix`. A backslash marks an exact name. */
static bool lists(const char *list, const char *prefix)
{
    for (; *(list += strspn(list, "^,\\")); list += strcspn(list, ","))
        if (strncmp(list, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

static bool lists_rdma(const char *transports)
{
    static const char *const families[] = {"ib", "rc", "ud", "dc", "srd"};

    for (size_t index = 0; index < LENGTH_OF(families); index++)
        if (lists(transports, families[index]))
            return true;
    return false;
}

/* A list that starts with ^ names what is left out. */
static bool names_all_it_allows(const char *list)
{
    return list && *list && *list != '^' && strcmp(list, "all") != 0;
}

bool fabric_is_tcp(const char *transports, const char *devices, bool has_rdma_device)
{
    bool tcp = true, rdma = has_rdma_device;

    if (names_all_it_allows(transports)) {
        tcp = lists(transports, "tcp");
        rdma &= lists_rdma(transports);
    } else if (transports) {
        tcp = !lists(transports, "tcp");
        rdma &= !lists(transports, "ib");
    }
    /* An RDMA device is named with its port, as in mlx5_0:1. */
    if (names_all_it_allows(devices) && !strchr(devices, ':'))
        rdma = false;
    return tcp && !rdma;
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
