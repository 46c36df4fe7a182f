/* What keeps the buffers of an operation from being reused in flight. */
#ifndef TUTTI_ALLOC_HOLDS_H
#define TUTTI_ALLOC_HOLDS_H

#include "call/request.h"

/* Blocks of the allocator. Zeroed, it is empty. */
struct holds {
    size_t count;
    bool freezes; /* holds whatever is freed */
    struct block *few[4];
    struct scratch *many; /* replaces `few` */
};

/* Holds every block that the call reads or writes. */
tutti_status holds_take(struct holds *holds, const struct call *call, int ranks);

/* For a request that cannot be checked until its communicator is made. */
void holds_take_unchecked(struct holds *holds);

void holds_drop(struct holds *holds);

/* Tells the program's hook that `stream` uses the call's GPU buffers. */
void holds_announce(const struct call *call, int ranks, tutti_stream stream);

#endif
