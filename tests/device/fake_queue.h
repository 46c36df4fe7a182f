/* The test-only device: its queues, which serve as the application's streams too, and their jobs.
 */
#ifndef TUTTI_TESTS_FAKE_QUEUE_H
#define TUTTI_TESTS_FAKE_QUEUE_H

#include "device/device_stream.h"
#include "fake_internal.h"

enum { PIECES = 3 };

struct operand {
    struct region *region; /* NULL for host memory */
    const char *pointer;
    size_t bytes;
    bool written;
};

/* A queue has passed a mark once it has no job left up to that serial number. */
struct mark {
    const struct device_queue *queue; /* NULL: passed from the start */
    uint64_t serial;
};

struct job {
    struct job *next;
    uint64_t serial; /* rises over all queues */

    /* It runs only after all of these. */
    unsigned idle_polls;
    double delay, end_of_delay; /* which starts when the job's turn has come */
    struct mark after;
    struct device_signal signal; /* if it waits; otherwise that is the job's end */

    void (*run)(const struct job *job, size_t piece); /* may be NULL */
    unsigned pieces_done;                             /* a bit for each */
    const device_flag *veto;
    bool (*advance)(const struct job *job, unsigned *seed); /* instead of `run`; true at its end */
    bool (*is_parked)(const struct job *job); /* NULL, or whether it only waits for the host */
    bool faults;                              /* it ends all jobs of its GPU, for good */
    void *state;                              /* freed with the job */

    struct reducer reducer;
    int divisor, inputs;
    const struct type *type;
    const void *items;
    size_t offset;
    uint32_t first, step;
    size_t operand_count;
    struct operand operands[];
};

enum stream_kind { NON_BLOCKING, BLOCKING, LEGACY };

/* It is never freed, and its address comes back with a new ID. */
struct device_queue {
    struct device_queue *next;
    struct job *jobs, *last_job;
    uint64_t id;
    int device;
    enum stream_kind kind;
    unsigned seed;
    const device_flag *veto;
    struct device_queue *borrowed; /* the stream that its jobs go on, or NULL */
    bool failed, destroyed, of_application;
    bool capturing, capture_spoiled;
};

static inline size_t piece_start(size_t total, size_t piece)
{
    return total * piece / PIECES;
}

static inline size_t piece_size(size_t total, size_t piece)
{
    return piece_start(total, piece + 1) - piece_start(total, piece);
}

/* Takes the lock, which job_submit() gives back. */
struct job *job_begin(void (*run)(const struct job *, size_t), size_t most_operands);
const struct region *job_add_operand(struct job *job, const void *pointer, size_t bytes,
                                     bool written);
void job_add_kernel_operand(const struct device_queue *queue, struct job *job, const void *pointer,
                            size_t bytes, bool written);
struct mark job_submit(struct device_queue *queue, struct job *job);

/* The rest need the lock. */

char *operand_data(const struct operand *operand);

/* Whether it is device memory that kernels on `device` may use. */
bool job_reaches(int device, const void *pointer);

struct device_queue *queue_add(int device);
bool queue_is_live(const struct device_queue *queue);
bool mark_is_passed(struct mark mark);

/* Waits for the queue's jobs so far. It gives the lock up meanwhile. */
void queue_drain(struct device_queue *queue);

/* From now on, jobs run without being polled. */
void queues_run_freely(void);

#endif
