/* Copies between layouts and runs, in device and in host memory. */
#include "base/basics.h"
#include "copy.h"
#include "layout_cache.h"
#include "pinned_copy.h"
#include "queue.h"

/* Packed bytes that kernels cannot reach pass through device memory, this many at a time. */
#define STAGING_BYTES (4 * MIB)

/* With rows this long, a copy engine is about as quick as a kernel. */
enum { SHORTEST_ENGINE_ROW = 64 };

/* ---- By kernel ---- */

static struct layout_side side_of(struct device_items items)
{
    return (struct layout_side){items.base, items.layout, items.offset};
}

static void launch_entries(struct device_queue *queue, struct layout_entry *entries, unsigned count,
                           bool local)
{
#define AS_CAPACITY(capacity) capacity,
    static const unsigned capacities[] = {LAYOUT_CAPACITIES(AS_CAPACITY)};
    struct move_parameters job = {.completion.local = local, .entries = count};
    size_t number = 0;

    queue->layouts.launches++;
    for (struct layout_entry *entry = entries; entry < entries + count; entry++) {
        entry->word = widest_word(&entry->to, &entry->from);
        entry->tiles_end = job.tiles += (unsigned)count_layout_tiles(entry);
        entry->to.layout = layout_on_device(queue, entry->to.layout);
        entry->from.layout = layout_on_device(queue, entry->from.layout);
    }
    while (number < LAYOUT_KERNELS - 1 && capacities[number] < count)
        number++;
    queue_launch(queue, &queue->kernels->copy_layouts[number], job.tiles, &job.completion, entries);
}

static void queue_layout_moves(struct device_queue *queue, const struct device_layout_move *moves,
                               size_t count, bool local)
{
    struct layout_entry entries[LAYOUT_MOST_ENTRIES];
    unsigned used = 0;

    for (const struct device_layout_move *move = moves; move < moves + count; move++) {
        if (move->bytes > 0)
            entries[used++] = (struct layout_entry){
                .to = side_of(move->to), .from = side_of(move->from), .bytes = move->bytes};
        if (used == LAYOUT_MOST_ENTRIES || (used > 0 && move == moves + count - 1)) {
            launch_entries(queue, entries, used, local);
            used = 0;
        }
    }
}

void device_move_layouts(struct device_queue *queue, const struct device_layout_move *moves,
                         size_t count, bool local)
{
    if (count == 0 || !queue_begin(queue))
        return;
    queue->launch_ends_call = count <= LAYOUT_MOST_ENTRIES;
    queue_layout_moves(queue, moves, count, local);
    queue_end(queue);
}

/* ---- To and from the packed form ---- */

struct pack_job {
    struct device_items items;
    char *packed;
    size_t bytes;
    bool packs;
};

static void copy_by_kernel(struct device_queue *queue, struct pack_job job)
{
    struct device_items packed = {.base = job.packed};
    struct device_layout_move move = {job.packs ? packed : job.items,
                                      job.packs ? job.items : packed, job.bytes};

    queue_layout_moves(queue, &move, 1, false);
}

static void copy_by_staging(struct device_queue *queue, struct pack_job job)
{
    struct pack_job piece = job;

    if (!queue->staging)
        queue->staging = queue_allocate(queue, STAGING_BYTES + VECTOR_BYTES);
    if (!queue->staging)
        return;
    piece.packed = device_pointer(queue->staging + job.items.offset % VECTOR_BYTES);
    for (size_t done = 0; done < job.bytes; done += piece.bytes) {
        piece.items.offset = job.items.offset + done;
        piece.bytes = piece_length(job.bytes, done, STAGING_BYTES);
        if (!job.packs)
            queue_copy(queue, piece.packed, job.packed + done, piece.bytes);
        copy_by_kernel(queue, piece);
        if (job.packs)
            queue_copy(queue, job.packed + done, piece.packed, piece.bytes);
    }
}

/* The distance between rows if the range is whole rows, evenly spaced; otherwise 0. */
static ptrdiff_t row_pitch(const struct layout *layout, size_t offset, size_t bytes)
{
    const struct layout_node *root = &layout->root;

    if (root->kind != LAYOUT_RUN || offset % root->unit != 0 || bytes % root->unit != 0)
        return 0;
    if (root->repeats == 1)
        return layout->extent;
    bool in_one_item = offset % layout->size + bytes <= layout->size;
    return in_one_item || layout->extent == (ptrdiff_t)root->repeats * root->stride ? root->stride
                                                                                    : 0;
}

bool device_copies_as_rows(const struct layout *layout, size_t offset, size_t bytes)
{
    size_t row = layout->root.unit;
    ptrdiff_t pitch = row_pitch(layout, offset, bytes);

    return row >= SHORTEST_ENGINE_ROW && pitch >= (ptrdiff_t)row && pitch <= INT32_MAX;
}

/* For pinned memory. See copy.c for why a copy engine is the better choice. */
static bool copy_by_engine(struct device_queue *queue, struct pack_job job)
{
    const struct layout *layout = job.items.layout;
    size_t row = layout->root.unit;
    ptrdiff_t pitch = row_pitch(layout, job.items.offset, job.bytes);
    struct memory memory;

    if (queue->veto || !device_copies_as_rows(layout, job.items.offset, job.bytes))
        return false;
    device_classify(job.packed, &memory);
    if (memory.on_device)
        return false;

    uintptr_t first = (uintptr_t)job.items.base + layout_locate(layout, job.items.offset).offset;
    struct rows items = {(char *)first, (size_t)pitch}, packed = {job.packed, row};

    return queue_copy_rows(queue, job.packs ? packed : items, job.packs ? items : packed, row,
                           job.bytes / row);
}

static void copy_scattered(struct device_queue *queue, struct pack_job job)
{
    char *packed = kernel_address(queue, job.packed, job.bytes);

    if (!packed) {
        copy_by_staging(queue, job);
    } else if (!copy_by_engine(queue, job)) {
        job.packed = packed;
        copy_by_kernel(queue, job);
    }
}

static void copy_items(struct device_queue *queue, const struct type *type, const void *items,
                       size_t offset, size_t bytes, const void *packed, bool packs)
{
    struct pack_job job = {{(void *)items, type->layout, offset}, (char *)packed, bytes, packs};
    char *run = (char *)((uintptr_t)items + (uintptr_t)type->data_start + offset);

    if (bytes == 0 || !queue_begin(queue))
        return;
    if (type->dense)
        queue_copy(queue, packs ? job.packed : run, packs ? run : job.packed, bytes);
    else
        copy_scattered(queue, job);
    queue_end(queue);
}

void device_pack(struct device_queue *queue, const struct type *type, const void *items,
                 size_t offset, size_t bytes, void *packed)
{
    copy_items(queue, type, items, offset, bytes, packed, true);
}

void device_unpack(struct device_queue *queue, const struct type *type, void *items, size_t offset,
                   size_t bytes, const void *packed)
{
    copy_items(queue, type, items, offset, bytes, packed, false);
}

/* ---- As pieces arrive ---- */

void *device_pinned_address(struct device_queue *queue, const void *host, size_t bytes)
{
    if (!queue_begin(queue))
        return NULL;

    void *address = kernel_address(queue, host, bytes);

    queue_end(queue);
    return address;
}

unsigned device_unpack_blocks(const struct device_queue *queue)
{
    return queue->kernels->unpack_arrivals.resident_blocks;
}

void device_place_layouts(struct device_queue *queue, const struct layout **layouts, size_t count)
{
    _Static_assert((int)DEVICE_MAX_LAYOUTS <= CACHED_LAYOUTS, "the layouts must all fit");

    if (count == 0 || !queue_begin(queue))
        return;
    queue->layouts.launches++;
    for (size_t i = 0; i < count; i++)
        layouts[i] = layout_on_device(queue, layouts[i]);
    queue_end(queue);
}

void device_unpack_arrivals(struct device_queue *queue, const struct device_unpacking *job)
{
    struct unpack_parameters work = {
        .board = job->board, .delays_blocks = job->delays_blocks, .shares_flag = job->shares_flag};

    if (!queue_begin(queue))
        return;
    queue_launch(queue, &queue->kernels->unpack_arrivals, job->blocks, &work.completion, NULL);
    queue_end(queue);
}
