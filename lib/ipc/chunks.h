/* The memory of windows: chunks that a rank allocates, and that its peers map once and keep.
 *
 * Chunks on a GPU serve all of a process's communicators on that device, and stay until it exits.
 * Those on the host lie in the node's shared memory, and go with it. */
#ifndef TUTTI_IPC_CHUNKS_H
#define TUTTI_IPC_CHUNKS_H

#include "device/pools.h"
#include "shm/node_rank.h"

enum chunk_place { ON_GPU, ON_HOST };

/* A chunk of staging buffers starts with this. */
struct staging_header {
    alignas(1024) device_flag taken[256];
    uint64_t pattern[2], echoes[256][2]; /* for the test of peer access */
    struct gpu_staging buffers[];
};

static inline unsigned staging_count(enum chunk_place place)
{
    return place == ON_GPU ? 208 : 32;
}

/* A part of a chunk of this rank's. It is zeroed once memory_is_ready() says so. */
struct own_memory {
    struct chunk *chunk;
    char *start;
    size_t bytes;
    struct command_status *zeroing; /* NULL once that is over */
    uint32_t zeroed_at;
    struct own_memory *next;
};

/* These return NULL if there is no such memory. Any number of callers get the same staging buffers.
 * A window has `preferred` bytes while the first chunk has room to spare, and otherwise `bytes`. */
struct own_memory *chunks_staging(struct node_rank *node_rank, int device, enum chunk_place place);
struct own_memory *chunks_take_window(struct node_rank *node_rank, int device,
                                      enum chunk_place place, size_t bytes, size_t preferred);

/* It makes no CUDA call. No rank's kernel may use the window any more. */
void chunks_give_window(struct own_memory *window);

bool memory_is_ready(struct own_memory *memory);

/* Lists the memory's chunk in the rank's control block. Gives its index there, or -1, and the
 * memory's offset in the chunk. */
int chunks_publish(struct node_rank *node_rank, const struct own_memory *memory, uint32_t *offset);

enum map_result { MAP_PENDING, MAP_DONE, MAP_REFUSED };

/* Maps a chunk that `owner` has listed. With `tests`, it holds staging buffers, and a kernel first
 * shows that it can read and write them: an IOMMU may corrupt accesses that CUDA allows. */
enum map_result chunks_map(struct node_rank *node_rank, int device, int owner, int index,
                           bool tests, char **start);

/* Releases the rank's chunks and mappings on the host. It may wait for every stream. */
void chunks_release(struct node_rank *node_rank);

#endif
