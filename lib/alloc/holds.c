/* Takes and drops an operation's holds on blocks, and calls the program's stream hook. */
#include "alloc/holds.h"

#include "alloc/block_cache.h"
#include "base/spinlock.h"
#include "call/ranges.h"

static struct {
    spinlock lock;
    tutti_stream_hook *_Atomic function;
    void *context;
} stream_hook;

/* A layout may return to a block many times, so the last few blocks are not held again. */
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

struct hold_context {
    struct holds *holds;
    bool failed;
};

static struct address_range hold(const void *address, void *context)
{
    struct hold_context *state = context;
    struct holds *holds = state->holds;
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
        state->failed = true;
    }
    return range;
}

static void hold_buffer(const struct buffer *buffer, struct hold_context *state)
{
    if (buffer->whole.device != HOST)
        ranges_visit(buffer->blocks ? buffer->blocks : &buffer->whole,
                     buffer->blocks ? buffer->block_count : 1, hold, state);
}

static void resume_reuse(struct holds *holds)
{
    if (unlikely(holds->pauses_reuse))
        block_cache_resume_reuse();
    holds->pauses_reuse = false;
}

tutti_status holds_take(struct holds *holds, const struct call *call)
{
    struct hold_context state = {holds, false};

    if (likely(!atomic_load_explicit(&block_cache_in_use, memory_order_relaxed)))
        return TUTTI_OK;
    hold_buffer(&call->input, &state);
    hold_buffer(&call->output, &state);
    resume_reuse(holds);
    if (state.failed)
        holds_drop(holds);
    return state.failed ? TUTTI_ERR_NO_MEMORY : TUTTI_OK;
}

/* The blocks that the request touches are not known until the number of ranks is. */
void holds_take_unchecked(struct holds *holds)
{
    holds->pauses_reuse = atomic_load(&block_cache_in_use);
    if (holds->pauses_reuse)
        block_cache_pause_reuse();
}

void holds_drop(struct holds *holds)
{
    while (holds->count > 0)
        block_cache_drop(blocks_of(holds)[--holds->count]);
    resume_reuse(holds);
    scratch_give(holds->many);
    holds->many = NULL;
}

struct hook_call {
    tutti_stream_hook *function;
    void *context;
    tutti_stream stream;
};

static struct address_range call_hook(const void *address, void *context)
{
    const struct hook_call *hook_call = context;
    struct memory memory;

    hook_call->function(address, hook_call->stream, hook_call->context);
    device_classify(address, &memory);
    return memory.range;
}

/* Another allocator may keep several buffers in one allocation, so where a call's blocks vary in
 * size, the hook is called for each of them. */
static void call_hook_on_buffer(const struct buffer *buffer, int ranks, struct hook_call *hook_call)
{
    for (int part = 0; buffer->whole.device != HOST && part < (buffer->blocks ? ranks : 1); part++)
        ranges_visit(buffer->blocks ? &buffer->blocks[part] : &buffer->whole, 1, call_hook,
                     hook_call);
}

void holds_call_stream_hook(const struct call *call, int ranks, tutti_stream stream)
{
    if (likely(!atomic_load(&stream_hook.function)))
        return;
    spin_lock(&stream_hook.lock);
    struct hook_call hook_call = {atomic_load(&stream_hook.function), stream_hook.context, stream};
    spin_unlock(&stream_hook.lock);
    if (!hook_call.function)
        return;
    call_hook_on_buffer(&call->input, ranks, &hook_call);
    call_hook_on_buffer(&call->output, ranks, &hook_call);
}

tutti_status tutti_set_stream_hook(tutti_stream_hook *hook, void *context)
{
    spin_lock(&stream_hook.lock);
    atomic_store(&stream_hook.function, hook);
    stream_hook.context = context;
    spin_unlock(&stream_hook.lock);
    return TUTTI_OK;
}
