/* Keeps the allocator from reusing an operation's buffers while the operation is in progress. */
#ifndef TUTTI_ALLOC_HOLDS_H
#define TUTTI_ALLOC_HOLDS_H

#include "call/request.h"

/* The allocator's blocks that one operation holds. A zeroed struct is empty. */
struct holds {
    size_t count;
    bool pauses_reuse; /* holds whatever is freed */
    struct block *few[4];
    struct scratch *many; /* replaces `few` */
};

/* Holds every block that the call reads or writes. */
tutti_status holds_take(struct holds *holds, const struct call *call);

/* Holds every block that is freed from now on. It is for a request that cannot be checked until its
 * communicator has been created. */
void holds_take_unchecked(struct holds *holds);

void holds_drop(struct holds *holds);

/* Tells the program's hook that `stream` uses the call's GPU buffers. */
void holds_call_stream_hook(const struct call *call, int ranks, tutti_stream stream);

#endif
