#include "alloc/holds.h"

#include "alloc/block_cache.h"
#include "base/spinlock.h"
#include "call/ranges.h"

static struct {
    spinlock lock;
    tutti_stream_hook *_Atomic function;
    void *context;
} listener;

/* A layout may come back to a block many times. One of so many is not held again. */
enum { RECENT_BLOCKS = 8 };

static struct block **blocks_of(struct holds *holds)
{
    return holds->many ? (struct block **)holds->many->data : holds->few;
}

/* The list is full at each power of two. */
static bool make_room(struct holds *holds)
{
    size_t count = holds->count;

    if (count < LENGTH_OF(holds->few) || (count & (count - 1)) != 0)
        return true;
    struct scratch *larger = scratch_take(2 * count * sizeof(void *));
    if (!larger)
        return false;
    memcpy(larger->data, blocks_of(holds), count * sizeof(void *));
    scratch_give(holds->many);
    holds->many = larger;
    return true;
}

struct taking {
    struct holds *holds;
    bool failed;
};

static struct address_range hold(const void *address, void *context)
{
    struct taking *taking = context;
    struct holds *holds = taking->holds;
    struct address_range range;

    for (size_t back = 1; back <= min_size(holds->count, RECENT_BLOCKS); back++) {
        range = block_range(blocks_of(holds)[holds->count - back]);
        if ((uintptr_t)address >= range.start && (uintptr_t)address < range.end)
            return range;
    }
    struct block *block = block_cache_hold(address, &range);
    if (block && make_room(holds)) {
        blocks_of(holds)[holds->count++] = block;
    } else if (block) {
        block_cache_drop(block);
        taking->failed = true;
    }
    return range;
}

static void hold_side(const struct buffer *buffer, int ranks, struct taking *taking)
{
    if (buffer->whole.device != HOST)
        ranges_visit(buffer->blocks ? buffer->blocks : &buffer->whole, buffer->blocks ? ranks : 1,
                     hold, taking);
}

static void thaw(struct holds *holds)
{
    if (unlikely(holds->freezes))
        block_cache_thaw();
    holds->freezes = false;
}

tutti_status holds_take(struct holds *holds, const struct call *call, int ranks)
{
    struct taking taking = {holds, false};

    if (likely(!atomic_load_explicit(&block_cache_in_use, memory_order_relaxed)))
        return TUTTI_OK;
    hold_side(&call->input, ranks, &taking);
    hold_side(&call->output, ranks, &taking);
    thaw(holds);
    if (taking.failed)
        holds_drop(holds);
    return taking.failed ? TUTTI_ERR_NO_MEMORY : TUTTI_OK;
}

/* What it touches cannot be told before the number of ranks is known. */
void holds_take_unchecked(struct holds *holds)
{
    holds->freezes = atomic_load(&block_cache_in_use);
    if (holds->freezes)
        block_cache_freeze();
}

void holds_drop(struct holds *holds)
{
    while (holds->count > 0)
        block_cache_drop(blocks_of(holds)[--holds->count]);
    thaw(holds);
    scratch_give(holds->many);
    holds->many = NULL;
}

struct announcement {
    tutti_stream_hook *function;
    void *context;
    tutti_stream stream;
};

static struct address_range announce(const void *address, void *context)
{
    const struct announcement *announcement = context;
    struct memory memory;

    announcement->function(address, announcement->stream, announcement->context);
    device_classify(address, &memory);
    return memory.range;
}

/* Another allocator may keep several buffers in one allocation, so each block that varies is
 * announced by itself. */
static void announce_side(const struct buffer *buffer, int ranks, struct announcement *announcement)
{
    for (int part = 0; buffer->whole.device != HOST && part < (buffer->blocks ? ranks : 1); part++)
        ranges_visit(buffer->blocks ? &buffer->blocks[part] : &buffer->whole, 1, announce,
                     announcement);
}

void holds_announce(const struct call *call, int ranks, tutti_stream stream)
{
    if (likely(!atomic_load(&listener.function)))
        return;
    spin_lock(&listener.lock);
    struct announcement announcement = {atomic_load(&listener.function), listener.context, stream};
    spin_unlock(&listener.lock);
    if (!announcement.function)
        return;
    announce_side(&call->input, ranks, &announcement);
    announce_side(&call->output, ranks, &announcement);
}

tutti_status tutti_set_stream_hook(tutti_stream_hook *hook, void *context)
{
    spin_lock(&listener.lock);
    atomic_store(&listener.function, hook);
    listener.context = context;
    spin_unlock(&listener.lock);
    return TUTTI_OK;
}
