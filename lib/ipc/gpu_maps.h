/* The GPU allocations that a seat exports, and its mappings of its peers'.
 *
 * Both go by the allocation's ID, since a freed address comes back. An owner rechecks its exports
 * whenever it adds one, and now and then besides. Importers close what has gone the next time they
 * take part in a GPU call, and until then the memory stays held.
 */
#ifndef TUTTI_IPC_GPU_MAPS_H
#define TUTTI_IPC_GPU_MAPS_H

#include "device/device.h"
#include "shm/node_rank.h"

/* Travels in an offer. */
struct gpu_export {
    uint64_t id;
    uint64_t start; /* in the owner's address space */
    int index;      /* in its desk's table */
    struct device_handle handle;
};

struct gpu_import;

/* False if the allocation that holds `pointer` cannot be exported. */
bool gpu_maps_export(struct node_rank *node_rank, int device, uint64_t id, const void *pointer,
                     struct gpu_export *exported);

/* Maps the allocation for `device`, and keeps it open until gpu_maps_unuse(). NULL on failure. */
struct gpu_import *gpu_maps_use(struct node_rank *node_rank, int owner,
                                const struct gpu_export *exported, int device, char **start);
void gpu_maps_unuse(struct gpu_import *import);

/* Closes the mappings of allocations that have gone. */
void gpu_maps_sweep(struct node_rank *node_rank);

void gpu_maps_release(struct node_rank *node_rank);

/* Before the process frees allocations: it withdraws each, which tells whether a peer may have
 * mapped it; asks its peers; and waits until they have closed. */
bool gpu_maps_withdraw(const void *start);

/* The same for all that the program has freed. */
bool gpu_maps_withdraw_freed(void);
void gpu_maps_ask_peers(void);
bool gpu_maps_peers_have_closed(void);

/* Closes what peers have asked for, if no stream of this process is waiting. */
void gpu_maps_answer_peers(void);

#endif
