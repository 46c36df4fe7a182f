/* GPU buffers in a plain MPI program. It is built for the test-only device and for CUDA. */
#include "program.h"

#include "../device/test_memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 1 << 16, BYTES = COUNT * sizeof(int), ONES = 0x01010101 };
enum writer { FROM_THE_HOST, FROM_THE_GPU, BY_MEMSET, WRITERS };
enum form { BLOCKING, NONBLOCKING, STARTED, FORMS };

static void need_gpu(void)
{
    if (test_memory_device_count() == 0)
        skip("there is no GPU");
    test_memory_select(0);
}

/* Each of these returns before the data has landed. */
static void write_early(enum writer writer, void *to, int byte, void *spare)
{
    void *host = memset(allocate(BYTES, 1), byte, BYTES);

    test_memory_upload(spare, host, BYTES);
    /* A real GPU is too quick without other work ahead. */
    if (writer != FROM_THE_HOST)
        test_stream_fill(NULL, (struct test_words){0}, 0.002);
    if (writer == BY_MEMSET)
        test_memory_set(to, byte, BYTES);
    else
        test_memory_copy(to, writer == FROM_THE_HOST ? host : spare, BYTES);
    free(host);
}

static void check_all_are(const void *buffer, int value, const char *what)
{
    int *host = allocate(COUNT, sizeof(int));

    test_memory_download(host, buffer, BYTES);
    for (int i = 0; i < COUNT; i++)
        CHECK_THAT(host[i] == value, "%s: element %d is %#x, not %#x", what, i, host[i], value);
    free(host);
}

static void sum(enum form form, const void *input, void *output, MPI_Request *persistent)
{
    MPI_Request request = MPI_REQUEST_NULL;

    if (form == BLOCKING)
        MPI_Allreduce(input, output, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    else if (form == NONBLOCKING)
        MPI_Iallreduce(input, output, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    else
        MPI_Start(persistent);
    MPI_Wait(form == STARTED ? persistent : &request, MPI_STATUS_IGNORE);
}

SCENARIO(after_early_copies)
{
    MPI_Request persistent;
    int byte = 0;

    need_gpu();
    void *input = test_memory_allocate(TEST_MEMORY_DEVICE, BYTES);
    void *output = test_memory_allocate(TEST_MEMORY_DEVICE, BYTES);
    void *spare = test_memory_allocate(TEST_MEMORY_DEVICE, BYTES);
    PERSISTENT(Allreduce_init)
    (input, output, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &persistent);
    for (enum form form = BLOCKING; form < FORMS; form++) {
        for (enum writer writer = FROM_THE_HOST; writer < WRITERS; writer++) {
            write_early(writer, input, ++byte, spare);
            sum(form, input, output, &persistent);
            check_all_are(output, size * byte * ONES, "after a write of the input");
            write_early(writer, output, 0, spare);
            sum(form, input, output, &persistent);
            check_all_are(output, size * byte * ONES, "after a write of the output");
        }
    }
    MPI_Request_free(&persistent);
    test_memory_free(input);
    test_memory_free(output);
    test_memory_free(spare);
}

static void *sum_in_every_form(void *buffers)
{
    void **buffer = buffers;
    MPI_Request persistent;

    PERSISTENT(Allreduce_init)
    (buffer[0], buffer[1], COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &persistent);
    for (enum form form = BLOCKING; form < FORMS; form++)
        sum(form, buffer[0], buffer[1], &persistent);
    MPI_Request_free(&persistent);
    return NULL;
}

SCENARIO_AT(on_a_small_stack, MPI_THREAD_SERIALIZED)
{
    need_gpu();
    void *buffers[] = {test_memory_allocate(TEST_MEMORY_DEVICE, BYTES),
                       test_memory_allocate(TEST_MEMORY_DEVICE, BYTES)};
    test_memory_set(buffers[0], 1, BYTES);
    run_on_16_kib(sum_in_every_form, buffers);
    check_all_are(buffers[1], size * ONES, "on a small stack");
}

SCENARIO(host_and_gpu_in_one_type)
{
    static int header;
    MPI_Aint places[2];
    MPI_Datatype type;

    need_gpu();
    void *body = test_memory_allocate(TEST_MEMORY_DEVICE, BYTES);
    MPI_Get_address(&header, &places[0]);
    MPI_Get_address(body, &places[1]);
    MPI_Type_create_hindexed(2, (int[]){1, COUNT}, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Bcast(MPI_BOTTOM, 1, type, 0, MPI_COMM_WORLD) != MPI_SUCCESS);
    MPI_Type_free(&type);
    test_memory_free(body);
}

/* A ring of all ranks, with a second dimension in which each is its own neighbour. Either buffer
 * may be on the host. */
SCENARIO(halo_between_host_and_gpu)
{
    enum { NEIGHBORS = 4, BLOCK = COUNT / NEIGHBORS };
    MPI_Comm grid;

    need_gpu();
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){size, 1}, (int[]){1, 1}, 0, &grid);
    int *sent = allocate(COUNT, sizeof(int)), *received = allocate(COUNT, sizeof(int));
    int *input = test_memory_allocate(TEST_MEMORY_DEVICE, BYTES);
    int *output = test_memory_allocate(TEST_MEMORY_DEVICE, BYTES);
    const int sources[NEIGHBORS] = {(rank + size - 1) % size, (rank + 1) % size, rank, rank};

    for (int on_gpu = 1; on_gpu < 4; on_gpu++) {
        for (int i = 0; i < COUNT; i++)
            sent[i] = (on_gpu * size + rank) * COUNT + i;
        test_memory_copy(input, sent, BYTES);
        MPI_Neighbor_alltoall(on_gpu & 1 ? input : sent, BLOCK, MPI_INT,
                              on_gpu & 2 ? output : received, BLOCK, MPI_INT, grid);
        if (on_gpu & 2)
            test_memory_download(received, output, BYTES);
        for (int i = 0; i < COUNT; i++)
            CHECK_THAT(received[i] == (on_gpu * size + sources[i / BLOCK]) * COUNT + (i ^ BLOCK),
                       "case %d: element %d is %d", on_gpu, i, received[i]);
    }
    test_memory_free(input);
    test_memory_free(output);
    free(sent);
    free(received);
    MPI_Comm_free(&grid);
}

static void overwrite_in_a_child(void *block)
{
    int status = -1;
    pid_t child = fork();

    if (child == 0) {
        memset(block, 0xff, BYTES);
        _exit(0);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* The GPU writes a pinned input, which peers then read in place, and reads a pinned output. They
 * come from MPI_Alloc_mem and from malloc in turns, and reuse the addresses of freed ones. */
SCENARIO(pinned_shared_buffers)
{
    need_gpu();
    need_room_to_share();
    void *on_gpu = test_memory_allocate(TEST_MEMORY_DEVICE, BYTES);
    bool on_shared_heap = getenv("USE_MALLOC");

    for (int round = 1; round <= 4; round++) {
        void *blocks[2] = {NULL, allocate(BYTES, 1)};

        MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &blocks[0]);
        CHECK(shared_inode(blocks[0]) != 0 && (shared_inode(blocks[1]) != 0) == on_shared_heap);
        void *input = blocks[round % 2], *output = blocks[1 - round % 2];
        test_memory_pin(input, BYTES);
        test_memory_pin(output, BYTES);
        overwrite_in_a_child(input);
        test_memory_set(on_gpu, round, BYTES);
        test_memory_download(input, on_gpu, BYTES);
        sum(BLOCKING, input, output, NULL);
        test_memory_upload(on_gpu, output, BYTES);
        check_all_are(on_gpu, size * round * ONES, "through pinned buffers");
        test_memory_unpin(input);
        test_memory_unpin(output);
        MPI_Free_mem(blocks[0]);
        free(blocks[1]);
    }
    test_memory_free(on_gpu);
}
