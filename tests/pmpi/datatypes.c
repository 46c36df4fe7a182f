/* Derived datatypes. MPI_Pack defines which bytes a datatype means, and in what order. */
#include "program.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static uint64_t seed = 1;

/* The same on all ranks. */
static int pick(int choices)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int)(seed >> 33) % choices;
}

static MPI_Aint span_of(MPI_Datatype type)
{
    MPI_Aint lower_bound, extent;

    MPI_Type_get_extent(type, &lower_bound, &extent);
    return extent;
}

static MPI_Datatype random_array(MPI_Datatype item, bool distributed)
{
    static const int ways[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    int dimensions = 1 + pick(3), order = pick(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, processes = 1;
    int sizes[3], parts[3], starts[3], way[3], block[3], grid[3];
    MPI_Datatype type;

    for (int d = 0; d < dimensions; d++) {
        sizes[d] = 1 + pick(dimensions == 1 ? 11 : 5);
        parts[d] = 1 + pick(sizes[d]);
        starts[d] = pick(sizes[d] - parts[d] + 1);
        way[d] = ways[pick(3)];
        grid[d] = way[d] == MPI_DISTRIBUTE_NONE ? 1 : 1 + pick(3);
        block[d] = way[d] == MPI_DISTRIBUTE_BLOCK ? (sizes[d] + grid[d] - 1) / grid[d] : 1;
        block[d] = pick(2) ? MPI_DISTRIBUTE_DFLT_DARG : block[d] + pick(2);
        processes *= grid[d];
    }
    if (distributed)
        MPI_Type_create_darray(processes, pick(processes), dimensions, sizes, way, block, grid,
                               order, item, &type);
    else
        MPI_Type_create_subarray(dimensions, sizes, parts, starts, order, item, &type);
    return type;
}

/* No two of its entries overlap, so it can be received into. */
static MPI_Datatype random_type(int depth)
{
    const MPI_Datatype named[] = {MPI_CHAR,       MPI_SHORT,     MPI_INT,   MPI_DOUBLE,
                                  MPI_DOUBLE_INT, MPI_SHORT_INT, MPI_WCHAR, MPI_2REAL};
    MPI_Datatype type, item;
    int item_bytes;

    if (depth == 0) {
        MPI_Type_dup(named[pick(LENGTH_OF(named))], &type);
        return type;
    }
    item = random_type(depth - 1);
    MPI_Type_size(item, &item_bytes);
    if (item_bytes == 0) /* Open MPI packs some types wrongly that have an empty member */
        return item;

    MPI_Aint unit = span_of(item), bytes[] = {5 * unit + 8, -3 * unit, 0}, lower_bound, extent;
    int lengths[] = {1 + pick(2), pick(3), 1 + pick(2)}, places[] = {5, -3, 0};
    MPI_Datatype members[] = {item, item, item};

    MPI_Type_get_extent(item, &lower_bound, &extent);
    switch (pick(11)) {
    case 0:
        MPI_Type_contiguous(1 + pick(3), item, &type);
        break;
    case 1:
        MPI_Type_vector(1 + pick(3), 2, pick(2) ? 3 : -2, item, &type);
        break;
    case 2:
        MPI_Type_create_hvector(2, 2, 2 * unit + 8, item, &type);
        break;
    case 3:
        MPI_Type_indexed(3, lengths, places, item, &type);
        break;
    case 4:
        MPI_Type_create_hindexed(3, lengths, bytes, item, &type);
        break;
    case 5:
        MPI_Type_create_indexed_block(3, 2, places, item, &type);
        break;
    case 6:
        MPI_Type_create_hindexed_block(3, 2, bytes, item, &type);
        break;
    case 7:
        members[0] = MPI_FLOAT;
        bytes[0] += lower_bound;
        MPI_Type_create_struct(3, lengths, bytes, members, &type);
        break;
    case 8:
        MPI_Type_create_resized(item, lower_bound - 8, extent + 24, &type);
        break;
    default:
        type = random_array(item, pick(2));
    }
    MPI_Type_free(&item);
    return type;
}

/* Rank 0 sends the type to ranks that take it packed, or else receives it from one. */
static void check_type(MPI_Datatype type, int count, bool sending, int round)
{
    MPI_Aint start, span;
    int item_bytes, position = 0;

    MPI_Type_size(type, &item_bytes);
    MPI_Type_get_true_extent(type, &start, &span);
    if (item_bytes == 0)
        start = span = 0;

    size_t total = span + count * span_of(type), packed_bytes = (size_t)count * item_bytes;
    unsigned char *memory = allocate(total, 1), *expected = allocate(total, 1);
    unsigned char *packed = allocate(packed_bytes, 1), *received = allocate(packed_bytes, 1);

    for (size_t i = 0; i < total; i++)
        memory[i] = (unsigned char)(1 + i * 7 % 251);
    MPI_Pack(memory - start, count, type, packed, (int)packed_bytes, &position, MPI_COMM_SELF);
    if (sending && rank == 0) {
        MPI_Bcast(memory - start, count, type, 0, MPI_COMM_WORLD);
    } else if (sending) {
        MPI_Bcast(received, position, MPI_PACKED, 0, MPI_COMM_WORLD);
        CHECK_THAT(memcmp(received, packed, packed_bytes) == 0, "type %d was sent wrongly", round);
    } else if (rank == 0) {
        memset(memory, 0, total);
        MPI_Bcast(memory - start, count, type, 1, MPI_COMM_WORLD);
        position = 0;
        MPI_Unpack(packed, (int)packed_bytes, &position, expected - start, count, type,
                   MPI_COMM_SELF);
        CHECK_THAT(memcmp(memory, expected, total) == 0, "type %d was received wrongly", round);
    } else {
        MPI_Bcast(packed, position, MPI_PACKED, 1, MPI_COMM_WORLD);
    }
    free(memory), free(expected), free(packed), free(received);
}

static void check_and_free(MPI_Datatype type, int count, int round)
{
    MPI_Type_commit(&type);
    check_type(type, count, true, round);
    check_type(type, count, false, round);
    MPI_Type_free(&type);
}

/* Each type is freed before the next is made, so that MPI uses its handles again. */
SCENARIO(random_datatypes)
{
    for (int round = 0; round < 600; round++)
        check_and_free(random_type(round % 4), 1 + round % 3, round);
}

SCENARIO(deep_datatype)
{
    MPI_Datatype type, inner;

    MPI_Type_dup(MPI_INT, &type);
    for (int level = 0; level < 100; level++) {
        inner = type;
        MPI_Type_create_struct(3, (int[]){1, 1, 1 + level % 3},
                               (MPI_Aint[]){0, 8, span_of(inner) + 12},
                               (MPI_Datatype[]){MPI_SHORT, inner, MPI_INT}, &type);
        MPI_Type_free(&inner);
    }
    check_and_free(type, 2, 0);
}

/* More than the table of handles has room for without chains. */
SCENARIO(many_live_datatypes)
{
    enum { COUNT = 5000 };
    MPI_Datatype *types = allocate(COUNT, sizeof(MPI_Datatype));
    int *data = allocate(COUNT, sizeof *data);

    for (int i = 0; i < COUNT; i++) {
        MPI_Type_create_indexed_block(1, 1, &i, MPI_INT, &types[i]);
        MPI_Type_commit(&types[i]);
    }
    for (int round = 1; round <= 2; round++)
        for (int i = 0; i < COUNT; i++) {
            data[i] = rank == 0 ? i + round : 0;
            MPI_Bcast(data, 1, types[i], 0, MPI_COMM_WORLD);
            CHECK(data[i] == i + round);
            if (round == 2)
                MPI_Type_free(&types[i]);
        }
    free(types), free(data);
}

/* As ScaLAPACK does, it makes a type for each call, so MPI reuses the handles. Each recipe differs
 * from another in one argument alone, and comes often enough to be found in every way. */
SCENARIO(short_lived_datatypes)
{
    for (int round = 0; round < 2000; round++) {
        int count = 1 + pick(2), length = 1 + pick(2), stride = 2 + pick(2);
        MPI_Datatype member = pick(2) ? MPI_INT : MPI_DOUBLE, type;

        if (pick(2))
            MPI_Type_vector(count, length, stride, member, &type);
        else
            MPI_Type_create_indexed_block(1, length, &stride, member, &type);
        check_and_free(type, 2, round);
    }
}

static MPI_Datatype at_addresses(const int *whole, const double *real)
{
    MPI_Aint addresses[2];
    MPI_Datatype type;

    MPI_Get_address(whole, &addresses[0]);
    MPI_Get_address(real, &addresses[1]);
    MPI_Type_create_struct(2, (int[]){1, 1}, addresses, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE},
                           &type);
    MPI_Type_commit(&type);
    return type;
}

/* The two buffers are both MPI_BOTTOM, and their spans interleave. */
SCENARIO(absolute_addresses)
{
    static int wholes[2];
    double reals[] = {rank + 0.5, 0};
    MPI_Datatype out = at_addresses(&wholes[0], &reals[0]),
                 in = at_addresses(&wholes[1], &reals[1]);
    int *send_counts = allocate(size, sizeof(int)), *recv_counts = allocate(size, sizeof(int));
    int *zeros = allocate(size, sizeof(int)), left = (rank + size - 1) % size;
    MPI_Datatype *outs = allocate(2 * (size_t)size, sizeof(MPI_Datatype)), *ins = outs + size;

    wholes[0] = 100 + rank;
    send_counts[(rank + 1) % size] = recv_counts[left] = 1;
    for (int peer = 0; peer < size; peer++)
        outs[peer] = out, ins[peer] = in;
    MPI_Alltoallw(MPI_BOTTOM, send_counts, zeros, outs, MPI_BOTTOM, recv_counts, zeros, ins,
                  MPI_COMM_WORLD);
    CHECK(wholes[1] == 100 + left && reals[1] == left + 0.5);
    MPI_Bcast(MPI_BOTTOM, 1, out, 0, MPI_COMM_WORLD);
    CHECK(wholes[0] == 100 && reals[0] == 0.5);
    MPI_Type_free(&out), MPI_Type_free(&in);
    free(send_counts), free(recv_counts), free(zeros), free(outs);
}

/* The columns of a matrix, whose extent is shorter than their data. */
SCENARIO(interleaved_columns)
{
    int *matrix = allocate(3 * (size_t)size, sizeof(int)), mine[] = {rank, rank + 10, rank + 20};
    MPI_Datatype vector, column;

    MPI_Type_vector(3, 1, size, MPI_INT, &vector);
    MPI_Type_create_resized(vector, 0, sizeof(int), &column);
    MPI_Type_commit(&column);
    MPI_Allgather(mine, 3, MPI_INT, matrix, 1, column, MPI_COMM_WORLD);
    for (int i = 0; i < 3 * size; i++)
        CHECK(matrix[i] == i % size + i / size * 10);
    MPI_Type_free(&vector), MPI_Type_free(&column);
    free(matrix);
}
