/* A node collective on GPU buffers. */
#ifndef TUTTI_COLL_GPU_GPU_COLL_H
#define TUTTI_COLL_GPU_GPU_COLL_H

#include "call/mirror.h"
#include "coll/gpu/kernel_call.h"
#include "coll/node_coll.h"
#include "ipc/gpu_maps.h"

/* Takes over a collective that has a queue, unless all of its data is on the host. */
bool gpu_coll_start(struct node_coll *coll);

/* Returns false while some kernel may still write to this rank's buffers. The queue has drained. */
bool gpu_coll_abandon(struct node_coll *coll);

void gpu_coll_release(struct node_coll *coll);

/* ---- Shared with mapped.c ---- */

enum { MAPPED_INPUT, MAPPED_OUTPUT, MAPPED_SIDES };

/* What a rank's rendezvous request says. */
struct gpu_request {
    bool is_mappable;
    uint64_t addresses[MAPPED_SIDES];        /* in its own address space; 0 for an empty side */
    struct gpu_export exports[MAPPED_SIDES]; /* not set within one process */
};

struct gpu_coll {
    struct kernel_call kernel;
    enum message_kind kind; /* of its request */
    bool is_mappable;
    char *result; /* bounce buffers that stand for an output on the host */
    struct mirror *mirror;
    struct node_coll on_host; /* the mirror's collective */
    bool runs_on_host;
    struct gpu_import **imports; /* two for each rank, or NULL */
    struct scratch *memory, *import_memory;
};

/* Fills in whether and where peers may address this rank's buffers. */
void mapped_describe(const struct node_coll *coll, struct gpu_request *request);

/* Starts the mapped path. The channel's messages are all ranks' requests, and all are mappable. */
node_coll_phase mapped_start;

/* Runs the kernel through the windows. The collective ends after `coll->rounds` rounds. */
node_coll_phase gpu_coll_use_windows;

#endif
