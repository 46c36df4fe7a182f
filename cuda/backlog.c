/* The work on legacy default streams, which cudaMemcpy() and cudaMemset() leave unfinished.
 *
 * An event on the legacy stream itself would also wait for every blocking stream, and hold them up.
 * One on a new blocking stream waits for the legacy stream's own work alone. */
#include "context.h"

#include <stdlib.h>

struct device_backlog {
    struct device_backlog *next;
    CUevent end;
    int device;
};

/* To use it while a blocking stream is capturing would spoil the capture. */
static bool can_use_default_stream(void)
{
    CUstreamCaptureStatus capture;

    return driver.cuStreamIsCapturing(CU_STREAM_LEGACY, &capture) == CUDA_SUCCESS;
}

/* An event costs a GPU that is shared a context switch, and this question does not. */
static bool default_stream_is_idle(void)
{
    return can_use_default_stream() && driver.cuStreamQuery(CU_STREAM_LEGACY) == CUDA_SUCCESS;
}

static CUresult record_end(CUevent *end)
{
    CUstream stream;
    CUresult result = driver.cuStreamCreate(&stream, CU_STREAM_DEFAULT);

    /* A full GPU may have no room for a new stream. */
    if (result == CUDA_ERROR_OUT_OF_MEMORY && can_use_default_stream())
        stream = CU_STREAM_LEGACY;
    else if (result != CUDA_SUCCESS)
        return result;
    result = driver.cuEventCreate(end, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS && (result = driver.cuEventRecord(*end, stream)) != CUDA_SUCCESS)
        driver.cuEventDestroy(*end);
    if (stream != CU_STREAM_LEGACY)
        driver.cuStreamDestroy(stream);
    return result;
}

static CUresult add_entry(int device, struct device_backlog **backlog)
{
    if (default_stream_is_idle())
        return CUDA_SUCCESS;
    struct device_backlog *entry = malloc(sizeof *entry);
    CUevent end = NULL;
    CUresult result = entry ? record_end(&end) : CUDA_ERROR_OUT_OF_MEMORY;

    if (result != CUDA_SUCCESS) {
        free(entry);
        return result;
    }
    *entry = (struct device_backlog){*backlog, end, device};
    *backlog = entry;
    return CUDA_SUCCESS;
}

tutti_status device_backlog_add(int device, struct device_backlog **backlog)
{
    CUcontext current = NULL;
    tutti_status status =
        IN_CONTEXT(device, "follow the default stream", add_entry(device, backlog));

    if (status != TUTTI_OK || driver.cuCtxGetCurrent(&current) != CUDA_SUCCESS || !current ||
        current == context_handle(device) || (device = context_number(current)) == NO_CONTEXT)
        return status;
    return IN_CONTEXT(device, "follow the default stream", add_entry(device, backlog));
}

static void drop_first(struct device_backlog **backlog)
{
    struct device_backlog *entry = *backlog;

    if (device_is_alive(entry->device))
        driver.cuEventDestroy(entry->end);
    *backlog = entry->next;
    free(entry);
}

tutti_status device_backlog_poll(struct device_backlog **backlog)
{
    for (; *backlog; drop_first(backlog)) {
        bool done = false;
        tutti_status status = IN_CONTEXT((*backlog)->device, "finish the default stream's work",
                                         query_result(driver.cuEventQuery((*backlog)->end), &done));

        if (status != TUTTI_OK || !done)
            return status;
    }
    return TUTTI_OK;
}

void device_backlog_drop(struct device_backlog **backlog)
{
    while (*backlog)
        drop_first(backlog);
}
