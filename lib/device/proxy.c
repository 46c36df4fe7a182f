#include "device/proxy.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

/* The first launch may have left before a command came. */
#define FIRST_LAUNCH_TIME 2e-3

struct proxy *proxy_create(int device)
{
    struct proxy *proxy = calloc(1, sizeof *proxy);

    if (!proxy) {
        error_set("no memory for a queue to GPU %d", device_gpu(device));
        return NULL;
    }
    *proxy = (struct proxy){.device = device, .users = 1};
    if (!(proxy->ring = pinned_take(device, sizeof *proxy->ring))) {
        free(proxy);
        return NULL;
    }
    memset(proxy->ring, 0, offsetof(struct proxy_ring, commands));
    return proxy;
}

void proxy_destroy(struct proxy *proxy)
{
    pinned_give(proxy->device, proxy->ring, sizeof *proxy->ring);
    free(proxy);
}

void proxy_launch(struct proxy *proxy, unsigned blocks, device_flag *doorbell)
{
    proxy->blocks = blocks;
    proxy->doorbell = doorbell;
    proxy_leave(proxy);
}

static unsigned blocks_that_ran(const struct proxy *proxy, uint32_t number)
{
    unsigned count = 0;

    for (unsigned block = 0; block < proxy->blocks; block++)
        count += flag_has_reached(&proxy->ring->taken[block], number);
    return count;
}

/* One entry stays free for the command that stops the kernel. */
bool proxy_has_room(const struct proxy *proxy)
{
    return blocks_that_ran(proxy, proxy->posted + 2 - PROXY_COMMANDS) == proxy->blocks;
}

static void ring_doorbell(const struct proxy *proxy, uint32_t level)
{
    if (proxy->doorbell && atomic_load(proxy->doorbell) < level)
        atomic_fetch_or(proxy->doorbell, level);
}

/* The stream clears the doorbell after its last launch, so nothing may ring once that can end. */
uint32_t proxy_post(struct proxy *proxy, const struct command *command)
{
    bool has_run_one = proxy->doorbell && blocks_that_ran(proxy, proxy->posted_at_stop + 1) > 0;

    if (has_run_one || command->kind == COMMAND_STOP)
        ring_doorbell(proxy, DOORBELL_LAST);
    proxy->ring->commands[proxy->posted++ % PROXY_COMMANDS] = *command;
    atomic_store_explicit(&proxy->ring->posted, proxy->posted, memory_order_release);
    if (command->kind != COMMAND_STOP)
        ring_doorbell(proxy, DOORBELL_FIRST);
    proxy->waiting_since = 0;
    return proxy->posted;
}

bool proxy_has_run(struct proxy *proxy, uint32_t number)
{
    unsigned count = blocks_that_ran(proxy, number);

    if (count == proxy->blocks || (proxy->shares_flag && count > 0))
        return true;
    if (proxy->doorbell && proxy->waiting_since == 0)
        proxy->waiting_since = now();
    if (proxy->doorbell && now() > proxy->waiting_since + FIRST_LAUNCH_TIME)
        ring_doorbell(proxy, DOORBELL_LAST);
    return false;
}

void proxy_leave(struct proxy *proxy)
{
    static const struct command stop = {.kind = COMMAND_STOP};

    if (atomic_fetch_sub(&proxy->users, 1) != 1)
        return;
    atomic_store(&proxy->ring->entered, 0);
    atomic_store(&proxy->users, proxy->members);
    proxy->posted_at_stop = proxy_post(proxy, &stop);
    atomic_fetch_add(&proxy->stops, 1);
}

/* Until the stream has cleared the doorbell, it still uses that and the ring. */
bool proxy_has_stopped(struct proxy *proxy)
{
    return atomic_load(&proxy->stops) > 0 &&
           blocks_that_ran(proxy, proxy->posted_at_stop) == proxy->blocks &&
           (!proxy->doorbell || atomic_load(proxy->doorbell) == 0);
}
