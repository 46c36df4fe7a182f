/* Scenarios of NCCL's operations, ops and memory. */
#include "ranks.h"

#include <stdlib.h>

enum { F32 = NCCL_FLOAT32 };

/* The sum of the ranks' numbers. */
static float rank_sum(void)
{
    return (float)processes * (float)(processes - 1) / 2;
}

/* Item i of rank r's `whole` is r + i, and its `part` holds its own block of that, or is it. */
struct buffers {
    size_t count;
    float *whole, *part;
    float own_start; /* the index of that block */
    bool in_place;
};

static void reduce_scatter(nccl_comm *comm, struct buffers b)
{
    OK(ncclReduceScatter(b.whole, b.part, b.count, F32, NCCL_SUM, comm, stream));
    CHECK(
        floats_are(b.part, b.count, rank_sum() + b.own_start * (float)processes, (float)processes));
}

static void check_gathered(struct buffers b)
{
    for (int rank = 0; rank < processes; rank++)
        CHECK(floats_are(b.whole + rank * b.count, b.count, (float)(rank + rank * b.count), 1));
}

static void allgather(nccl_comm *comm, struct buffers b)
{
    OK(ncclAllGather(b.part, b.whole, b.count, F32, comm, stream));
    check_gathered(b);
}

static void gather(nccl_comm *comm, struct buffers b)
{
    OK(ncclGather(b.part, process == 1 ? b.whole : NULL, b.count, F32, 1, comm, stream));
    if (process == 1)
        check_gathered(b);
}

static void scatter(nccl_comm *comm, struct buffers b)
{
    OK(ncclScatter(process == 1 ? b.whole : NULL, b.part, b.count, F32, 1, comm, stream));
    CHECK(floats_are(b.part, b.count, 1 + b.own_start, 1));
}

static void alltoall(nccl_comm *comm, struct buffers b)
{
    float *output = b.in_place ? b.whole : floats(processes * b.count, 0, 0);

    OK(ncclAlltoAll(b.whole, output, b.count, F32, comm, stream));
    for (int rank = 0; rank < processes; rank++)
        CHECK(floats_are(output + rank * b.count, b.count, (float)rank + b.own_start, 1));
    test_memory_free(b.in_place ? NULL : output);
}

static void allreduce(nccl_comm *comm, struct buffers b)
{
    float *output = b.in_place ? b.whole : b.part;

    OK(ncclAllReduce(b.whole, output, b.count, F32, NCCL_AVG, comm, stream));
    CHECK(floats_are(output, b.count, rank_sum() / (float)processes, 1));
}

static void reduce(nccl_comm *comm, struct buffers b)
{
    float *output = b.in_place ? b.whole : b.part;

    OK(ncclReduce(b.whole, output, b.count, F32, NCCL_MAX, 1, comm, stream));
    CHECK(process == 1 ? floats_are(output, b.count, (float)processes - 1, 1)
                       : floats_are(b.whole, b.count, (float)process, 1));
}

static void broadcast(nccl_comm *comm, struct buffers b)
{
    if (b.in_place)
        OK(ncclBcast(b.whole, b.count, F32, 1, comm, stream));
    else
        OK(ncclBroadcast(process == 1 ? b.whole : NULL, b.part, b.count, F32, 1, comm, stream));
    CHECK(floats_are(b.in_place ? b.whole : b.part, b.count, 1, 1));
}

/* Every receive comes before any send, and the rank's own block is one of them. */
static void exchange(nccl_comm *comm, struct buffers b)
{
    float *output = floats(processes * b.count, 0, 0);

    OK(ncclGroupStart());
    for (int rank = 0; rank < processes; rank++)
        OK(ncclRecv(output + rank * b.count, b.count, F32, rank, comm, stream));
    for (int rank = 0; rank < processes; rank++)
        OK(ncclSend(b.whole + rank * b.count, b.count, F32, rank, comm, stream));
    OK(ncclGroupEnd());
    for (int rank = 0; rank < processes; rank++)
        CHECK(floats_are(output + rank * b.count, b.count, (float)rank + b.own_start, 1));
    test_memory_free(output);
}

static void every_call(void)
{
    static void (*const calls[])(nccl_comm *, struct buffers) = {
        reduce_scatter, allgather, gather,    scatter, alltoall,
        allreduce,      reduce,    broadcast, exchange};
    nccl_comm *comm = make_comm();

    for (int form = 0; form < 4; form++) {
        for (size_t call = 0; call < sizeof calls / sizeof *calls; call++) {
            struct buffers b = {.count = form < 2 ? 3 : 70001, .in_place = form % 2};

            b.own_start = (float)(process * b.count);
            b.whole = floats(processes * b.count, (float)process, 1);
            b.part = b.in_place ? b.whole + process * b.count
                                : floats(b.count, (float)process + b.own_start, 1);
            calls[call](comm, b);
            test_stream_synchronize(stream);
            test_memory_free(b.in_place ? NULL : b.part);
            test_memory_free(b.whole);
        }
    }
    OK(ncclCommFinalize(comm));
    OK(ncclCommDestroy(comm));
}

/* Two ranks give -1 or the largest number, and 2. The columns are the bits of those and of results.
 */
static void every_type_and_op(void)
{
    static const struct {
        int type;
        size_t bytes;
        uint64_t inputs[2], results[4]; /* the sum, product, maximum and minimum */
    } rows[] = {
        {NCCL_INT8, 1, {0xff, 2}, {1, 0xfe, 2, 0xff}},
        {NCCL_UINT8, 1, {0xff, 2}, {1, 0xfe, 0xff, 2}},
        {NCCL_INT32, 4, {~0U, 2}, {1, ~1U, 2, ~0U}},
        {NCCL_UINT32, 4, {~0U, 2}, {1, ~1U, ~0U, 2}},
        {NCCL_INT64, 8, {~0UL, 2}, {1, ~1UL, 2, ~0UL}},
        {NCCL_UINT64, 8, {~0UL, 2}, {1, ~1UL, ~0UL, 2}},
        {NCCL_FLOAT16, 2, {0xbc00, 0x4000}, {0x3c00, 0xc000, 0x4000, 0xbc00}},
        {NCCL_BFLOAT16, 2, {0xbf80, 0x4000}, {0x3f80, 0xc000, 0x4000, 0xbf80}},
        {NCCL_FLOAT32, 4, {0xbf800000, 1U << 30}, {0x3f800000, 3U << 30, 1U << 30, 0xbf800000}},
        {NCCL_FLOAT64,
         8,
         {0xbffUL << 52, 1UL << 62},
         {0x3ffUL << 52, 3UL << 62, 1UL << 62, 0xbffUL << 52}},
        {NCCL_FLOAT8_E4M3, 1, {0xb8, 0x40}, {0x38, 0xc0, 0x40, 0xb8}},
        {NCCL_FLOAT8_E5M2, 1, {0xbc, 0x40}, {0x3c, 0xc0, 0x40, 0xbc}}};
    nccl_comm *comm = make_comm();
    uint64_t *data = test_memory_allocate(TEST_MEMORY_DEVICE, sizeof *data), result = 0;

    CHECK(processes == 2);
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
        uint64_t beyond = rows[row].bytes < 8 ? (uint64_t)(process + 1) << 8 * rows[row].bytes : 0;

        for (int op = NCCL_SUM; op <= NCCL_MIN; op++) {
            test_memory_upload(data, &(uint64_t){rows[row].inputs[process] | beyond}, sizeof *data);
            OK(ncclAllReduce(data, data, 1, rows[row].type, op, comm, stream));
            test_stream_synchronize(stream);
            test_memory_download(&result, data, sizeof result);
            CHECK(result == (rows[row].results[op] | beyond));
        }
    }
    test_memory_free(data);
    OK(ncclCommDestroy(comm));
}

/* A scalar on the host is read at once, and one on the GPU when the call runs. */
static void scaled_sums(void)
{
    nccl_comm *comm = make_comm();
    float on_host = (float)process, *on_gpu = floats(1, -1, 0), *data = floats(500, 1, 1);
    int ops[2];

    OK(ncclRedOpCreatePreMulSum(&ops[0], &on_host, F32, NCCL_SCALAR_ON_HOST, comm));
    OK(ncclRedOpCreatePreMulSum(&ops[1], on_gpu, F32, NCCL_SCALAR_ON_GPU, comm));
    on_host = 2;
    test_memory_upload(on_gpu, &on_host, sizeof on_host);
    NCCL_FAILS(ncclAllReduce(data, data, 1, NCCL_INT32, ops[0], comm, stream),
               NCCL_INVALID_ARGUMENT, "does not fit");
    for (int index = 0; index < 2; index++) {
        OK(ncclGroupStart());
        OK(ncclAllReduce(data, data, 500, F32, ops[index], comm, stream));
        OK(ncclRedOpDestroy(ops[index], comm));
        OK(ncclGroupEnd());
    }
    float factor = rank_sum() * 2 * (float)processes;
    CHECK(floats_are(data, 500, factor, factor));
    NCCL_FAILS(ncclAllReduce(data, data, 1, F32, ops[0], comm, stream), NCCL_INVALID_ARGUMENT,
               "is not an op");
    NCCL_FAILS(ncclRedOpDestroy(NCCL_SUM, comm), NCCL_INVALID_ARGUMENT, "is not an op");
    NCCL_FAILS(ncclRedOpCreatePreMulSum(ops, &on_host, F32, NCCL_SCALAR_ON_GPU, comm),
               NCCL_INVALID_ARGUMENT, "needs a scalar in GPU memory");
    test_memory_free(on_gpu);
    test_memory_free(data);
    OK(ncclCommDestroy(comm));
}

/* A group's calls follow what is queued by its end, and so must the root's own copy. */
static void broadcast_in_a_group(void)
{
    nccl_comm *comm = make_comm();
    float *input = floats(10, 1, 0), *later = floats(10, 2, 1), *output = floats(10, 0, 0);

    OK(ncclGroupStart() | ncclGroupStart());
    OK(ncclBroadcast(input, output, 10, F32, 0, comm, stream));
    OK(ncclGroupEnd());
    test_stream_copy(stream, input, later, 10 * sizeof *input);
    OK(ncclGroupEnd());
    CHECK(floats_are(output, 10, 2, 1));
    OK(ncclCommDestroy(comm));
}

static void graph(void)
{
    nccl_comm *comm = make_comm();
    float *data = floats(1000, 1, 1), *copy = floats(1000, 0, 0), factor = 1;

    check_sum(comm, process, processes);
    test_stream_begin_capture(stream);
    OK(ncclAllReduce(data, data, 1000, F32, NCCL_SUM, comm, stream));
    OK(ncclBroadcast(data, copy, 1000, F32, 0, comm, stream));
    void *captured = test_stream_end_graph(stream);
    CHECK(captured && floats_are(copy, 1000, 0, 0));
    for (int replay = 0; replay < 3; replay++) {
        test_graph_launch(captured, stream);
        factor *= (float)processes;
        CHECK(floats_are(copy, 1000, factor, factor));
        check_sum(comm, process, processes);
    }
    OK(ncclCommDestroy(comm)); /* it does not wait for the graph */
    test_graph_destroy(captured);
}

static void memory(void)
{
    nccl_comm *comm = make_comm();
    nccl_registration *range = NULL, *window = NULL;
    tutti_memory_stats stats = TUTTI_MEMORY_STATS_INIT;
    float *source = floats(1000, 1, 1);
    void *block = NULL;

    OK(ncclMemAlloc(&block, 1000 * sizeof(float)));
    OK(ncclCommRegister(comm, block, 1000 * sizeof(float), &range));
    OK(ncclCommWindowRegister(comm, source, 1000 * sizeof(float), &window, 1));
    OK(ncclAllReduce(source, block, 1000, F32, NCCL_SUM, comm, stream));
    CHECK(floats_are(block, 1000, (float)processes, (float)processes));
    OK(ncclCommDeregister(comm, range));
    TUTTI_FAILS(tutti_deregister(block), TUTTI_ERR_INVALID, "no registered range");
    NCCL_FAILS(ncclCommDeregister(comm, range), NCCL_INVALID_ARGUMENT, "is not a registration");
    OK(tutti_deregister(source));
    OK(tutti_register(source, 1));
    OK(ncclCommWindowDeregister(comm, window));
    OK(ncclCommRegister(comm, source, 1, &range));
    OK(ncclCommDestroy(comm));
    TUTTI_FAILS(tutti_deregister(source), TUTTI_ERR_INVALID, "no registered range");

    OK(ncclMemFree(block));
    OK(tutti_memory_get_stats(test_memory_current(), &stats));
    CHECK(stats.peak_reserved_bytes > 0 && stats.reserved_bytes == 0);
    NCCL_FAILS(ncclMemFree(source), NCCL_INVALID_ARGUMENT, "tutti_free");
    test_memory_free(source);
}

/* NULL is the default stream of the communicator's GPU, whichever GPU is current. */
static void default_stream_of_another_gpu(void)
{
    nccl_comm *comms[2];
    uint32_t *words[2];
    int gpu = -1;

    OK(ncclCommInitAll(comms, 2, NULL));
    for (int rank = 0; rank < 2; rank++) {
        test_memory_select(rank);
        test_stream_destroy(test_stream_create());
        words[rank] = test_memory_allocate(TEST_MEMORY_DEVICE, 100 * sizeof(uint32_t));
        test_stream_fill(NULL, (struct test_words){words[rank], 100, 1, 1}, rank == 0 ? 0.4 : 0);
        OK(ncclCommCuDevice(comms[rank], &gpu));
        CHECK(gpu == rank);
    }
    OK(ncclGroupStart());
    for (int rank = 0; rank < 2; rank++)
        OK(ncclAllReduce(words[rank], words[rank], 100, NCCL_UINT32, NCCL_SUM, comms[rank], NULL));
    OK(ncclGroupEnd());
    for (int rank = 0; rank < 2; rank++) {
        test_memory_select(rank);
        test_stream_check(NULL, (struct test_words){words[rank], 100, 2, 2});
        test_stream_synchronize(NULL);
        OK(ncclCommDestroy(comms[rank]));
    }
    CHECK(test_stream_take_mismatches() == 0);
    test_memory_select(0);
}

static void bad_input(void)
{
    nccl_comm *comm = make_comm(), *other = comm;
    float *data = floats(10, 0, 0);
    struct nccl_config raw = {.size = sizeof raw};
    tutti_unique_id zeros = {{0}};
    int version = 0;

    OK(ncclGetVersion(&version));
    CHECK(version == 22809 && strstr(ncclGetErrorString(NCCL_INVALID_USAGE), "invalid usage"));
#define REFUSED(call, text) NCCL_FAILS(call, NCCL_INVALID_ARGUMENT, text)
    REFUSED(ncclAllReduce(data, data, 1, 12, NCCL_SUM, comm, stream), "12 is not a data type");
    REFUSED(ncclAllReduce(data, data, 1, F32, -1, comm, stream), "-1 is not an op");
    REFUSED(ncclAllReduce(NULL, NULL, 1, F32, NCCL_SUM, comm, stream), "buffer is NULL");
    REFUSED(ncclAllReduce(data, data + 1, 2, F32, NCCL_SUM, comm, stream), "overlap");
    REFUSED(ncclAllReduce(data, data, 1, F32, NCCL_SUM, NULL, stream), "communicator is NULL");
    REFUSED(ncclSend(data, 0, F32, processes, comm, stream), "there is no rank");
    REFUSED(ncclCommInitRank(&other, 2, zeros, 2), "there is no rank 2");
    REFUSED(ncclCommInitRank(&other, 2, zeros, 0), "not made by Tutti");
    REFUSED(ncclCommSplit(comm, 0, 0, &other, &raw), "NCCL_CONFIG_INITIALIZER");
    REFUSED(ncclCommSplit(comm, 0, 0, &other, CONFIG(2, NULL)), "`blocking` is 2");
    REFUSED(ncclCommSplit(comm, -2, 0, &other, NULL), "colour is -2");
    REFUSED(ncclCommShrink(comm, &process, 1, &other, NULL, 0), "cannot exclude");
    REFUSED(ncclCommInitAll(&other, 1, &(int){99}), "no GPU 99");
    CHECK(!other);
    NCCL_FAILS(ncclGroupEnd(), NCCL_INVALID_USAGE, "no ncclGroupStart");
    NCCL_FAILS(ncclGroupSimulateEnd(NULL), NCCL_INVALID_USAGE, "cannot estimate");
    NCCL_FAILS(ncclDevCommCreate(comm, NULL, NULL), NCCL_INVALID_USAGE, "device API");
    NCCL_FAILS(ncclDevCommDestroy(comm, NULL), NCCL_INVALID_USAGE, "device API");
    OK(ncclGroupStart());
    ncclBcast(data, 1, F32, -1, comm, stream);
    REFUSED(ncclGroupEnd(), "there is no rank -1");

    OK(ncclGroupStart());
    OK(ncclGroupEnd());
    if (process == 0)
        OK(ncclAllReduce(NULL, NULL, 0, F32, NCCL_SUM, comm, stream));
    check_sum(comm, process, processes);
    OK(ncclCommDestroy(comm));
    REFUSED(ncclCommDestroy(comm), "has been destroyed");
    REFUSED(ncclCommCount(comm, &version), "has been destroyed");
#undef REFUSED
    test_memory_free(data);
}

const struct scenario call_scenarios[] = {
    {"every_call", every_call},
    {"every_type_and_op", every_type_and_op},
    {"scaled_sums", scaled_sums},
    {"graph", graph},
    {"memory", memory},
    {"default_stream_of_another_gpu", default_stream_of_another_gpu},
    {"bad_input", bad_input},
    {"broadcast_in_a_group", broadcast_in_a_group},
    {NULL, NULL}};
