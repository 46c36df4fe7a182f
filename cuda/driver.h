/* The CUDA driver, opened at run time so that one build serves nodes with and without it. */
#ifndef TUTTI_CUDA_DRIVER_H
#define TUTTI_CUDA_DRIVER_H

#include "device/device_stream.h"

#include <cuda.h>

/* cuda.h renames some of these to their current versions, here and in every call alike. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuPointerGetAttributes)                                                                      \
    X(cuCtxEnablePeerAccess)                                                                       \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetId)                                                                                  \
    X(cuCtxGetStreamPriorityRange)                                                                 \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxSynchronize)                                                                            \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDevicePrimaryCtxGetState)                                                                  \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDriverGetVersion)                                                                          \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventQuery)                                                                                \
    X(cuEventRecord)                                                                               \
    X(cuEventRecordWithFlags)                                                                      \
    X(cuFuncGetAttribute)                                                                          \
    X(cuGetErrorString)                                                                            \
    X(cuGraphGetNodes)                                                                             \
    X(cuGraphMemAllocNodeGetParams)                                                                \
    X(cuGraphNodeGetType)                                                                          \
    X(cuGraphRetainUserObject)                                                                     \
    X(cuInit)                                                                                      \
    X(cuIpcCloseMemHandle)                                                                         \
    X(cuIpcGetMemHandle)                                                                           \
    X(cuIpcOpenMemHandle)                                                                          \
    X(cuLaunchKernelEx)                                                                            \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemGetAddressRange)                                                                        \
    X(cuMemGetInfo)                                                                                \
    X(cuMemHostGetDevicePointer)                                                                   \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemcpy2DAsync)                                                                             \
    X(cuMemcpyAsync)                                                                               \
    X(cuMemsetD8Async)                                                                             \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleUnload)                                                                              \
    X(cuModuleLoadData)                                                                            \
    X(cuStreamBatchMemOp)                                                                          \
    X(cuStreamCreate)                                                                              \
    X(cuStreamCreateWithPriority)                                                                  \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamGetId)                                                                               \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamQuery)                                                                               \
    X(cuStreamWaitEvent)                                                                           \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuUserObjectCreate)

/* CUDA 13 gave these other parameters. Every driver has the versions of CUDA 12. */
#define GRAPH_FUNCTIONS(X)                                                                         \
    X(get_capture, "cuStreamGetCaptureInfo_v2", CUstream, CUstreamCaptureStatus *, cuuint64_t *,   \
      CUgraph *, const CUgraphNode **, size_t *)                                                   \
    X(set_capture, "cuStreamUpdateCaptureDependencies", CUstream, const CUgraphNode *, size_t,     \
      unsigned)                                                                                    \
    X(add_edges, "cuGraphAddDependencies", CUgraph, const CUgraphNode *, const CUgraphNode *,      \
      size_t)                                                                                      \
    X(remove_edges, "cuGraphRemoveDependencies", CUgraph, const CUgraphNode *,                     \
      const CUgraphNode *, size_t)

struct driver {
#define AS_POINTER(name) __typeof__(name) *name;
    DRIVER_FUNCTIONS(AS_POINTER)
#undef AS_POINTER
#define AS_POINTER(name, symbol, ...) CUresult (*name)(__VA_ARGS__);
    GRAPH_FUNCTIONS(AS_POINTER)
#undef AS_POINTER
};

/* Complete once device_identify() or context_enter() has succeeded. */
extern struct driver driver;

static inline CUdeviceptr device_address(const void *pointer)
{
    return (CUdeviceptr)(uintptr_t)pointer;
}

static inline void *device_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

/* For the result of a query, where "not ready" is no failure. */
static inline CUresult query_result(CUresult result, bool *done)
{
    *done = result != CUDA_ERROR_NOT_READY;
    return *done ? result : CUDA_SUCCESS;
}

/* Whether device_load() has found every function. */
bool driver_is_complete(void);

/* Initializes the driver, and fails clearly if there is no such GPU. */
tutti_status driver_check_gpu(int gpu, int *count);

bool driver_has_mps(int gpu);

const char *driver_text(CUresult result);

/* Describes a failure as "cannot <action> on GPU <gpu>: ...". */
tutti_status driver_status(CUresult result, const char *action, int gpu);

#endif
