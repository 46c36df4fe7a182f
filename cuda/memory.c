/* Classifies pointers, and allocates, pins and shares memory between processes and GPUs. */
#include "base/basics.h"
#include "context.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(CUipcMemHandle) == sizeof(struct device_handle), "handles must be alike");

static struct address_range allocation_of(const void *pointer)
{
    static CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                               CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    CUdeviceptr start = 0, address = device_address(pointer);
    size_t bytes = 0;
    void *values[] = {&start, &bytes};

    driver.cuPointerGetAttributes(LENGTH_OF(values), attributes, values, address);
    return address - start < bytes ? (struct address_range){start, start + bytes}
                                   : device_page_of(pointer);
}

/* Memory from a pool or from VMM belongs to a GPU and to no context, and managed memory need not
 * even belong to a GPU. */
static int context_for(int gpu)
{
    CUcontext current = NULL;
    int current_gpu = -1;

    if (driver.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current &&
        driver.cuCtxGetDevice(&current_gpu) == CUDA_SUCCESS && (gpu < 0 || gpu == current_gpu))
        return context_number(current);
    return context_primary(gpu < 0 ? 0 : gpu);
}

static _Thread_local CUgraph captured_graph;

void device_classify_for(tutti_stream stream)
{
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;

    captured_graph = NULL;
    if (stream != TUTTI_NO_STREAM)
        driver.get_capture(stream, &state, NULL, &captured_graph, NULL, NULL);
}

/* CUDA knows nothing of a pointer from a captured cudaMallocAsync() before the graph has run. */
static bool find_in_graph(CUdeviceptr address, struct memory *memory)
{
    size_t count = 0;

    driver.cuGraphGetNodes(captured_graph, NULL, &count);
    CUgraphNode *nodes = calloc(count + 1, sizeof(CUgraphNode));
    if (!nodes || driver.cuGraphGetNodes(captured_graph, nodes, &count) != CUDA_SUCCESS)
        count = 0;
    while (count > 0 && !memory->on_device) {
        CUDA_MEM_ALLOC_NODE_PARAMS block;
        CUgraphNodeType type;

        if (driver.cuGraphNodeGetType(nodes[--count], &type) == CUDA_SUCCESS &&
            type == CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
            driver.cuGraphMemAllocNodeGetParams(nodes[count], &block) == CUDA_SUCCESS &&
            address - block.dptr < block.bytesize)
            *memory = (struct memory){.range = {block.dptr, block.dptr + block.bytesize},
                                      .on_device = true,
                                      .device = context_for(block.poolProps.location.id)};
    }
    free(nodes);
    return memory->on_device;
}

/* Until the program initializes the driver, the query fails at once: all memory is the host's. */
void device_classify(const void *pointer, struct memory *memory)
{
    static CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                               CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                               CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                               CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                               CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                               CU_POINTER_ATTRIBUTE_CONTEXT};
    CUcontext context = NULL;
    unsigned type = 0, managed = 0, exportable = 0;
    int device = 0;
    unsigned long long id = 0;
    void *values[] = {&type, &managed, &exportable, &device, &id, &context};
    CUresult result = device_present
                          ? driver.cuPointerGetAttributes(LENGTH_OF(values), attributes, values,
                                                          device_address(pointer))
                          : CUDA_ERROR_NOT_INITIALIZED;

    memory->on_device = result == CUDA_SUCCESS && (type == CU_MEMORYTYPE_DEVICE || managed);
    if (result == CUDA_SUCCESS && !memory->on_device && unlikely(captured_graph != NULL) &&
        find_in_graph(device_address(pointer), memory))
        return;
    if (!memory->on_device) {
        memory->range = result == CUDA_ERROR_NOT_INITIALIZED
                            ? (struct address_range){0, UINTPTR_MAX}
                            : device_page_of(pointer);
        return;
    }
    memory->range = allocation_of(pointer);
    memory->managed = managed;
    memory->exportable = exportable && !managed;
    memory->device = context ? context_number(context) : context_for(device);
    memory->id = id;
}

tutti_status device_allocate(int device, size_t bytes, void **pointer)
{
    CUdeviceptr address = 0;
    char action[64];

    snprintf(action, sizeof action, "allocate %zu bytes", bytes);
    tutti_status status =
        IN_CONTEXT(device, action, driver.cuMemAlloc(&address, max_size(bytes, 1)));
    *pointer = device_pointer(address);
    return status;
}

void device_free(int device, void *pointer)
{
    if (pointer)
        IN_CONTEXT(device, "free memory", driver.cuMemFree(device_address(pointer)));
}

tutti_status device_count_bytes(int device, size_t *free_bytes, size_t *total)
{
    return IN_CONTEXT(device, "count the free memory", driver.cuMemGetInfo(free_bytes, total));
}

tutti_status device_synchronize(int device)
{
    return IN_CONTEXT(device, "wait for the streams", driver.cuCtxSynchronize());
}

static CUresult pin(void *host, size_t bytes)
{
    CUdeviceptr address = 0;
    CUresult result = driver.cuMemHostRegister(
        host, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);

    if (result != CUDA_SUCCESS ||
        (driver.cuMemHostGetDevicePointer(&address, host, 0) == CUDA_SUCCESS &&
         address == device_address(host)))
        return result;
    driver.cuMemHostUnregister(host);
    return CUDA_ERROR_NOT_SUPPORTED;
}

bool device_pin(int device, void *host, size_t bytes)
{
    return IN_CONTEXT(device, "pin host memory", pin(host, bytes)) == TUTTI_OK;
}

void device_unpin(int device, void *host)
{
    IN_CONTEXT(device, "unpin host memory", driver.cuMemHostUnregister(host));
}

static CUresult export_allocation(const void *pointer, CUipcMemHandle *handle, CUdeviceptr *base)
{
    size_t bytes;
    CUresult result = driver.cuMemGetAddressRange(base, &bytes, device_address(pointer));

    return result == CUDA_SUCCESS ? driver.cuIpcGetMemHandle(handle, *base) : result;
}

tutti_status device_export(int device, const void *pointer, struct device_handle *handle,
                           void **start)
{
    CUipcMemHandle exported = {{0}};
    CUdeviceptr base = 0;
    tutti_status status =
        IN_CONTEXT(device, "export memory", export_allocation(pointer, &exported, &base));

    memcpy(handle->bytes, &exported, sizeof exported);
    *start = device_pointer(base);
    return status;
}

/* The driver counts the opens of a handle, so the program may map the same memory itself. */
tutti_status device_import(int device, const struct device_handle *handle, void **start)
{
    CUipcMemHandle exported;
    CUdeviceptr base = 0;

    memcpy(&exported, handle->bytes, sizeof exported);
    tutti_status status =
        IN_CONTEXT(device, "map another process's memory",
                   driver.cuIpcOpenMemHandle(&base, exported, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    *start = device_pointer(base);
    return status;
}

void device_close(int device, void *start)
{
    IN_CONTEXT(device, "close a mapping", driver.cuIpcCloseMemHandle(device_address(start)));
}

static CUresult enable_peer(int other)
{
    CUresult result = driver.cuCtxEnablePeerAccess(context_handle(other), 0);

    return result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ? CUDA_SUCCESS : result;
}

tutti_status device_enable_peer(int device, int other)
{
    if (device == other)
        return TUTTI_OK;
    return IN_CONTEXT(device, "enable peer access", enable_peer(other));
}
