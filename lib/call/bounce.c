#include "call/bounce.h"

static struct buffer plain_buffer(struct view view)
{
    return (struct buffer){.whole = view, .block_bytes = view.bytes};
}

static tutti_status copy_input(struct bounce *bounce, const struct buffer *from)
{
    struct buffer *to = &bounce->call.input;
    char *next = bounce->data->data;
    tutti_status status = TUTTI_OK;

    *to = (struct buffer){.whole = host_view(next, from->whole.bytes),
                          .block_bytes = from->block_bytes};
    if (!from->blocks)
        return view_read(&from->whole, 0, from->whole.bytes, next);
    to->blocks = bounce->blocks;
    to->block_count = from->block_count;
    for (int index = 0; index < from->block_count && status == TUTTI_OK; index++) {
        const struct view *block = &from->blocks[index];

        bounce->blocks[index] = host_view(block->bytes > 0 ? next : NULL, block->bytes);
        status = view_read(block, 0, block->bytes, next);
        next += block->bytes;
    }
    return status;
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

static tutti_status deliver_own_block(struct call *call, int rank)
{
    struct view own = call_input_for(call, rank), output = call->output.whole;
    bool was_in_place = call->in_place;

    call->output = plain_buffer(own);
    call->in_place = true;
    return was_in_place ? TUTTI_OK : view_write(&output, 0, own.bytes, own.base);
}

static tutti_status fill(struct bounce *bounce, const struct call *call, int rank)
{
    tutti_status status = copy_input(bounce, &call->input);

    if (status == TUTTI_OK && call->reducer && call->reducer->scale) {
        reducer_scale(call->reducer, bounce->data->data, call->input.whole.bytes);
        bounce->call.in_place = false;
    }
    if (status != TUTTI_OK || !collective_is(call->collective, SPLIT_INPUT))
        return status;
    if (collective_is(call->collective, FROM_ROOT))
        return deliver_own_block(&bounce->call, rank);
    if (call->reducer && reducer_wants_whole(call->reducer, call->input.whole.bytes))
        reduce_whole_vector(bounce, rank);
    return TUTTI_OK;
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
    tutti_status status = bounce->data ? fill(bounce, call, rank) : TUTTI_ERR_NO_MEMORY;
    if (status == TUTTI_OK)
        *created = bounce;
    else
        bounce_free(bounce);
    return status;
}

tutti_status bounce_finish(const struct bounce *bounce)
{
    return view_write(&bounce->output, 0, bounce->result.bytes, bounce->result.base);
}

void bounce_free(struct bounce *bounce)
{
    if (bounce) {
        scratch_give(bounce->data);
        scratch_give(bounce->memory);
    }
}
