/* What tests may ask of the test-only device, beyond the device interface.
 *
 * Its memory faults when host code touches it, a freed address comes back with a new ID, its jobs
 * run late, and it aborts on any misuse of the interface. It runs Tutti's real kernel, with a host
 * thread for each of up to 64 resident blocks. As in CUDA, freeing, unpinning and closing a mapping
 * wait for all of the process's streams, and hold up other threads' calls meanwhile; a legacy
 * default stream and blocking streams wait for one another; copies and fills on it return early;
 * and streams share eight hardware queues.
 *
 * It reads FAKE_DEVICE_COUNT (2 GPUs, at most 8), FAKE_DEVICE_MPS (1), FAKE_DEVICE_MIB (the memory
 * that it reports), FAKE_DEVICE_FAULTS, CUDA_DEVICE_MAX_CONNECTIONS and CUDA_LAUNCH_BLOCKING.
 */
#ifndef TUTTI_TESTS_FAKE_H
#define TUTTI_TESTS_FAKE_H

#include "test_memory.h"

enum fake_fault {
    FAKE_FAIL_EXPORT = 2,
    FAKE_FAIL_JOBS = 16,
    FAKE_NO_PEER_ACCESS = 32,      /* importing and enabling peer access fail between two GPUs */
    FAKE_FAIL_EVENTS = 64,         /* device_event_create() */
    FAKE_CRASH_ON_DESTROYED = 128, /* any use of a destroyed stream aborts, as it may in CUDA */
    /* Reads of another GPU's memory give wrong bytes, and a kernel's writes to it are lost. */
    FAKE_CORRUPT_PEER_ACCESS = 256
};

enum fake_stream_action { FAKE_QUERY, FAKE_SYNCHRONIZE, FAKE_DESTROY };
enum fake_kernel { FAKE_FILL, FAKE_CHECK, FAKE_ADD, FAKE_FAULT };

#pragma GCC visibility push(default)

/* Sets the faults of this process, which start as the number in FAKE_DEVICE_FAULTS. */
void tutti_fake_set_faults(unsigned faults);

/* The application's side, for memory_fake.c. */
int tutti_fake_device_count(void);
int tutti_fake_refuse_jobs(int spared, int refused);
int tutti_fake_peer_requests(void);
bool tutti_fake_has_mps(void);
void tutti_fake_select(int gpu);
int tutti_fake_current(void);
bool tutti_fake_has_context(int gpu);
void tutti_fake_own_context(void);
void tutti_fake_reset(void);
void *tutti_fake_allocate(enum test_memory_kind kind, size_t bytes);
void *tutti_fake_exhaust(void);
void tutti_fake_release(void *taken);
void tutti_fake_free(void *pointer);
void tutti_fake_copy(void *to, const void *from, size_t bytes);
void tutti_fake_copy_early(void *to, const void *from, size_t bytes);
void tutti_fake_set_early(void *to, int byte, size_t bytes);

/* Where host code may touch device memory after all, and back. Other addresses stay as they are. */
void *tutti_fake_host_address(const void *pointer);
void *tutti_fake_device_address(const void *pointer);

size_t tutti_fake_used(void);
size_t tutti_fake_pinned(void);
void tutti_fake_export(void *pointer, struct test_memory_handle *handle);
void *tutti_fake_import(const struct test_memory_handle *handle);
void tutti_fake_close(void *pointer);
void *tutti_fake_stream_create(bool blocking);
bool tutti_fake_stream_do(void *handle, enum fake_stream_action action);
void tutti_fake_wait_stream(void *waiter_handle, void *other_handle);
void tutti_fake_begin_capture(void *handle);
void *tutti_fake_end_capture(void *handle);
void tutti_fake_graph_launch(void *handle, void *stream_handle);
void tutti_fake_graph_destroy(void *graph);
void tutti_fake_launch(void *stream, enum fake_kernel kernel, struct test_words words,
                       double delay);
void tutti_fake_queue_copy(void *stream, void *to, const void *from, size_t bytes);
size_t tutti_fake_take_mismatches(void);
const char *tutti_fake_take_range(void);
void tutti_fake_synchronize(void);

#pragma GCC visibility pop

#endif
