#include "engine/stream/cargo.h"

#include "base/error.h"
#include "device/gpu_wait.h"
#include "engine/stream/slots.h"

/* A failure ends a wait for the kernels only after this long, since the call may yet be spared. */
#define TIMEOUT_SECONDS 0.25

static tutti_status copy(struct proxy *proxy, size_t offset, size_t bytes, char *packed, bool packs)
{
    struct lot *lot = (struct lot *)proxy;
    struct cargo *cargo = lot->cargo;
    struct gpu_wait wait = {0};

    for (size_t done = 0; done < bytes;) {
        ferry_lock();
        bool aboard = !cargo->has_failed;
        size_t moved = !aboard ? 0
                       : packs ? slots_read(lot, offset + done, bytes - done, packed + done)
                               : slots_write(lot, offset + done, bytes - done, packed + done);
        ferry_unlock();

        done += moved;
        if (moved > 0)
            wait = (struct gpu_wait){0};
        else if (!aboard ||
                 (gpu_wait_pause(&wait) > TIMEOUT_SECONDS && channel_failure(cargo->channel)))
            return fail(channel_failure(cargo->channel), "the GPU's copies were given up");
    }
    ferry_advance(cargo->ferry);
    return TUTTI_OK;
}

/* It adds the lot if that is new. */
static struct view as_proxy(struct cargo *cargo, const struct view *view)
{
    bool typed = view->type && view->bytes > 0;
    struct lot wanted = {{copy}, cargo, typed ? view->base : NULL, typed ? view->type : NULL, 0};
    struct lot *lot = cargo->lots, *end = lot + cargo->lot_count;

    while (lot < end && (lot->base != wanted.base || lot->type != wanted.type))
        lot++;
    if (lot == end)
        cargo->lots[cargo->lot_count++] = wanted;
    return (struct view){.base = (char *)lot,
                         .type = &proxy_type,
                         .offset = typed ? view->offset : (uintptr_t)view->base,
                         .bytes = view->bytes,
                         .device = HOST};
}

static size_t blocks_of_a_side(const struct call *call, int ranks)
{
    return collective_is(call->collective, VARIES) ? (size_t)ranks : 0;
}

static void convert(struct cargo *cargo, struct buffer *buffer, struct view *blocks, int ranks)
{
    for (int rank = 0; buffer->blocks && rank < ranks; rank++)
        blocks[rank] = as_proxy(cargo, &buffer->blocks[rank]);
    buffer->blocks = buffer->blocks ? blocks : NULL;
    buffer->whole = as_proxy(cargo, &buffer->whole);
    buffer->allocation = 0;
}

void cargo_stand_in(struct cargo *cargo, struct call *call, const bool sides[2], int ranks)
{
    size_t blocks = blocks_of_a_side(call, ranks);
    struct view *views = (struct view *)(cargo->lots + 2 * (blocks + 1));

    if (sides[0])
        convert(cargo, &call->input, views, ranks);
    if (sides[1])
        convert(cargo, &call->output, views + blocks, ranks);
    if (sides[0] && !collective_is(call->collective, SPLIT_INPUT))
        cargo->ahead = call->input.whole;
}

struct cargo *cargo_create(const struct call *call, const bool sides[2], const tutti_comm *comm)
{
    size_t blocks = blocks_of_a_side(call, comm->team.size);
    struct scratch *memory =
        scratch_take(sizeof(struct cargo) + 2 * (blocks + 1) * sizeof(struct lot) +
                     2 * blocks * sizeof(struct view));
    struct call copy_of_call = *call;

    if (!memory)
        return NULL;
    struct cargo *cargo = (struct cargo *)memory->data;
    *cargo = (struct cargo){.memory = memory,
                            .channel = comm->channel,
                            .bytes = sides[0] * call->input.whole.bytes +
                                     sides[1] * call->output.whole.bytes};
    cargo_stand_in(cargo, &copy_of_call, sides, comm->team.size);
    return cargo;
}

void cargo_destroy(struct cargo *cargo)
{
    if (!cargo)
        return;
    ferry_release(cargo->ferry);
    scratch_give(cargo->memory);
}
