#include "device/pinned.h"

#include "base/basics.h"
#include "base/error.h"
#include "base/spinlock.h"
#include "device/device.h"
#include "device/quiescence.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define UNIT (4 * KIB)
#define POOL_BYTES (6 * MIB)
#define SHARE_BYTES (4 * MIB)

enum { UNITS = POOL_BYTES / UNIT };

static struct {
    pthread_mutex_t opening;
    char *data;
    spinlock lock;
    size_t used_bytes;
    bool used[UNITS];
} pool = {.opening = PTHREAD_MUTEX_INITIALIZER};

void *pinned_map(int device, size_t bytes)
{
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (data != MAP_FAILED && device_pin(device, data, bytes))
        return data;
    if (data != MAP_FAILED)
        munmap(data, bytes);
    error_set("cannot pin %zu bytes of host memory for a stream of GPU %d", bytes, device);
    return NULL;
}

static bool open_pool(int device)
{
    pthread_mutex_lock(&pool.opening);
    if (!pool.data)
        pool.data = pinned_map(device, POOL_BYTES);
    bool open = pool.data != NULL;
    pthread_mutex_unlock(&pool.opening);
    return open;
}

/* Takes the first free range that fits, or returns NULL. */
static char *take_range(size_t bytes, size_t limit)
{
    size_t units = bytes / UNIT, run = 0, end = 0;

    spin_lock(&pool.lock);
    while (pool.used_bytes + bytes <= limit && run < units && end < UNITS)
        run = pool.used[end++] ? 0 : run + 1;
    if (run == units) {
        memset(pool.used + end - units, true, units);
        pool.used_bytes += bytes;
    }
    spin_unlock(&pool.lock);
    return run == units ? pool.data + (end - units) * UNIT : NULL;
}

struct pinned *pinned_take(int device, size_t bytes, bool required)
{
    struct pinned *pinned = open_pool(device) ? malloc(sizeof *pinned) : NULL;

    if (!pinned) {
        error_set("no pinned memory for a stream of GPU %d", device);
        return NULL;
    }
    *pinned = (struct pinned){.bytes = round_up(bytes, UNIT), .device = device};
    pinned->data = take_range(pinned->bytes, required ? POOL_BYTES : SHARE_BYTES);
    pinned->pooled = pinned->data != NULL;
    if (!pinned->pooled && required)
        pinned->data = pinned_map(device, pinned->bytes);
    else if (!pinned->pooled)
        error_set("the pool of pinned memory has no room for %zu bytes", bytes);
    if (pinned->data)
        return pinned;
    free(pinned);
    return NULL;
}

static void unpin(void *context)
{
    struct pinned *pinned = context;

    device_unpin(pinned->device, pinned->data);
    munmap(pinned->data, pinned->bytes);
    free(pinned);
}

void pinned_give(struct pinned *pinned)
{
    if (!pinned)
        return;
    if (!pinned->pooled) {
        quiescence_defer(unpin, pinned);
        return;
    }
    spin_lock(&pool.lock);
    memset(pool.used + (size_t)(pinned->data - pool.data) / UNIT, false, pinned->bytes / UNIT);
    pool.used_bytes -= pinned->bytes;
    spin_unlock(&pool.lock);
    free(pinned);
}
