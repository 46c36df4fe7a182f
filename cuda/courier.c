/* Couriers are pinned memory on the way to a GPU. Freeing one would wait for every stream, so they
 * are kept for later uploads. */
#include "base/basics.h"
#include "queue.h"

#include <pthread.h>
#include <string.h>

#define SMALLEST_BOUNCE_BUFFER (4 * KIB)

struct bounce_buffer {
    atomic_uint busy; /* cleared by the stream, after the copy */
    size_t capacity;
    struct bounce_buffer *next;
    alignas(VECTOR_BYTES) char data[];
};

static CUresult take_bounce_buffer(struct device_queue *queue, size_t bytes,
                                   struct bounce_buffer **taken)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct bounce_buffer **couriers = queue->couriers, *bounce_buffer;
    CUresult result = CUDA_SUCCESS;
    size_t capacity = SMALLEST_BOUNCE_BUFFER;

    while (capacity < sizeof *bounce_buffer + bytes)
        capacity *= 2;
    pthread_mutex_lock(&lock);
    for (bounce_buffer = *couriers; bounce_buffer; bounce_buffer = bounce_buffer->next)
        if (bounce_buffer->capacity == capacity &&
            !atomic_load_explicit(&bounce_buffer->busy, memory_order_acquire))
            break;
    if (!bounce_buffer) {
        result =
            driver.cuMemHostAlloc((void **)&bounce_buffer, capacity, CU_MEMHOSTALLOC_DEVICEMAP);
        if (result == CUDA_SUCCESS) {
            *bounce_buffer = (struct bounce_buffer){.capacity = capacity, .next = *couriers};
            *couriers = bounce_buffer;
        }
    }
    if (result == CUDA_SUCCESS)
        atomic_store_explicit(&bounce_buffer->busy, 1, memory_order_relaxed);
    pthread_mutex_unlock(&lock);
    *taken = bounce_buffer;
    return result;
}

void queue_upload(struct device_queue *queue, void *to, const void *host, size_t bytes)
{
    struct bounce_buffer *bounce_buffer = NULL;

    if (!queue_check(queue, take_bounce_buffer(queue, bytes, &bounce_buffer),
                     "allocate pinned memory"))
        return;
    memcpy(bounce_buffer->data, host, bytes);
    queue_copy_from_pinned(queue, to, bounce_buffer->data, bytes);
    queue_check(
        queue,
        driver.cuStreamWriteValue32(queue->stream, device_address(&bounce_buffer->busy), 0, 0),
        "copy memory");
}
