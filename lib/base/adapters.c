#include "base/adapters.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define VERBS_DEVICES "/dev/infiniband/uverbs*"
#define VERBS_CLASS "/sys/class/infiniband_verbs"

const char *adapter_name(enum adapter adapter)
{
    static const char *const names[] = {
        [NO_ADAPTER] = "no adapter",       [ADAPTER_RDMA] = "RDMA",           [ADAPTER_EFA] = "EFA",
        [ADAPTER_OMNI_PATH] = "Omni-Path", [ADAPTER_SLINGSHOT] = "Slingshot",
    };

    return names[adapter];
}

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, 0) == 0;
}

static bool read_word(const char *path, char word[static NAME_MAX + 1])
{
    FILE *file = fopen(path, "re");

    if (!file)
        return false;
    bool found = fscanf(file, "%255s", word) == 1;
    fclose(file);
    return found;
}

/* `target` is "" unless the path is a symbolic link. */
static void read_link(const char *path, char target[static PATH_MAX])
{
    ssize_t length = readlink(path, target, PATH_MAX - 1);

    target[length > 0 ? length : 0] = '\0';
}

/* Returns the last kind that `classify` gives for a path that matches the pattern. */
static enum adapter search(const char *root, const char *pattern,
                           enum adapter (*classify)(const char *root, const char *path))
{
    enum adapter found = NO_ADAPTER;
    char whole[PATH_MAX];
    glob_t paths = {0};

    snprintf(whole, sizeof whole, "%s%s", root, pattern);
    glob(whole, GLOB_NOSORT, NULL, &paths);
    for (size_t index = 0; index < paths.gl_pathc; index++) {
        enum adapter adapter = classify(root, paths.gl_pathv[index]);

        found = adapter > found ? adapter : found;
    }
    globfree(&paths);
    return found;
}

/* The file of an active port reads "4: ACTIVE". */
static enum adapter classify_port(const char *root, const char *path)
{
    char state[NAME_MAX + 1];

    (void)root;
    return read_word(path, state) && strcmp(state, "4:") == 0 ? ADAPTER_RDMA : NO_ADAPTER;
}

static enum adapter classify_verbs_device(const char *root, const char *device)
{
    const char *file = strrchr(device, '/');
    char path[PATH_MAX], driver[PATH_MAX], name[NAME_MAX + 1];

    snprintf(path, sizeof path, "%s" VERBS_CLASS "%.32s/ibdev", root, file);
    if (!read_word(path, name))
        return NO_ADAPTER;
    snprintf(path, sizeof path, "/sys/class/infiniband/%s/ports/*/state", name);
    if (search(root, path, classify_port) == NO_ADAPTER)
        return NO_ADAPTER;
    snprintf(path, sizeof path, "%s" VERBS_CLASS "%.32s/device/driver", root, file);
    read_link(path, driver);
    return matches("*/efa", driver) ? ADAPTER_EFA : ADAPTER_RDMA;
}

static enum adapter classify_descriptor(const char *root, const char *path)
{
    char device[PATH_MAX];

    read_link(path, device);
    if (matches("/dev/cxi[0-9]*", device))
        return ADAPTER_SLINGSHOT;
    if (matches("/dev/hfi1_[0-9]*", device))
        return ADAPTER_OMNI_PATH;
    return matches(VERBS_DEVICES, device) ? classify_verbs_device(root, device) : NO_ADAPTER;
}

enum adapter adapter_in_use(const char *root)
{
    return search(root, "/proc/self/fd/*", classify_descriptor);
}

bool adapter_has_active_rdma(const char *root)
{
    return search(root, VERBS_DEVICES, classify_verbs_device) != NO_ADAPTER;
}
