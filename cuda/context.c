#include "context.h"

#include "base/basics.h"
#include "base/error.h"
#include "embed.h"

#include <pthread.h>

EMBED(kernel_image, "cuda/kernel.fatbin");
EMBED(plain_kernel_image, "cuda/plain_kernel.fatbin");

/* cudaDeviceReset() keeps a primary context's handle, but destroys all that was made in it and
 * changes its ID. cuCtxDestroy() frees the handle of any other context, so a marker allocation
 * tells whether that one lives. The store of `id` publishes the next four members, and that of
 * `is_prepared` the last three. */
static struct context {
    _Atomic unsigned long long id; /* one more than CUDA's; 0 for a primary one that is not open */
    CUcontext handle;
    int gpu;
    CUdeviceptr marker;
    unsigned long long marker_id;
    atomic_bool is_prepared;
    struct context_kernels kernels;
    struct device_facts facts;
    CUstream idle_stream;
} contexts[DEVICE_LIMIT];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int context_count = DEVICE_MAX_GPUS;
static int later_primaries[DEVICE_MAX_GPUS]; /* after a reset: the number in place of the GPU's */

static unsigned long long id_of(CUcontext handle)
{
    unsigned long long id = 0;

    return driver.cuCtxGetId(handle, &id) == CUDA_SUCCESS ? id + 1 : 0;
}

/* It accepts any address, and gives 0 where nothing is allocated. */
static unsigned long long allocation_id(CUdeviceptr address)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    unsigned long long id = 0;
    void *value = &id;

    driver.cuPointerGetAttributes(1, &attribute, &value, address);
    return id;
}

int device_gpu(int device)
{
    return device < DEVICE_MAX_GPUS ? device : contexts[device].gpu;
}

int device_current_gpu(void)
{
    CUdevice gpu = -1;

    return device_present && driver_is_complete() && driver.cuCtxGetDevice(&gpu) == CUDA_SUCCESS
               ? gpu
               : -1;
}

bool device_is_alive(int device)
{
    const struct context *context = &contexts[device];
    unsigned long long id = atomic_load(&context->id);

    if (id == 0)
        return true;
    return context->marker_id ? allocation_id(context->marker) == context->marker_id
                              : id_of(context->handle) == id;
}

static int add_locked(int gpu)
{
    int device = atomic_load(&context_count);

    if (device == NO_CONTEXT)
        return NO_CONTEXT;
    contexts[device].gpu = gpu;
    atomic_store(&context_count, device + 1);
    return device;
}

static int primary_locked(int gpu)
{
    int device = later_primaries[gpu] ? later_primaries[gpu] : gpu;

    if (device != NO_CONTEXT && !device_is_alive(device))
        device = later_primaries[gpu] = add_locked(gpu);
    return device;
}

int context_primary(int gpu)
{
    pthread_mutex_lock(&lock);
    int device = gpu >= 0 && gpu < DEVICE_MAX_GPUS ? primary_locked(gpu) : NO_CONTEXT;
    pthread_mutex_unlock(&lock);
    return device;
}

static int find(unsigned long long id)
{
    for (int device = 0, count = atomic_load(&context_count); device < count; device++)
        if (atomic_load_explicit(&contexts[device].id, memory_order_acquire) == id)
            return device;
    return NO_CONTEXT;
}

static void add_marker(struct context *context)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUcontext popped;

    if (driver.cuCtxPushCurrent(context->handle) != CUDA_SUCCESS)
        return;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    if (driver.cuMemAlloc(&context->marker, 1) == CUDA_SUCCESS)
        context->marker_id = allocation_id(context->marker);
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    driver.cuCtxPopCurrent(&popped);
}

/* A primary context is never released: Tutti's memory and streams live in it. */
static int adopt_locked(CUcontext handle, unsigned long long id)
{
    CUcontext primary = NULL;
    unsigned flags = 0;
    int gpu = 0, active = 0;

    if (driver.cuCtxPushCurrent(handle) != CUDA_SUCCESS)
        return NO_CONTEXT;
    driver.cuCtxGetDevice(&gpu);
    driver.cuCtxPopCurrent(&primary);
    if (driver.cuDevicePrimaryCtxGetState(gpu, &flags, &active) != CUDA_SUCCESS || !active ||
        driver.cuDevicePrimaryCtxRetain(&primary, gpu) != CUDA_SUCCESS)
        primary = NULL;

    int device = primary == handle && gpu < DEVICE_MAX_GPUS ? primary_locked(gpu) : add_locked(gpu);
    if (device != NO_CONTEXT) {
        contexts[device].handle = handle;
        if (handle != primary)
            add_marker(&contexts[device]);
        atomic_store(&contexts[device].id, id);
    }
    return device;
}

int context_number(CUcontext context)
{
    unsigned long long id = id_of(context);
    int device = id == 0 ? NO_CONTEXT : find(id);

    if (likely(device != NO_CONTEXT || id == 0))
        return device;
    pthread_mutex_lock(&lock);
    device = find(id);
    device = device != NO_CONTEXT ? device : adopt_locked(context, id);
    pthread_mutex_unlock(&lock);
    return device;
}

static tutti_status open_primary(int device)
{
    struct context *context = &contexts[device];
    int gpu = device_gpu(device), count = 0;
    tutti_status status = driver_check_gpu(gpu, &count);

    pthread_mutex_lock(&lock);
    if (status == TUTTI_OK && atomic_load(&context->id) == 0) {
        status = driver_status(driver.cuDevicePrimaryCtxRetain(&context->handle, gpu),
                               "make a context", gpu);
        if (status == TUTTI_OK)
            atomic_store(&context->id, id_of(context->handle));
    }
    pthread_mutex_unlock(&lock);
    return status;
}

tutti_status context_enter(int device, struct context_scope *scope)
{
    if (unlikely(device >= atomic_load(&context_count)))
        return fail(TUTTI_ERR_UNSUPPORTED, "a process can use %d CUDA contexts at most",
                    NO_CONTEXT - DEVICE_MAX_GPUS);
    tutti_status status = atomic_load(&contexts[device].id) == 0 ? open_primary(device) : TUTTI_OK;
    CUcontext current = NULL;

    if (status != TUTTI_OK)
        return status;
    if (!device_is_alive(device))
        return fail(TUTTI_ERR_SYSTEM, "the context on GPU %d has been reset or destroyed",
                    device_gpu(device));
    driver.cuCtxGetCurrent(&current);
    *scope = (struct context_scope){device, current != contexts[device].handle,
                                    CU_STREAM_CAPTURE_MODE_RELAXED};
    if (scope->pushed)
        status = driver_status(driver.cuCtxPushCurrent(contexts[device].handle),
                               "enter the context", device_gpu(device));
    if (status == TUTTI_OK)
        driver.cuThreadExchangeStreamCaptureMode(&scope->capture_mode);
    return status;
}

tutti_status context_leave(struct context_scope *scope, CUresult result, const char *action)
{
    CUcontext popped;

    driver.cuThreadExchangeStreamCaptureMode(&scope->capture_mode);
    if (scope->pushed)
        driver.cuCtxPopCurrent(&popped);
    return driver_status(result, action, device_gpu(scope->device));
}

CUcontext context_handle(int device)
{
    return contexts[device].handle;
}

const struct context_kernels *context_kernels(int device)
{
    return atomic_load(&contexts[device].is_prepared) ? &contexts[device].kernels : NULL;
}

/* Getting a function loads it, even under lazy loading. An earlier attempt may have loaded it. */
static CUresult load_kernel(const char *image, CUfunction *kernel)
{
    CUmodule module;
    CUresult result = *kernel ? CUDA_SUCCESS : driver.cuModuleLoadData(&module, image);

    if (*kernel || result != CUDA_SUCCESS)
        return result;
    if ((result = driver.cuModuleGetFunction(kernel, module, "tutti_kernel")) != CUDA_SUCCESS) {
        driver.cuModuleUnload(module);
        *kernel = NULL;
    }
    return result;
}

/* Graphs can hold such a launch from CUDA 12.3 on. */
static bool can_start_early(CUfunction kernel)
{
    int ptx = 0, version = 0;

    driver.cuFuncGetAttribute(&ptx, CU_FUNC_ATTRIBUTE_PTX_VERSION, kernel);
    driver.cuDriverGetVersion(&version);
    return ptx >= 90 && version >= 12030;
}

static CUresult prepare(struct context *context, int gpu)
{
    CUresult result = load_kernel(kernel_image, &context->kernels.general);

    if (result == CUDA_SUCCESS)
        result = load_kernel(plain_kernel_image, &context->kernels.plain);
    if (result == CUDA_SUCCESS)
        result = driver.cuStreamCreate(&context->idle_stream, CU_STREAM_NON_BLOCKING);
    if (result != CUDA_SUCCESS)
        return result;
    device_identify(gpu, &context->facts.uuid);
    driver_check_gpu(gpu, &context->facts.visible_gpus);
    driver.cuDeviceGetAttribute(&context->facts.multiprocessors,
                                CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu);
    context->facts.has_mps = driver_has_mps(gpu);
    context->kernels.plain_starts_early = can_start_early(context->kernels.plain);
    atomic_store(&context->is_prepared, true);
    return CUDA_SUCCESS;
}

tutti_status device_prepare(int device, struct device_facts *facts)
{
    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    tutti_status status = TUTTI_OK;

    if (unlikely(!context_kernels(device))) {
        pthread_mutex_lock(&loading);
        if (!context_kernels(device))
            status = IN_CONTEXT(device, "load Tutti's kernel",
                                prepare(&contexts[device], device_gpu(device)));
        pthread_mutex_unlock(&loading);
    }
    if (status == TUTTI_OK)
        *facts = contexts[device].facts;
    return status;
}

tutti_status device_check(int device)
{
    bool idle = false;

    return context_kernels(device) ? device_stream_poll(device, contexts[device].idle_stream, &idle)
                                   : TUTTI_OK;
}
