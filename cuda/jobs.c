/* The jobs that Tutti queues on a stream, or adds to the graph that it captures. */
#include "base/basics.h"
#include "base/error.h"
#include "context.h"

#include <stdlib.h>

/* The driver takes fewer than 256. */
enum { SIGNALS_PER_BATCH = 128 };

/* The driver sends a shorter run to the GPU through the context, and not through a copy engine. */
#define SHORTEST_ENGINE_UPLOAD (32 * KIB)

#define QUEUE(queue, action, call)                                                                 \
    do {                                                                                           \
        if ((queue)->status == TUTTI_OK)                                                           \
            (queue)->status = IN_CONTEXT((queue)->device, action, call);                           \
    } while (0)

struct device_event {
    int device;
    CUevent handle;
};

tutti_status device_event_create(int device, struct device_event **event)
{
    if (!(*event = malloc(sizeof **event)))
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for an event on GPU %d", device_gpu(device));
    (*event)->device = device;
    tutti_status status = IN_CONTEXT(
        device, "make an event", driver.cuEventCreate(&(*event)->handle, CU_EVENT_DISABLE_TIMING));
    if (status != TUTTI_OK) {
        free(*event);
        *event = NULL;
    }
    return status;
}

void device_event_destroy(struct device_event *event)
{
    if (event && device_is_alive(event->device))
        driver.cuEventDestroy(event->handle);
    free(event);
}

tutti_status device_event_query(struct device_event *event, bool *done)
{
    return IN_CONTEXT(event->device, "finish a stream's work",
                      query_result(driver.cuEventQuery(event->handle), done));
}

static bool is_capturing(const struct device_queue *queue)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;

    driver.cuStreamIsCapturing(queue->stream, &capture);
    return capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

void device_record(struct device_queue *queue, struct device_event *event)
{
    QUEUE(queue, "record an event",
          driver.cuEventRecordWithFlags(event->handle, queue->stream,
                                        is_capturing(queue) ? CU_EVENT_RECORD_EXTERNAL : 0));
}

void device_wait(struct device_queue *queue, struct device_event *event)
{
    QUEUE(queue, "make a stream wait",
          driver.cuStreamWaitEvent(queue->stream, event->handle,
                                   is_capturing(queue) ? CU_EVENT_WAIT_EXTERNAL : 0));
}

static CUresult launch_kernel(const struct device_queue *queue, const struct launch *launch,
                              unsigned blocks)
{
    const struct context_kernels *kernels = context_kernels(queue->device);
    bool is_plain = launch_is_plain(launch);
    void *arguments[] = {(void *)launch};
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {blocks,
                             1,
                             1,
                             KERNEL_THREADS,
                             1,
                             1,
                             .hStream = queue->stream,
                             .attrs = &early,
                             .numAttrs = is_plain && kernels->plain_starts_early};

    return driver.cuLaunchKernelEx(&config, is_plain ? kernels->plain : kernels->general, arguments,
                                   NULL);
}

void device_launch(struct device_queue *queue, const struct launch *launch, unsigned blocks)
{
    struct device_facts facts;

    if (unlikely(!context_kernels(queue->device)) && queue->status == TUTTI_OK)
        queue->status = device_prepare(queue->device, &facts);
    QUEUE(queue, "launch a kernel", launch_kernel(queue, launch, blocks));
}

/* Rows with a gap between them always take a copy engine, which costs a shared GPU no switch. So a
 * short run goes as two rows with a gap of one byte, and then once more, shifted to its end. */
static CUresult copy(CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t bytes, bool as_rows)
{
    size_t pitch = bytes / 2, shift = bytes % 2 + 1;
    CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = from,
                          .srcPitch = pitch,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = to,
                          .dstPitch = pitch,
                          .WidthInBytes = pitch - 1,
                          .Height = 2};

    if (!as_rows || shift >= pitch || driver.cuMemcpy2DAsync(&rows, stream) != CUDA_SUCCESS)
        return driver.cuMemcpyAsync(to, from, bytes, stream);
    rows.srcDevice += shift;
    rows.dstDevice += shift;
    return driver.cuMemcpy2DAsync(&rows, stream);
}

static bool is_short_upload(const struct device_queue *queue, const void *from, size_t bytes)
{
    struct memory memory;

    if (bytes >= SHORTEST_ENGINE_UPLOAD || driver_has_mps(device_gpu(queue->device)) ||
        is_capturing(queue))
        return false;
    device_classify(from, &memory);
    return !memory.on_device;
}

void device_copy(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
    QUEUE(queue, "copy memory",
          copy(queue->stream, device_address(to), device_address(from), bytes,
               is_short_upload(queue, from, bytes)));
}

void device_zero(struct device_queue *queue, void *start, size_t bytes)
{
    QUEUE(queue, "clear memory",
          driver.cuMemsetD8Async(device_address(start), 0, bytes, queue->stream));
}

static CUresult queue_signals(CUstream stream, const struct device_signal *signals, size_t count)
{
    CUstreamBatchMemOpParams batch[count];

    for (size_t i = 0; i < count; i++) {
        if (signals[i].waits)
            batch[i].waitValue = (struct CUstreamMemOpWaitValueParams_st){
                .operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                .address = device_address((const void *)signals[i].flag),
                .value = signals[i].value,
                .flags = CU_STREAM_WAIT_VALUE_GEQ};
        else
            batch[i].writeValue = (struct CUstreamMemOpWriteValueParams_st){
                .operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                .address = device_address((const void *)signals[i].flag),
                .value = signals[i].value};
    }
    return driver.cuStreamBatchMemOp(stream, (unsigned)count, batch, 0);
}

void device_signal(struct device_queue *queue, const struct device_signal *signals, size_t count)
{
    for (size_t done = 0; done < count; done += SIGNALS_PER_BATCH)
        QUEUE(queue, "queue flags in pinned memory",
              queue_signals(queue->stream, signals + done,
                            min_size(count - done, SIGNALS_PER_BATCH)));
}

/* ---- Captures ---- */

struct capture {
    CUgraph graph;
    const CUgraphNode *nodes;
    size_t count;
};

static struct capture capture_of(struct device_queue *queue)
{
    struct capture capture = {0};
    CUstreamCaptureStatus state;

    QUEUE(queue, "read a capture",
          driver.get_capture(queue->stream, &state, NULL, &capture.graph, &capture.nodes,
                             &capture.count));
    return capture;
}

size_t device_capture_get(struct device_queue *queue, const device_node **nodes)
{
    struct capture capture = capture_of(queue);

    *nodes = (const device_node *)capture.nodes;
    return capture.count;
}

void device_capture_set(struct device_queue *queue, const device_node *nodes, size_t count,
                        bool adds)
{
    QUEUE(queue, "order a capture",
          driver.set_capture(queue->stream, (const CUgraphNode *)nodes, count,
                             adds ? CU_STREAM_ADD_CAPTURE_DEPENDENCIES
                                  : CU_STREAM_SET_CAPTURE_DEPENDENCIES));
}

void device_capture_move_edge(struct device_queue *queue, device_node node, device_node from,
                              device_node to)
{
    CUgraph graph = capture_of(queue).graph;
    CUgraphNode follower = node, old = from, new = to;

    QUEUE(queue, "order a graph", driver.add_edges(graph, &new, &follower, 1));

    /* CUDA refuses this once the graph has captured cudaMallocAsync() or cudaFreeAsync(). */
    if (queue->status == TUTTI_OK)
        driver.remove_edges(graph, &old, &follower, 1);
}

void device_capture_keep(struct device_queue *queue, void (*release)(void *context), void *context)
{
    CUgraph graph = capture_of(queue).graph;
    CUuserObject object = NULL;

    QUEUE(
        queue, "make a graph's object",
        driver.cuUserObjectCreate(&object, context, release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    QUEUE(queue, "give a graph an object",
          driver.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
}
