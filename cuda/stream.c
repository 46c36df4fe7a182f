/* What Tutti asks about streams, its own streams, and ranges for profilers. */
#include "base/basics.h"
#include "base/error.h"
#include "context.h"

#include <stdlib.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) (void)(name)
#define nvtxRangePop() (void)0
#endif

enum { USUAL_CONNECTIONS = 8, MPS_CONNECTIONS = 2, MOST_CONNECTIONS = 32 };

static tutti_status refuse_blocked(tutti_stream stream)
{
    return fail(TUTTI_ERR_UNSUPPORTED,
                "stream %p takes no work now, because of a CUDA graph that is being captured",
                (void *)stream);
}

/* On a thread with no context, a default stream is GPU 0's, as it is for the CUDA runtime. */
static tutti_status find_device(tutti_stream stream, int *device)
{
    CUcontext context = NULL;
    int count = 0;

    device_load();
    if (!driver_is_complete() || driver.cuCtxGetCurrent(&context) != CUDA_SUCCESS) {
        tutti_status status = driver_check_gpu(0, &count);

        if (status != TUTTI_OK)
            return status;
    }
    CUresult result =
        device_stream_is_default(stream) ? CUDA_SUCCESS : driver.cuStreamGetCtx(stream, &context);
    if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        return refuse_blocked(stream);
    if (result != CUDA_SUCCESS)
        return fail(TUTTI_ERR_INVALID, "cannot use stream %p: %s (CUDA error %d)", (void *)stream,
                    driver_text(result), (int)result);
    *device = context ? context_number(context) : context_primary(0);
    return TUTTI_OK;
}

static CUresult examine(tutti_stream stream, struct stream_facts *facts, bool *is_blocked)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t capture_id = 0;
    unsigned long long id = 0;
    CUresult result = driver.get_capture(stream, &capture, &capture_id, NULL, NULL, NULL);

    *is_blocked = result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
                  result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                  capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    if (result == CUDA_SUCCESS && capture == CU_STREAM_CAPTURE_STATUS_NONE)
        result = driver.cuStreamGetId(stream, &id);
    facts->id = id;
    facts->capture = capture == CU_STREAM_CAPTURE_STATUS_ACTIVE ? capture_id + 1 : 0;
    return result;
}

tutti_status device_stream_examine(tutti_stream stream, struct stream_facts *facts)
{
    tutti_status status = find_device(stream, &facts->device);
    bool is_blocked = false;

    if (status == TUTTI_OK)
        status = IN_CONTEXT(facts->device, "use the stream", examine(stream, facts, &is_blocked));
    return is_blocked ? refuse_blocked(stream) : status;
}

/* The allocator asks at every call, so the usual case enters no context. */
tutti_status device_stream_identify(tutti_stream stream, uint64_t *id)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    struct stream_facts facts = {0};
    unsigned long long found = 0;

    device_load();
    if (likely(driver_is_complete() &&
               driver.cuStreamIsCapturing(stream, &capture) == CUDA_SUCCESS &&
               capture == CU_STREAM_CAPTURE_STATUS_NONE &&
               driver.cuStreamGetId(stream, &found) == CUDA_SUCCESS)) {
        *id = found;
        return TUTTI_OK;
    }
    tutti_status status = device_stream_examine(stream, &facts);
    *id = facts.id;
    if (status == TUTTI_OK && facts.capture != 0)
        return fail(TUTTI_ERR_UNSUPPORTED, "stream %p is capturing a CUDA graph", (void *)stream);
    return status;
}

static CUresult create_stream(tutti_stream *stream)
{
    int lowest = 0, highest = 0;

    driver.cuCtxGetStreamPriorityRange(&lowest, &highest);
    return driver.cuStreamCreateWithPriority(stream, CU_STREAM_NON_BLOCKING, highest);
}

tutti_status device_stream_create(int device, tutti_stream *stream)
{
    return IN_CONTEXT(device, "make a stream", create_stream(stream));
}

tutti_status device_stream_poll(int device, tutti_stream stream, bool *idle)
{
    return IN_CONTEXT(device, "finish a stream's work",
                      query_result(driver.cuStreamQuery(stream), idle));
}

static long number_in(const char *variable)
{
    const char *text = getenv(variable);

    return text ? strtol(text, NULL, 10) : 0;
}

bool device_launches_block(void)
{
    return number_in("CUDA_LAUNCH_BLOCKING") == 1;
}

int device_connections(void)
{
    long connections = number_in("CUDA_DEVICE_MAX_CONNECTIONS");

    device_load();
    if (device_launches_block())
        return 1;
    if (connections > 0)
        return (int)min_size((size_t)connections, MOST_CONNECTIONS);
    return driver_has_mps(0) ? MPS_CONNECTIONS : USUAL_CONNECTIONS;
}

void device_range_push(const char *name)
{
    nvtxRangePushA(name);
}

void device_range_pop(void)
{
    nvtxRangePop();
}
