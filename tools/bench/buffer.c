/* Allocates and copies the benchmark's buffers, with CUDA if it was built. */
#include "buffer.h"

#include "base/basics.h"
#include "problem.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAVE_CUDA
#include <cuda_runtime_api.h>

static void insist(cudaError_t error)
{
    if (error == cudaSuccess)
        return;
    say("CUDA failed: %s", cudaGetErrorString(error));
    PMPI_Abort(MPI_COMM_WORLD, 1);
}

bool gpu_select(int local_rank)
{
    int gpus = 0;
    cudaError_t error = cudaGetDeviceCount(&gpus);

    if (error == cudaSuccess)
        error = gpus > 0 ? cudaSetDevice(local_rank % gpus) : cudaErrorNoDevice;
    return error == cudaSuccess ||
           refuse("--memory device needs a GPU: %s", cudaGetErrorString(error));
}

const char *gpu_name(void)
{
    static struct cudaDeviceProp properties;
    int device = 0;

    insist(cudaGetDevice(&device));
    insist(cudaGetDeviceProperties(&properties, device));
    return properties.name;
}

void gpu_step(void)
{
    static void *scratch;

    if (!scratch)
        insist(cudaMalloc(&scratch, PAGE));
    insist(cudaMemsetAsync(scratch, 1, PAGE, NULL));
    insist(cudaStreamSynchronize(NULL));
}

static bool gpu_allocate(char **pointer, size_t bytes)
{
    cudaError_t error = cudaMalloc((void **)pointer, bytes);

    return error == cudaSuccess ||
           refuse("cannot allocate %zu bytes on the GPU: %s; give smaller --sizes", bytes,
                  cudaGetErrorString(error));
}

static void gpu_copy(void *to, const void *from, size_t bytes)
{
    insist(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    /* A copy from pageable memory may return before its last bytes have landed. */
    insist(cudaStreamSynchronize(NULL));
}

static void gpu_copy_rows(char *to, size_t to_pitch, const char *from, size_t from_pitch,
                          size_t row, size_t rows)
{
    insist(cudaMemcpy2D(to, to_pitch, from, from_pitch, row, rows, cudaMemcpyDefault));
    insist(cudaStreamSynchronize(NULL));
}
#else
bool gpu_select(int local_rank)
{
    (void)local_rank;
    return refuse("--memory device needs a GPU and a build configured --with-cuda");
}

const char *gpu_name(void)
{
    abort();
}

void gpu_step(void)
{
    abort();
}

#define gpu_allocate(pointer, bytes) false
#define gpu_copy(to, from, bytes) (void)(to), (void)(from), abort()
#define gpu_copy_rows(...) abort()
#endif

static bool host_allocate(const struct bench_buffer *buffer, char **pointer, size_t bytes)
{
    bytes = max_size(bytes, 1);
    if (buffer->from_mpi)
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, pointer);
    else
        *pointer = malloc(bytes);
    if (!*pointer)
        return refuse("cannot allocate %zu bytes; give smaller --sizes", bytes);
    memset(*pointer, 1, bytes); /* with zeros, the compiler would call calloc and touch nothing */
    return true;
}

bool buffer_allocate(struct bench_buffer *buffer, size_t bytes, bool on_device)
{
    size_t span = buffer->row > 0 ? bytes / buffer->row * buffer->pitch : bytes;

    buffer->on_device = on_device;
    if (!host_allocate(buffer, &buffer->host_copy, bytes))
        return false;
    buffer->data = buffer->host_copy;
    if (on_device)
        return gpu_allocate(&buffer->data, round_up(max_size(span, 1), PAGE));
    return buffer->row == 0 || host_allocate(buffer, &buffer->data, span);
}

struct bench_buffer buffer_at_offset(const struct bench_buffer *buffer, size_t offset)
{
    char *start = buffer->data + (offset - (uintptr_t)buffer->data) % PAGE;

    return (struct bench_buffer){.data = start, .host_copy = start};
}

static void copy_rows(const struct bench_buffer *buffer, char *to, size_t to_pitch,
                      const char *from, size_t from_pitch, size_t bytes)
{
    size_t rows = bytes / buffer->row;

    if (buffer->on_device)
        gpu_copy_rows(to, to_pitch, from, from_pitch, buffer->row, rows);
    for (size_t row = 0; !buffer->on_device && row < rows; row++)
        memcpy(to + row * to_pitch, from + row * from_pitch, buffer->row);
}

void buffer_upload(const struct bench_buffer *buffer, size_t offset, size_t bytes)
{
    if (buffer->row > 0 && bytes > 0)
        copy_rows(buffer, buffer->data + offset / buffer->row * buffer->pitch, buffer->pitch,
                  buffer->host_copy + offset, buffer->row, bytes);
    else if (buffer->on_device && bytes > 0)
        gpu_copy(buffer->data + offset, buffer->host_copy + offset, bytes);
}

void buffer_download(const struct bench_buffer *buffer, size_t bytes)
{
    if (buffer->row > 0 && bytes > 0)
        copy_rows(buffer, buffer->host_copy, buffer->row, buffer->data, buffer->pitch, bytes);
    else if (buffer->on_device && bytes > 0)
        gpu_copy(buffer->host_copy, buffer->data, bytes);
}
