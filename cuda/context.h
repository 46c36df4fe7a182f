/* The CUDA context behind each device number. */
#ifndef TUTTI_CUDA_CONTEXT_H
#define TUTTI_CUDA_CONTEXT_H

#include "driver.h"

/* The number of any context past the limit. It cannot be entered. */
enum { NO_CONTEXT = DEVICE_LIMIT - 1 };

/* Returns the number of a context that exists. */
int context_number(CUcontext context);

/* Returns the number of a GPU's primary context, which need not exist yet. */
int context_primary(int gpu);

/* What context_leave() restores. */
struct context_scope {
    int device;
    bool pushed;
    CUstreamCaptureMode capture_mode;
};

/* Makes the context current, and keeps Tutti's calls from invalidating a graph that the program is
 * capturing. After a failure there is nothing to leave. */
tutti_status context_enter(int device, struct context_scope *scope);

/* Returns the status of `result`, as driver_status() does. */
tutti_status context_leave(struct context_scope *scope, CUresult result, const char *action);

/* Evaluates `call`, which gives a CUresult, in a device's context, and yields its status. */
#define IN_CONTEXT(device, action, call)                                                           \
    (__extension__({                                                                               \
        struct context_scope scope;                                                                \
        tutti_status entered = context_enter(device, &scope);                                      \
        entered == TUTTI_OK ? context_leave(&scope, call, action) : entered;                       \
    }))

/* The device must have been entered before. */
CUcontext context_handle(int device);

struct context_kernels {
    CUfunction general, plain;
    bool plain_starts_early; /* it waits for the kernel before it by itself */
};

/* Returns NULL until the device is prepared. */
const struct context_kernels *context_kernels(int device);

#endif
