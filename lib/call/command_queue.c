#include "call/command_queue.h"

#include "base/error.h"
#include "device/scratch.h"

/* This many blocks keep the link to the host busy. */
enum { COPY_BLOCKS = 8 };

static _Atomic uint64_t unpacked_bytes;

uint64_t command_queue_unpacked_bytes(void)
{
    return atomic_load(&unpacked_bytes);
}

/* Returns the place of a layout among the queue's, or the end of those. */
static size_t find_layout(const struct command_queue *queue, const struct layout *layout)
{
    size_t at = 0;

    for (const struct layout *copy = NULL; at < queue->layout_bytes; at += round_up(copy->bytes, 8))
        if ((copy = (const struct layout *)(queue->layouts + at))->serial == layout->serial)
            break;
    return at;
}

/* Copies a side's layouts if the queue has its memory, and returns the most room that they need. */
static size_t add_layouts(struct command_queue *queue, const struct buffer *buffer)
{
    const struct view *views = buffer->blocks ? buffer->blocks : &buffer->whole;
    const struct type *last = NULL;
    size_t room = 0;

    if (!buffer->whole.type || buffer->whole.device != queue->device)
        return 0;
    for (int index = 0; index < (buffer->blocks ? buffer->block_count : 1); index++) {
        if (!views[index].type || views[index].type == last)
            continue;
        const struct layout *layout = (last = views[index].type)->layout;

        room += round_up(layout->bytes, 8);
        if (queue->layouts && find_layout(queue, layout) == queue->layout_bytes) {
            memcpy(queue->layouts + queue->layout_bytes, layout, layout->bytes);
            queue->layout_bytes += round_up(layout->bytes, 8);
        }
    }
    return room;
}

static tutti_status take_pinned(struct command_queue *queue, const struct call *call, size_t ranks)
{
    size_t lists = ranks * (sizeof *queue->peers + 2 * sizeof *queue->sides);

    if (!(queue->status = status_take(queue->device)))
        return TUTTI_ERR_NO_MEMORY;
    queue->value = atomic_load_explicit(&queue->status->finished, memory_order_relaxed);
    queue->pinned_bytes =
        lists + add_layouts(queue, &call->input) + add_layouts(queue, &call->output);
    if (!(queue->peers = pinned_take(queue->device, queue->pinned_bytes)))
        return TUTTI_ERR_NO_MEMORY;
    queue->sides = (struct gpu_side *)(queue->peers + ranks);
    queue->layouts = queue->layouts_for_kernels = (char *)queue->peers + lists;
    add_layouts(queue, &call->input);
    add_layouts(queue, &call->output);
    return bounce_buffers_open(queue->device);
}

struct command_queue *command_queue_create(const struct call *call, int device, int ranks,
                                           tutti_status *status)
{
    struct scratch *memory = scratch_take(sizeof(struct command_queue));

    *status = TUTTI_ERR_NO_MEMORY;
    if (!memory)
        return NULL;
    struct command_queue *queue = (struct command_queue *)memory->data;
    *queue = (struct command_queue){.device = device, .reducer = call->reducer, .memory = memory};
    *status = device_prepare(device, &queue->facts);
    /* On a full GPU, copy engines can still move what needs no kernel. */
    if (*status == TUTTI_OK || *status == TUTTI_ERR_NO_MEMORY)
        *status = take_pinned(queue, call, min_size((size_t)ranks, DEVICE_MAX_RANKS));
    if (*status == TUTTI_OK)
        return queue;
    command_queue_destroy(queue);
    return NULL;
}

void command_queue_destroy(struct command_queue *queue)
{
    if (!queue)
        return;
    command_queue_destroy(queue->other);
    /* A lost GPU may yet run what it was given, so nothing that it knows of is used again. */
    if (!atomic_load(&queue->is_lost)) {
        status_give(queue->device, queue->status);
        pinned_give(queue->device, queue->peers, queue->pinned_bytes);
        stream_give(queue->stream);
    }
    scratch_give(queue->memory);
}

/* A full GPU may have no room for a new stream. Its default one then serves for copies. */
struct device_queue command_queue_stream(struct command_queue *queue)
{
    tutti_status status = queue->stream || queue->uses_default_stream
                              ? TUTTI_OK
                              : stream_take(queue->device, false, NULL, &queue->stream);

    queue->uses_default_stream |= status == TUTTI_ERR_NO_MEMORY;
    return (struct device_queue){queue->device, queue->stream ? queue->stream->stream : NULL,
                                 queue->uses_default_stream ? TUTTI_OK : status};
}

void command_queue_mark(struct command_queue *queue)
{
    queue->queued[queue->end++ % QUEUED_COMMANDS] = (struct queued_command){0};
}

struct gpu_side command_queue_side(const struct command_queue *queue, const struct view *view)
{
    struct gpu_side side = {.base = view->base, .bytes = view->bytes};

    if (view->type && view->bytes > 0) {
        side.layout = (const struct layout *)(queue->layouts_for_kernels +
                                              find_layout(queue, view->type->layout));
        side.offset = view->offset;
    }
    return side;
}

void command_queue_set_scale(const struct command_queue *queue, struct command *command)
{
    if (likely(!queue->reducer || !queue->reducer->scale))
        return;
    command->options |= SCALES_INPUT;
    command->basic = (uint8_t)queue->reducer->basic;
    command->scalar = queue->reducer->scale->on_device;
    command->scalar_bits = queue->reducer->scale->bits;
}

static bool has_room(const struct command_queue *queue)
{
    return queue->end - queue->first < QUEUED_COMMANDS &&
           (!queue->proxy || proxy_has_room(queue->proxy));
}

/* A copy engine takes what needs no kernel, since it need not wait for a turn on the GPU. */
static tutti_status submit(struct command_queue *queue, const struct command *command,
                           unsigned blocks, uint32_t *number)
{
    if (queue->proxy) {
        *number = proxy_post(queue->proxy, command);
        return TUTTI_OK;
    }
    struct device_queue stream = command_queue_stream(queue);

    /* On the default stream, a kernel that waits could hold up the one that its peer waits for. */
    if (unlikely(queue->uses_default_stream) && command->kind != COMMAND_COPY)
        return fail(TUTTI_ERR_NO_MEMORY, "GPU %d has no room for a stream",
                    device_gpu(queue->device));
    if (command->kind == COMMAND_COPY && !command->input.layout && !command->output.layout &&
        !(command->options & SCALES_INPUT))
        device_copy(&stream, command->output.base, command->input.base, command->input.bytes);
    else
        device_launch(&stream, &(struct launch){.command = *command}, blocks);
    return stream.status;
}

tutti_status command_queue_start(struct command_queue *queue, const struct command *command,
                                 unsigned blocks, bool *started)
{
    struct queued_command queued = {0};

    *started = has_room(queue);
    if (!*started)
        return TUTTI_OK;
    tutti_status status = submit(queue, command, blocks, &queued.number);
    *started = status == TUTTI_OK;
    if (*started &&
        (queue->proxy || (command->options & IS_PHASED && command->last_step != UINT32_MAX)))
        queue->queued[queue->end++ % QUEUED_COMMANDS] = queued;
    return status;
}

/* Moves a piece between its bounce buffer and the host's side. */
static void copy_host_side(const struct queued_command *piece)
{
    const struct gpu_copy *copy = piece->copy;
    bool loads = copy->to.device == HOST;
    const struct view *host = loads ? &copy->to : &copy->from;
    const struct reducer *reducer = copy->converter;

    if (!reducer) {
        if (loads)
            view_write(host, piece->offset, piece->bytes, piece->bounce);
        else
            view_read(host, piece->offset, piece->bytes, piece->bounce);
        return;
    }
    char *partials = host->base + piece->offset / reducer->element_bytes * reducer->partial_bytes;
    const void *input = loads ? piece->bounce : partials;

    reduce(reducer, &(struct reduce_job){.inputs = &input,
                                         .operands = 1,
                                         .form = loads ? TO_PARTIAL : FROM_PARTIAL,
                                         .divisor = copy->divisor,
                                         .count = piece->bytes / reducer->element_bytes,
                                         .output = loads ? partials : piece->bounce});
}

static struct gpu_side side_of(const struct command_queue *queue, const struct view *view,
                               const struct queued_command *piece)
{
    struct view part = view->device == HOST ? host_view(piece->bounce, piece->bytes)
                                            : view_slice(view, piece->offset, piece->bytes);

    return command_queue_side(queue, &part);
}

tutti_status gpu_copy_advance(struct gpu_copy *copy, struct command_queue *queue)
{
    bool uses_bounce = copy->to.device == HOST || copy->from.device == HOST;
    size_t total = gpu_copy_bytes(copy);

    if ((copy->to.device != HOST ? &copy->to : &copy->from)->device != queue->device &&
        queue->other)
        queue = queue->other;
    while (copy->started < total && has_room(queue)) {
        struct queued_command piece = {.copy = copy, .offset = copy->started};

        piece.bytes = piece_length(total, piece.offset, uses_bounce ? BOUNCE_BUFFER_BYTES : total);
        if (uses_bounce &&
            !(piece.bounce = bounce_buffers_take(
                  queue->device, queue->proxy ? BOUNCE_FOR_PROXIES : BOUNCE_FOR_STREAMS,
                  piece.bytes)))
            break;
        if (copy->from.device == HOST)
            copy_host_side(&piece);
        struct command command = {.kind = COMMAND_COPY,
                                  .unit_bytes = UNIT_BYTES,
                                  .input = side_of(queue, &copy->from, &piece),
                                  .output = side_of(queue, &copy->to, &piece)};
        if (copy->scales)
            command_queue_set_scale(queue, &command);
        tutti_status status = submit(queue, &command, COPY_BLOCKS, &piece.number);
        if (status != TUTTI_OK) {
            bounce_buffers_give(queue->device, piece.bounce, piece.bytes);
            return status;
        }
        if (copy->from.device == HOST && (queue->proxy || copy->to.type))
            atomic_fetch_add_explicit(&unpacked_bytes, piece.bytes, memory_order_relaxed);
        queue->queued[queue->end++ % QUEUED_COMMANDS] = piece;
        copy->started += piece.bytes;
    }
    return TUTTI_OK;
}

/* A failure is returned only once no command can write any more. */
tutti_status command_queue_poll(struct command_queue *queue)
{
    tutti_status status =
        unlikely(queue->other != NULL) ? command_queue_poll(queue->other) : TUTTI_OK;
    bool is_lost = atomic_load(&queue->is_lost), idle = is_lost;

    if (command_queue_is_idle(queue))
        return status;
    if (!queue->proxy && !is_lost) {
        tutti_status polled =
            device_stream_poll(queue->device, command_queue_stream(queue).stream, &idle);

        idle |= is_lost = polled != TUTTI_OK;
        status = is_lost ? polled : status;
    }
    for (; queue->first != queue->end; queue->first++) {
        struct queued_command *piece = &queue->queued[queue->first % QUEUED_COMMANDS];

        if (!idle && !(queue->proxy && proxy_has_run(queue->proxy, piece->number)))
            break;
        if (piece->copy && !is_lost) {
            if (piece->copy->to.device == HOST)
                copy_host_side(piece);
            piece->copy->finished += piece->bytes;
        }
        bounce_buffers_give(queue->device, piece->bounce, piece->bytes);
    }
    return status;
}

bool command_queue_drain(struct command_queue *queue)
{
    bool drained = !queue->other || command_queue_drain(queue->other);

    for (unsigned index = queue->first; index != queue->end; index++)
        queue->queued[index % QUEUED_COMMANDS].copy = NULL;
    command_queue_poll(queue);
    return drained && command_queue_is_idle(queue);
}
