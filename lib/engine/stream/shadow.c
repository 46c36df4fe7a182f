#include "engine/stream/shadow.h"

#include "alloc/allocator.h"
#include "base/error.h"

#include <stdlib.h>

enum { INPUT_SIDE, OUTPUT_SIDE, ALIGNMENT = 256 };

/* Room for the next small operations too. */
#define LEAST_PINNED_BYTES (16 * KIB)

static bool fill(struct shadow_memory *memory, enum shadow_place place, int gpu)
{
    if (place == SHADOW_ON_DEVICE) {
        memory->device = gpu;
        memory->block = allocator_take_staging(gpu, memory->bytes);
        memory->data = memory->block ? memory->block->start : NULL;
        return memory->block != NULL;
    }
    memory->bytes = max_size(memory->bytes, LEAST_PINNED_BYTES);
    memory->pinned = pinned_take(gpu, memory->bytes, place == SHADOW_PINNED);
    memory->data = memory->pinned ? memory->pinned->data : NULL;
    return memory->pinned != NULL;
}

struct shadow_memory *shadow_memory_create(enum shadow_place place, int gpu, size_t bytes)
{
    struct shadow_memory *memory = malloc(sizeof *memory);

    if (!memory) {
        error_set("no memory to stage %zu bytes", bytes);
        return NULL;
    }
    *memory = (struct shadow_memory){.references = 1, .device = HOST, .bytes = bytes};
    if (fill(memory, place, gpu))
        return memory;
    shadow_memory_release(memory);
    return NULL;
}

struct shadow_memory *shadow_memory_retain(struct shadow_memory *memory)
{
    if (memory)
        atomic_fetch_add(&memory->references, 1);
    return memory;
}

void shadow_memory_release(struct shadow_memory *memory)
{
    if (!memory || atomic_fetch_sub(&memory->references, 1) != 1)
        return;
    if (memory->block)
        block_cache_drop(memory->block);
    pinned_give(memory->pinned);
    free(memory);
}

/* Ranks must agree that an alltoall is in place. Any other call just stops being so. */
static bool stays_in_place(const struct call *call)
{
    return call->in_place && collective_is(call->collective, SPLIT_INPUT) &&
           collective_is(call->collective, SPLIT_OUTPUT);
}

static size_t side_bytes(const struct shadow *shadow, int side)
{
    const struct call *call = &shadow->original;
    const struct buffer *buffer = side == INPUT_SIDE ? &call->input : &call->output;

    return shadow->sides[side] ? round_up(buffer->whole.bytes, ALIGNMENT) : 0;
}

size_t shadow_bytes(const struct shadow *shadow)
{
    return side_bytes(shadow, INPUT_SIDE) + side_bytes(shadow, OUTPUT_SIDE);
}

static void relocate(struct buffer *buffer, const struct shadow_memory *memory, size_t offset,
                     struct view *blocks, int ranks)
{
    struct memory facts = {0};

    buffer->whole = (struct view){
        .base = memory->data + offset, .bytes = buffer->whole.bytes, .device = memory->device};
    if (memory->device != HOST)
        device_classify(memory->data, &facts);
    buffer->allocation = facts.id;
    if (!blocks || !buffer->blocks)
        return;
    offset = 0;
    for (int rank = 0; rank < ranks; offset += blocks[rank++].bytes)
        blocks[rank] = view_slice(&buffer->whole, offset, buffer->blocks[rank].bytes);
    buffer->blocks = blocks;
}

tutti_status shadow_cast(struct shadow *shadow, const struct shadow_memory *memory, size_t offset,
                         struct call *call)
{
    struct view *blocks = NULL;

    if (collective_is(call->collective, VARIES)) {
        if (!shadow->blocks)
            shadow->blocks = scratch_take(2 * (size_t)shadow->ranks * sizeof *blocks);
        if (!shadow->blocks)
            return TUTTI_ERR_NO_MEMORY;
        blocks = (struct view *)shadow->blocks->data;
    }
    *call = shadow->original;
    call->in_place = stays_in_place(call);
    if (shadow->sides[INPUT_SIDE])
        relocate(&call->input, memory, offset, blocks, shadow->ranks);
    /* The host's paths take a call in place at its word, and a kernel needs the sides apart. */
    if (call->in_place && memory->device == HOST)
        call->output = call->input;
    else if (shadow->sides[OUTPUT_SIDE])
        relocate(&call->output, memory, offset + side_bytes(shadow, INPUT_SIDE),
                 blocks ? blocks + shadow->ranks : NULL, shadow->ranks);
    return TUTTI_OK;
}

static int part_count(const struct shadow *shadow, const struct buffer *buffer)
{
    return buffer->blocks ? shadow->ranks : 1;
}

static const struct view *part_of(const struct buffer *buffer, int part)
{
    return buffer->blocks ? &buffer->blocks[part] : &buffer->whole;
}

bool shadow_packs(const struct shadow *shadow)
{
    return shadow->sides[INPUT_SIDE];
}

void shadow_pack(const struct shadow *shadow, const struct call *call, struct device_queue *queue)
{
    const struct buffer *input = &shadow->original.input;

    for (int part = 0; part < part_count(shadow, input); part++)
        view_queue_read(queue, part_of(input, part), part_of(&call->input, part)->base);
}

/* The output of a scatter in place is part of its input. */
bool shadow_unpacks(const struct shadow *shadow)
{
    const struct call *original = &shadow->original;

    return shadow->sides[OUTPUT_SIDE] &&
           !(original->in_place && collective_is(original->collective, FROM_ROOT));
}

void shadow_unpack(const struct shadow *shadow, const struct call *call, struct device_queue *queue)
{
    const struct buffer *output = &shadow->original.output;

    for (int part = 0; part < part_count(shadow, output); part++) {
        const struct view *to = part_of(output, part);

        device_unpack(queue, to->type ? to->type : type_of(TUTTI_BYTE), to->base, to->offset,
                      to->bytes, part_of(&call->output, part)->base);
    }
}

void shadow_lift(struct shadow *shadow, struct call *call)
{
    *call = shadow->original;
    scratch_give(shadow->blocks);
    shadow->blocks = NULL;
}
