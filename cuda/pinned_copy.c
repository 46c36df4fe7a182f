#include "pinned_copy.h"

bool queue_copy_rows(struct device_queue *queue, struct rows to, struct rows from, size_t width,
                     size_t count)
{
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = device_address(from.first),
                          .srcPitch = from.pitch,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = device_address(to.first),
                          .dstPitch = to.pitch,
                          .WidthInBytes = width,
                          .Height = count};
    CUresult result = driver.cuMemcpy2DAsync(&copy, queue->stream);

    if (result != CUDA_ERROR_INVALID_VALUE)
        queue_check(queue, result, "copy memory");
    return result != CUDA_ERROR_INVALID_VALUE;
}

/* Rows with a gap between them always take an engine. So a short run goes as two rows with a gap of
 * one byte, and then once more, shifted to its end. */
static bool upload_as_rows(struct device_queue *queue, const char *to, const char *from,
                           size_t bytes)
{
    size_t pitch = bytes / 2, shift = bytes % 2 + 1;

    return bytes < SHORTEST_ENGINE_UPLOAD && shift < pitch &&
           queue_copy_rows(queue, (struct rows){to, pitch}, (struct rows){from, pitch}, pitch - 1,
                           2) &&
           queue_copy_rows(queue, (struct rows){to + shift, pitch},
                           (struct rows){from + shift, pitch}, pitch - 1, 2);
}

void queue_copy_from_pinned(struct device_queue *queue, void *to, const void *pinned, size_t bytes)
{
    if (!upload_as_rows(queue, to, pinned, bytes))
        queue_check(
            queue,
            driver.cuMemcpyAsync(device_address(to), device_address(pinned), bytes, queue->stream),
            "copy memory");
}
