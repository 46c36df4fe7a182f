#include "bounce_buffer.h"

#include "base/basics.h"
#include "pinned_copy.h"

#include <pthread.h>
#include <string.h>

#define SMALLEST_BOUNCE_BUFFER (4 * KIB)

struct bounce_buffer {
    atomic_uint busy; /* cleared by the stream, after the copy */
    size_t capacity;
    struct bounce_buffer *next;
    alignas(VECTOR_BYTES) char data[];
};

/* Freeing a buffer would wait for every stream, so each GPU's are kept for later uploads. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer_list {
    unsigned long long context_id;
    struct bounce_buffer *first;
} lists[DEVICE_MAX_GPUS];

static CUresult take_bounce_buffer(struct device_queue *queue, size_t bytes,
                                   struct bounce_buffer **taken)
{
    struct buffer_list *list = &lists[queue->device];
    struct bounce_buffer *buffer;
    CUresult result = CUDA_SUCCESS;
    size_t capacity = SMALLEST_BOUNCE_BUFFER;

    while (capacity < sizeof *buffer + bytes)
        capacity *= 2;
    pthread_mutex_lock(&lock);
    /* cudaDeviceReset() has freed the buffers of an earlier context. */
    if (list->context_id != queue->context.id)
        *list = (struct buffer_list){.context_id = queue->context.id};
    for (buffer = list->first; buffer; buffer = buffer->next)
        if (buffer->capacity == capacity &&
            !atomic_load_explicit(&buffer->busy, memory_order_acquire))
            break;
    if (!buffer) {
        result = driver.cuMemHostAlloc((void **)&buffer, capacity, CU_MEMHOSTALLOC_DEVICEMAP);
        if (result == CUDA_SUCCESS) {
            *buffer = (struct bounce_buffer){.capacity = capacity, .next = list->first};
            list->first = buffer;
        }
    }
    if (result == CUDA_SUCCESS)
        atomic_store_explicit(&buffer->busy, 1, memory_order_relaxed);
    pthread_mutex_unlock(&lock);
    *taken = buffer;
    return result;
}

void queue_upload(struct device_queue *queue, void *to, const void *host, size_t bytes)
{
    struct bounce_buffer *buffer = NULL;

    if (!queue_check(queue, take_bounce_buffer(queue, bytes, &buffer), "allocate pinned memory"))
        return;
    memcpy(buffer->data, host, bytes);
    queue_copy_from_pinned(queue, to, buffer->data, bytes);
    queue_check(queue,
                driver.cuStreamWriteValue32(queue->stream, device_address(&buffer->busy), 0, 0),
                "copy memory");
}
