/* Scatters the pieces of one message into a view as they arrive. For a layout on a GPU, the unpack
 * kernel does that while later pieces are still on their way. */
#ifndef TUTTI_CALL_UNPACKER_H
#define TUTTI_CALL_UNPACKER_H

#include "call/view.h"
#include "device/scratch.h"
#include "device/unpack_state.h"

/* The caller keeps a pointer, which starts as NULL and is NULL whenever no work is left. */
struct unpacker;

struct arrived_piece {
    size_t offset, bytes; /* in the view */
    const char *data;
    /* NULL, or what starts with `data`. It may be taken, and is then set to NULL. */
    struct scratch **holder;
};

/* As view_write(), but the writing may go on until the unpacker has gone. Every byte of the view
 * must come this way, once. */
tutti_status unpacker_write(struct unpacker **unpacker, const struct unpack_tuning *tuning,
                            const struct view *view, struct arrived_piece piece);

/* Never waits. */
tutti_status unpacker_advance(struct unpacker **link);

/* Gives up. False while the kernel may still write. */
bool unpacker_abandon(struct unpacker **link);

#endif
