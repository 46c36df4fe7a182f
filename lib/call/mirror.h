/* A copy of a call in which host memory stands for every side that is on a GPU. It serves the calls
 * that no kernel can run, such as those with a user's op or with a peer on host buffers. */
#ifndef TUTTI_CALL_MIRROR_H
#define TUTTI_CALL_MIRROR_H

#include "call/command_queue.h"

struct mirror {
    struct call call;
    struct reducer reducer;
    struct command_queue *queue;
    struct gpu_copy *loads, *stores;
    int load_count, store_count;
    struct scratch *memory, *input, *output;
};

/* Returns NULL and sets the last error if there is no memory. */
struct mirror *mirror_create(const struct call *call);

/* The input is loaded before the call runs, and the output is stored after it. */
tutti_status mirror_load(struct mirror *mirror, bool *done);
tutti_status mirror_store(struct mirror *mirror, bool *done);

/* Its copies must be done, or their queue must have drained. Accepts NULL. */
void mirror_free(struct mirror *mirror);

#endif
