#include "call/bounce.h"

static struct buffer plain_buffer(struct view view)
{
    return (struct buffer){.whole = view, .block_bytes = view.bytes};
}

static void copy_input(struct bounce *bounce, const struct buffer *from)
{
    struct buffer *to = &bounce->call.input;
    char *next = bounce->data->data;

    *to = (struct buffer){.whole = host_view(next, from->whole.bytes),
                          .block_bytes = from->block_bytes};
    if (!from->blocks) {
        view_read(&from->whole, 0, from->whole.bytes, next);
        return;
    }
    to->blocks = bounce->blocks;
    to->block_count = from->block_count;
    for (int index = 0; index < from->block_count; index++) {
        const struct view *block = &from->blocks[index];

        bounce->blocks[index] = host_view(block->bytes > 0 ? next : NULL, block->bytes);
        view_read(block, 0, block->bytes, next);
        next += block->bytes;
    }
}

static void reduce_whole_vector(struct bounce *bounce, int rank)
{
    struct call *call = &bounce->call;

    bounce->result = call_input_for(call, rank);
    bounce->output = call->output.whole;
    bounce->reducer = *call->reducer;
    reducer_keep_whole(&bounce->reducer, call->input.whole.bytes);
    call->collective = ALLREDUCE;
    call->reducer = &bounce->reducer;
    call->element_bytes = call->input.whole.bytes;
    call->input = call->output = plain_buffer(call->input.whole);
    call->in_place = true;
}

static void deliver_own_block(struct call *call, int rank)
{
    struct view own = call_input_for(call, rank);

    if (!call->in_place)
        view_write(&call->output.whole, 0, own.bytes, own.base);
    call->output = plain_buffer(own);
    call->in_place = true;
}

static void fill(struct bounce *bounce, const struct call *call, int rank)
{
    copy_input(bounce, &call->input);
    if (call->reducer && call->reducer->scale) {
        reducer_scale(call->reducer, bounce->data->data, call->input.whole.bytes);
        bounce->call.in_place = false;
    }
    if (!collective_is(call->collective, SPLIT_INPUT))
        return;
    if (collective_is(call->collective, FROM_ROOT))
        deliver_own_block(&bounce->call, rank);
    else if (call->reducer && reducer_wants_whole(call->reducer, call->input.whole.bytes))
        reduce_whole_vector(bounce, rank);
}

tutti_status bounce_create(const struct call *call, int rank, struct bounce **created)
{
    size_t blocks = (size_t)call->input.block_count;
    struct scratch *memory = scratch_take(sizeof(struct bounce) + blocks * sizeof(struct view));

    if (!memory)
        return TUTTI_ERR_NO_MEMORY;
    struct bounce *bounce = (struct bounce *)memory->data;
    *bounce = (struct bounce){
        .call = *call, .memory = memory, .data = scratch_take(call->input.whole.bytes)};
    if (!bounce->data) {
        bounce_free(bounce);
        return TUTTI_ERR_NO_MEMORY;
    }
    fill(bounce, call, rank);
    *created = bounce;
    return TUTTI_OK;
}

void bounce_finish(const struct bounce *bounce)
{
    view_write(&bounce->output, 0, bounce->result.bytes, bounce->result.base);
}

void bounce_free(struct bounce *bounce)
{
    if (bounce) {
        scratch_give(bounce->data);
        scratch_give(bounce->memory);
    }
}
