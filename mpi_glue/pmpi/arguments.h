/* Turns an MPI call's arguments into Tutti's. Most of it is inline, so that a wrapper, which knows
 * its collective, keeps only the few lines that apply. */
#ifndef TUTTI_PMPI_ARGUMENTS_H
#define TUTTI_PMPI_ARGUMENTS_H

#include "base/basics.h"
#include "call.h"
#include "communicator.h"
#include "datatype_map.h"
#include "op.h"
#include "pmpi_private.h"
#include "topology.h"

#include <stdlib.h>

/* The errors in arguments: X(ID, MPI's error class, message). */
#define FAULTS(X)                                                                                  \
    X(BAD_ROOT, MPI_ERR_ROOT, "the root is not a rank of the communicator")                        \
    X(BAD_COUNT, MPI_ERR_COUNT, "a count is negative")                                             \
    X(NULL_ARRAY, MPI_ERR_ARG, "an array of counts, displacements or datatypes is NULL")           \
    X(NULL_REQUEST, MPI_ERR_REQUEST, "the pointer to the request is NULL")                         \
    X(NULL_TYPE, MPI_ERR_TYPE, "a datatype is MPI_DATATYPE_NULL")                                  \
    X(UNTRANSLATED_TYPE, MPI_ERR_OTHER, "a datatype could not be translated")                      \
    X(BAD_OP, MPI_ERR_OP, "the op is null, or is one for one-sided calls only")                    \
    X(OP_TYPE_MISMATCH, MPI_ERR_OP, "the op is not defined for the datatype")                      \
    X(BAD_IN_PLACE, MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer on this rank")    \
    X(SAME_BUFFERS, MPI_ERR_BUFFER, "the send and receive buffers overlap; use MPI_IN_PLACE")      \
    X(NO_ARRAY_MEMORY, MPI_ERR_NO_MEM, "there is no memory for its arguments")

#define AS_FAULT(id, error_class, text) id,
enum fault { NO_FAULT, FAULTS(AS_FAULT) };
#undef AS_FAULT

struct argument_side {
    size_t count;
    tutti_type type;
    struct datatype *datatype; /* NULL if this rank ignores the side, or each block has its own */
    size_t *counts;
    ptrdiff_t *displacements;
    tutti_type *types;
    struct datatype **datatypes;
    int datatype_count;
    size_t bytes; /* in all blocks */
};

struct arguments {
    const void *send;
    void *recv;
    struct argument_side input, output;
    tutti_op op; /* NULL if only MPI can do the arithmetic */
    int root;
};

/* Fills in the arrays of a side whose blocks vary. They lie in `*storage`, which is allocated if
 * NULL and holds both sides of any call on `size` ranks. */
enum fault translate_arrays(const struct call_side *from, enum collective collective,
                            enum binding binding, int size, bool is_input, void **storage,
                            struct argument_side *to);

enum fault translate_neighbor_arrays(const struct call_side *from, bool typed, enum binding binding,
                                     const struct tutti_private_neighbors *neighbors, bool is_input,
                                     void **storage, struct argument_side *to);

/* The storage that a blocking call shares with the others of its kind. */
ALWAYS_INLINE void **blocking_arrays(const struct interposed_call *call, struct communicator *comm)
{
    return collective_is(call->collective, NEIGHBORS) ? &comm->topology->arrays : &comm->arrays;
}

ALWAYS_INLINE enum fault translate_datatype(MPI_Datatype handle, struct datatype **datatype)
{
    *datatype = datatype_of(handle);
    if (likely(*datatype))
        return NO_FAULT;
    return handle == MPI_DATATYPE_NULL || !handle ? NULL_TYPE : UNTRANSLATED_TYPE;
}

/* A copy, so that the call's description can stay in registers. */
#define ARRAYS_OF(side)                                                                            \
    (struct call_side)                                                                             \
    {                                                                                              \
        .counts = (side).counts, .displacements = (side).displacements, .types = (side).types      \
    }

ALWAYS_INLINE enum fault translate_side(const struct interposed_call *call, bool is_input, int size,
                                        void **storage, struct argument_side *to)
{
    enum collective collective = call->collective;
    const struct call_side from = is_input ? call->input : call->output;
    bool split = collective_is(collective, (is_input ? SPLIT_INPUT : SPLIT_OUTPUT)) ||
                 collective == REDUCE_SCATTER || collective == REDUCE_SCATTERV;

    if (collective == ALLTOALLW)
        return translate_arrays(&ARRAYS_OF(from), collective, call->binding, size, is_input,
                                storage, to);

    enum fault fault = translate_datatype(from.type, &to->datatype);
    if (unlikely(fault))
        return fault;
    to->type = to->datatype->type;
    if (split && collective_is(collective, VARIES))
        return translate_arrays(&ARRAYS_OF(from), collective, call->binding, size, is_input,
                                storage, to);
    to->count = from.count;
    to->bytes = to->count * to->datatype->size * (split ? size : 1);
    return unlikely(from.count < 0) ? BAD_COUNT : NO_FAULT;
}

static inline bool all_are_missing(const int *ranks, int count)
{
    for (int index = 0; index < count; index++)
        if (ranks[index] >= 0)
            return false;
    return true;
}

/* A side without neighbours is not looked at, and one with only missing ones needs no buffer. */
ALWAYS_INLINE enum fault translate_neighbor_side(const struct interposed_call *call,
                                                 const struct tutti_private_neighbors *neighbors,
                                                 bool is_input, void **storage,
                                                 struct argument_side *to)
{
    const struct call_side from = is_input ? call->input : call->output;
    int degree = is_input ? neighbors->outdegree : neighbors->indegree;
    bool typed = collective_is(call->collective, TYPED);

    if (unlikely(degree == 0))
        return NO_FAULT;
    if (!collective_is(call->collective, VARIES) ||
        (is_input && !collective_is(call->collective, SPLIT_INPUT))) {
        if (unlikely(!(is_input ? call->send : call->recv)) &&
            all_are_missing(is_input ? neighbors->destinations : neighbors->sources, degree))
            return NO_FAULT;
        return translate_side(call, is_input, degree, storage, to);
    }
    if (!typed) {
        enum fault fault = translate_datatype(from.type, &to->datatype);

        if (unlikely(fault))
            return fault;
        to->type = to->datatype->type;
    }
    return translate_neighbor_arrays(&ARRAYS_OF(from), typed, call->binding, neighbors, is_input,
                                     storage, to);
}

ALWAYS_INLINE enum fault translate_neighbor_call(const struct interposed_call *call,
                                                 const struct tutti_private_neighbors *neighbors,
                                                 void **storage, struct arguments *to)
{
    if (unlikely(call->send == MPI_IN_PLACE || call->recv == MPI_IN_PLACE))
        return BAD_IN_PLACE;
    to->send = call->send;
    to->recv = call->recv;

    enum fault fault = translate_neighbor_side(call, neighbors, true, storage, &to->input);
    return fault ? fault : translate_neighbor_side(call, neighbors, false, storage, &to->output);
}

ALWAYS_INLINE enum fault translate_op(const struct interposed_call *call, struct arguments *to)
{
    const struct predefined_op *op = predefined_op_of(call->op);

    if (unlikely(!op))
        return NO_FAULT;
    if (unlikely(!(op->group & to->output.datatype->ops)))
        return op->group ? OP_TYPE_MISMATCH : BAD_OP;
    to->op = to->output.datatype->derived ? NULL : op->op;
    if (unlikely(to->output.type != to->output.datatype->signless) && op->group != ORDERING)
        to->output.type = to->output.datatype->signless;
    return NO_FAULT;
}

/* Whether `buffer`, described by `single`, is this rank's block of `all`. */
ALWAYS_INLINE bool is_own_block(const void *buffer, const struct argument_side *single,
                                const void *all, const struct argument_side *blocks, int rank)
{
    if (!single->datatype || !blocks->datatype)
        return false;

    size_t count = blocks->counts ? blocks->counts[rank] : blocks->count;
    size_t start = blocks->counts ? (size_t)blocks->displacements[rank] : count * rank;
    return (uintptr_t)buffer == (uintptr_t)all + start * blocks->datatype->extent && all &&
           count * blocks->datatype->size == single->bytes &&
           (single->type == blocks->type ||
            !(single->datatype->derived | blocks->datatype->derived));
}

/* Programs from before MPI_IN_PLACE pass the same memory instead. The standard forbids it, but
 * Open MPI gives the right answer in these cases. The runtime copies for any other overlap. */
ALWAYS_INLINE enum fault allow_aliasing(const struct interposed_call *call, int rank,
                                        struct arguments *to)
{
    enum collective collective = call->collective;
    bool gathers = collective_is(collective, SPLIT_OUTPUT);
    bool scatters = collective_is(collective, SPLIT_INPUT);

    if (collective_is(collective, REDUCES)) {
        if (likely(to->send != to->recv) || !to->send)
            return NO_FAULT;
        if (call->form == BLOCKING && (collective == ALLREDUCE || collective == REDUCE) &&
            to->output.count > 1)
            return SAME_BUFFERS;
        to->send = TUTTI_IN_PLACE;
    } else if (gathers && !scatters) {
        if (is_own_block(to->send, &to->input, to->recv, &to->output, rank))
            to->send = TUTTI_IN_PLACE;
    } else if (scatters && !gathers) {
        if (is_own_block(to->recv, &to->output, to->send, &to->input, rank))
            to->recv = TUTTI_IN_PLACE;
    }
    return NO_FAULT;
}

/* What MPI calls insignificant on this rank may be garbage, and is never looked at. */
ALWAYS_INLINE enum fault translate_arguments(const struct interposed_call *call,
                                             const struct communicator *comm, void **storage,
                                             struct arguments *to)
{
    enum collective collective = call->collective;
    bool reduces = collective_is(collective, REDUCES), is_root = call->root == comm->rank;
    bool scatters = collective_is(collective, FROM_ROOT) && collective != BROADCAST;
    bool sends = collective != BROADCAST && (!scatters || is_root);
    bool receives = !collective_is(collective, TO_ROOT) || is_root;
    enum fault fault = NO_FAULT;

    *to = (struct arguments){.input.type = TUTTI_BYTE, .output.type = TUTTI_BYTE};
    if (collective == BARRIER)
        return NO_FAULT;
    if (collective_is(collective, NEIGHBORS))
        return translate_neighbor_call(call, &comm->topology->neighbors, storage, to);
    if (collective_is(collective, FROM_ROOT | TO_ROOT) &&
        (unsigned)call->root >= (unsigned)comm->size)
        return BAD_ROOT;
    to->root = call->root;
    to->send = sends ? call->send : NULL;
    to->recv = receives ? call->recv : NULL;

    if (to->send == MPI_IN_PLACE) {
        if (scatters || !receives)
            return BAD_IN_PLACE;
        to->send = TUTTI_IN_PLACE;
    } else if (sends && !reduces) {
        fault = translate_side(call, true, comm->size, storage, &to->input);
    }
    if (to->recv == MPI_IN_PLACE) {
        if (!scatters || !is_root)
            return BAD_IN_PLACE;
        to->recv = TUTTI_IN_PLACE;
    } else if (!fault && (receives || reduces)) {
        fault = translate_side(call, false, comm->size, storage, &to->output);
    }
    if (!fault && reduces && to->output.datatype)
        fault = translate_op(call, to);
    return fault ? fault : allow_aliasing(call, comm->rank, to);
}

/* A wait lets MPI advance, but the slowest rank never waits, and may have a send open. */
enum { CALLS_BETWEEN_MPI_ADVANCES = 64 };

ALWAYS_INLINE struct tutti_private_side private_side(const void *buffer,
                                                     const struct argument_side *side)
{
    return (struct tutti_private_side){buffer,       side->count,         side->type,
                                       side->counts, side->displacements, side->types};
}

ALWAYS_INLINE tutti_status launch(enum collective collective, const struct arguments *a,
                                  tutti_comm *comm, tutti_work **work)
{
#define OPERANDS_OF(count) a->send, a->recv, a->output.count, a->output.type, a->op
#define EQUAL(buffer, side) a->buffer, a->side.count, a->side.type
#define VARYING(buffer, side, type) a->buffer, a->side.counts, a->side.displacements, a->side.type
#define HOW comm, TUTTI_NO_STREAM, work
    if (unlikely(++this_thread.handled % CALLS_BETWEEN_MPI_ADVANCES == 0 ||
                 interposer.fault_tolerant))
        tutti_private_advance_mpi();
    /* Open MPI does nothing for these if they are empty, so programs skip them on some ranks. */
    if ((collective == BROADCAST || collective_is(collective, REDUCES)) &&
        unlikely(a->output.bytes == 0))
        return tutti_comm_status(comm);
    if (collective_is(collective, NEIGHBORS)) {
        struct tutti_private_side send = private_side(a->send, &a->input);
        struct tutti_private_side recv = private_side(a->recv, &a->output);

        return tutti_private_neighbor_collective((int)collective, &send, &recv, comm, work);
    }
    switch (collective) {
    case BROADCAST:
        return tutti_broadcast(EQUAL(recv, output), a->root, HOW);
    case ALLREDUCE:
        return tutti_allreduce(OPERANDS_OF(count), HOW);
    case REDUCE:
        return tutti_reduce(OPERANDS_OF(count), a->root, HOW);
    case REDUCE_SCATTER:
        return tutti_reduce_scatter(OPERANDS_OF(count), HOW);
    case REDUCE_SCATTERV:
        return tutti_reduce_scatterv(OPERANDS_OF(counts), HOW);
    case SCAN:
        return tutti_scan(OPERANDS_OF(count), HOW);
    case EXSCAN:
        return tutti_exscan(OPERANDS_OF(count), HOW);
    case ALLGATHER:
        return tutti_allgather(EQUAL(send, input), EQUAL(recv, output), HOW);
    case ALLGATHERV:
        return tutti_allgatherv(EQUAL(send, input), VARYING(recv, output, type), HOW);
    case GATHER:
        return tutti_gather(EQUAL(send, input), EQUAL(recv, output), a->root, HOW);
    case GATHERV:
        return tutti_gatherv(EQUAL(send, input), VARYING(recv, output, type), a->root, HOW);
    case SCATTER:
        return tutti_scatter(EQUAL(send, input), EQUAL(recv, output), a->root, HOW);
    case SCATTERV:
        return tutti_scatterv(VARYING(send, input, type), EQUAL(recv, output), a->root, HOW);
    case ALLTOALL:
        return tutti_alltoall(EQUAL(send, input), EQUAL(recv, output), HOW);
    case ALLTOALLV:
        return tutti_alltoallv(VARYING(send, input, type), VARYING(recv, output, type), HOW);
    case ALLTOALLW:
        return tutti_alltoallw(VARYING(send, input, types), VARYING(recv, output, types), HOW);
    default:
        return tutti_barrier(HOW);
    }
#undef OPERANDS_OF
#undef EQUAL
#undef VARYING
#undef HOW
}

/* A call's size in the report is what this rank sends or receives, whichever is more. */
static inline size_t bytes_of(const struct arguments *arguments)
{
    return max_size(arguments->input.bytes, arguments->output.bytes);
}

#endif
