#include "call/unpacker.h"

#include "base/error.h"
#include "device/device_pool.h"
#include "device/gpu_wait.h"

#include <stdatomic.h>

/* Pieces that wait for the kernel, each of which holds staging. */
enum { PIECES = 4 };

/* scratch_pin() leaves smaller blocks alone. */
#define PINNED_BYTES (64 * KIB)

/* A kernel that has not taken a piece after this long, beyond the copy's own time, has had to wait
 * for the GPU. Without MPS, another process's turn there ends with a switch of about 130 us. */
#define CONTENDED_LAUNCH 70e-6
#define SLOWEST_BYTES_PER_SECOND 10e9
#define CONTENTION_TIME 1.0

/* Until then, rows go by a copy engine, which needs no turn. */
static _Atomic double contended_until;

struct unpacker {
    struct scratch *memory; /* holds this struct */
    struct scratch *board_memory, *pieces[PIECES];
    struct pooled_queue *queue;
    struct unpack_state unpack_state; /* its board is NULL if kernels cannot reach it */
    const struct layout *layout;
    size_t bytes_to_come;
    uint32_t released; /* pieces */
    double due;        /* when the launch should have taken its first piece, or 0 */
};

/* Where kernels find the block, or NULL if it cannot be pinned. */
static void *pin(const struct unpacker *unpacker, struct scratch *scratch, size_t bytes)
{
    scratch_pin(scratch, unpacker->queue->device);
    return scratch->pinned ? device_pinned_address(unpacker->queue->queue, scratch->data, bytes)
                           : NULL;
}

static void prepare_board(struct unpacker *unpacker)
{
    size_t bytes = unpack_state_board_bytes(&unpacker->unpack_state);
    struct scratch *memory = unpacker->board_memory = scratch_take(max_size(bytes, PINNED_BYTES));
    void *for_kernels = memory ? pin(unpacker, memory, bytes) : NULL;

    if (for_kernels)
        unpack_state_set_board(&unpacker->unpack_state, memory->data, for_kernels);
}

static tutti_status create(struct unpacker **created, const struct unpack_tuning *tuning,
                           const struct view *view)
{
    struct scratch *memory = scratch_take(sizeof(struct unpacker));
    struct pooled_queue *queue = NULL;
    tutti_status status = memory ? queue_take(view->device, &queue) : TUTTI_ERR_NO_MEMORY;

    if (status != TUTTI_OK) {
        scratch_give(memory);
        return status;
    }
    *created = (struct unpacker *)memory->data;
    **created = (struct unpacker){
        .memory = memory,
        .queue = queue,
        .unpack_state = unpack_state_for(tuning, queue->queue, view->bytes),
        .layout = view->type->layout,
        .bytes_to_come = view->bytes,
    };
    device_place_layouts(queue->queue, &(*created)->layout, 1);
    prepare_board(*created);
    return TUTTI_OK;
}

static void release_pieces(struct unpacker *unpacker, uint32_t end)
{
    for (; unpacker->released < end; unpacker->released++)
        scratch_give(unpacker->pieces[unpacker->released % PIECES]);
}

/* The queue is idle. */
static void destroy(struct unpacker **link)
{
    struct unpacker *unpacker = *link;

    queue_finish(unpacker->queue);
    release_pieces(unpacker, unpacker->unpack_state.posted);
    scratch_give(unpacker->board_memory);
    scratch_give(unpacker->memory);
    *link = NULL;
}

static void read_reports(struct unpacker *unpacker)
{
    struct unpack_state *unpack_state = &unpacker->unpack_state;
    double time = unpacker->due > 0 ? now() : 0;
    unsigned signed_off = unpack_state_read_reports(unpack_state);

    if (unpack_state->taken > unpacker->released)
        unpacker->due = 0;
    else if (time > unpacker->due)
        atomic_store(&contended_until, time + CONTENTION_TIME);
    release_pieces(unpacker, unpack_state->taken);
    /* The next launch has to wait for all blocks, so one that leaves takes the others along. */
    if (unpack_state->running && unpack_state->command == UNPACK_GO_ON &&
        (signed_off > 0 || unpacker->bytes_to_come == 0))
        unpack_state_command(unpack_state, UNPACK_STOP);
}

tutti_status unpacker_advance(struct unpacker **link)
{
    struct unpacker *unpacker = *link;
    bool idle = false;

    if (!unpacker)
        return TUTTI_OK;
    struct unpack_state *unpack_state = &unpacker->unpack_state;
    tutti_status status = device_poll(unpacker->queue->queue, &idle);
    if (status == TUTTI_OK && unpack_state->running)
        read_reports(unpacker);
    if (status == TUTTI_OK && idle && unpack_state->running)
        status = fail(TUTTI_ERR_SYSTEM, "an unpack kernel on GPU %d ended without signing off",
                      unpacker->queue->device);
    bool has_work = unpacker->released < unpack_state->posted;
    if (status != TUTTI_OK || (idle && !has_work && unpacker->bytes_to_come == 0)) {
        destroy(link);
    } else if (has_work && !unpack_state->running) {
        unpack_state_restart(unpack_state,
                             unpacker->bytes_to_come > 0 ? UNPACK_GO_ON : UNPACK_STOP);
        device_unpack_arrivals(unpacker->queue->queue, &unpack_state->job);
        unpacker->due = now() + CONTENDED_LAUNCH +
                        (double)unpack_state_piece(unpack_state, unpack_state->taken)->bytes /
                            SLOWEST_BYTES_PER_SECOND;
    }
    return status;
}

/* Returns the piece in memory that the unpacker may keep, or NULL. */
static struct scratch *keep(struct arrived_piece piece)
{
    struct scratch *scratch = piece.holder ? *piece.holder : NULL;

    if (scratch && scratch->pinned) {
        *piece.holder = NULL;
        return scratch;
    }
    scratch = scratch_take(max_size(piece.bytes, PINNED_BYTES));
    if (scratch)
        memcpy(scratch->data, piece.data, piece.bytes);
    return scratch;
}

static bool avoids_kernel(const struct unpack_tuning *tuning, const struct view *view,
                          struct arrived_piece piece)
{
    return tuning->blocks == 0 && now() < atomic_load(&contended_until) &&
           device_copies_as_rows(view->type->layout, view->offset + piece.offset, piece.bytes);
}

static tutti_status post(struct unpacker *unpacker, const struct unpack_tuning *tuning,
                         const struct view *view, struct arrived_piece piece)
{
    struct unpack_state *unpack_state = &unpacker->unpack_state;
    struct scratch *scratch = unpack_state->board ? keep(piece) : NULL;
    char *packed = scratch ? pin(unpacker, scratch, piece.bytes) : NULL;

    unpacker->bytes_to_come -= piece.bytes;
    if (!packed || avoids_kernel(tuning, view, piece)) {
        tutti_status status =
            view_write(view, piece.offset, piece.bytes, scratch ? scratch->data : piece.data);

        scratch_give(scratch);
        return status;
    }
    unpacker->pieces[unpack_state->posted % PIECES] = scratch;
    unpack_state_post(unpack_state, (struct unpack_piece){.packed = packed,
                                                          .items = view->base,
                                                          .layout = unpacker->layout,
                                                          .offset = view->offset + piece.offset,
                                                          .bytes = piece.bytes});
    if (unpack_state->running)
        unpack_state_command(unpack_state,
                             unpacker->bytes_to_come > 0 ? unpack_state->command : UNPACK_STOP);
    return TUTTI_OK;
}

tutti_status unpacker_write(struct unpacker **unpacker, const struct unpack_tuning *tuning,
                            const struct view *view, struct arrived_piece piece)
{
    if (!view->type || view->device == HOST || piece.bytes == 0)
        return view_write(view, piece.offset, piece.bytes, piece.data);

    tutti_status status = *unpacker ? TUTTI_OK : create(unpacker, tuning, view);
    struct gpu_wait wait = {0};
    /* This holds the network back while the GPU lags. */
    while (status == TUTTI_OK &&
           (*unpacker)->unpack_state.posted - (*unpacker)->released == PIECES) {
        gpu_wait_pause(&wait);
        status = unpacker_advance(unpacker);
    }
    if (status == TUTTI_OK)
        status = post(*unpacker, tuning, view, piece);
    return status == TUTTI_OK ? unpacker_advance(unpacker) : status;
}

bool unpacker_abandon(struct unpacker **link)
{
    struct unpacker *unpacker = *link;
    bool idle = false;

    if (!unpacker)
        return true;
    if (unpacker->unpack_state.running && unpacker->unpack_state.command != UNPACK_ABORT)
        unpack_state_command(&unpacker->unpack_state, UNPACK_ABORT);
    if (device_poll(unpacker->queue->queue, &idle) != TUTTI_OK || idle)
        destroy(link);
    return !*link;
}
