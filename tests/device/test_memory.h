/* What a test does with GPU memory, as an application would. It has two implementations:
 * libmemory_fake.la, for a library built on the test-only device, and libmemory_cuda.la.
 *
 * Every function is thread-safe. One that fails prints the cause and aborts.
 */
#ifndef TUTTI_TESTS_TEST_MEMORY_H
#define TUTTI_TESTS_TEST_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum test_memory_kind {
    TEST_MEMORY_DEVICE,  /* cudaMalloc: the one kind that other processes can map */
    TEST_MEMORY_POOL,    /* cudaMallocAsync */
    TEST_MEMORY_VMM,     /* two mapped chunks, which meet about the middle of the buffer */
    TEST_MEMORY_MANAGED, /* cudaMallocManaged */
    TEST_MEMORY_KINDS
};

struct test_memory_handle {
    unsigned char bytes[64];
};

/* "fake" or "cuda". */
const char *test_memory_name(void);

/* The number of usable GPUs, or 0. It makes no context. The test-only device has
 * FAKE_DEVICE_COUNT of them, 2 by default. */
int test_memory_device_count(void);

/* Makes `device` this thread's current one, with a context. */
void test_memory_select(int device);

/* The device of this thread's current context, or -1 if it has none. */
int test_memory_current(void);

/* Whether this process has a context on `device`. It makes none. */
bool test_memory_has_context(int device);

/* cudaDeviceReset(): it destroys the current GPU's primary context, with its memory and streams.
 * There is no new one until test_memory_select(). */
void test_memory_reset(void);

/* Makes a context on the current GPU that is not the primary one. It is this thread's current one
 * until test_memory_select(). */
void test_memory_own_context(void);

/* Whether this process is a client of MPS. */
bool test_memory_has_mps(void);

/* On the current device, or else on device 0, which becomes current. The contents are undefined,
 * and the address is a multiple of 256. A free follows the default stream, and takes NULL. */
void *test_memory_allocate(enum test_memory_kind kind, size_t bytes);
void test_memory_free(void *pointer);

/* Takes all free memory of the current GPU, until it is released. On the test-only device, other
 * processes keep theirs. */
void *test_memory_exhaust(void);
void test_memory_release(void *taken);

/* Both follow the default stream, and are complete on return. */
void test_memory_upload(void *to, const void *host, size_t bytes);
void test_memory_download(void *host, const void *from, size_t bytes);

/* cudaMemcpy() to device memory, and cudaMemset(). They go on the legacy default stream, and return
 * before the data has landed. */
void test_memory_copy(void *to, const void *from, size_t bytes);
void test_memory_set(void *to, int byte, size_t bytes);

/* cudaHostRegister() and cudaHostUnregister(). The GPU then copies the pages that were there when
 * they were pinned. The test-only device has no pages, and ignores both. */
void test_memory_pin(void *host, size_t bytes);
void test_memory_unpin(void *host);

/* Bytes of device memory in use, of which only differences mean anything. With CUDA it counts all
 * processes on the current device. With the test-only device it counts what this process has
 * allocated or still has mapped from others. */
size_t test_memory_used(void);

/* Bytes of pinned host memory in this process, of which only differences mean anything. CUDA does
 * not tell, so there it is all resident memory but for files. */
size_t test_memory_pinned(void);

/* Shares a whole allocation of kind TEST_MEMORY_DEVICE with another process. */
void test_memory_export(void *pointer, struct test_memory_handle *handle);
void *test_memory_import(const struct test_memory_handle *handle);
void test_memory_close(void *pointer);

/* As cudaFree(): it first waits for all work that this process has queued, on any stream. */
void test_memory_free_waiting(void *pointer);

/* A stream of the current device that does not wait for the default one, which is NULL. Its work
 * goes on after it is destroyed, and its handle may come back. */
void *test_stream_create(void);
void test_stream_destroy(void *stream);

/* One that the default stream waits for, and that waits for it. */
void *test_stream_create_blocking(void);

/* cudaStreamPerThread. */
#define TEST_STREAM_PER_THREAD ((void *)2)

/* Whether all its work is done. */
bool test_stream_query(void *stream);
void test_stream_synchronize(void *stream);

/* Makes the later work of `waiter` follow the work so far on `other`, by an event. This is also how
 * a stream enters a capture, and how it is joined again. */
void test_stream_wait_stream(void *waiter, void *other);

/* 32-bit words in device memory, of which word i is `first + i * step`. */
struct test_words {
    void *data;
    size_t count;
    uint32_t first, step;
};

/* These three queue a kernel, which the first test_stream_create() on the device has loaded. The
 * fill spins for `delay` seconds before it writes. */
void test_stream_fill(void *stream, struct test_words words, double delay);
void test_stream_check(void *stream, struct test_words words);
void test_stream_add(void *stream, void *words, size_t count, uint32_t amount);

/* Queues a kernel that faults after `delay` seconds. That ends all work of this process on the GPU,
 * after which none of these functions may be called. */
void test_stream_fault(void *stream, double delay);

/* Lets the library queue `spared` more jobs, and then refuses `refused` of them. Returns how many
 * were refused since the last call, or -1 with CUDA, which cannot be made to. */
int test_refuse_jobs(int spared, int refused);

/* How often the library has asked for access to a peer's memory, by mapping it or by enabling peer
 * access. It is -1 with CUDA, which does not tell. */
int test_peer_requests(void);

/* Queues a copy within device memory. */
void test_stream_copy(void *stream, void *to, const void *from, size_t bytes);

/* The wrong words that finished checks have found since the last call. It waits for nothing. */
size_t test_stream_take_mismatches(void);

/* Queues a kernel that nothing else uses. Loading it may wait for all of the process's streams. */
void test_stream_launch_unused(void *stream);

/* The name of this thread's last profiler range since the last call. It is empty if there was none
 * or one is still open, and NULL with CUDA, where only a profiler can tell. */
const char *test_take_range(void);

void test_stream_begin_capture(void *stream);

/* Ends the capture, and returns a graph that can be launched, or NULL if something spoiled it. */
void *test_stream_end_graph(void *stream);

/* For a stream that is capturing: memory that lives from here to the free in each launch. The
 * test-only device has none, and gives NULL. */
void *test_graph_allocate(void *stream, size_t bytes);
void test_graph_free(void *stream, void *pointer);
void test_graph_launch(void *graph, void *stream);

/* Its launches so far go on. */
void test_graph_destroy(void *graph);

/* Ends the capture, and destroys its graph. False if something spoiled it. */
bool test_stream_end_capture(void *stream);

#endif
