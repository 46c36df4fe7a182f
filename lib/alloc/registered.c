#include "alloc/registered.h"

#include "alloc/reserve.h"
#include "base/error.h"
#include "base/spinlock.h"
#include "call/ranges.h"
#include "ipc/gpu_maps.h"

#include <stdlib.h>

/* A peer closes a mapping only while none of its streams waits for Tutti. */
#define DEREGISTER_TIMEOUT 30.0

struct registration {
    struct address_range range;
    uintptr_t allocation; /* its start */
    struct registration *next;
};

static spinlock lock;
static struct registration *registrations;

bool is_registered(const void *start, size_t bytes)
{
    struct address_range range = {(uintptr_t)start, (uintptr_t)start + bytes};

    spin_lock(&lock);
    const struct registration *found = registrations;
    while (found && !range_holds(found->range, range))
        found = found->next;
    spin_unlock(&lock);
    return found;
}

static void add(struct registration *registration)
{
    spin_lock(&lock);
    registration->next = registrations;
    registrations = registration;
    spin_unlock(&lock);
}

tutti_status tutti_register(void *buffer, size_t bytes)
{
    struct memory memory;

    device_load();
    device_classify(buffer, &memory);
    if (!memory.on_device)
        return fail(TUTTI_ERR_INVALID, "tutti_register: %p is not in GPU memory", buffer);
    if (bytes > memory.range.end - (uintptr_t)buffer && memory.exportable)
        return fail(TUTTI_ERR_INVALID, "tutti_register: %zu bytes at %p run past their allocation",
                    bytes, buffer);
    struct registration *registration = malloc(sizeof *registration);
    if (!registration)
        return fail(TUTTI_ERR_NO_MEMORY, "tutti_register: no host memory");
    *registration = (struct registration){
        {(uintptr_t)buffer, (uintptr_t)buffer + bytes}, memory.range.start, NULL};
    add(registration);
    return TUTTI_OK;
}

/* Peers map whole allocations. They map this one again if another range of it is used. */
tutti_status tutti_deregister(void *buffer)
{
    struct registration **link = &registrations;

    spin_lock(&lock);
    while (*link && (*link)->range.start != (uintptr_t)buffer)
        link = &(*link)->next;
    struct registration *registration = *link;
    if (registration)
        *link = registration->next;
    spin_unlock(&lock);
    if (!registration)
        return fail(TUTTI_ERR_INVALID, "tutti_deregister: no registered range starts at %p",
                    buffer);

    if (gpu_maps_withdraw((const void *)registration->allocation))
        gpu_maps_ask_peers();
    if (!reserve_await_peers(DEREGISTER_TIMEOUT)) {
        add(registration);
        return fail(TUTTI_ERR_TIMEOUT,
                    "tutti_deregister: a peer still maps %p after %g s, since one of its streams "
                    "waits for a call; the range stays registered",
                    buffer, DEREGISTER_TIMEOUT);
    }
    free(registration);
    return TUTTI_OK;
}
