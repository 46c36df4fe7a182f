/* The benchmark's buffers, on the host or on a GPU. A failure leaves its message in `problem`. */
#ifndef TUTTI_BENCH_BUFFER_H
#define TUTTI_BENCH_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

enum { PAGE = 4096 };

struct bench_buffer {
    char *data;        /* what calls are given */
    char *host_copy;   /* what the host writes and reads; `data` itself for a run on the host */
    size_t row, pitch; /* set by the caller if `data` has gaps, which the host copy never has */
    bool on_device;
    bool from_mpi; /* set by the caller to take host memory from MPI_Alloc_mem, and not malloc */
};

/* Makes GPU `local_rank`, modulo their number, the current one. */
bool gpu_select(int local_rank);

/* The current GPU's model. */
const char *gpu_name(void);

/* Runs a small operation on the GPU and waits for it, as a program does between calls. */
void gpu_step(void);

/* Buffers last until the process exits, since peers may keep them mapped. */
bool buffer_allocate(struct bench_buffer *buffer, size_t bytes, bool on_device);

/* Returns the part of a host buffer without gaps that starts `offset` bytes into a page. The buffer
 * needs a spare page for that. */
struct bench_buffer buffer_at_offset(const struct bench_buffer *buffer, size_t offset);

/* Copy from the host copy and to it, and return when the copy is done. */
void buffer_upload(const struct bench_buffer *buffer, size_t offset, size_t bytes);
void buffer_download(const struct bench_buffer *buffer, size_t bytes);

#endif
