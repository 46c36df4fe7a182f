/* A copy engine takes a few microseconds longer to start than a kernel. But it needs no
 * multiprocessor, and where processes share a GPU without MPS, it spares a context switch of about
 * 130 us. */
#include "copy.h"

#include "base/basics.h"
#include "bounce_buffer.h"
#include "pinned_copy.h"

#include <string.h>

/* A block has a vector for each thread in flight, or MOVE_UNROLL once the GPU is full. */
enum { SMALL_TILE = BLOCK_THREADS * VECTOR_BYTES, LARGE_TILE = SMALL_TILE * MOVE_UNROLL };

/* ---- Moves ---- */

static const struct kernel *move_kernel(const struct device_queue *queue, unsigned entries)
{
#define AS_CAPACITY(capacity) capacity,
    static const unsigned capacities[] = {MOVE_CAPACITIES(AS_CAPACITY)};
    size_t number = 0;

    while (number < MOVE_KERNELS - 1 && capacities[number] < entries)
        number++;
    return &queue->kernels->move[number];
}

static unsigned count_tiles(struct copy_entry *entries, unsigned count, size_t tile_bytes)
{
    unsigned tiles = 0;

    for (struct copy_entry *entry = entries; entry < entries + count; entry++) {
        size_t skew = (uintptr_t)entry->from % MOVE_TILE_ALIGNMENT;

        if (entry->destinations > 0)
            tiles += (unsigned)divide_up(skew + entry->bytes, tile_bytes);
        entry->tiles_end = tiles;
    }
    return tiles;
}

static void launch_move(struct device_queue *queue, struct copy_entry *entries, unsigned count,
                        bool local)
{
    const struct kernel *kernel = move_kernel(queue, count);
    struct move_parameters job = {
        .completion.local = local, .entries = count, .tile_bytes = SMALL_TILE};

    job.tiles = count_tiles(entries, count, job.tile_bytes);
    if (job.tiles > kernel->resident_blocks) {
        size_t written = 0;

        for (unsigned i = 0; i < count; i++)
            written += entries[i].bytes;
        job.overflows_cache = written > (size_t)queue->kernels->cache_bytes / 2;
        job.tile_bytes = LARGE_TILE;
        job.tiles = count_tiles(entries, count, job.tile_bytes);
    }
    queue_launch(queue, kernel, job.tiles, &job.completion, entries);
}

void queue_move(struct device_queue *queue, const struct device_move *moves, size_t count,
                bool local)
{
    struct copy_entry entries[MOVE_MOST_ENTRIES], *leader = NULL;
    unsigned used = 0;

    for (const struct device_move *move = moves; move < moves + count; move++) {
        if (move->bytes == 0)
            continue;

        struct copy_entry *entry = &entries[used++];

        *entry = (struct copy_entry){
            .to = move->to, .from = move->from, .bytes = move->bytes, .word = VECTOR_BYTES};
        if (!leader || leader->from != move->from || leader->bytes != move->bytes)
            leader = entry;
        leader->destinations++;
        leader->word =
            (uint16_t)lowest_bit(leader->word | ((uintptr_t)move->to ^ (uintptr_t)move->from));
        if (used == MOVE_MOST_ENTRIES) {
            launch_move(queue, entries, used, local);
            used = 0;
            leader = NULL;
        }
    }
    if (used > 0)
        launch_move(queue, entries, used, local);
}

void device_move(struct device_queue *queue, const struct device_move *moves, size_t count,
                 bool local)
{
    if (count == 0 || !queue_begin(queue))
        return;
    queue->launch_ends_call = count <= MOVE_MOST_ENTRIES;
    queue_move(queue, moves, count, local);
    queue_end(queue);
}

/* ---- Copies of any memory ---- */

/* One end of a copy. */
struct place {
    bool on_device;
    void *for_kernels; /* NULL if the queue's kernels may not reach it */
    size_t bytes;      /* of those asked for, how many lie in the same kind of memory */
};

/* The driver refuses a copy over host memory that is only partly pinned. */
static struct place examine(const struct device_queue *queue, const void *pointer, size_t bytes)
{
    static CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                               CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                               CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    CUdeviceptr address = device_address(pointer), mapped = 0, start = 0;
    size_t size = 0;
    void *values[] = {&mapped, &start, &size};
    struct memory memory;

    device_classify(pointer, &memory);
    if (memory.on_device)
        return (struct place){true, memory.device == queue->device ? (void *)pointer : NULL, bytes};
    if (driver.cuPointerGetAttributes(LENGTH_OF(values), attributes, values, address) !=
            CUDA_SUCCESS ||
        address - start >= size)
        return (struct place){false, NULL, bytes};
    return (struct place){false, device_pointer(mapped), min_size(bytes, start + size - address)};
}

void *kernel_address(const struct device_queue *queue, const void *pointer, size_t bytes)
{
    struct place place = examine(queue, pointer, bytes);

    return place.bytes == bytes ? place.for_kernels : NULL;
}

/* Whether a range that starts in pageable memory stays there. Jobs that write to such memory are
 * over once they are queued, so it may be read at once. */
static bool is_pageable(const struct device_queue *queue, const char *host, size_t bytes)
{
    enum { SMALLEST_PAGE = 4096 };

    for (size_t at = SMALLEST_PAGE - (uintptr_t)host % SMALLEST_PAGE; at < bytes;
         at += SMALLEST_PAGE)
        if (examine(queue, host + at, 1).for_kernels)
            return false;
    return true;
}

/* Pageable memory may run into a pinned range, which only the driver's refusal reveals. So a
 * refused copy is tried shorter. It may wait for the queue's own stream, and for no other. */
static size_t copy_by_driver(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
    for (;; bytes /= 2) {
        CUresult result =
            driver.cuMemcpyAsync(device_address(to), device_address(from), bytes, queue->stream);

        if (result != CUDA_ERROR_INVALID_VALUE || bytes == 1) {
            queue_check(queue, result, "copy memory");
            return bytes;
        }
    }
}

/* Returns how many bytes it has dealt with. */
static size_t copy_some(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
    struct place target = examine(queue, to, bytes), source = examine(queue, from, bytes);
    struct device_move move = {target.for_kernels, source.for_kernels,
                               min_size(target.bytes, source.bytes)};

    if (!target.on_device && !source.on_device) {
        if (queue_check(queue, driver.cuStreamSynchronize(queue->stream), "finish a job"))
            memcpy(to, from, bytes);
        return bytes;
    }
    /* The driver's copies know nothing of a veto. */
    if (move.to && move.from && (queue->veto || (target.on_device && source.on_device)))
        queue_move(queue, &move, 1, false);
    else if (!source.on_device && move.from)
        queue_copy_from_pinned(queue, to, from, move.bytes);
    else if (!source.on_device && bytes < SHORTEST_ENGINE_UPLOAD && is_pageable(queue, from, bytes))
        queue_upload(queue, to, from, move.bytes);
    else
        return copy_by_driver(queue, to, from, move.bytes);
    return move.bytes;
}

void queue_copy(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
    for (size_t done = 0; done < bytes && queue->failure == CUDA_SUCCESS;)
        done += copy_some(queue, (char *)to + done, (const char *)from + done, bytes - done);
}

void device_copy(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
    if (bytes == 0 || !queue_begin(queue))
        return;
    queue_copy(queue, to, from, bytes);
    queue_end(queue);
}
