/* Records an event on each stream that used a freed block, and drops its hold once that is done. */
#include "alloc/stream_uses.h"

#include "alloc/block_cache.h"
#include "base/error.h"
#include "base/spinlock.h"

#include <sched.h>
#include <stdlib.h>

atomic_int stream_uses_in_progress;

static spinlock lock;
static struct stream_use *awaited, *untracked;

static atomic_int graph_holds;

bool graph_holds_exist(void)
{
    return atomic_load(&graph_holds) > 0;
}

static void drop_graph_hold(void *block)
{
    block_cache_drop(block);
    atomic_fetch_sub(&graph_holds, 1);
}

tutti_status hold_for_graph(const void *pointer, tutti_stream stream, int device)
{
    struct device_queue queue = {device, stream, TUTTI_OK};
    struct address_range range;
    struct block *block = block_cache_hold(pointer, &range);

    if (!block)
        return fail(TUTTI_ERR_INVALID, "tutti_record_stream: %p is in no block of tutti_malloc",
                    pointer);
    atomic_fetch_add(&graph_holds, 1);
    device_capture_keep(&queue, drop_graph_hold, block);
    if (queue.status != TUTTI_OK)
        drop_graph_hold(block);
    return queue.status;
}

tutti_status tutti_record_stream(void *pointer, tutti_stream stream)
{
    struct stream_use *use = NULL;
    struct stream_facts facts;

    if (stream == TUTTI_NO_STREAM)
        return fail(TUTTI_ERR_INVALID, "tutti_record_stream: the stream is TUTTI_NO_STREAM");
    if (!pointer)
        return TUTTI_OK;
    tutti_status status = device_stream_examine(stream, &facts);
    if (status != TUTTI_OK)
        return status;
    if (facts.capture != 0)
        return hold_for_graph(pointer, stream, facts.device);
    if (!(use = malloc(sizeof *use)))
        return fail(TUTTI_ERR_NO_MEMORY, "tutti_record_stream: no host memory");
    *use = (struct stream_use){.stream = stream, .stream_id = facts.id, .device = facts.device};

    const char *problem = block_cache_add_use(pointer, &use);
    free(use);
    if (problem)
        return fail(TUTTI_ERR_INVALID, "tutti_record_stream: %p %s", pointer, problem);
    return TUTTI_OK;
}

/* A default stream's handle may name another stream by now, for example on another thread. Then the
 * event goes on its GPU's legacy stream, which waits for all default streams. Any other stream
 * whose ID has changed was destroyed, which gives TUTTI_ERR_INVALID. CUDA does not guarantee that
 * this is detected. */
static tutti_status record_event(struct stream_use *use)
{
    uint64_t stream_id = 0;
    tutti_status status = device_stream_identify(use->stream, &stream_id);

    if (status != TUTTI_OK)
        return status;
    if (stream_id == use->stream_id)
        return event_mark(use->device, use->stream, &use->event);
    return device_stream_is_default(use->stream) ? event_mark(use->device, NULL, &use->event)
                                                 : TUTTI_ERR_INVALID;
}

/* Returns the list on which the use waits, or NULL once it is done. A stream that has failed does
 * no more work, so it is done too. One that is capturing a graph gets its event at a later check.
 * One for which no event is available may be destroyed by then, so it is untracked from now on. */
static struct stream_use **list_for(struct stream_use *use)
{
    tutti_status status = use->event ? TUTTI_OK : record_event(use);
    bool done = false;

    if (status == TUTTI_ERR_INVALID || status == TUTTI_ERR_NO_MEMORY)
        return &untracked;
    if (!use->event)
        return status == TUTTI_ERR_UNSUPPORTED ? &awaited : NULL;
    return device_event_query(use->event->event, &done) != TUTTI_OK || done ? NULL : &awaited;
}

/* If `list` is NULL, the use is over and its hold is dropped. */
static void add_to_list(struct stream_use *use, struct stream_use **list)
{
    if (!list) {
        block_cache_drop(use->block);
        event_give(use->event);
        free(use);
        return;
    }
    spin_lock(&lock);
    use->next = *list;
    *list = use;
    spin_unlock(&lock);
}

static struct stream_use *take_all(struct stream_use **list)
{
    spin_lock(&lock);
    struct stream_use *uses = *list;
    *list = NULL;
    spin_unlock(&lock);
    return uses;
}

void stream_uses_process(struct stream_use *uses)
{
    for (struct stream_use *use = uses, *next = NULL; use; use = next) {
        next = use->next;
        add_to_list(use, list_for(use));
    }
    atomic_fetch_sub(&stream_uses_in_progress, 1);
}

void stream_uses_collect(void)
{
    atomic_fetch_add(&stream_uses_in_progress, 1);
    stream_uses_process(take_all(&awaited));
}

void stream_uses_await_untracked(int device)
{
    for (struct stream_use *use = take_all(&untracked), *next = NULL; use; use = next) {
        bool wanted = use->block->slab->heap->device == device;

        next = use->next;
        add_to_list(use, wanted && device_synchronize(use->device) == TUTTI_OK ? NULL : &untracked);
    }
}

/* Processing a list waits for no stream, so this wait is short. */
static void await_other_threads(void)
{
    while (atomic_load(&stream_uses_in_progress) > 0)
        sched_yield();
}

tutti_status tutti_forget_stream(tutti_stream stream)
{
    uint64_t stream_id = 0;

    if (stream == TUTTI_NO_STREAM)
        return fail(TUTTI_ERR_INVALID, "tutti_forget_stream: the stream is TUTTI_NO_STREAM");
    tutti_status status = device_stream_identify(stream, &stream_id);
    if (status != TUTTI_OK)
        return status;
    atomic_fetch_add(&stream_uses_in_progress, 1);
    stream_uses_process(block_cache_take_uses(stream_id));
    await_other_threads();
    /* A free during the stream's capture has not recorded its event yet. */
    stream_uses_collect();
    await_other_threads();
    return TUTTI_OK;
}
