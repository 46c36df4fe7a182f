/* Wrappers of the calls that make datatypes, for Open MPI alone.
 *
 * A datatype is translated when a collective first uses it, from MPI's record of its members. Open
 * MPI hands out a new copy of a member for each mention, which costs 450 bytes and hides that they
 * are one type. So the recipe of a struct with several derived members is recorded when it is made,
 * and so is that of whatever is made of a recorded type. Nothing is translated here, since that can
 * cost far more than the constructor, and the type may never be in a collective. */
#include "datatype_map.h"
#include "fortran.h"
#include "interposer.h"
#include "linkage.h"
#include "type_contents.h"

#include <stdlib.h>

#ifdef OPEN_MPI

/* clang-format off */

/* A(type, name) is a parameter before the old datatype, and B one between that and the new. */
#define CONTIGUOUS(A, B) A(int, count)
#define VECTOR(A, B) A(int, count) A(int, length) A(int, stride)
#define HVECTOR(A, B) A(int, count) A(int, length) A(MPI_Aint, stride)
#define INDEXED(A, B) A(int, count) A(const int *, lengths) A(const int *, offsets)
#define HINDEXED(A, B) A(int, count) A(const int *, lengths) A(const MPI_Aint *, offsets)
#define INDEXED_BLOCK(A, B) A(int, count) A(int, length) A(const int *, offsets)
#define HINDEXED_BLOCK(A, B) A(int, count) A(int, length) A(const MPI_Aint *, offsets)
#define SUBARRAY(A, B) \
    A(int, dimensions) A(const int *, sizes) A(const int *, subsizes) A(const int *, starts) \
    A(int, order)
#define DARRAY(A, B) \
    A(int, size) A(int, rank) A(int, dimensions) A(const int *, sizes) \
    A(const int *, distributions) A(const int *, lengths) A(const int *, grid) A(int, order)
#define RESIZED(A, B) B(MPI_Aint, lower_bound) B(MPI_Aint, extent)
#define DUP(A, B)

/* X(NAME, Name, name, parameters), for the constructors that have one member. */
#define TYPE_CONSTRUCTORS(X) \
    X(TYPE_CONTIGUOUS, Type_contiguous, type_contiguous, CONTIGUOUS) \
    X(TYPE_VECTOR, Type_vector, type_vector, VECTOR) \
    X(TYPE_CREATE_HVECTOR, Type_create_hvector, type_create_hvector, HVECTOR) \
    X(TYPE_INDEXED, Type_indexed, type_indexed, INDEXED) \
    X(TYPE_CREATE_HINDEXED, Type_create_hindexed, type_create_hindexed, HINDEXED) \
    X(TYPE_CREATE_INDEXED_BLOCK, Type_create_indexed_block, type_create_indexed_block, \
      INDEXED_BLOCK) \
    X(TYPE_CREATE_HINDEXED_BLOCK, Type_create_hindexed_block, type_create_hindexed_block, \
      HINDEXED_BLOCK) \
    X(TYPE_CREATE_SUBARRAY, Type_create_subarray, type_create_subarray, SUBARRAY) \
    X(TYPE_CREATE_DARRAY, Type_create_darray, type_create_darray, DARRAY) \
    X(TYPE_CREATE_RESIZED, Type_create_resized, type_create_resized, RESIZED) \
    X(TYPE_DUP, Type_dup, type_dup, DUP)

/* clang-format on */

static bool should_record(int result)
{
    return result == MPI_SUCCESS && interposer.running && !interposer.off;
}

/* Here and below, a failure only means that the first collective has to ask MPI. */
static void record_if_needed(MPI_Datatype member, MPI_Datatype made)
{
    struct type_contents contents;

    if (!datatype_is_recorded(member))
        return;
    if (!type_contents_read(made, &contents) || contents.type_count != 1) {
        type_contents_release(&contents);
        return;
    }
    if (!is_permanent_type(contents.types[0]))
        PMPI_Type_free(contents.types);
    contents.types[0] = member;
    contents.borrowed = true;
    datatype_record(made, &contents);
}

static MPI_Datatype member_at(const MPI_Datatype *members, const MPI_Fint *fortran_members,
                              int index)
{
    return members ? members[index] : PMPI_Type_f2c(fortran_members[index]);
}

/* The members are in one of the two arrays. */
static void record_struct_if_needed(int count, const int *lengths, const MPI_Aint *offsets,
                                    const MPI_Datatype *members, const MPI_Fint *fortran_members,
                                    MPI_Datatype made)
{
    int weight = 0;

    for (int i = 0; i < count && weight < 2; i++) {
        MPI_Datatype member = member_at(members, fortran_members, i);

        weight += datatype_is_recorded(member) ? 2 : !is_permanent_type(member);
    }
    if (weight < 2)
        return;

    struct type_contents contents = {.combiner = MPI_COMBINER_STRUCT,
                                     .numbers = calloc(1 + 2 * (size_t)count, sizeof(ptrdiff_t)),
                                     .type_count = count,
                                     .types = calloc(count, sizeof(MPI_Datatype)),
                                     .borrowed = true};
    if (!contents.numbers || !contents.types) {
        type_contents_release(&contents);
        return;
    }
    contents.numbers[0] = count;
    for (int i = 0; i < count; i++) {
        contents.numbers[1 + i] = lengths[i];
        contents.numbers[1 + (size_t)count + i] = offsets[i];
        contents.types[i] = member_at(members, fortran_members, i);
    }
    datatype_record(made, &contents);
}

#define PARAMETER(type, name) type name,
#define ADDRESS(type, name) void *name,
#define ARGUMENT(type, name) name,
#define NOTHING(type, name)
#define AROUND(PARAMETERS, AS, old) PARAMETERS(AS, NOTHING) old, PARAMETERS(NOTHING, AS)

#define WRAP(NAME, Name, name, PARAMETERS)                                                         \
    int MPI_##Name(AROUND(PARAMETERS, PARAMETER, MPI_Datatype old) MPI_Datatype *made)             \
    {                                                                                              \
        int result = NEXT(MPI_##Name)(AROUND(PARAMETERS, ARGUMENT, old) made);                     \
                                                                                                   \
        if (should_record(result))                                                                 \
            record_if_needed(old, *made);                                                          \
        return result;                                                                             \
    }

#define WRAP_FORTRAN(NAME, Name, name, PARAMETERS)                                                 \
    FORTRAN_ENTRY(                                                                                 \
        mpi_##name, MPI_##NAME,                                                                    \
        (AROUND(PARAMETERS, ADDRESS, MPI_Fint * old) MPI_Fint * made, MPI_Fint * ierror))          \
    {                                                                                              \
        MPI_Fint result, member = *old;                                                            \
                                                                                                   \
        NEXT_FORTRAN(mpi_##name)(AROUND(PARAMETERS, ARGUMENT, old) made, &result);                 \
        if (should_record(result))                                                                 \
            record_if_needed(PMPI_Type_f2c(member), PMPI_Type_f2c(*made));                         \
        fortran_return(ierror, result);                                                            \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
TYPE_CONSTRUCTORS(WRAP)

int MPI_Type_create_struct(int count, const int *lengths, const MPI_Aint *offsets,
                           const MPI_Datatype *members, MPI_Datatype *made)
{
    MPI_Datatype own = MPI_DATATYPE_NULL; /* `made` may point into `members` */
    int result = NEXT(MPI_Type_create_struct)(count, lengths, offsets, members, made ? &own : NULL);

    if (should_record(result))
        record_struct_if_needed(count, lengths, offsets, members, NULL, own);
    if (result == MPI_SUCCESS && made)
        *made = own;
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

TYPE_CONSTRUCTORS(WRAP_FORTRAN)

FORTRAN_ENTRY(mpi_type_create_struct, MPI_TYPE_CREATE_STRUCT,
              (MPI_Fint * count, MPI_Fint *lengths, MPI_Aint *offsets, MPI_Fint *members,
               MPI_Fint *made, MPI_Fint *ierror))
{
    MPI_Fint result, own = 0;

    NEXT_FORTRAN(mpi_type_create_struct)(count, lengths, offsets, members, &own, &result);
    if (should_record(result))
        record_struct_if_needed(*count, lengths, offsets, NULL, members, PMPI_Type_f2c(own));
    if (result == MPI_SUCCESS)
        *made = own;
    fortran_return(ierror, result);
}

#endif
