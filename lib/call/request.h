/* An operation's arguments as the program gave them, and the one place where they are checked. */
#ifndef TUTTI_CALL_REQUEST_H
#define TUTTI_CALL_REQUEST_H

#include "call/call.h"
#include "device/scratch.h"
#include "tutti_private.h"

/* A broadcast gives its buffer on both sides, and a reduction its count and type. */
struct request {
    enum collective collective;
    int root;                /* or peer */
    int outdegree, indegree; /* of a neighbourhood collective, with missing neighbours */
    tutti_op op;
    struct tutti_private_side send, recv;
    /* A reduce-scatter's output is this rank's block of its input, as rank 0's is in place. */
    bool into_own_block;
};

enum { DESCRIPTION_ROOM = 64 };

/* A call, with what it points to. */
struct description {
    struct call call;
    struct reducer reducer;
    struct scratch *blocks; /* the views of blocks that vary, or NULL */
    struct view *room;      /* if not NULL, where up to DESCRIPTION_ROOM of them go instead */
};

/* On failure there is nothing to give back, and the error does not name the call yet.
 *
 * `lenient` is for calls that stand for MPI's, where programs rely on what MPI libraries tolerate.
 * Buffers may then overlap, and the input is read first. A block that a rank sends itself with the
 * wrong size is a mismatch, and not a bad argument, since such a call is not made again. */
tutti_status request_describe(const struct request *request, int rank, int size, bool lenient,
                              struct description *description);

#endif
