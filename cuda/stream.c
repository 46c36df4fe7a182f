/* Orders work on streams with events and flags in pinned memory, and marks ranges for profilers. */
#include "base/basics.h"
#include "base/error.h"
#include "queue.h"

#include <stdlib.h>
#include <string.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) (void)(name)
#define nvtxRangePop() (void)0
#endif

/* The driver takes fewer than 256. */
enum { SIGNALS_PER_BATCH = 128 };

enum { USUAL_CONNECTIONS = 8, MPS_CONNECTIONS = 2, MOST_CONNECTIONS = 32 };

/* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which the first toolkits of CUDA 12 do not name. */
enum { ATTRIBUTE_MPS = 133 };

struct device_event {
    int device;
    struct context context;
    CUevent handle;
};

/* ---- Streams ---- */

static bool has_context(void)
{
    CUcontext current = NULL;

    return driver.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current;
}

static tutti_status stream_status(CUresult result, tutti_stream stream)
{
    if (result == CUDA_SUCCESS)
        return TUTTI_OK;
    return fail(TUTTI_ERR_INVALID, "cannot use stream %p: %s (CUDA error %d)", (void *)stream,
                driver_text(result), (int)result);
}

/* On a thread with no context, a default stream is GPU 0's, as it is for the CUDA runtime. */
static tutti_status enter_stream(tutti_stream stream, bool *pushed)
{
    struct device_uuid uuid;
    struct context context = {0};
    tutti_status status = TUTTI_OK;

    *pushed = false;
    device_load();
    if (!driver_is_complete() || !has_context()) {
        status = device_stream_is_default(stream) ? context_open(0, &context)
                                                  : device_identify(0, &uuid);
        if (status != TUTTI_OK)
            return status;
    }
    if (!device_stream_is_default(stream))
        status = stream_status(driver.cuStreamGetCtx(stream, &context.handle), stream);
    if (status == TUTTI_OK && context.handle) {
        status = stream_status(driver.cuCtxPushCurrent(context.handle), stream);
        *pushed = status == TUTTI_OK;
    }
    return status;
}

static tutti_status leave_stream(tutti_stream stream, bool pushed, CUresult result)
{
    CUcontext popped;

    if (pushed)
        driver.cuCtxPopCurrent(&popped);
    return stream_status(result, stream);
}

tutti_status device_stream_examine(tutti_stream stream, int *device, bool *capturing)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    bool pushed;
    tutti_status status = enter_stream(stream, &pushed);

    if (status != TUTTI_OK)
        return status;

    CUresult result = driver.cuStreamIsCapturing(stream, &capture);

    /* Work on the legacy stream would wait for a blocking stream that is capturing. */
    *capturing =
        capture != CU_STREAM_CAPTURE_STATUS_NONE || result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    if (result == CUDA_SUCCESS || *capturing)
        result = driver.cuCtxGetDevice(device);
    return leave_stream(stream, pushed, result);
}

static bool identify_at_once(tutti_stream stream, unsigned long long *id)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;

    device_load();
    return driver_is_complete() && driver.cuStreamIsCapturing(stream, &capture) == CUDA_SUCCESS &&
           capture == CU_STREAM_CAPTURE_STATUS_NONE &&
           driver.cuStreamGetId(stream, id) == CUDA_SUCCESS;
}

/* The allocator asks at every call, so the usual case enters no context. */
tutti_status device_stream_identify(tutti_stream stream, uint64_t *id)
{
    unsigned long long found = 0;
    bool pushed = false, capturing = false;
    int device = 0;
    tutti_status status = TUTTI_OK;

    if (unlikely(!identify_at_once(stream, &found))) {
        status = device_stream_examine(stream, &device, &capturing);
        if (status == TUTTI_OK && capturing)
            return fail(TUTTI_ERR_UNSUPPORTED, "stream %p is capturing a CUDA graph",
                        (void *)stream);
        if (status == TUTTI_OK && (status = enter_stream(stream, &pushed)) == TUTTI_OK)
            status = leave_stream(stream, pushed, driver.cuStreamGetId(stream, &found));
    }
    *id = found;
    return status;
}

tutti_stream device_queue_stream(struct device_queue *queue)
{
    return queue->stream;
}

/* A new queue's state is set up by a job on its own stream. */
static void await_set_up(struct device_queue *queue, CUstream stream)
{
    CUevent event;

    if (!queue_begin(queue))
        return;
    if (queue_check(queue, driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING),
                    "make an event")) {
        queue_check(queue, driver.cuEventRecord(event, queue->stream), "record an event");
        queue_check(queue, driver.cuStreamWaitEvent(stream, event, 0), "make a stream wait");
        driver.cuEventDestroy(event);
    }
    queue_end(queue);
}

void device_queue_borrow(struct device_queue *queue, tutti_stream stream)
{
    if (!queue->has_borrowed && stream != TUTTI_NO_STREAM)
        await_set_up(queue, stream);
    queue->has_borrowed = true;
    queue->stream = stream == TUTTI_NO_STREAM ? queue->own_stream : stream;
}

static long number_in(const char *variable)
{
    const char *text = getenv(variable);

    return text ? strtol(text, NULL, 10) : 0;
}

int device_connections(void)
{
    long connections = number_in("CUDA_DEVICE_MAX_CONNECTIONS");
    int mps = 0;

    device_load();
    if (number_in("CUDA_LAUNCH_BLOCKING") == 1)
        return 1;
    if (connections > 0)
        return (int)min_size((size_t)connections, MOST_CONNECTIONS);
    if (driver_is_complete())
        driver.cuDeviceGetAttribute(&mps, (CUdevice_attribute)ATTRIBUTE_MPS, 0);
    return mps ? MPS_CONNECTIONS : USUAL_CONNECTIONS;
}

/* ---- Events ---- */

/* Sets `result` to that of a call in the event's context. */
#define IN_CONTEXT(event, result, call)                                                            \
    do {                                                                                           \
        struct context_scope scope;                                                                \
        (result) = context_enter(&(event)->context, &scope);                                       \
        if ((result) == CUDA_SUCCESS) {                                                            \
            (result) = (call);                                                                     \
            context_leave(&scope);                                                                 \
        }                                                                                          \
    } while (0)

tutti_status device_event_create(int device, struct device_event **event)
{
    struct device_event made = {.device = device};
    tutti_status status = context_open(device, &made.context);
    CUresult result;

    if (status != TUTTI_OK)
        return status;
    *event = malloc(sizeof made);
    if (!*event)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for an event on GPU %d", device);
    IN_CONTEXT(&made, result, driver.cuEventCreate(&made.handle, CU_EVENT_DISABLE_TIMING));
    **event = made;
    if (result != CUDA_SUCCESS) {
        free(*event);
        *event = NULL;
    }
    return driver_status(result, "make an event", device);
}

void device_event_destroy(struct device_event *event)
{
    if (event && context_is_alive(&event->context))
        driver.cuEventDestroy(event->handle);
    free(event);
}

tutti_status device_event_record(struct device_event *event, tutti_stream stream)
{
    CUresult result;

    IN_CONTEXT(event, result, driver.cuEventRecord(event->handle, stream));
    return driver_status(result, "record an event", event->device);
}

tutti_status device_event_query(struct device_event *event, bool *done)
{
    CUresult result;

    IN_CONTEXT(event, result, driver.cuEventQuery(event->handle));
    *done = result != CUDA_ERROR_NOT_READY;
    return *done ? driver_status(result, "finish a stream's work", event->device) : TUTTI_OK;
}

tutti_status device_stream_wait(tutti_stream stream, struct device_event *event)
{
    CUresult result;

    if (device_stream_is_default(stream) && has_context() && context_is_alive(&event->context))
        result = driver.cuStreamWaitEvent(stream, event->handle, 0);
    else
        IN_CONTEXT(event, result, driver.cuStreamWaitEvent(stream, event->handle, 0));
    return driver_status(result, "make a stream wait", event->device);
}

/* ---- Flags ---- */

static CUresult flag_address(const device_flag *flag, CUdeviceptr *address)
{
    return driver.cuMemHostGetDevicePointer(address, (void *)flag, 0);
}

static CUresult queue_signals(struct device_queue *queue, const struct device_signal *signals,
                              size_t count)
{
    CUstreamBatchMemOpParams batch[SIGNALS_PER_BATCH];

    for (size_t i = 0; i < count; i++) {
        CUdeviceptr address;
        CUresult result = flag_address(signals[i].flag, &address);

        if (result != CUDA_SUCCESS)
            return result;
        if (signals[i].waits)
            batch[i].waitValue = (struct CUstreamMemOpWaitValueParams_st){
                .operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                .address = address,
                .value = signals[i].value,
                .flags = CU_STREAM_WAIT_VALUE_GEQ};
        else
            batch[i].writeValue = (struct CUstreamMemOpWriteValueParams_st){
                .operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                .address = address,
                .value = signals[i].value};
    }
    return driver.cuStreamBatchMemOp(queue->stream, (unsigned)count, batch, 0);
}

void device_signal(struct device_queue *queue, const struct device_signal *signals, size_t count)
{
    if (count == 0 || !queue_begin(queue))
        return;
    for (size_t done = 0; done < count && queue->failure == CUDA_SUCCESS; done += SIGNALS_PER_BATCH)
        queue_check(queue,
                    queue_signals(queue, signals + done, min_size(count - done, SIGNALS_PER_BATCH)),
                    "queue flags in pinned memory");
    queue_end(queue);
}

/* 0 for NULL, and on failure. */
static CUdeviceptr address_for_kernels(struct device_queue *queue, const device_flag *flag)
{
    CUdeviceptr address = 0;

    if (!flag || !queue_begin(queue))
        return 0;

    CUresult result = flag_address(flag, &address);

    if (result != CUDA_SUCCESS)
        queue_check(queue, result, "find a flag in pinned memory");
    queue_end(queue);
    return address;
}

void device_set_veto(struct device_queue *queue, const device_flag *veto)
{
    queue->veto = address_for_kernels(queue, veto);
}

void device_set_stores(struct device_queue *queue, const struct device_stores *stores)
{
    queue->stores = *stores;
    queue->first_store = address_for_kernels(queue, stores->flags);
    queue->launch_ends_call = false;
}

void device_end_stores(struct device_queue *queue)
{
    struct device_signal signals[DEVICE_MAX_RANKS];

    for (size_t i = 0; i < queue->stores.count; i++)
        signals[i] = (struct device_signal){&queue->stores.flags[i], queue->stores.value, false};
    device_signal(queue, signals, queue->stores.count);
    queue->stores.count = 0;
}

/* ---- Ranges ---- */

void device_range_push(const char *name)
{
    nvtxRangePushA(name);
}

void device_range_pop(void)
{
    nvtxRangePop();
}
