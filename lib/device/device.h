/* The interface to GPUs. It is implemented by cuda/, by the stubs of a build without CUDA, and by
 * the tests' fake device.
 *
 * A device is a CUDA context. A GPU's primary context has the GPU's own number. Any other, such as
 * one that the program made or one that follows cudaDeviceReset(), has a number from
 * DEVICE_MAX_GPUS up. No number is used twice, so nothing of a destroyed context is used again.
 *
 * Every function is thread-safe, leaves the thread's current context as it was, and sets the last
 * error when it fails. */
#ifndef TUTTI_DEVICE_DEVICE_H
#define TUTTI_DEVICE_DEVICE_H

#include "tutti.h"

#include <stdint.h>
#include <stdio.h>

enum { DEVICE_MAX_GPUS = 64, DEVICE_LIMIT = 4096 };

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

/* Finds what a pointer points into. It is fast, makes no context, and accepts any address. */
void device_classify(const void *pointer, struct memory *memory);

/* Fails clearly if there is no such GPU, no driver, or no CUDA in this build. */
tutti_status device_identify(int gpu, struct device_uuid *uuid);

/* The number of the device's GPU, for messages. */
int device_gpu(int device);

/* The GPU of this thread's current context, or -1. It makes no context. */
int device_current_gpu(void);

/* False once its context has been destroyed. It makes no context. */
bool device_is_alive(int device);

struct device_facts {
    struct device_uuid uuid;
    int multiprocessors;
    int visible_gpus;
    bool has_mps;
};

/* Makes the context if need be, and loads the kernel. Nothing is then left for the driver to load
 * at a launch, where it could wait for a blocked stream. */
tutti_status device_prepare(int device, struct device_facts *facts);

/* Fails once a fault has ended the device's work. It may wait for another thread's CUDA call. */
tutti_status device_check(int device);

/* Prints the lines about GPUs for tutti-info. */
void device_print(FILE *out);

/* Allocates exportable memory. device_free() may wait for the device. */
tutti_status device_allocate(int device, size_t bytes, void **pointer);
void device_free(int device, void *pointer);

/* Gives the device's free memory and its total memory. */
tutti_status device_count_bytes(int device, size_t *free_bytes, size_t *total);

/* Waits for every stream of this process on the device. */
tutti_status device_synchronize(int device);

/* Pins host memory, which every device then reaches by its host address, for as long as this device
 * lives. device_unpin() may wait for the device. */
bool device_pin(int device, void *host, size_t bytes);
void device_unpin(int device, void *host);

/* Exports the allocation that holds `pointer`, and gives its start. */
tutti_status device_export(int device, const void *pointer, struct device_handle *handle,
                           void **start);

/* Maps another process's allocation for kernels on `device`, even from a GPU that this process
 * cannot see. It fails where there is no peer access. device_close() may wait for the device. */
tutti_status device_import(int device, const struct device_handle *handle, void **start);
void device_close(int device, void *start);

/* Lets kernels on `device` use this process's own pointers into `other`. */
tutti_status device_enable_peer(int device, int other);

#endif
