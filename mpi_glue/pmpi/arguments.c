#include "arguments.h"

#include "fortran.h"

static bool place_arrays(size_t size, bool is_input, void **storage, struct argument_side *side)
{
    size_t side_bytes = size * (sizeof *side->counts + sizeof *side->displacements +
                                sizeof *side->types + sizeof *side->datatypes);

    if (!*storage && !(*storage = malloc(2 * side_bytes)))
        return false;
    side->counts = (size_t *)((char *)*storage + (is_input ? side_bytes : 0));
    side->displacements = (ptrdiff_t *)(side->counts + size);
    return true;
}

static MPI_Count count_at(const void *counts, enum binding binding, int index)
{
    return binding == LARGE_BINDING ? ((const MPI_Count *)counts)[index]
                                    : ((const int *)counts)[index];
}

static MPI_Aint displacement_at(const void *displacements, enum binding binding, int index)
{
    return binding == LARGE_BINDING ? ((const MPI_Aint *)displacements)[index]
                                    : ((const int *)displacements)[index];
}

static MPI_Datatype type_at(const void *types, enum binding binding, int index)
{
#ifdef HAVE_FORTRAN_ENTRIES
    if (binding == FORTRAN_BINDING)
        return PMPI_Type_f2c(((const MPI_Fint *)types)[index]);
#endif
    (void)binding;
    return ((const MPI_Datatype *)types)[index];
}

/* The type of an empty block is not looked at. */
static enum fault translate_types(const void *types, enum binding binding, int size,
                                  struct argument_side *to)
{
    to->types = (tutti_type *)(to->displacements + size);
    to->datatypes = (struct datatype **)(to->types + size);
    to->datatype_count = size;
    for (int rank = 0; rank < size; rank++) {
        to->types[rank] = TUTTI_BYTE;
        to->datatypes[rank] = NULL;
        if (to->counts[rank] == 0)
            continue;

        enum fault fault = translate_datatype(type_at(types, binding, rank), &to->datatypes[rank]);
        if (fault)
            return fault;
        to->types[rank] = to->datatypes[rank]->type;
        to->bytes += to->counts[rank] * to->datatypes[rank]->size;
    }
    return NO_FAULT;
}

enum fault translate_arrays(const struct call_side *from, enum collective collective,
                            enum binding binding, int size, bool is_input, void **storage,
                            struct argument_side *to)
{
    bool displaced = collective != REDUCE_SCATTERV, typed = collective == ALLTOALLW;
    size_t total = 0;

    if (!from->counts || (displaced && !from->displacements) || (typed && !from->types))
        return NULL_ARRAY;
    if (!place_arrays(size, is_input, storage, to))
        return NO_ARRAY_MEMORY;
    for (int rank = 0; rank < size; rank++) {
        MPI_Count count = count_at(from->counts, binding, rank);

        if (count < 0)
            return BAD_COUNT;
        total += to->counts[rank] = count;
        to->displacements[rank] =
            displaced ? displacement_at(from->displacements, binding, rank) : 0;
    }
    if (typed)
        return translate_types(from->types, binding, size, to);
    to->bytes = total * to->datatype->size;
    return NO_FAULT;
}

/* The block of a missing neighbour becomes empty, since it need not lie in any buffer. */
enum fault translate_neighbor_arrays(const struct call_side *from, bool typed, enum binding binding,
                                     const struct tutti_private_neighbors *neighbors, bool is_input,
                                     void **storage, struct argument_side *to)
{
    const int *ranks = is_input ? neighbors->destinations : neighbors->sources;
    int degree = is_input ? neighbors->outdegree : neighbors->indegree;
    size_t total = 0;

    if (!from->counts || !from->displacements || (typed && !from->types))
        return NULL_ARRAY;
    if (!place_arrays(max_size(neighbors->indegree, neighbors->outdegree), is_input, storage, to))
        return NO_ARRAY_MEMORY;
    for (int block = 0; block < degree; block++) {
        MPI_Count count = ranks[block] < 0 ? 0 : count_at(from->counts, binding, block);

        if (count < 0)
            return BAD_COUNT;
        total += to->counts[block] = count;
        to->displacements[block] = typed ? ((const MPI_Aint *)from->displacements)[block]
                                         : displacement_at(from->displacements, binding, block);
    }
    if (typed)
        return translate_types(from->types, binding, degree, to);
    to->bytes = total * to->datatype->size;
    return NO_FAULT;
}
