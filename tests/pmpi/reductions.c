/* Every predefined type with every op that fits it, and users' ops, against serial loops. */
#include "program.h"

#include <complex.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 5 };
enum op { SUM, PROD, MIN, MAX, LAND, LOR, LXOR, BAND, BOR, BXOR };

static long long combine(enum op op, long long a, long long b, bool is_unsigned)
{
    bool less = is_unsigned ? (unsigned long long)a < (unsigned long long)b : a < b;
    long long results[] = {a + b,  a * b,    less ? a : b, less ? b : a, a && b,
                           a || b, !a != !b, a & b,        a | b,        a ^ b};

    return results[op];
}

/* A negative operand tells signed types from unsigned ones. Logical ops get truth values. */
static long long operand(enum op op, int from, int index)
{
    if (op >= LAND && op <= LXOR)
        return index == 0 || (index >> from & 1);
    return (from * 2 + index) % 5 - 1;
}

static long long oracle(enum op op, int index, bool is_unsigned)
{
    long long result = operand(op, 0, index);

    for (int from = 1; from < size; from++)
        result = combine(op, result, operand(op, from, index), is_unsigned);
    return result;
}

static MPI_Op handle_of(enum op op)
{
    return (MPI_Op[]){MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_LAND,
                      MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR}[op];
}

#define CHECK_OPS(c_type, mpi_type, first, last, is_unsigned)                                      \
    for (enum op op = first; op <= last; op++) {                                                   \
        c_type values[COUNT];                                                                      \
                                                                                                   \
        for (int i = 0; i < COUNT; i++)                                                            \
            values[i] = (c_type)operand(op, rank, i);                                              \
        MPI_Allreduce(MPI_IN_PLACE, values, COUNT, mpi_type, handle_of(op), MPI_COMM_WORLD);       \
        for (int i = 0; i < COUNT; i++)                                                            \
            CHECK_THAT(values[i] == (c_type)oracle(op, i, is_unsigned), "%s, op %d", #mpi_type,    \
                       op);                                                                        \
    }
#define SIGNED(c_type, mpi_type) CHECK_OPS(c_type, mpi_type, SUM, BXOR, false)
#define UNSIGNED(c_type, mpi_type) CHECK_OPS(c_type, mpi_type, SUM, BXOR, true)
#define REAL(c_type, mpi_type) CHECK_OPS(c_type, mpi_type, SUM, MAX, false)
#define COMPLEX(c_type, mpi_type) CHECK_OPS(c_type, mpi_type, SUM, PROD, false)
#define TRUTH(c_type, mpi_type) CHECK_OPS(c_type, mpi_type, LAND, LXOR, false)

/* Ranks 1 and up tie for the maximum, which goes to the lowest index. */
#define PAIR(value_type, index_type, mpi_type)                                                     \
    {                                                                                              \
        struct {                                                                                   \
            value_type value;                                                                      \
            index_type index;                                                                      \
        } mine[] = {{rank > 0, (index_type)rank}, {(value_type)-rank, (index_type)rank}}, all[2];  \
                                                                                                   \
        MPI_Allreduce(mine, all, 2, mpi_type, MPI_MAXLOC, MPI_COMM_WORLD);                         \
        CHECK(all[0].value == 1 && all[0].index == 1 && all[1].value == 0 && all[1].index == 0);   \
        MPI_Allreduce(mine, all, 2, mpi_type, MPI_MINLOC, MPI_COMM_WORLD);                         \
        CHECK(all[0].index == 0 && all[1].value == 1 - size && all[1].index == size - 1);          \
    }

/* clang-format off */
static void check_integers(void)
{
    SIGNED(signed char, MPI_SIGNED_CHAR) SIGNED(short, MPI_SHORT) SIGNED(int, MPI_INT)
    SIGNED(long, MPI_LONG) SIGNED(long long, MPI_LONG_LONG) SIGNED(int8_t, MPI_INT8_T)
    SIGNED(int16_t, MPI_INT16_T) SIGNED(int32_t, MPI_INT32_T) SIGNED(int64_t, MPI_INT64_T)
    SIGNED(MPI_Aint, MPI_AINT) SIGNED(MPI_Offset, MPI_OFFSET) SIGNED(MPI_Count, MPI_COUNT)
    SIGNED(int, MPI_INTEGER) SIGNED(int8_t, MPI_INTEGER1) SIGNED(int16_t, MPI_INTEGER2)
    SIGNED(int32_t, MPI_INTEGER4) SIGNED(int64_t, MPI_INTEGER8)
    UNSIGNED(unsigned char, MPI_UNSIGNED_CHAR) UNSIGNED(unsigned short, MPI_UNSIGNED_SHORT)
    UNSIGNED(unsigned, MPI_UNSIGNED) UNSIGNED(unsigned long, MPI_UNSIGNED_LONG)
    UNSIGNED(unsigned long long, MPI_UNSIGNED_LONG_LONG) UNSIGNED(uint8_t, MPI_UINT8_T)
    UNSIGNED(uint16_t, MPI_UINT16_T) UNSIGNED(uint32_t, MPI_UINT32_T)
    UNSIGNED(uint64_t, MPI_UINT64_T) UNSIGNED(uint8_t, MPI_BYTE)
    CHECK_OPS(char, MPI_CHAR, SUM, PROD, false)
}

static void check_others(void)
{
    MPI_Datatype fortran_real, fortran_integer, copy;

    MPI_Type_create_f90_real(15, 300, &fortran_real);
    MPI_Type_create_f90_integer(4, &fortran_integer);
    MPI_Type_dup(MPI_FLOAT, &copy);
    REAL(float, MPI_FLOAT) REAL(double, MPI_DOUBLE) REAL(long double, MPI_LONG_DOUBLE)
    REAL(float, MPI_REAL) REAL(double, MPI_DOUBLE_PRECISION) REAL(float, MPI_REAL4)
    REAL(double, MPI_REAL8) REAL(double, fortran_real) REAL(int16_t, fortran_integer)
    REAL(float, copy)
    COMPLEX(float complex, MPI_C_FLOAT_COMPLEX) COMPLEX(double complex, MPI_C_DOUBLE_COMPLEX)
    COMPLEX(long double complex, MPI_C_LONG_DOUBLE_COMPLEX) COMPLEX(float complex, MPI_COMPLEX)
    COMPLEX(double complex, MPI_DOUBLE_COMPLEX) COMPLEX(double complex, MPI_COMPLEX16)
    COMPLEX(double complex, MPI_CXX_DOUBLE_COMPLEX)
    TRUTH(bool, MPI_C_BOOL) TRUTH(bool, MPI_CXX_BOOL) TRUTH(int, MPI_LOGICAL)
    PAIR(short, int, MPI_SHORT_INT) PAIR(int, int, MPI_2INT) PAIR(long, int, MPI_LONG_INT)
    PAIR(float, int, MPI_FLOAT_INT) PAIR(double, int, MPI_DOUBLE_INT)
    PAIR(long double, int, MPI_LONG_DOUBLE_INT) PAIR(int, int, MPI_2INTEGER)
    PAIR(float, float, MPI_2REAL) PAIR(double, double, MPI_2DOUBLE_PRECISION)
    MPI_Type_free(&copy);
}
/* clang-format on */

SCENARIO(predefined_reductions)
{
    check_integers();
    check_others();
}

/* The map x -> scale * x + shift. Composing such maps does not commute. */
struct map {
    unsigned scale, gap, shift;
};

static pthread_t main_thread;
static MPI_Datatype map_type;

static void compose(void *in, void *inout, int *count, MPI_Datatype *type)
{
    const struct map *left = in;
    struct map *right = inout;

    CHECK(*type == map_type && pthread_equal(pthread_self(), main_thread));
    for (int i = 0; i < *count; i++) {
        right[i].shift += right[i].scale * left[i].shift;
        right[i].scale *= left[i].scale;
    }
}

static struct map map_of(int from, int index)
{
    return (struct map){3 + 2 * from, 0, from * from + index};
}

static void check_composed(const struct map *maps, int count, int ranks)
{
    for (int i = 0; i < count; i++) {
        struct map expected = map_of(0, i);

        for (int from = 1; from < ranks; from++) {
            struct map next = map_of(from, i);

            compose(&expected, &next, &(int){1}, &map_type);
            expected = next;
        }
        CHECK(maps[i].scale == expected.scale && maps[i].shift == expected.shift && !maps[i].gap);
    }
}

SCENARIO(user_op)
{
    enum { MANY = 40000 };
    struct map *mine = allocate(MANY, sizeof *mine), *all = allocate(MANY, sizeof *all);
    MPI_Request request;
    MPI_Op op;

    main_thread = pthread_self();
    MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &map_type);
    MPI_Type_commit(&map_type);
    MPI_Op_create(compose, false, &op);
    for (int i = 0; i < MANY; i++)
        mine[i] = map_of(rank, i);
    for (int count = 1; count <= MANY; count *= MANY) {
        MPI_Allreduce(mine, all, count, map_type, op, MPI_COMM_WORLD);
        check_composed(all, count, size);
        MPI_Scan(mine, all, count, map_type, op, MPI_COMM_WORLD);
        check_composed(all, count, rank + 1);
    }
    MPI_Ireduce(mine, all, 3, map_type, op, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_composed(all, rank == 0 ? 3 : 0, size);
    MPI_Op_free(&op);
    MPI_Type_free(&map_type);
    free(mine), free(all);
}

/* Merges two falling lists and keeps the largest, so it is wrong on any piece of a vector. */
static void keep_largest(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int *left = in, *right = inout, *merged = allocate(*count, sizeof *merged);

    (void)type;
    for (int i = 0, j = 0, k = 0; k < *count; k++)
        merged[k] = left[i] > right[j] ? left[i++] : right[j++];
    memcpy(right, merged, *count * sizeof *right);
    free(merged);
}

/* The list over the first `ranks` ranks, from its element `first` on. */
static void check_largest(const int *list, int count, int first, int ranks)
{
    for (int i = 0; i < count && ranks > 0; i++)
        CHECK_THAT(list[i] == -((first + i) / ranks * size + (first + i) % ranks),
                   "element %d of %d is %d", i, count, list[i]);
}

static void keep_largest_of(int count, MPI_Op op)
{
    int *mine = allocate(count, sizeof *mine), *list = allocate(count, sizeof *list);
    int *counts = allocate(size, sizeof *counts), block = count / size;

    for (int i = 0; i < count; i++)
        mine[i] = -(i * size + rank);
    MPI_Allreduce(mine, list, count, MPI_INT, op, MPI_COMM_WORLD);
    check_largest(list, count, 0, size);
    MPI_Reduce(mine, list, count, MPI_INT, op, 1, MPI_COMM_WORLD);
    check_largest(list, count, 0, rank == 1 ? size : 0);
    MPI_Scan(mine, list, count, MPI_INT, op, MPI_COMM_WORLD);
    check_largest(list, count, 0, rank + 1);
    MPI_Exscan(mine, list, count, MPI_INT, op, MPI_COMM_WORLD);
    check_largest(list, count, 0, rank);
    MPI_Reduce_scatter_block(mine, list, block, MPI_INT, op, MPI_COMM_WORLD);
    check_largest(list, block, rank * block, size);
    counts[0] = 1, counts[1] = count - 1;
    MPI_Reduce_scatter(MPI_IN_PLACE, mine, counts, MPI_INT, op, MPI_COMM_WORLD);
    check_largest(mine, counts[rank], rank, size);
    free(mine), free(list), free(counts);
}

SCENARIO(op_takes_its_vector_as_one_record)
{
    static const int counts[] = {40, 400, 5000, 60000, 1 << 18};
    MPI_Op op;

    for (int commutes = 0; commutes < 2; commutes++) {
        MPI_Op_create(keep_largest, commutes, &op);
        for (int i = 0; i < LENGTH_OF(counts); i++)
            keep_largest_of(counts[i], op);
        MPI_Op_free(&op);
    }
}

/* It needs TUTTI_REPRODUCIBLE=1. MPI runs all calls on the communicator, and those that do not
 * block and have a user's op. */
SCENARIO(floats_are_not_left_to_mpi)
{
    double in[2] = {1, 1}, out[2] = {0};
    MPI_Comm unseen;
    MPI_Datatype pair;
    MPI_Request request;
    MPI_Op op;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    PMPI_Comm_dup(MPI_COMM_WORLD, &unseen);
    MPI_Type_contiguous(2, MPI_DOUBLE, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(keep_largest, true, &op);
    CHECK(MPI_Allreduce(in, out, 2, MPI_DOUBLE, MPI_SUM, unseen) == MPI_ERR_OTHER);
    CHECK(MPI_Iallreduce(in, out, 1, pair, op, MPI_COMM_WORLD, &request) == MPI_ERR_OTHER);
    CHECK(out[0] == 0);
    CHECK(MPI_Bcast(in, 2, MPI_DOUBLE, 0, unseen) == MPI_SUCCESS);
    check_members(unseen);
    MPI_Op_free(&op);
    MPI_Type_free(&pair);
}

SCENARIO(one_float_sum)
{
    float sum = 1;

    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(sum == (float)size);
}
