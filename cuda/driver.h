/* The CUDA driver, opened at run time so that one build serves nodes with and without it, and the
 * primary context of each GPU. */
#ifndef TUTTI_CUDA_DRIVER_H
#define TUTTI_CUDA_DRIVER_H

#include "device/device.h"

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
    X(cuDeviceCanAccessPeer)                                                                       \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDriverGetVersion)                                                                          \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventQuery)                                                                                \
    X(cuEventRecord)                                                                               \
    X(cuGetErrorString)                                                                            \
    X(cuInit)                                                                                      \
    X(cuIpcCloseMemHandle)                                                                         \
    X(cuIpcGetMemHandle)                                                                           \
    X(cuIpcOpenMemHandle)                                                                          \
    X(cuLaunchKernelEx)                                                                            \
    X(cuMemAlloc)                                                                                  \
    X(cuMemAllocFromPoolAsync)                                                                     \
    X(cuMemFree)                                                                                   \
    X(cuMemFreeAsync)                                                                              \
    X(cuMemGetAddressRange)                                                                        \
    X(cuMemGetInfo)                                                                                \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemHostGetDevicePointer)                                                                   \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemPoolCreate)                                                                             \
    X(cuMemPoolSetAttribute)                                                                       \
    X(cuMemcpy2DAsync)                                                                             \
    X(cuMemcpyAsync)                                                                               \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleLoadData)                                                                            \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor)                                                 \
    X(cuStreamBatchMemOp)                                                                          \
    X(cuStreamCreate)                                                                              \
    X(cuStreamCreateWithPriority)                                                                  \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamGetId)                                                                               \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamQuery)                                                                               \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuStreamWriteValue32)                                                                        \
    X(cuThreadExchangeStreamCaptureMode)

struct driver {
#define AS_POINTER(name) __typeof__(name) *name;
    DRIVER_FUNCTIONS(AS_POINTER)
#undef AS_POINTER
};

/* Complete once device_identify() or context_open() has succeeded. */
extern struct driver driver;

static inline CUdeviceptr device_address(const void *pointer)
{
    return (CUdeviceptr)(uintptr_t)pointer;
}

static inline void *device_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

/* After device_load(). */
bool driver_is_complete(void);

const char *driver_text(CUresult result);

/* Sets the last error for a failure, as "cannot <action> on GPU <device>: ...". */
tutti_status driver_status(CUresult result, const char *action, int device);

/* A GPU's primary context. cudaDeviceReset() keeps its handle, but destroys all that was made in
 * it and changes its ID. */
struct context {
    CUcontext handle;
    unsigned long long id;
};

/* Initializes the driver and makes the context, if need be. */
tutti_status context_open(int device, struct context *context);
bool context_is_alive(const struct context *context);

/* What context_leave() restores. */
struct context_scope {
    bool pushed;
    CUstreamCaptureMode capture_mode;
};

/* Makes the context current, and keeps Tutti's calls from spoiling a graph that the program is
 * capturing on a stream of its own. After a failure there is nothing to leave. */
CUresult context_enter(const struct context *context, struct context_scope *scope);
void context_leave(struct context_scope *scope);

#endif
