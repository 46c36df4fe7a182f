/* A latch is one operation's flags in pinned memory, through which its queue and the engine tell
 * each other how far they are. Latches are kept for reuse until the process exits. */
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

/* NULL, with the error worded, if no memory can be pinned. */
struct operation_flags *operation_flags_take(int device);

/* Takes NULL too. No store to it may be queued any more. */
void operation_flags_give(struct operation_flags *latch);

#endif
