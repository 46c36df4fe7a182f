/* One operation's flags in pinned memory, through which its GPU queue and the engine report their
 * progress to each other. They are kept for reuse until the process exits. */
#ifndef TUTTI_DEVICE_OPERATION_FLAGS_H
#define TUTTI_DEVICE_OPERATION_FLAGS_H

#include "base/basics.h"
#include "device/device_stream.h"

#include <stdalign.h>

/* A flag is set when it has reached `value`, which rises with each use. So a wait that is still
 * queued for an earlier use stays satisfied. */
struct operation_flags {
    alignas(CACHE_LINE) device_flag ready; /* by the queue: the input is there */
    device_flag done;                /* by the engine: the output is there, or never will be */
    device_flag unpacking, finished; /* by the queue */
    device_flag veto;                /* not 0: nothing may be unpacked */
    uint32_t value;
    struct operation_flags *next;
};

/* Returns NULL and sets the last error if no memory can be pinned. */
struct operation_flags *operation_flags_take(int device);

/* Accepts NULL. No store to the flags may still be queued. */
void operation_flags_give(struct operation_flags *flags);

#endif
