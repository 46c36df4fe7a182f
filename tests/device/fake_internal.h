/* What the parts of the test-only device share. */
#ifndef TUTTI_TESTS_FAKE_INTERNAL_H
#define TUTTI_TESTS_FAKE_INTERNAL_H

#include "device/device.h"
#include "fake.h"

#include <pthread.h>

enum { MAX_DEVICES = 16 };

/* An allocation, or a mapping of another process's. */
struct region {
    struct region *next; /* by address */
    char *start;
    size_t bytes;
    uint64_t id;
    enum test_memory_kind kind;
    int device;
    int owner;        /* a process ID */
    uint64_t offset;  /* in the owner's file; never used twice */
    uint64_t address; /* of an import, in its owner */
    int mapped_for;   /* the device whose context holds it */
    int imports;      /* 0 for this process's own */
    int jobs;         /* unfinished ones that use it */
};

/* One lock guards all regions and queues. */
void fake_lock(void);
void fake_unlock(void);
void fake_await(pthread_cond_t *condition);

void *fake_allocate_zeroed(size_t bytes);

__attribute__((noreturn, format(printf, 1, 2))) void fake_abort(const char *format, ...);
bool fake_has_fault(enum fake_fault fault);

/* Makes a context, or fails if there is no such device. */
tutti_status fake_enter(int device);
bool fake_peer_enabled(int device, int other);

/* The rest need the lock. */

/* NULL for host memory. Aborts unless the range is host memory or lies in one live region. */
struct region *fake_region(const void *pointer, size_t bytes);

/* Where the data of a pointer into `region` really is. NULL stands for host memory. */
char *fake_view(const struct region *region, const void *pointer);

bool fake_is_pinned(const void *pointer, size_t bytes);

/* Real kernels reach all pinned memory. These reach one flag, so that a test can see whether a job
 * comes before the stores. */
bool fake_is_first_store(const void *pointer);
bool fake_launches_block(void);

/* These two give the lock up while they wait. The first waits for all jobs so far, and the second
 * for what would hold up a job that is queued now on a blocking stream. */
void fake_drain(void);
void fake_await_connection(void);

/* Likewise, for the jobs so far on the legacy stream of this thread's GPU. */
void fake_await_default_stream(void);

#endif
