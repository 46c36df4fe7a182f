/* A node's shared memory: one file, with these parts for each of the node's ranks.
 *
 *   control block     its receive FIFO, and what it tells its peers about itself
 *   staging buffers   for large messages; one communicator at a time uses each
 *   slots             one for each of its communicators: flags and small messages
 *   GPU windows       only where they cannot lie on the GPU
 *   edge rings        one for each neighbour in the node that a communicator sends to
 *
 * A rank reserves its own pages before anybody touches them, so they are near it and a full file
 * system is an error rather than a SIGBUS. A process maps the control blocks and staging buffers at
 * once, and the rest as it comes to need it, so that its address space follows use. */
#ifndef TUTTI_SHM_SHM_H
#define TUTTI_SHM_SHM_H

#include "base/basics.h"
#include "shm/shared_pages.h"
#include "tutti.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

enum {
    CELLS = 4, /* messages that a rank can have posted and unread on a communicator */
    CELL_PAYLOAD = 752,
    LINE_PAYLOAD = 48, /* the part of that which shares the flag's cache line */
    STAGING_BUFFERS = 3,
    FIRST_SLOTS = 16, /* in the first slot range; each later range doubles the total */
    SLOT_RANGES = 11,
    SLOT_LIMIT = FIRST_SLOTS << (SLOT_RANGES - 1),
    RING_LIMIT = 128, /* edge rings of one rank */
    HISTORY = 16,
    STAGING_HINTS = 64,
    FAILURE_BYTES = 480,
    GPU_SLOT_WORDS = 12,
    CHUNK_AREA_BYTES = 4096,
    IPC_AREA_BYTES = 2176,
    P2P_AREA_BYTES = 131328,
    SHM_NAME_BYTES = 32
};

/* Written by its owner alone. The release store of `flag` publishes the message. */
struct cell {
    _Atomic uint64_t flag;
    _Atomic uint64_t signature;
    char payload[CELL_PAYLOAD];
};

/* A cell can also be cut into cache lines, each a message of its own. The first is the cell's. */
struct line {
    _Atomic uint64_t flag;
    _Atomic uint64_t signature;
    char payload[LINE_PAYLOAD];
};
_Static_assert(sizeof(struct line) == CACHE_LINE &&
                   offsetof(struct line, signature) == offsetof(struct cell, signature) &&
                   offsetof(struct line, payload) == offsetof(struct cell, payload),
               "a cell must start with a line");
enum { CELL_LINES = sizeof(struct cell) / sizeof(struct line) };

struct slot {
    /* Written by the owner, and read by peers only when they run short of cells or staging buffers.
     */
    alignas(LINE_PAIR) _Atomic uint64_t consumed; /* it has read all rounds up to this one */
    _Atomic uint64_t
        staging_state; /* 2 * its collective's first round, + 1 once it needs no staging buffer */

    /* Bytes that the owner was not allowed to read from a peer; see coll/host/get.c. The release
     * store of `wanted` publishes the other two, and the peer that serves it clears it. */
    _Atomic uint64_t wanted;
    uint64_t wanted_address, wanted_bytes;

    /* Written by the owner, and read only after a long wait. `position` publishes `history`. */
    alignas(LINE_PAIR) _Atomic uint64_t position; /* 2 * its last call's number, + 1 once over */
    _Atomic uint64_t history[HISTORY][2];
    _Atomic uint32_t short_id; /* the start of the communicator's ID */
    atomic_bool closed;        /* the owner has destroyed it, so `history` is final */

    uint64_t creator;                          /* the thread that made the communicator */
    _Atomic uint64_t gpu_area[GPU_SLOT_WORDS]; /* zeroed at first; the GPU paths lay it out */

    /* Set once, by any rank: the status, and above it the rank whose text tells why. */
    alignas(LINE_PAIR) _Atomic uint32_t failure;
    _Atomic uint32_t released; /* how many ranks will never look at this slot again */
    _Atomic uint32_t writing;  /* the owner's kernel may write to peers' buffers */
    atomic_bool revoked;       /* what the owner has posted or exposed may have been overwritten */
    _Atomic uint64_t spared;   /* with the text: calls up to this one may still finish */
    _Atomic uint64_t warned;   /* in the first rank's slot: the last stall that the node reported */
    char failure_text[FAILURE_BYTES];

    alignas(LINE_PAIR) struct cell cells[CELLS];
};

struct control_block {
    alignas(LINE_PAIR) _Atomic uint32_t last_slot; /* where the owner's last call is, + 1 */
    _Atomic double last_seen;                      /* when it last looked at a waiting operation */
    _Atomic double last_loss; /* when it last found a communicator failed by a lost rank */
    atomic_bool left;         /* it has closed the file in good order */

    /* Any rank may store one of the owner's slots here, + 1: a communicator for which it has got a
     * staging buffer after waiting. These are only hints, and may be stale or overwritten. */
    alignas(LINE_PAIR) _Atomic uint16_t staging_hints[STAGING_HINTS];

    /* Constant after set-up. */
    alignas(LINE_PAIR) uint64_t nonce; /* in the first block: tells this file from any other */
    uint64_t process, process_address; /* the owner's ID, and where it keeps it */
    int pid;

    /* Set once by the owner, before it first exposes a buffer in shared pages. */
    atomic_bool has_shared_pages;
    struct file_identity shared_pages;

    /* Zeroed at first. The layers that they are named after lay them out. */
    alignas(LINE_PAIR) char ipc_area[IPC_AREA_BYTES],
        chunk_area[CHUNK_AREA_BYTES], p2p_area[P2P_AREA_BYTES];
};

struct shm {
    /* Each is NULL until it is mapped. `base` has the control blocks and the staging buffers. */
    char *_Atomic base, *_Atomic slots[SLOT_RANGES];
    int node_ranks;
    size_t chunk;                            /* a staging buffer holds CELLS of these */
    size_t staging_at, slots_at, windows_at; /* offsets in the file */
    int file;                                /* -1 if all ranks are in this process */
    bool is_named; /* some rank could not open the file through another's descriptor */
};

/* How the other ranks of a node find its shared memory. */
struct shm_address {
    uint64_t nonce;
    int pid, file;
    char name[SHM_NAME_BYTES]; /* empty if it has none */
};

/* What a node needs for its first communicator. */
size_t shm_footprint(int node_ranks, size_t chunk);

/* For ranks that are all in this process. */
tutti_status shm_create_private(struct shm *shm, int node_ranks, size_t chunk);

/* Without a name nothing is left behind however the job ends, but peers must be allowed to see this
 * process's descriptors. A name is for shm_remove_name() to remove. */
tutti_status shm_create(struct shm *shm, int node_ranks, size_t chunk, const char *folder,
                        bool named, struct shm_address *address);
tutti_status shm_attach(struct shm *shm, int node_ranks, size_t chunk, const char *folder,
                        const struct shm_address *address);
void shm_remove_name(const char *folder, const struct shm_address *address);

/* Reserves a rank's pages, fills its control block in, and marks it as alive. */
tutti_status shm_join(struct shm *shm, int node_rank, const uint64_t *process);
tutti_status shm_reserve_slot(struct shm *shm, int node_rank, int index);

/* Makes every rank's slot `index` addressable, as reserving one does too. Any thread may call it.
 */
tutti_status shm_map_slot(struct shm *shm, int index);

/* These return false and NULL if there is no room, and set no error. */
struct edge_ring;
bool shm_reserve_ring(const struct shm *shm, int node_rank, int index);
struct edge_ring *shm_map_ring(const struct shm *shm, int node_rank, int index);
void shm_unmap_ring(struct edge_ring *ring);

void shm_close(struct shm *shm);

/* False once the rank's process has exited. */
bool shm_alive(const struct shm *shm, int node_rank);

/* Copies from the address space of a rank's process. False if the system refuses. */
bool shm_get(const struct shm *shm, int node_rank, void *to, uint64_t from, size_t bytes);
bool shm_can_get(const struct shm *shm, int node_rank);

/* Reserves the next `bytes` of a rank's GPU windows, of which it has `*used` so far, and gives
 * their offset in the file. Both are multiples of 64 KiB. */
bool shm_reserve_part(const struct shm *shm, int node_rank, size_t *used, size_t bytes,
                      size_t *offset);

/* Maps such a part, for the caller to unmap. Returns NULL on failure. */
char *shm_map_part(const struct shm *shm, size_t offset, size_t bytes);

struct control_block *shm_control_block(const struct shm *shm, int node_rank);
char *shm_staging_buffers(const struct shm *shm, int node_rank);
struct slot *shm_slot(const struct shm *shm, int node_rank, int index);

#endif
