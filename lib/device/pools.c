#include "device/pools.h"

#include "base/error.h"
#include "base/spinlock.h"
#include "device/quiescence.h"

#include <stdlib.h>
#include <sys/mman.h>

/* A block of class c has 2^c bytes. Larger ones than the last class are not kept. */
enum { SMALLEST_CLASS = 7, LARGEST_CLASS = 20, BUFFERS_PER_USE = 8 };

/* This is a multiple of the page size on every system. */
#define BATCH_BYTES (64 * KIB)
#define ALL_BOUNCE_BYTES (BOUNCE_BUFFER_BYTES * BUFFERS_PER_USE * BOUNCE_USES)

static struct pools {
    void *blocks[LARGEST_CLASS + 1]; /* lists, linked through their first word */
    struct command_status *statuses;
    char *_Atomic buffers;
    uint32_t buffers_taken;
    struct pooled_stream *streams;
    int streams_in_use;
} pools[DEVICE_LIMIT];
static spinlock lock;

static char *map_pinned(int device, size_t bytes)
{
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (data != MAP_FAILED && device_pin(device, data, bytes))
        return data;
    if (data != MAP_FAILED)
        munmap(data, bytes);
    error_set("cannot pin %zu bytes of host memory for GPU %d", bytes, device_gpu(device));
    return NULL;
}

static int class_of(size_t bytes)
{
    return 64 - __builtin_clzll(max_size(bytes, (size_t)1 << SMALLEST_CLASS) - 1);
}

void *pinned_take(int device, size_t bytes)
{
    int class = class_of(bytes);

    if (class > LARGEST_CLASS)
        return map_pinned(device, bytes);
    spin_lock(&lock);
    void **block = pools[device].blocks[class];
    if (block)
        pools[device].blocks[class] = *block;
    spin_unlock(&lock);
    if (block)
        return block;

    bytes = (size_t)1 << class;
    char *batch = map_pinned(device, max_size(bytes, BATCH_BYTES));
    for (size_t at = bytes; batch && at < BATCH_BYTES; at += bytes)
        pinned_give(device, batch + at, bytes);
    return batch;
}

struct large_block {
    int device;
    size_t bytes;
};

static void unpin(void *memory)
{
    struct large_block block = *(struct large_block *)memory;

    device_unpin(block.device, memory);
    munmap(memory, block.bytes);
}

void pinned_give(int device, void *memory, size_t bytes)
{
    int class = class_of(bytes);

    if (memory && class > LARGEST_CLASS) {
        *(struct large_block *)memory = (struct large_block){device, bytes};
        quiescence_defer(unpin, memory);
    } else if (memory) {
        spin_lock(&lock);
        *(void **)memory = pools[device].blocks[class];
        pools[device].blocks[class] = memory;
        spin_unlock(&lock);
    }
}

struct command_status *status_take(int device)
{
    spin_lock(&lock);
    struct command_status *status = pools[device].statuses;
    if (status)
        pools[device].statuses = status->next;
    spin_unlock(&lock);
    if (!status && (status = (struct command_status *)map_pinned(device, BATCH_BYTES)))
        for (size_t index = 1; index < BATCH_BYTES / sizeof *status; index++)
            status_give(device, status + index);
    if (!status)
        return NULL;

    /* A use need not set every flag, and one that lagged by 2^31 would seem set. */
    uint32_t value = atomic_load_explicit(&status->finished, memory_order_relaxed);
    atomic_store_explicit(&status->started, value, memory_order_relaxed);
    atomic_store_explicit(&status->failed, value, memory_order_relaxed);
    atomic_store_explicit(&status->mismatched, 0, memory_order_relaxed);
    return status;
}

void status_give(int device, struct command_status *status)
{
    if (!status)
        return;
    spin_lock(&lock);
    status->next = pools[device].statuses;
    pools[device].statuses = status;
    spin_unlock(&lock);
}

void status_await(struct device_queue *queue, const struct command_status *status, uint32_t value)
{
    device_signal(queue, &(struct device_signal){(device_flag *)&status->finished, value, true}, 1);
}

tutti_status bounce_buffers_open(int device)
{
    char *none = NULL, *buffers = NULL;

    if (likely(atomic_load(&pools[device].buffers) != NULL))
        return TUTTI_OK;
    if (!(buffers = map_pinned(device, ALL_BOUNCE_BYTES)))
        return TUTTI_ERR_NO_MEMORY;
    if (!atomic_compare_exchange_strong(&pools[device].buffers, &none, buffers))
        pinned_give(device, buffers, ALL_BOUNCE_BYTES);
    return TUTTI_OK;
}

static uint32_t buffer_bits(size_t bytes)
{
    return (1U << divide_up(max_size(bytes, 1), BOUNCE_BUFFER_BYTES)) - 1;
}

char *bounce_buffers_take(int device, enum bounce_use use, size_t bytes)
{
    struct pools *pool = &pools[device];
    uint32_t range = ((1U << BUFFERS_PER_USE) - 1) << use * BUFFERS_PER_USE;
    char *buffers = NULL;

    if (bytes > BUFFERS_PER_USE * BOUNCE_BUFFER_BYTES)
        return NULL;
    spin_lock(&lock);
    for (uint32_t bits = buffer_bits(bytes) << use * BUFFERS_PER_USE; !buffers && !(bits & ~range);
         bits <<= 1) {
        if (pool->buffers_taken & bits)
            continue;
        pool->buffers_taken |= bits;
        buffers = atomic_load(&pool->buffers) + __builtin_ctz(bits) * BOUNCE_BUFFER_BYTES;
    }
    spin_unlock(&lock);
    return buffers;
}

void bounce_buffers_give(int device, const char *buffers, size_t bytes)
{
    if (!buffers)
        return;
    size_t first = (size_t)(buffers - atomic_load(&pools[device].buffers)) / BOUNCE_BUFFER_BYTES;

    spin_lock(&lock);
    pools[device].buffers_taken &= ~(buffer_bits(bytes) << first);
    spin_unlock(&lock);
}

tutti_status stream_take(int device, bool is_shared, struct pooled_stream *preferred,
                         struct pooled_stream **taken)
{
    struct pools *pool = &pools[device];

    spin_lock(&lock);
    if (preferred && preferred->device == device && preferred->is_shared && preferred->users > 0) {
        *taken = preferred;
        preferred->users++;
        spin_unlock(&lock);
        return TUTTI_OK;
    }
    struct pooled_stream *stream = pool->streams;
    if (stream)
        pool->streams = stream->next;
    spin_unlock(&lock);

    if (!stream) {
        if (!(stream = calloc(1, sizeof *stream)))
            return fail(TUTTI_ERR_NO_MEMORY, "no memory for a stream on GPU %d",
                        device_gpu(device));
        stream->device = device;
        tutti_status status = device_stream_create(device, &stream->stream);
        if (status != TUTTI_OK) {
            free(stream);
            return status;
        }
    }
    spin_lock(&lock);
    stream->is_shared = is_shared;
    stream->users = 1;
    pool->streams_in_use++;
    spin_unlock(&lock);
    *taken = stream;
    return TUTTI_OK;
}

void stream_give(struct pooled_stream *stream)
{
    if (!stream)
        return;
    struct pools *pool = &pools[stream->device];

    spin_lock(&lock);
    if (--stream->users == 0) {
        stream->next = pool->streams;
        pool->streams = stream;
        pool->streams_in_use--;
    }
    spin_unlock(&lock);
}

int streams_in_use(int device)
{
    spin_lock(&lock);
    int count = pools[device].streams_in_use;
    spin_unlock(&lock);
    return count;
}
