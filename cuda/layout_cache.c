#include "layout_cache.h"

#include "base/basics.h"
#include "bounce_buffer.h"

#include <string.h>

/* The layouts of one launch are kept even if they are larger. */
#define LAYOUT_CACHE_BYTES (16 * MIB)

_Static_assert(2 * LAYOUT_MOST_ENTRIES <= CACHED_LAYOUTS, "a launch's layouts must all fit");

static void evict(struct device_queue *queue, struct cached_layout *slot)
{
    if (slot->copy)
        driver.cuMemFreeAsync(slot->copy, queue->stream);
    queue->layouts.bytes -= slot->bytes;
    *slot = (struct cached_layout){0};
}

void layout_cache_clear(struct device_queue *queue)
{
    for (size_t i = 0; i < CACHED_LAYOUTS; i++)
        evict(queue, &queue->layouts.slots[i]);
}

static struct cached_layout *make_room(struct device_queue *queue, size_t bytes)
{
    struct layout_cache *cache = &queue->layouts;

    for (;;) {
        struct cached_layout *empty = NULL, *oldest = NULL;

        for (struct cached_layout *slot = cache->slots; slot < cache->slots + CACHED_LAYOUTS;
             slot++) {
            if (slot->serial == 0)
                empty = empty ? empty : slot;
            else if (slot->last_launch < cache->launches &&
                     (!oldest || slot->last_launch < oldest->last_launch))
                oldest = slot;
        }
        if (!oldest || (empty && cache->bytes + bytes <= LAYOUT_CACHE_BYTES))
            return empty;
        evict(queue, oldest);
    }
}

static struct cached_layout *upload(struct device_queue *queue, const struct layout *layout)
{
    struct cached_layout *slot = make_room(queue, layout->bytes);

    slot->copy = queue_allocate(queue, layout->bytes);
    if (!slot->copy)
        return NULL;
    queue_upload(queue, device_pointer(slot->copy), layout, layout->bytes);
    if (queue->failure != CUDA_SUCCESS) {
        evict(queue, slot);
        return NULL;
    }
    slot->serial = layout->serial;
    slot->bytes = layout->bytes;
    queue->layouts.bytes += layout->bytes;
    return slot;
}

const struct layout *layout_on_device(struct device_queue *queue, const struct layout *layout)
{
    struct cached_layout *slot = queue->layouts.slots, *end = slot + CACHED_LAYOUTS;

    if (!layout)
        return NULL;
    while (slot < end && slot->serial != layout->serial)
        slot++;
    if (slot == end)
        slot = upload(queue, layout);
    if (!slot)
        return NULL;
    slot->last_launch = queue->layouts.launches;
    return device_pointer(slot->copy);
}
