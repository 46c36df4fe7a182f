/* Classifies pointers, and allocates, pins and shares memory between processes and GPUs. */
#include "base/basics.h"
#include "base/error.h"
#include "driver.h"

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

/* Until the program has initialized the driver, the query fails at once: all memory is the host's.
 */
void device_classify(const void *pointer, struct memory *memory)
{
    static CUpointer_attribute attributes[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_BUFFER_ID};
    unsigned type = 0, managed = 0, exportable = 0;
    int device = 0;
    unsigned long long id = 0;
    void *values[] = {&type, &managed, &exportable, &device, &id};
    CUresult result = device_present
                          ? driver.cuPointerGetAttributes(LENGTH_OF(values), attributes, values,
                                                          device_address(pointer))
                          : CUDA_ERROR_NOT_INITIALIZED;

    memory->on_device = result == CUDA_SUCCESS && (type == CU_MEMORYTYPE_DEVICE || managed);
    if (!memory->on_device) {
        memory->range = result == CUDA_ERROR_NOT_INITIALIZED
                            ? (struct address_range){0, UINTPTR_MAX}
                            : device_page_of(pointer);
        return;
    }
    memory->range = allocation_of(pointer);
    memory->managed = managed;
    memory->exportable = exportable && !managed;
    memory->device = device < 0 ? 0 : device; /* managed memory need not belong to one */
    memory->id = id;
}

static tutti_status enter(int device, struct context_scope *scope)
{
    struct context context;
    tutti_status status = context_open(device, &context);

    if (status != TUTTI_OK)
        return status;
    return driver_status(context_enter(&context, scope), "enter the context", device);
}

static tutti_status leave(struct context_scope *scope, CUresult result, const char *action,
                          int device)
{
    context_leave(scope);
    return driver_status(result, action, device);
}

tutti_status device_allocate(int device, size_t bytes, void **pointer)
{
    struct context_scope scope;
    tutti_status status = enter(device, &scope);
    CUdeviceptr address = 0;
    char action[64];

    if (status != TUTTI_OK)
        return status;
    snprintf(action, sizeof action, "allocate %zu bytes", bytes);
    status = leave(&scope, driver.cuMemAlloc(&address, max_size(bytes, 1)), action, device);
    *pointer = device_pointer(address);
    return status;
}

void device_free(int device, void *pointer)
{
    struct context_scope scope;

    if (!pointer || enter(device, &scope) != TUTTI_OK)
        return;
    driver.cuMemFree(device_address(pointer));
    context_leave(&scope);
}

tutti_status device_count_bytes(int device, size_t *free_bytes, size_t *total)
{
    struct context_scope scope;
    tutti_status status = enter(device, &scope);

    if (status != TUTTI_OK)
        return status;
    return leave(&scope, driver.cuMemGetInfo(free_bytes, total), "count the free memory", device);
}

tutti_status device_synchronize(int device)
{
    struct context_scope scope;
    tutti_status status = enter(device, &scope);

    if (status != TUTTI_OK)
        return status;
    return leave(&scope, driver.cuCtxSynchronize(), "wait for the streams", device);
}

bool device_pin(int device, void *host, size_t bytes)
{
    const unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
    struct context_scope scope;

    if (enter(device, &scope) != TUTTI_OK)
        return false;

    CUresult result = driver.cuMemHostRegister(host, bytes, flags);

    context_leave(&scope);
    return result == CUDA_SUCCESS;
}

void device_unpin(int device, void *host)
{
    struct context_scope scope;

    if (enter(device, &scope) != TUTTI_OK)
        return;
    driver.cuMemHostUnregister(host);
    context_leave(&scope);
}

tutti_status device_export(int device, const void *pointer, struct device_handle *handle,
                           void **start)
{
    struct context_scope scope;
    tutti_status status = enter(device, &scope);
    CUipcMemHandle exported = {{0}};
    CUdeviceptr base = 0;
    size_t bytes;

    if (status != TUTTI_OK)
        return status;

    CUresult result = driver.cuMemGetAddressRange(&base, &bytes, device_address(pointer));

    if (result == CUDA_SUCCESS)
        result = driver.cuIpcGetMemHandle(&exported, base);
    memcpy(handle->bytes, &exported, sizeof exported);
    *start = device_pointer(base);
    return leave(&scope, result, "export memory", device);
}

/* The driver counts the opens of a handle, so the program may map the same memory itself. */
tutti_status device_import(int device, const struct device_handle *handle, void **start)
{
    struct context_scope scope;
    tutti_status status = enter(device, &scope);
    CUipcMemHandle exported;
    CUdeviceptr base = 0;

    if (status != TUTTI_OK)
        return status;
    memcpy(&exported, handle->bytes, sizeof exported);

    CUresult result =
        driver.cuIpcOpenMemHandle(&base, exported, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);

    *start = device_pointer(base);
    return leave(&scope, result, "map another process's memory", device);
}

void device_close(int device, void *start)
{
    struct context_scope scope;

    if (enter(device, &scope) != TUTTI_OK)
        return;
    driver.cuIpcCloseMemHandle(device_address(start));
    context_leave(&scope);
}

tutti_status device_enable_peer(int device, int other)
{
    struct context peer;
    struct context_scope scope;
    tutti_status status = context_open(other, &peer);

    if (status != TUTTI_OK || device == other)
        return status;
    status = enter(device, &scope);
    if (status != TUTTI_OK)
        return status;

    CUresult result = driver.cuCtxEnablePeerAccess(peer.handle, 0);

    context_leave(&scope);
    if (result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)
        return fail(TUTTI_ERR_UNSUPPORTED, "GPU %d has no peer access to GPU %d", device, other);
    if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
        return TUTTI_OK;
    return driver_status(result, "enable peer access", device);
}
