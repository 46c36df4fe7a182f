/* Every collective in every form, against a serial oracle. Built again for the large-count calls.
 */
#include "program.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 16, UNTOUCHED = -1, EVERYONE = 99 };
enum form { BLOCKING, NONBLOCKING, STARTED, FORM_COUNT };

static enum form form;
static bool in_place;
static int length, root;
static MPI_Request request;

static void complete(void)
{
    if (form == STARTED)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == STARTED)
        MPI_Request_free(&request);
    CHECK(request == MPI_REQUEST_NULL);
}

#define EXPANDED(macro, name) macro(name)
#define RUN_AS(blocking, nonblocking, persistent, ...)                                             \
    do {                                                                                           \
        request = MPI_REQUEST_NULL;                                                                \
        if (form == BLOCKING)                                                                      \
            blocking(__VA_ARGS__);                                                                 \
        else if (form == NONBLOCKING)                                                              \
            nonblocking(__VA_ARGS__, &request);                                                    \
        else                                                                                       \
            persistent(__VA_ARGS__, MPI_INFO_NULL, &request);                                      \
        complete();                                                                                \
    } while (0)
#define RUN(Name, name, ...)                                                                       \
    RUN_AS(SIZED(MPI_##Name), SIZED(MPI_I##name), EXPANDED(PERSISTENT, SIZED(Name##_init)),        \
           __VA_ARGS__, MPI_COMM_WORLD)

/* What `from` has for `to`. */
static int value(int from, int to, int index)
{
    return (from * 101 + to) * 10007 + index;
}

/* A buffer, and beside it what it should hold in the end. */
struct buffer {
    int *data, *expected;
    int total;
    count_type counts[MOST_RANKS];
    offset_type starts[MOST_RANKS], byte_starts[MOST_RANKS];
};

/* Varying blocks lie in reverse order with gaps, and some are empty. Two ranks that use the same
 * `salt` for each other agree on their count. */
static struct buffer make(int blocks, bool varying, int salt)
{
    struct buffer b = {.total = 0};

    for (int step = 0; step < blocks; step++) {
        int block = varying ? blocks - 1 - step : step;

        b.counts[block] = varying ? length * ((block + salt) % 3) : length;
        b.starts[block] = b.total + varying;
        b.byte_starts[block] = b.starts[block] * (int)sizeof(int);
        b.total += (int)b.counts[block] + varying;
    }
    b.total++;
    b.data = allocate(2 * (size_t)b.total, sizeof(int));
    b.expected = b.data + b.total;
    for (int i = 0; i < 2 * b.total; i++)
        b.data[i] = UNTOUCHED;
    return b;
}

static struct buffer make_single(int count)
{
    int usual = length;

    length = count;
    struct buffer b = make(1, false, 0);
    length = usual;
    return b;
}

static void expect(struct buffer *b, int block, int from, int to)
{
    for (int i = 0; i < b->counts[block]; i++)
        b->expected[b->starts[block] + i] = value(from, to, i);
}

static void fill(struct buffer *b, int block, int from, int to)
{
    expect(b, block, from, to);
    memcpy(b->data + b->starts[block], b->expected + b->starts[block],
           b->counts[block] * sizeof(int));
}

static void verify(struct buffer *b, const char *name)
{
    for (int i = 0; i < b->total; i++)
        CHECK_THAT(b->data[i] == b->expected[i],
                   "%s, form %d, length %d, in place %d: element %d is %d, not %d", name, form,
                   length, in_place, i, b->data[i], b->expected[i]);
    free(b->data);
}

/* Arguments that MPI ignores are given as the worst that a program may give. */
#define UNLESS(ignored, buffer, count)                                                             \
    (ignored) ? MPI_IN_PLACE : (buffer), (ignored) ? -1 : (count),                                 \
        (ignored) ? MPI_DATATYPE_NULL : MPI_INT
#define IF_ROOT(argument, otherwise) (rank == root ? (argument) : (otherwise))
#define ROOT_TYPE IF_ROOT(MPI_INT, MPI_DATATYPE_NULL)

static void broadcast(void)
{
    struct buffer b = make_single(length);

    (rank == root ? fill : expect)(&b, 0, root, EVERYONE);
    RUN(Bcast, bcast, b.data, length, MPI_INT, root);
    verify(&b, __func__);
}

static void gather(bool to_all, bool varying)
{
    bool receives = to_all || rank == root, own = in_place && receives;
    struct buffer recv = make(size, varying, 1), send = make_single((int)recv.counts[rank]);

    fill(&send, 0, rank, EVERYONE);
    for (int from = 0; receives && from < size; from++)
        (own && from == rank ? fill : expect)(&recv, from, from, EVERYONE);
#define SEND UNLESS(own, send.data, send.counts[0])
    if (to_all && varying)
        RUN(Allgatherv, allgatherv, SEND, recv.data, recv.counts, recv.starts, MPI_INT);
    else if (to_all)
        RUN(Allgather, allgather, SEND, recv.data, length, MPI_INT);
    else if (varying)
        RUN(Gatherv, gatherv, SEND, IF_ROOT(recv.data, NULL), IF_ROOT(recv.counts, NULL),
            IF_ROOT(recv.starts, NULL), ROOT_TYPE, root);
    else
        RUN(Gather, gather, SEND, IF_ROOT(recv.data, NULL), IF_ROOT(length, -1), ROOT_TYPE, root);
#undef SEND
    verify(&send, __func__);
    verify(&recv, __func__);
}

static void scatter(bool varying)
{
    bool own = in_place && rank == root;
    struct buffer send = make(size, varying, 2), recv = make_single((int)send.counts[rank]);

    for (int to = 0; to < size; to++)
        fill(&send, to, rank, to);
    if (!own)
        expect(&recv, 0, root, rank);
    if (varying)
        RUN(Scatterv, scatterv, IF_ROOT(send.data, NULL), IF_ROOT(send.counts, NULL),
            IF_ROOT(send.starts, NULL), ROOT_TYPE, UNLESS(own, recv.data, recv.counts[0]), root);
    else
        RUN(Scatter, scatter, IF_ROOT(send.data, NULL), IF_ROOT(length, -1), ROOT_TYPE,
            UNLESS(own, recv.data, length), root);
    verify(&send, __func__);
    verify(&recv, __func__);
}

static void alltoall(bool varying, bool typed)
{
    struct buffer send = make(size, varying, rank), recv = make(size, varying, rank);
    const void *input = in_place ? MPI_IN_PLACE : send.data;
    MPI_Datatype types[MOST_RANKS];

    for (int peer = 0; peer < size; peer++) {
        fill(in_place ? &recv : &send, peer, rank, peer);
        expect(&recv, peer, peer, rank);
        types[peer] = (rank + peer) % 2 ? MPI_INT : MPI_INT32_T;
    }
    if (typed)
        RUN(Alltoallw, alltoallw, input, send.counts, send.byte_starts, types, recv.data,
            recv.counts, recv.byte_starts, types);
    else if (varying)
        RUN(Alltoallv, alltoallv, input, in_place ? NULL : send.counts,
            in_place ? NULL : send.starts, MPI_INT, recv.data, recv.counts, recv.starts, MPI_INT);
    else
        RUN(Alltoall, alltoall, UNLESS(in_place, send.data, length), recv.data, length, MPI_INT);
    verify(&send, __func__);
    verify(&recv, __func__);
}

enum reduction { ALLREDUCE, REDUCE, SCAN, EXSCAN, SCATTER_BLOCK, SCATTER_VARYING, REDUCTION_COUNT };

static void run_reduction(enum reduction kind, const void *input, int *output,
                          const count_type *counts)
{
    if (kind == ALLREDUCE)
        RUN(Allreduce, allreduce, input, output, length, MPI_INT, MPI_SUM);
    else if (kind == REDUCE)
        RUN(Reduce, reduce, input, IF_ROOT(output, NULL), length, MPI_INT, MPI_SUM, root);
    else if (kind == SCAN)
        RUN(Scan, scan, input, output, length, MPI_INT, MPI_SUM);
    else if (kind == EXSCAN)
        RUN(Exscan, exscan, input, output, length, MPI_INT, MPI_SUM);
    else if (kind == SCATTER_BLOCK)
        RUN(Reduce_scatter_block, reduce_scatter_block, input, output, length, MPI_INT, MPI_SUM);
    else
        RUN(Reduce_scatter, reduce_scatter, input, output, counts, MPI_INT, MPI_SUM);
}

static void reduce(enum reduction kind)
{
    bool scatters = kind >= SCATTER_BLOCK, own = in_place && (kind != REDUCE || rank == root);
    int contributors = kind == SCAN ? rank + 1 : kind == EXSCAN ? rank : size;
    int total = 0, first = 0, kept = length;
    count_type counts[MOST_RANKS];

    for (int block = 0; block < (scatters ? size : 1); block++) {
        counts[block] = kind == SCATTER_VARYING ? length * ((block + 1) % 3) : length;
        if (scatters && block == rank)
            first = total, kept = (int)counts[block];
        total += (int)counts[block];
    }

    struct buffer send = make_single(total), recv = make_single(own ? total : kept);
    fill(own ? &recv : &send, 0, rank, EVERYONE);
    for (int i = 0; i < kept && contributors > 0 && (kind != REDUCE || rank == root); i++) {
        recv.expected[i] = 0;
        for (int from = 0; from < contributors; from++)
            recv.expected[i] += value(from, EVERYONE, first + i);
    }
    run_reduction(kind, own ? MPI_IN_PLACE : send.data, recv.data, counts);
    if (own) /* MPI leaves the rest of the buffer undefined */
        memcpy(recv.expected + kept, recv.data + kept, (total - kept) * sizeof(int));
    verify(&send, __func__);
    verify(&recv, __func__);
}

static void run_each_once(void)
{
    RUN_AS(MPI_Barrier, MPI_Ibarrier, PERSISTENT(Barrier_init), MPI_COMM_WORLD);
    broadcast();
    for (int varying = 0; varying < 2; varying++) {
        gather(true, varying);
        gather(false, varying);
        scatter(varying);
        alltoall(varying, false);
    }
    alltoall(true, true);
    for (enum reduction kind = 0; kind < REDUCTION_COUNT; kind++)
        reduce(kind);
}

/* Each rank makes 6 calls of each collective in each form. */
SCENARIO(every_collective)
{
    static const int lengths[] = {0, 3, 9000};

#if defined(LARGE_COUNTS) && MPI_VERSION < 4
    skip("this MPI has no large-count calls");
#endif
    CHECK(size <= MOST_RANKS);
    for (form = 0; form < FORM_COUNT; form++)
        for (int round = 0; round < 2 * LENGTH_OF(lengths); round++) {
            length = lengths[round / 2];
            in_place = round % 2;
            root = round % size;
            run_each_once();
        }
}

/* The standard forbids these calls, but Open MPI runs them, and programs rely on it. */
SCENARIO(aliased_buffers)
{
    int blocks[MOST_RANKS], counts[MOST_RANKS], starts[MOST_RANKS], one = 1, prefix[] = {1, 2};

    for (int peer = 0; peer < size; peer++)
        counts[peer] = 1, starts[peer] = size - 1 - peer;
    MPI_Allreduce(&one, &one, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(one == size);
    MPI_Scan(prefix, prefix, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(prefix[0] == rank + 1 && prefix[1] == 2 * (rank + 1));

    blocks[rank] = 10 + rank;
    MPI_Allgather(&blocks[rank], 1, MPI_INT, blocks, 1, MPI_INT, MPI_COMM_WORLD);
    for (int peer = 0; peer < size; peer++)
        CHECK(blocks[peer] == 10 + peer);

    blocks[starts[rank]] = 20 + rank;
    MPI_Gatherv(&blocks[starts[rank]], 1, MPI_INT, blocks, counts, starts, MPI_INT, 0,
                MPI_COMM_WORLD);
    MPI_Scatter(blocks, 1, MPI_INT, &blocks[rank], 1, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK(blocks[rank] == 20 + starts[rank]);
}
