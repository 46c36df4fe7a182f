/* The interface to GPUs. It is implemented by cuda/, by the stubs of a build without CUDA, and by
 * the tests' fake device.
 *
 * Every function is thread-safe, leaves the thread's current CUDA context as it was, and sets the
 * last error when it fails. A queue is used by one thread at a time. */
#ifndef TUTTI_DEVICE_DEVICE_H
#define TUTTI_DEVICE_DEVICE_H

#include "data/reduce.h"
#include "device/device_unpack.h"

#include <stdio.h>

enum { DEVICE_MAX_GPUS = 64 };
enum { DEVICE_MAX_RANKS = 64 }; /* operands of one reduction */

/* No page of a GPU shares an aligned piece of this size with host memory. */
enum { DEVICE_PAGE_BYTES = 2 << 20 };

struct address_range {
    uintptr_t start, end;
};

static inline struct address_range device_page_of(const void *pointer)
{
    uintptr_t start = (uintptr_t)pointer & -(uintptr_t)DEVICE_PAGE_BYTES;

    return (struct address_range){start, start + DEVICE_PAGE_BYTES};
}

/* What a pointer points into. Pinned host memory is host memory. */
struct memory {
    struct address_range range; /* its allocation, or on the host, addresses around it */
    bool on_device;  /* device, pool, VMM or managed memory; if false, the rest is not set */
    bool managed;    /* the host and every GPU can use it */
    bool exportable; /* other processes may be able to map it */
    int device;
    uint64_t id; /* of the allocation; never used twice in a process */
};

struct device_uuid {
    unsigned char bytes[16];
};

struct device_handle {
    unsigned char bytes[64];
};

/* Looks for a driver, once. It makes no context and does not initialize the driver. Afterwards
 * `device_present` tells whether any pointer can be on a device. */
void device_load(void);
extern bool device_present;

/* It is fast, makes no context, and accepts any address. */
void device_classify(const void *pointer, struct memory *memory);

/* Fails clearly if there is no such GPU, no driver, or no CUDA in this build. */
tutti_status device_identify(int device, struct device_uuid *uuid);

/* Whether kernels on `device` may reach memory on `other`, which this process may not even see. */
bool device_reaches(int device, const struct device_uuid *other);

/* Prints the lines about GPUs for tutti-info. */
void device_print(FILE *out);

/* Allocates exportable memory. device_free() may wait for the device. */
tutti_status device_allocate(int device, size_t bytes, void **pointer);
void device_free(int device, void *pointer);

/* Gives the device's free memory and its total memory. */
tutti_status device_count_bytes(int device, size_t *free_bytes, size_t *total);

/* Waits for every stream of this process on the device. */
tutti_status device_synchronize(int device);

/* Makes host memory fast to copy from and to, for all devices. Failure is harmless. */
bool device_pin(int device, void *host, size_t bytes);
void device_unpin(int device, void *host);

/* Exports the allocation that holds `pointer`, and gives its start. */
tutti_status device_export(int device, const void *pointer, struct device_handle *handle,
                           void **start);

/* Maps another process's allocation for kernels on `device`. */
tutti_status device_import(int device, const struct device_handle *handle, void **start);
void device_close(int device, void *start);

/* Lets kernels on `device` use this process's own pointers into `other`. */
tutti_status device_enable_peer(int device, int other);

/* A queue runs its jobs in order, apart from all of the program's streams. The first on a device
 * loads every kernel. */
struct device_queue;
tutti_status device_queue_create(int device, struct device_queue **queue);
void device_queue_destroy(struct device_queue *queue);

/* Each job is queued, and its arrays may be reused at once. A job that fails to start fails the
 * queue's next device_poll(). Pointers may have any alignment. */

/* Copies between host memory, pinned or not, and any kind of device memory, or within either. */
void device_copy(struct device_queue *queue, void *to, const void *from, size_t bytes);

/* Makes many copies in device memory, in as few launches as possible. Consecutive copies with the
 * same source read it once. No destination overlaps a source.
 *
 * `local` says that all destinations are on the queue's GPU and not managed, and that the job need
 * not wait for anything that was queued through device_queue_stream(). It then starts and ends
 * sooner. */
struct device_move {
    void *to;
    const void *from;
    size_t bytes;
};
void device_move(struct device_queue *queue, const struct device_move *moves, size_t count,
                 bool local);

/* Packed bytes in device memory. Layouts that differ have different serial numbers. */
struct device_items {
    void *base;                  /* the address of the items */
    const struct layout *layout; /* in host memory; NULL if they are one run */
    size_t offset;               /* packed bytes that come first */
};

/* As device_move(), from any layout straight to any other. */
struct device_layout_move {
    struct device_items to, from;
    size_t bytes;
};
void device_move_layouts(struct device_queue *queue, const struct device_layout_move *moves,
                         size_t count, bool local);

/* Every output gets the final result of reducing the inputs in the tree order T(0, operands), with
 * the same bits as on the host. Elements are packed. An output may be exactly one of the inputs. */
struct device_reduction {
    int basic, op, divisor;
    int operands, results; /* each from 1 to DEVICE_MAX_RANKS */
    const void *const *inputs;
    void *const *outputs;
    size_t count;
    bool local; /* as for device_move() */
};
bool device_can_reduce(int basic, int op);

/* Runs reductions of one type, in as few launches as possible. One may overwrite the inputs of
 * those before it, and touches no other's outputs. */
void device_reduce(struct device_queue *queue, const struct device_reduction *jobs, size_t count);

/* As type_pack() and type_unpack(), with `items` in device memory and `packed` in any memory. */
void device_pack(struct device_queue *queue, const struct type *type, const void *items,
                 size_t offset, size_t bytes, void *packed);
void device_unpack(struct device_queue *queue, const struct type *type, void *items, size_t offset,
                   size_t bytes, const void *packed);

/* Whether device_pack() and device_unpack() need no kernel for that range, if `packed` is pinned
 * and there is no veto. */
bool device_copies_as_rows(const struct layout *layout, size_t offset, size_t bytes);

/* Returns the address by which the queue's kernels reach pinned memory, or NULL if they cannot. */
void *device_pinned_address(struct device_queue *queue, const void *host, size_t bytes);

/* Replaces each layout by the copy that pieces name. The copies serve the queue's unpack kernels
 * until it gets any other job with a layout. */
enum { DEVICE_MAX_LAYOUTS = 64 };
void device_place_layouts(struct device_queue *queue, const struct layout **layouts, size_t count);

/* The unpack kernel of device_unpack.h. The job ends once all of its blocks have signed off. */
struct device_unpacking {
    struct unpack_board *board;      /* as kernels address it */
    unsigned blocks;                 /* from 1 to device_unpack_blocks(), which all run at once */
    bool delays_blocks, shares_flag; /* see base/planted.h */
};
unsigned device_unpack_blocks(const struct device_queue *queue);
void device_unpack_arrivals(struct device_queue *queue, const struct device_unpacking *job);

/* Whether all jobs are done and their results visible to every stream of every process. After a
 * reduction or a move it costs one load of a flag. A failure is returned only once no job can
 * write any more. */
tutti_status device_poll(struct device_queue *queue, bool *idle);

#endif
