/* What the parts of the test-only device share. */
#ifndef TUTTI_TESTS_FAKE_INTERNAL_H
#define TUTTI_TESTS_FAKE_INTERNAL_H

#include "device/device_stream.h"
#include "fake.h"

#include <pthread.h>

enum { MAX_GPUS = 8, MAX_CONTEXTS = 256, EVERY_DEVICE = -1 };

/* An allocation, or a mapping of another process's. */
struct region {
    struct region *next; /* by address */
    char *start;
    size_t bytes;
    uint64_t id;
    enum test_memory_kind kind;
    int device;       /* the context that holds it */
    int gpu;          /* where its data lies */
    int owner;        /* a process ID */
    uint64_t offset;  /* in the owner's file; never used twice */
    uint64_t address; /* of an import, in its owner */
    int imports;      /* 0 for this process's own */
};

/* Addresses that a kernel may use. This holds until `fake_unmappings` changes. */
struct reach {
    uintptr_t start, bytes;
    uintptr_t distance;      /* to the data */
    const atomic_int *alive; /* 0 once the owner has freed it; NULL for host memory */
    bool is_corrupt;
};

extern atomic_uint fake_unmappings;

/* Set on a thread that releases a graph's objects. */
extern _Thread_local bool fake_forbids_calls;

/* One lock guards all regions, streams and graphs. */
void fake_lock(void);
void fake_unlock(void);
void fake_await(pthread_cond_t *condition);
void fake_await_briefly(pthread_cond_t *condition, long nanoseconds);

void *fake_allocate_zeroed(size_t bytes);
void fake_start_thread(void *(*run)(void *), void *argument);

__attribute__((noreturn, format(printf, 1, 2))) void fake_abort(const char *format, ...);
bool fake_has_fault(enum fake_fault fault);
extern atomic_int fake_peer_requests;

/* Waits while another thread is in fake_drain(). */
void fake_await_driver(void);

/* Starts a call of the device interface: it waits likewise, and makes the context. It fails if
 * there is no such GPU, or if the context is destroyed or has faulted. */
tutti_status fake_enter(int device);

/* This thread's current context, or else GPU 0's primary one. */
int fake_current_device(void);

bool fake_is_prepared(int device);

/* As fake_enter(), for what CUDA refuses after tutti_fake_exhaust(). */
tutti_status fake_need_room(int device, const char *action);
bool fake_peer_enabled(int device, int other);
bool fake_has_faulted(int device);
void fake_set_faulted(int device);

/* The rest need the lock. */

/* NULL for host memory. Aborts unless the range is host memory or lies in one live region. */
struct region *fake_region(const void *pointer, size_t bytes);

/* Whether the planted fault spoils what `device` reads from the region, which may be NULL. */
bool fake_is_corrupt(int device, const struct region *region);

/* Aborts unless a kernel on `device` may use the bytes. */
struct reach fake_reach(int device, const void *pointer, size_t bytes);

/* The pinned range that holds the bytes. Aborts if there is none. */
struct address_range fake_pinned_range(const void *pointer, size_t bytes);

/* These two destroy what was made in a context. */
void fake_drop_regions(int device);
void fake_drop_streams(int device);

/* These give the lock up while they wait. The first two wait for all jobs so far, and the first
 * holds up other threads' calls meanwhile. The third waits for the jobs so far on this thread's
 * legacy stream, and the last also for a hardware queue. */
void fake_drain(int device);
void fake_await_jobs(int device);
void fake_await_default_stream(void);
void fake_await_connection(void);

#endif
