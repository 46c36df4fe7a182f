/* The work on legacy default streams, which cudaMemcpy() and cudaMemset() leave unfinished.
 *
 * An event on the legacy stream itself would also wait for every blocking stream, and hold them up.
 * One on a new blocking stream waits for the legacy stream's own work alone. */
#include "base/error.h"
#include "device/device_stream.h"
#include "driver.h"

#include <stdlib.h>

struct device_backlog {
    struct device_backlog *next;
    struct context context;
    CUevent end;
    int device;
};

/* An event costs a GPU that is shared a context switch, and this question does not. To ask it while
 * a blocking stream is capturing would spoil the capture. */
static bool default_stream_is_idle(void)
{
    CUstreamCaptureStatus capture;

    return driver.cuStreamIsCapturing(CU_STREAM_LEGACY, &capture) == CUDA_SUCCESS &&
           driver.cuStreamQuery(CU_STREAM_LEGACY) == CUDA_SUCCESS;
}

static CUresult record_end(CUevent *end)
{
    CUstream stream;
    CUresult result = driver.cuStreamCreate(&stream, CU_STREAM_DEFAULT);

    if (result != CUDA_SUCCESS)
        return result;
    result = driver.cuEventCreate(end, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS && (result = driver.cuEventRecord(*end, stream)) != CUDA_SUCCESS)
        driver.cuEventDestroy(*end);
    driver.cuStreamDestroy(stream);
    return result;
}

static CUresult add_entry(const struct context *context, int device,
                          struct device_backlog **backlog)
{
    struct device_backlog *entry = malloc(sizeof *entry);
    CUevent end = NULL;
    CUresult result = entry ? record_end(&end) : CUDA_ERROR_OUT_OF_MEMORY;

    if (result != CUDA_SUCCESS) {
        free(entry);
        return result;
    }
    *entry = (struct device_backlog){*backlog, *context, end, device};
    *backlog = entry;
    return CUDA_SUCCESS;
}

static tutti_status add_for_context(const struct context *context, int device,
                                    struct device_backlog **backlog)
{
    struct context_scope scope;
    CUresult result = context_enter(context, &scope);

    if (result == CUDA_SUCCESS) {
        if (!default_stream_is_idle())
            result = add_entry(context, device, backlog);
        context_leave(&scope);
    }
    return driver_status(result, "follow the default stream", device);
}

tutti_status device_backlog_add(int device, struct device_backlog **backlog)
{
    struct context primary, current = {0};
    tutti_status status = context_open(device, &primary);

    if (status == TUTTI_OK)
        status = add_for_context(&primary, device, backlog);
    if (status == TUTTI_OK && driver.cuCtxGetCurrent(&current.handle) == CUDA_SUCCESS &&
        current.handle && current.handle != primary.handle &&
        driver.cuCtxGetId(current.handle, &current.id) == CUDA_SUCCESS &&
        driver.cuCtxGetDevice(&device) == CUDA_SUCCESS)
        status = add_for_context(&current, device, backlog);
    return status;
}

static void drop_first(struct device_backlog **backlog)
{
    struct device_backlog *entry = *backlog;

    if (context_is_alive(&entry->context))
        driver.cuEventDestroy(entry->end);
    *backlog = entry->next;
    free(entry);
}

tutti_status device_backlog_poll(struct device_backlog **backlog)
{
    for (; *backlog; drop_first(backlog)) {
        struct context_scope scope;
        CUresult result = context_enter(&(*backlog)->context, &scope);

        if (result == CUDA_SUCCESS) {
            result = driver.cuEventQuery((*backlog)->end);
            context_leave(&scope);
        }
        if (result == CUDA_ERROR_NOT_READY)
            break;
        if (result != CUDA_SUCCESS)
            return driver_status(result, "finish the default stream's work", (*backlog)->device);
    }
    return TUTTI_OK;
}

void device_backlog_drop(struct device_backlog **backlog)
{
    while (*backlog)
        drop_first(backlog);
}
