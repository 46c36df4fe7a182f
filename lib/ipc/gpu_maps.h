/* Tracks the GPU allocations that a node rank exports through CUDA IPC, and its mappings of those
 * of its peers.
 *
 * Both are keyed by the allocation's ID, since CUDA reuses freed addresses. An owner rechecks its
 * exports whenever it adds one, and periodically. Importers close the mappings of freed allocations
 * the next time they take part in a GPU call, and until then the memory stays allocated. */
#ifndef TUTTI_IPC_GPU_MAPS_H
#define TUTTI_IPC_GPU_MAPS_H

#include "device/device.h"
#include "shm/node_rank.h"

/* Describes an exported allocation to peers, in a rendezvous request. */
struct gpu_export {
    uint64_t id;
    uint64_t start; /* in the owner's address space */
    int index;      /* in the export table of the owner's control block */
    struct device_handle handle;
};

struct gpu_import;

/* Returns false if the allocation that holds `pointer` cannot be exported. */
bool gpu_maps_export(struct node_rank *node_rank, int device, uint64_t id, const void *pointer,
                     struct gpu_export *exported);

/* Maps the allocation for `device`, and keeps it mapped until gpu_maps_unuse(). Returns NULL on
 * failure. */
struct gpu_import *gpu_maps_use(struct node_rank *node_rank, int owner,
                                const struct gpu_export *exported, int device, char **start);
void gpu_maps_unuse(struct gpu_import *import);

/* Closes the mappings of allocations that their owners have withdrawn. */
void gpu_maps_sweep(struct node_rank *node_rank);

void gpu_maps_release(struct node_rank *node_rank);

/* Removes an allocation from the export tables, and returns whether a peer may have mapped it.
 * Before the process frees allocations, it withdraws each, calls gpu_maps_ask_peers(), and waits
 * until gpu_maps_peers_have_closed(). */
bool gpu_maps_withdraw(const void *start);

/* Withdraws every exported allocation that the program has freed. */
bool gpu_maps_withdraw_freed(void);
void gpu_maps_ask_peers(void);
bool gpu_maps_peers_have_closed(void);

/* Closes the mappings that peers have asked to have closed, if no stream of this process is
 * blocked. */
void gpu_maps_answer_peers(void);

#endif
