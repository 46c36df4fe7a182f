#include "driver.h"

#include "base/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#define DRIVER_LIBRARY "libcuda.so.1"

struct driver driver;
bool device_present;

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static char load_problem[256]; /* empty if the driver is complete */

static void *find_function(void *library, const char *name)
{
    void *function = dlsym(library, name);

    if (!function)
        snprintf(load_problem, sizeof load_problem,
                 "the NVIDIA driver lacks %s; it must support CUDA 12 or later", name);
    return function;
}

static void load(void)
{
    void *library = dlopen(DRIVER_LIBRARY, RTLD_NOW | RTLD_LOCAL);

    if (!library) {
        snprintf(load_problem, sizeof load_problem, "no NVIDIA driver was found (%s)", dlerror());
        return;
    }
#define QUOTE(name) #name
#define FIND(name) driver.name = (__typeof__(name) *)find_function(library, QUOTE(name));
    DRIVER_FUNCTIONS(FIND)
#undef FIND
#define FIND(name, symbol, ...)                                                                    \
    driver.name = (__typeof__(driver.name))find_function(library, symbol);
    GRAPH_FUNCTIONS(FIND)
#undef FIND
#undef QUOTE
    /* Even under a driver that is too old, device memory must not pass for host memory. */
    device_present = driver.cuPointerGetAttributes != NULL;
}

void device_load(void)
{
    pthread_once(&loaded, load);
}

bool driver_is_complete(void)
{
    return !load_problem[0];
}

const char *driver_text(CUresult result)
{
    const char *text = NULL;

    driver.cuGetErrorString(result, &text);
    return text ? text : "unknown error";
}

tutti_status driver_status(CUresult result, const char *action, int gpu)
{
    if (result == CUDA_SUCCESS)
        return TUTTI_OK;

    const char *advice = "";

    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
        advice = "; configure Tutti with this GPU in --with-cuda-arch";
    return fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TUTTI_ERR_NO_MEMORY : TUTTI_ERR_SYSTEM,
                "cannot %s on GPU %d: %s (CUDA error %d)%s", action, gpu, driver_text(result),
                (int)result, advice);
}

/* Initializes the driver. Returns why there are no GPUs, or NULL. */
static const char *count_gpus(int *count)
{
    *count = 0;
    device_load();
    if (load_problem[0])
        return load_problem;

    CUresult result = driver.cuInit(0);

    if (result == CUDA_SUCCESS)
        result = driver.cuDeviceGetCount(count);
    if (*count > DEVICE_MAX_GPUS)
        *count = DEVICE_MAX_GPUS;
    return result == CUDA_SUCCESS ? NULL : driver_text(result);
}

tutti_status driver_check_gpu(int gpu, int *count)
{
    const char *problem = count_gpus(count);

    if (problem)
        return fail(TUTTI_ERR_UNSUPPORTED, "cannot use GPU %d: %s", gpu, problem);
    if (gpu < 0 || gpu >= *count)
        return fail(TUTTI_ERR_INVALID, "there is no GPU %d: this process sees %d", gpu, *count);
    return TUTTI_OK;
}

tutti_status device_identify(int gpu, struct device_uuid *uuid)
{
    int count;
    tutti_status status = driver_check_gpu(gpu, &count);
    CUuuid found;

    if (status == TUTTI_OK)
        status = driver_status(driver.cuDeviceGetUuid_v2(&found, gpu), "read the UUID", gpu);
    if (status == TUTTI_OK)
        memcpy(uuid->bytes, found.bytes, sizeof uuid->bytes);
    return status;
}

bool driver_has_mps(int gpu)
{
    /* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which the first toolkits of CUDA 12 do not name. */
    enum { ATTRIBUTE_MPS = 133 };
    int mps = 0;

    if (driver_is_complete())
        driver.cuDeviceGetAttribute(&mps, (CUdevice_attribute)ATTRIBUTE_MPS, gpu);
    return mps != 0;
}

static void print_gpu(FILE *out, int device)
{
    char name[128] = "unknown";
    int major = 0, minor = 0;

    driver.cuDeviceGetName(name, sizeof name, device);
    driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    fprintf(out, "GPU %d: %s, compute capability %d.%d\n", device, name, major, minor);
}

void device_print(FILE *out)
{
    int count, version = 0;
    const char *problem = count_gpus(&count);

    fprintf(out, "CUDA: built with %d.%d for compute capabilities %s\n", CUDA_VERSION / 1000,
            CUDA_VERSION % 1000 / 10, CUDA_ARCHITECTURES);
    if (problem) {
        fprintf(out, "GPUs: none: %s\n", problem);
        return;
    }
    driver.cuDriverGetVersion(&version);
    fprintf(out, "CUDA driver: %d.%d\n", version / 1000, version % 1000 / 10);
    for (int device = 0; device < count; device++)
        print_gpu(out, device);
}
