/* What tests may ask of the test-only device, beyond the device interface.
 *
 * Its memory faults when host code touches it, a freed address comes back with a new ID, its queues
 * run late, and it aborts on any misuse of the interface. As in CUDA, freeing, unpinning and
 * closing a mapping wait for all of the process's streams; a legacy default stream and blocking
 * streams wait for one another; copies and fills on it return early; and streams share eight
 * hardware queues.
 */
#ifndef TUTTI_TESTS_FAKE_H
#define TUTTI_TESTS_FAKE_H

#include "test_memory.h"

enum fake_fault {
    FAKE_FAIL_ALLOCATE = 1, /* device_allocate() */
    FAKE_FAIL_EXPORT = 2,
    FAKE_FAIL_IMPORT = 4,
    FAKE_FAIL_PIN = 8,
    FAKE_FAIL_JOBS = 16,
    FAKE_NO_PEER_ACCESS = 32,
    FAKE_FAIL_EVENTS = 64,        /* device_event_create() */
    FAKE_CRASH_ON_DESTROYED = 128 /* any use of a destroyed stream aborts, as it may in CUDA */
};

enum fake_stream_action {
    FAKE_QUERY,
    FAKE_SYNCHRONIZE,
    FAKE_DESTROY,
    FAKE_BEGIN_CAPTURE,
    FAKE_END_CAPTURE
};

#pragma GCC visibility push(default)

/* Sets the faults of this process, which start as the number in FAKE_DEVICE_FAULTS. */
void tutti_fake_set_faults(unsigned faults);

/* The application's side, for memory_fake.c. */
int tutti_fake_device_count(void);
int tutti_fake_refuse_jobs(int spared, int refused);
void tutti_fake_select(int device);
int tutti_fake_current(void);
bool tutti_fake_has_context(int device);
void *tutti_fake_allocate(int device, enum test_memory_kind kind, size_t bytes);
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
void *tutti_fake_import(int device, const struct test_memory_handle *handle);
void tutti_fake_close(int device, void *pointer);
void *tutti_fake_stream_create(int device, bool blocking);
bool tutti_fake_stream_do(void *stream, enum fake_stream_action action);
void tutti_fake_launch(void *stream, struct test_words words, bool fills, double delay);
void tutti_fake_launch_fault(void *stream, double delay);
void tutti_fake_queue_copy(void *stream, void *to, const void *from, size_t bytes);
size_t tutti_fake_take_mismatches(void);
const char *tutti_fake_take_range(void);
void tutti_fake_synchronize(void);

#pragma GCC visibility pop

#endif
