#include "call/mirror.h"

#include "device/scratch.h"

static int count_blocks(const struct buffer *buffer)
{
    return buffer->whole.device == HOST ? 0 : buffer->blocks ? buffer->block_count : 1;
}

/* Replaces a side, and lists the copies between the two. A GPU never holds partial results, so an
 * input grows where the call takes those. */
static bool replace_side(struct buffer *side, bool is_input, const struct reducer *converter,
                         struct view *blocks, struct gpu_copy *copies, struct scratch **data)
{
    size_t growth = converter ? converter->partial_bytes / converter->element_bytes : 1;
    int count = count_blocks(side);

    if (count == 0)
        return true;
    if (!*data && !(*data = scratch_take(side->whole.bytes * growth)))
        return false;
    char *next = (*data)->data;
    for (int index = 0; index < count; next += blocks[index++].bytes) {
        struct view original = side->blocks ? side->blocks[index] : side->whole;

        blocks[index] = host_view(original.bytes > 0 ? next : NULL, original.bytes * growth);
        copies[index] = (struct gpu_copy){.to = is_input ? blocks[index] : original,
                                          .from = is_input ? original : blocks[index],
                                          .converter = converter,
                                          .scales = is_input};
    }
    *side = (struct buffer){.whole = host_view((*data)->data, side->whole.bytes * growth),
                            .blocks = side->blocks ? blocks : NULL,
                            .block_count = side->block_count,
                            .block_bytes = side->block_bytes * growth};
    return true;
}

struct mirror *mirror_create(const struct call *call)
{
    int loads = count_blocks(&call->input), stores = count_blocks(&call->output);
    struct scratch *memory =
        scratch_take(sizeof(struct mirror) +
                     (size_t)(loads + stores) * (sizeof(struct gpu_copy) + sizeof(struct view)));

    if (!memory)
        return NULL;
    struct mirror *mirror = (struct mirror *)memory->data;
    struct gpu_copy *copies = (struct gpu_copy *)(mirror + 1);
    struct view *blocks = (struct view *)(copies + loads + stores);
    /* All ranks know whether an alltoall is in place, and may choose their algorithm by that. */
    bool shares = call->in_place && loads > 0 && loads == stores && !call->reducer &&
                  call->input.blocks == call->output.blocks &&
                  collective_is(call->collective, SPLIT_INPUT) &&
                  collective_is(call->collective, SPLIT_OUTPUT);
    bool widens = call->reducer && call->reducer->finishes && call->form & FROM_PARTIAL;

    *mirror = (struct mirror){.call = *call,
                              .queue = call->queue,
                              .loads = copies,
                              .stores = copies + loads,
                              .load_count = loads,
                              .store_count = stores,
                              .memory = memory};
    mirror->call.queue = NULL;
    mirror->call.in_place = shares || (call->in_place && loads + stores == 0);
    if (call->reducer && loads > 0) {
        mirror->reducer = *call->reducer;
        mirror->reducer.scale = NULL;
        mirror->call.reducer = &mirror->reducer;
    }
    if (replace_side(&mirror->call.input, true, widens ? call->reducer : NULL, blocks,
                     mirror->loads, &mirror->input) &&
        replace_side(&mirror->call.output, false, NULL, blocks + loads, mirror->stores,
                     shares ? &mirror->input : &mirror->output))
        return mirror;
    mirror_free(mirror);
    return NULL;
}

/* A step of a plan may have some blocks on the host. */
static tutti_status advance(struct mirror *mirror, struct gpu_copy *copies, int count, bool *done)
{
    tutti_status status = TUTTI_OK;

    *done = true;
    for (struct gpu_copy *copy = copies; copy < copies + count && status == TUTTI_OK; copy++) {
        if (copy->to.device != HOST || copy->from.device != HOST) {
            status = gpu_copy_advance(copy, mirror->queue);
        } else if (!gpu_copy_is_done(copy)) {
            status = view_copy(&copy->to, &copy->from);
            copy->finished = copy->from.bytes;
        }
        *done &= status == TUTTI_OK && gpu_copy_is_done(copy);
    }
    return status;
}

tutti_status mirror_load(struct mirror *mirror, bool *done)
{
    return advance(mirror, mirror->loads, mirror->load_count, done);
}

tutti_status mirror_store(struct mirror *mirror, bool *done)
{
    return advance(mirror, mirror->stores, mirror->store_count, done);
}

void mirror_free(struct mirror *mirror)
{
    if (!mirror)
        return;
    scratch_give(mirror->input);
    scratch_give(mirror->output);
    scratch_give(mirror->memory);
}
