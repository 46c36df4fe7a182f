/* Buffers that a rank exposes to the others of its node. A reader uses one in place if it lies in
 * shared pages (zero copy), and otherwise gets it with process_vm_readv (single copy). */
#ifndef TUTTI_SHM_EXPOSED_H
#define TUTTI_SHM_EXPOSED_H

#include "shm/node_rank.h"

/* This bit is set in an exposed address whose buffer lies in shared pages. */
#define IN_SHARED_PAGES ((uint64_t)1 << 63)

/* Returns whether peers can map the range, so that its address may carry IN_SHARED_PAGES. */
bool exposed_is_shared(const struct node_rank *own, const void *start, size_t bytes);

/* Returns where this process can read a range that `node_rank` has exposed, or NULL if it cannot
 * map it. Once it has succeeded for a range it always does. Any thread may call it. */
const char *exposed_map(const struct node_rank *own, int node_rank, uint64_t address, size_t bytes);

/* Copies such a range with a system call. Returns false if the settings or the system refuse. */
bool exposed_get(const struct node_rank *own, int node_rank, void *to, uint64_t address,
                 size_t bytes);

/* Unmaps the shared pages of all peers, and frees the lists of them. */
void exposed_unmap_all(struct node_rank *own);

#endif
