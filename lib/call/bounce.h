/* Runs a collective on a packed copy of its input in host memory. That lets the output overlap the
 * input, lets a caller have its input back early, scales the input of a scaled sum, and gives a
 * user op a reduce-scatter's whole vector. Both sides are on the host. */
#ifndef TUTTI_CALL_BOUNCE_H
#define TUTTI_CALL_BOUNCE_H

#include "call/call.h"
#include "device/scratch.h"

struct bounce {
    struct call call; /* what runs in the original's place */
    struct reducer reducer;
    struct view result, output; /* empty, unless `result` is finally copied to `output` */
    struct scratch *memory, *data;
    struct view blocks[];
};

/* Reads the input now. A scatter's root gets its own block now too. */
tutti_status bounce_create(const struct call *call, int rank, struct bounce **created);

/* Delivers the result, once `call` has succeeded. */
void bounce_finish(const struct bounce *bounce);

/* Accepts NULL. */
void bounce_free(struct bounce *bounce);

#endif
