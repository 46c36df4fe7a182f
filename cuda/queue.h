/* A queue is a stream of Tutti's own, and a flag through which its kernels report their end. */
#ifndef TUTTI_CUDA_QUEUE_H
#define TUTTI_CUDA_QUEUE_H

#include "device/device_stream.h"
#include "kernels.h"

enum { CACHED_LAYOUTS = 128 };

struct cached_layout {
    uint64_t serial; /* 0 if the slot is empty */
    uint64_t last_launch;
    size_t bytes;
    CUdeviceptr copy;
};

struct layout_cache {
    uint64_t launches; /* rises before a launch looks its layouts up */
    size_t bytes;
    struct cached_layout slots[CACHED_LAYOUTS];
};

enum queue_state {
    QUEUE_IDLE,
    QUEUE_FLAGGED,  /* the last job is a kernel, which will store `sequence` in `done` */
    QUEUE_UNFLAGGED /* only the driver knows when the last job ends */
};

struct device_queue {
    enum queue_state state;
    unsigned sequence;
    atomic_uint *done; /* in pinned memory; written by kernels alone */
    unsigned polls;
    double next_query;

    CUresult failure; /* the first that device_poll() has yet to report; no job starts till then */
    const char *failed_action;

    int device;
    struct context context;
    struct context_scope scope;
    const struct kernels *kernels;
    CUmemoryPool pool;   /* NULL if the GPU has no pools */
    CUstream stream;     /* that jobs go on */
    CUstream own_stream; /* constant */
    bool has_borrowed;
    CUdeviceptr grid;            /* a struct grid_state */
    CUdeviceptr veto;            /* or 0 */
    struct device_stores stores; /* that are yet to be queued, or a count of 0 */
    CUdeviceptr first_store;
    bool launch_ends_call; /* so the next kernel makes any such stores, in place of `done` */
    struct device_queue *next_spare;
    CUdeviceptr staging; /* for packed bytes, or 0 */
    struct layout_cache layouts;
};

/* A job lies between these. If the first returns false, the job is dropped. */
bool queue_begin(struct device_queue *queue);
void queue_end(struct device_queue *queue);

/* Takes the result of a call that queues something other than a kernel. Returns whether the queue
 * is still free of failures. */
bool queue_check(struct device_queue *queue, CUresult result, const char *action);

/* Launches as many of `blocks` as run at once. A kernel's parameters start with `completion`, which
 * this fills in but for `local`, and `list` is its second argument if it has one. */
void queue_launch(struct device_queue *queue, const struct kernel *kernel, size_t blocks,
                  struct completion *completion, void *list);

/* Allocates device memory in stream order, in a job that has begun. Returns 0 after a failure. */
CUdeviceptr queue_allocate(struct device_queue *queue, size_t bytes);

#endif
