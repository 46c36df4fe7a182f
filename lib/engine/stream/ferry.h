/* A ferry moves the data of calls on streams between the GPU and the host piece by piece, though
 * all its GPU work is queued by the call. That work is a row of shifts:
 *
 *   wait for the bell; store that the shift has begun; run the unpack kernel
 *
 * The engine posts pieces to pack or unpack, and rings for a shift when it needs one or has a
 * batch. Between shifts the GPU is free. Where the shifts would not suffice, one stays while pieces
 * keep coming, and the last stays to the end. So no call depends on work that is queued later.
 *
 * A group's operations on one GPU share a ferry, since CUDA may run only one row at a time.
 */
#ifndef TUTTI_ENGINE_STREAM_FERRY_H
#define TUTTI_ENGINE_STREAM_FERRY_H

#include "device/unpack_state.h"
#include "engine/stream/track.h"

/* The most pieces that wait for a shift, and that are read ahead. */
enum { BATCH_PIECES = UNPACK_PIECES / 2 };

struct cargo;

struct ferry {
    /* The calling thread's, and constant once it is on duty. */
    int device;
    struct ferry *next;  /* in its group */
    struct track *track; /* of its own, or NULL */
    struct pinned *memory;
    struct ferry_flags *flags;
    char *slots; /* as its kernels address them */
    size_t piece_bytes, batch_bytes;
    unsigned shifts;
    size_t layout_count;
    const struct layout *placed[DEVICE_MAX_LAYOUTS]; /* in host memory until the launch */
    atomic_int references;
    atomic_bool is_adrift; /* its queue will never pass, but may yet use its flags and its board */

    /* Under the ferries' lock. */
    struct unpack_state unpack_state;
    int cargoes;
    bool launched, dismissed;
    unsigned shift;       /* the last that was rung for */
    size_t bytes_to_come; /* an estimate */
    size_t waiting_bytes; /* posted and not yet ordered */
    double idle_since;
};

/* ---- For the calling thread ---- */

/* With one reference; each cargo adds one. NULL, with the error worded, on failure. */
struct ferry *ferry_create(const tutti_comm *comm, const struct track *track);

/* The size up to which a side is one piece. */
size_t ferry_piece_bytes(const tutti_comm *comm);

/* False if it has no room for the cargo's layouts. */
bool ferry_load(struct ferry *ferry, struct cargo *cargo);

/* Queues the shifts. After a failure, the caller fails every cargo's communicator, and then calls
 * ferry_give_up(). */
tutti_status ferry_launch(struct ferry *ferry, struct signal_batch *batch);
void ferry_give_up(struct ferry *ferry, struct signal_batch *batch);

/* ---- For the engine; none calls the device ---- */

/* Whether its queue has reached the first shift. No piece may be posted before. */
bool ferry_is_on_duty(const struct ferry *ferry);

void ferry_advance(struct ferry *ferry);

/* True once the cargo's pieces are done or, if it has `failed`, can no longer be written. */
bool ferry_leave(struct cargo *cargo, bool failed);

/* For a cargo that has left. The last has to keep the ferry until its queue has passed it. */
bool ferry_needs_no_more(const struct cargo *cargo);

/* Takes NULL too. */
void ferry_release(struct ferry *ferry);

/* One lock serves all ferries, since they share the slots. */
void ferry_lock(void);
void ferry_unlock(void);

/* Under the lock: as ferry_advance(), but no piece waits for a batch. */
void ferry_hurry(struct ferry *ferry);

#endif
