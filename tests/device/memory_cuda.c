/* An application's GPU memory on CUDA. The driver is opened at run time, so that programs start,
 * and skip, where there is none. */
#include "../../cuda/embed.h"
#include "base/basics.h"
#include "test_memory.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHECK(call) check((int)(call), #call)
#define QUOTE(name) #name
#define DRIVER(name) ((__typeof__(name) *)driver_symbol(QUOTE(name)))

/* Allocations that cudaFree() does not release. */
struct special {
    struct special *next;
    void *pointer;
    CUdeviceptr range; /* 0 for pool memory */
    size_t chunk_bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct special *specials;

static void check(int error, const char *call)
{
    if (error != 0) {
        fprintf(stderr, "test memory: %s failed with error %d\n", call, error);
        abort();
    }
}

static void *driver_symbol(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *symbol = library ? dlsym(library, name) : NULL;

    check(!symbol, name);
    return symbol;
}

const char *test_memory_name(void)
{
    return "cuda";
}

int test_memory_device_count(void)
{
    int count;

    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

static bool has_lost_pins; /* by a reset */
static void pin_mismatches(void);

void test_memory_select(int device)
{
    CHECK(cudaSetDevice(device));
    if (has_lost_pins) {
        has_lost_pins = false;
        pin_mismatches();
    }
}

int test_memory_current(void)
{
    CUcontext context = NULL;
    CUdevice device = -1;

    /* A reset leaves the destroyed context current. */
    if (DRIVER(cuCtxGetCurrent)(&context) != CUDA_SUCCESS || !context ||
        DRIVER(cuCtxGetDevice)(&device) != CUDA_SUCCESS)
        return -1;
    return device;
}

static int current_or_first(void)
{
    int device = test_memory_current();

    if (device < 0 || has_lost_pins)
        test_memory_select(device < 0 ? 0 : device);
    return test_memory_current();
}

bool test_memory_has_context(int device)
{
    unsigned flags;
    int active;

    return device < test_memory_device_count() &&
           DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &active) == CUDA_SUCCESS && active;
}

bool test_memory_has_mps(void)
{
    enum { MPS_ENABLED = 133 }; /* the first toolkits of CUDA 12 do not name it */
    int mps = 0;

    DRIVER(cuDeviceGetAttribute)(&mps, (CUdevice_attribute)MPS_ENABLED, current_or_first());
    return mps != 0;
}

void test_memory_own_context(void)
{
    CUresult (*create)(CUcontext *, unsigned, CUdevice) = driver_symbol("cuCtxCreate_v2");
    int device = test_memory_current();
    CUcontext context;

    CHECK(DRIVER(cuInit)(0));
    CHECK(create(&context, 0, device < 0 ? 0 : device));
}

static void *remember(struct special model)
{
    struct special *special = malloc(sizeof *special);

    CHECK(!special);
    pthread_mutex_lock(&lock);
    model.next = specials;
    *special = model;
    specials = special;
    pthread_mutex_unlock(&lock);
    return model.pointer;
}

static struct special *forget(const void *pointer)
{
    struct special **link = &specials;

    pthread_mutex_lock(&lock);
    while (*link && (*link)->pointer != pointer)
        link = &(*link)->next;

    struct special *special = *link;

    if (special)
        *link = special->next;
    pthread_mutex_unlock(&lock);
    return special;
}

static void *allocate_two_chunks(int device, size_t bytes)
{
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t granule, half = round_up(divide_up(bytes, 2), 256);
    CUdeviceptr range;

    CHECK(DRIVER(cuMemGetAllocationGranularity)(&granule, &properties,
                                                CU_MEM_ALLOC_GRANULARITY_MINIMUM));

    size_t chunk_bytes = round_up(half, granule);

    CHECK(DRIVER(cuMemAddressReserve)(&range, 2 * chunk_bytes, 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle chunk;

        CHECK(DRIVER(cuMemCreate)(&chunk, chunk_bytes, &properties, 0));
        CHECK(DRIVER(cuMemMap)(range + i * chunk_bytes, chunk_bytes, 0, chunk, 0));
        CHECK(DRIVER(cuMemRelease)(chunk));
    }
    CHECK(DRIVER(cuMemSetAccess)(range, 2 * chunk_bytes, &access, 1));
    return remember((struct special){.pointer = (void *)(uintptr_t)(range + chunk_bytes - half),
                                     .range = range,
                                     .chunk_bytes = chunk_bytes});
}

void *test_memory_allocate(enum test_memory_kind kind, size_t bytes)
{
    int device = current_or_first();
    void *pointer = NULL;

    bytes = max_size(bytes, 1);
    switch (kind) {
    case TEST_MEMORY_POOL:
        CHECK(cudaMallocAsync(&pointer, bytes, cudaStreamPerThread));
        CHECK(cudaStreamSynchronize(cudaStreamPerThread));
        return remember((struct special){.pointer = pointer});
    case TEST_MEMORY_VMM:
        return allocate_two_chunks(device, bytes);
    case TEST_MEMORY_MANAGED:
        CHECK(cudaMallocManaged(&pointer, bytes, cudaMemAttachGlobal));
        return pointer;
    default:
        CHECK(cudaMalloc(&pointer, bytes));
        return pointer;
    }
}

void test_memory_free(void *pointer)
{
    if (!pointer)
        return;

    struct special *special = forget(pointer);

    current_or_first();
    if (!special) {
        CHECK(cudaFree(pointer));
    } else if (!special->range) {
        CHECK(cudaFreeAsync(pointer, cudaStreamPerThread));
        CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    } else {
        CHECK(cudaStreamSynchronize(NULL));
        for (size_t i = 0; i < 2; i++)
            CHECK(DRIVER(cuMemUnmap)(special->range + i * special->chunk_bytes,
                                     special->chunk_bytes));
        CHECK(DRIVER(cuMemAddressFree)(special->range, 2 * special->chunk_bytes));
    }
    free(special);
}

void *test_memory_exhaust(void)
{
    struct special *taken = NULL;
    void *pointer;

    current_or_first();
    for (size_t bytes = (size_t)1 << 40; bytes > 0; bytes /= 2)
        while (cudaMalloc(&pointer, bytes) == cudaSuccess) {
            struct special *piece = malloc(sizeof *piece);

            CHECK(!piece);
            *piece = (struct special){.next = taken, .pointer = pointer};
            taken = piece;
        }
    cudaGetLastError();
    return taken;
}

void test_memory_release(void *taken)
{
    for (struct special *piece = taken, *next; piece; piece = next) {
        next = piece->next;
        CHECK(cudaFree(piece->pointer));
        free(piece);
    }
}

/* cudaMemcpy() may return before data from pageable memory has arrived. */
static void copy(void *to, const void *from, size_t bytes)
{
    CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread));
    CHECK(cudaStreamSynchronize(cudaStreamPerThread));
}

void test_memory_upload(void *to, const void *host, size_t bytes)
{
    copy(to, host, bytes);
}

void test_memory_download(void *host, const void *from, size_t bytes)
{
    copy(host, from, bytes);
}

void test_memory_copy(void *to, const void *from, size_t bytes)
{
    CHECK(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

void test_memory_set(void *to, int byte, size_t bytes)
{
    CHECK(cudaMemset(to, byte, bytes));
}

void test_memory_pin(void *host, size_t bytes)
{
    CHECK(cudaHostRegister(host, bytes, cudaHostRegisterDefault));
}

void test_memory_unpin(void *host)
{
    CHECK(cudaHostUnregister(host));
}

size_t test_memory_used(void)
{
    size_t available, total;

    CHECK(cudaMemGetInfo(&available, &total));
    return total - available;
}

size_t test_memory_pinned(void)
{
    FILE *status = fopen("/proc/self/statm", "r");
    char line[200] = "", *field = line;

    if (!status || !fgets(line, sizeof line, status) || fclose(status) != 0)
        abort();
    strtoul(field, &field, 10);

    size_t resident = strtoul(field, &field, 10), of_files = strtoul(field, &field, 10);

    return (resident - of_files) * (size_t)sysconf(_SC_PAGESIZE);
}

void test_memory_export(void *pointer, struct test_memory_handle *handle)
{
    cudaIpcMemHandle_t exported;

    CHECK(cudaIpcGetMemHandle(&exported, pointer));
    memcpy(handle->bytes, &exported, sizeof handle->bytes);
}

void *test_memory_import(const struct test_memory_handle *handle)
{
    cudaIpcMemHandle_t exported;
    void *pointer;

    memcpy(&exported, handle->bytes, sizeof exported);
    CHECK(cudaIpcOpenMemHandle(&pointer, exported, cudaIpcMemLazyEnablePeerAccess));
    return pointer;
}

void test_memory_close(void *pointer)
{
    CHECK(cudaIpcCloseMemHandle(pointer));
}

void test_memory_free_waiting(void *pointer)
{
    test_memory_free(pointer);
}

/* ---- Streams ---- */

enum { THREADS = 256, MOST_BLOCKS = 32, MOST_THREADS = MOST_BLOCKS * THREADS };

EMBED(application_image, "tests/device/application_kernels.fatbin");
static CUlibrary kernels;
static atomic_uint *mismatches; /* in pinned memory, by thread: PCIe need not have atomics */

/* They stay pinned until the context that pinned them is reset. */
static void pin_mismatches(void)
{
    cudaError_t error = cudaHostRegister(mismatches, MOST_THREADS * sizeof *mismatches,
                                         cudaHostRegisterPortable | cudaHostRegisterMapped);

    CHECK(error == cudaErrorHostMemoryAlreadyRegistered ? cudaSuccess : error);
    cudaGetLastError();
}

static void prepare_kernels(void)
{
    CHECK(DRIVER(cuLibraryLoadData)(&kernels, application_image, NULL, NULL, 0, NULL, NULL, 0));
    mismatches = mmap(NULL, MOST_THREADS * sizeof *mismatches, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mismatches == MAP_FAILED);
    pin_mismatches();
}

void test_memory_reset(void)
{
    int device = current_or_first();

    test_memory_select(device);
    CHECK(cudaDeviceReset());
    has_lost_pins = mismatches != NULL;
}

/* Loads it into the current context, as a first launch does. */
static CUfunction load_kernel(const char *name)
{
    static pthread_once_t prepared = PTHREAD_ONCE_INIT;
    CUkernel kernel;
    CUfunction function;

    current_or_first();
    pthread_once(&prepared, prepare_kernels);
    CHECK(DRIVER(cuLibraryGetKernel)(&kernel, kernels, name));
    CHECK(DRIVER(cuKernelGetFunction)(&function, kernel));
    return function;
}

static void launch(void *stream, CUfunction function, size_t count, void **arguments)
{
    unsigned blocks = (unsigned)min_size(count / THREADS + 1, MOST_BLOCKS);

    CHECK(
        DRIVER(cuLaunchKernel)(function, blocks, 1, 1, THREADS, 1, 1, 0, stream, arguments, NULL));
}

static void *create_stream(unsigned flags)
{
    cudaStream_t stream;

    load_kernel("fill");
    load_kernel("check");
    load_kernel("add");
    CHECK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

void *test_stream_create(void)
{
    return create_stream(cudaStreamNonBlocking);
}

void *test_stream_create_blocking(void)
{
    return create_stream(cudaStreamDefault);
}

void test_stream_destroy(void *stream)
{
    CHECK(cudaStreamDestroy(stream));
}

bool test_stream_query(void *stream)
{
    cudaError_t state = cudaStreamQuery(stream);

    CHECK(state == cudaErrorNotReady ? cudaSuccess : state);
    return state == cudaSuccess;
}

void test_stream_synchronize(void *stream)
{
    CHECK(cudaStreamSynchronize(stream));
}

void test_stream_fill(void *stream, struct test_words words, double delay)
{
    uint64_t nanoseconds = (uint64_t)(delay * 1e9);

    launch(stream, load_kernel("fill"), words.count, (void *[]){&words, &nanoseconds});
}

void test_stream_fault(void *stream, double delay)
{
    uint64_t nanoseconds = (uint64_t)(delay * 1e9);

    launch(stream, load_kernel("fault"), 0, (void *[]){&nanoseconds});
}

void test_stream_check(void *stream, struct test_words words)
{
    launch(stream, load_kernel("check"), words.count, (void *[]){&words, (void *)&mismatches});
}

void test_stream_add(void *stream, void *words, size_t count, uint32_t amount)
{
    launch(stream, load_kernel("add"), count,
           (void *[]){&(struct test_words){words, count, amount, 0}});
}

void test_stream_wait_stream(void *waiter, void *other)
{
    cudaEvent_t event;

    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CHECK(cudaEventRecord(event, other));
    CHECK(cudaStreamWaitEvent(waiter, event, 0));
    CHECK(cudaEventDestroy(event));
}

void test_stream_copy(void *stream, void *to, const void *from, size_t bytes)
{
    CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

size_t test_stream_take_mismatches(void)
{
    size_t count = 0;

    for (size_t thread = 0; mismatches && thread < MOST_THREADS; thread++)
        if (atomic_load(&mismatches[thread]) != 0)
            count += atomic_exchange(&mismatches[thread], 0);
    return count;
}

void test_stream_launch_unused(void *stream)
{
    launch(stream, load_kernel("unused"), 0, NULL);
}

int test_refuse_jobs(int spared, int refused)
{
    (void)spared;
    (void)refused;
    return -1;
}

int test_peer_requests(void)
{
    return -1;
}

const char *test_take_range(void)
{
    return NULL;
}

void test_stream_begin_capture(void *stream)
{
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
}

void *test_stream_end_graph(void *stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t instance = NULL;

    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) {
        CHECK(cudaGraphInstantiateWithFlags(&instance, graph, 0));
        CHECK(cudaGraphDestroy(graph));
    }
    cudaGetLastError();
    return instance;
}

void *test_graph_allocate(void *stream, size_t bytes)
{
    void *pointer = NULL;

    CHECK(cudaMallocAsync(&pointer, bytes, stream));
    return pointer;
}

void test_graph_free(void *stream, void *pointer)
{
    CHECK(cudaFreeAsync(pointer, stream));
}

void test_graph_launch(void *graph, void *stream)
{
    CHECK(cudaGraphLaunch(graph, stream));
}

void test_graph_destroy(void *graph)
{
    CHECK(cudaGraphExecDestroy(graph));
}

bool test_stream_end_capture(void *stream)
{
    void *graph = test_stream_end_graph(stream);

    if (graph)
        test_graph_destroy(graph);
    return graph != NULL;
}
