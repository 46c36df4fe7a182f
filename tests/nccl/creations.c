/* Scenarios that make communicators, through the C API and through NCCL's. */
#include "ranks.h"

#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { RANKS_EACH = 2, MANY = 24 };

static void check_host_sum(tutti_comm *comm, int rank, int size)
{
    enum { COUNT = 100000 };
    int *data = malloc(COUNT * sizeof *data);

    CHECK(data && tutti_comm_rank(comm) == rank && tutti_comm_size(comm) == size);
    for (int index = 0; index < COUNT; index++)
        data[index] = index + rank;
    OK(tutti_allreduce(TUTTI_IN_PLACE, data, COUNT, TUTTI_INT32, TUTTI_SUM, comm, TUTTI_NO_STREAM,
                       NULL));
    for (int index = 0; index < COUNT; index++)
        CHECK(data[index] == index * size + size * (size - 1) / 2);
    free(data);
}

static int count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    int count = 0;

    CHECK(listing);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

/* A listener's thread ends a moment after its ranks have their communicator. */
static void await_descriptors(int count)
{
    for (int tries = 0; count_entries("/proc/self/fd") > count; tries++) {
        CHECK(tries < 5000);
        usleep(1000);
    }
}

/* The ID's maker has no rank, and the ranks are not in the order of their processes. */
static void maker_has_no_rank(void)
{
    tutti_unique_id id = share_id(0);
    tutti_comm *comm = NULL;

    if (process > 0) {
        OK(tutti_comm_init_rank(processes - 1, &id, processes - 1 - process, NULL, &comm));
        check_host_sum(comm, processes - 1 - process, processes - 1);
        OK(tutti_comm_destroy(comm));
    }
    meet();
    TUTTI_FAILS(tutti_comm_init_rank(processes - 1, &id, 0, NULL, &comm), TUTTI_ERR_SYSTEM,
                "the ID has been used");
}

/* Odd processes list the IDs backwards, and each communicator is used in the group that makes it.
 */
static void many_ids_in_a_group(void)
{
    tutti_unique_id ids[MANY];
    tutti_comm *comms[MANY];
    int descriptors = 0, received[MANY][2];

    for (int round = 0; round < 2; round++) {
        for (int index = 0; index < MANY; index++)
            ids[index] = share_id(index % processes);
        OK(tutti_group_start());
        for (int step = 0; step < MANY; step++) {
            int index = process % 2 ? MANY - 1 - step : step;

            OK(tutti_comm_init_rank(processes, &ids[index], process, NULL, &comms[index]));
            for (int call = 0; call < 2; call++) {
                received[index][call] = process == 0 ? index + call : -1;
                OK(tutti_broadcast(&received[index][call], 1, TUTTI_INT32, 0, comms[index],
                                   TUTTI_NO_STREAM, NULL));
            }
        }
        OK(tutti_group_end(NULL));
        for (int index = 0; index < MANY; index++) {
            CHECK(received[index][0] == index && received[index][1] == index + 1);
            OK(tutti_comm_destroy(comms[index]));
        }
        meet();
        if (round == 0)
            descriptors = count_entries("/proc/self/fd");
    }
    await_descriptors(descriptors + MANY / 4); /* UCX may have connected some more */
}

struct thread_rank {
    tutti_unique_id id;
    int rank;
    pthread_t thread;
};

/* A process cannot open its own memory as it does a peer's. */
static void check_sum_of_mapped_buffers(tutti_comm *comm, int rank, int size)
{
    enum { COUNT = 100000 };

    test_memory_select(rank / processes % test_memory_device_count());
    float *data = floats(COUNT, 1, 0);
    OK(tutti_register(data, COUNT * sizeof *data));
    for (int call = 0; call < 3; call++)
        OK(tutti_allreduce(TUTTI_IN_PLACE, data, COUNT, TUTTI_FLOAT32, TUTTI_SUM, comm,
                           TUTTI_NO_STREAM, NULL));
    CHECK(floats_are(data, COUNT, (float)(size * size * size), 0));
    CHECK(tutti_comm_node(comm, size - 1) > 0 || strcmp(tutti_comm_last_path(comm), "gpu") == 0);
    OK(tutti_deregister(data));
}

/* The second waits long enough for the first to ask whether it is alive. */
static void *run_thread_rank(void *argument)
{
    const struct thread_rank *own = argument;
    tutti_comm *comm = NULL;

    OK(tutti_comm_init_rank(RANKS_EACH * processes, &own->id, own->rank, NULL, &comm));
    if (own->rank == processes)
        usleep(400000);
    check_host_sum(comm, own->rank, RANKS_EACH * processes);
    check_sum_of_mapped_buffers(comm, own->rank, RANKS_EACH * processes);
    OK(tutti_comm_destroy(comm));
    return NULL;
}

static void a_thread_for_each_rank(void)
{
    struct thread_rank ranks[RANKS_EACH];
    tutti_unique_id id = share_id(0);

    for (int index = 0; index < RANKS_EACH; index++) {
        ranks[index] = (struct thread_rank){.id = id, .rank = process + index * processes};
        OK(pthread_create(&ranks[index].thread, NULL, run_thread_rank, &ranks[index]));
    }
    for (int index = 0; index < RANKS_EACH; index++)
        OK(pthread_join(ranks[index].thread, NULL));
}

static void sum_in_a_group(nccl_comm **comms, void **streams, int size)
{
    float *data[RANKS_EACH];

    for (int index = 0; index < RANKS_EACH; index++) {
        test_memory_select(index % test_memory_device_count());
        data[index] = floats(30000, 1, 1);
    }
    OK(ncclGroupStart());
    for (int index = 0; index < RANKS_EACH; index++)
        OK(ncclAllReduce(data[index], data[index], 30000, NCCL_FLOAT32, NCCL_SUM, comms[index],
                         streams[index]));
    OK(ncclGroupEnd());
    for (int index = 0; index < RANKS_EACH; index++) {
        test_stream_synchronize(streams[index]);
        CHECK(floats_are(data[index], 30000, (float)size, (float)size));
    }
}

/* One thread has a rank on each of two GPUs, and splits and shrinks them in groups too. */
static void one_thread_for_two_gpus(void)
{
    nccl_comm *comms[RANKS_EACH], *parts[RANKS_EACH], *rests[RANKS_EACH];
    tutti_unique_id id = share_id(0);
    void *streams[RANKS_EACH];
    int gpu = -1;

    OK(ncclGroupStart());
    for (int index = 0; index < RANKS_EACH; index++) {
        test_memory_select(index % test_memory_device_count());
        streams[index] = test_stream_create();
        OK(ncclCommInitRank(&comms[index], RANKS_EACH * processes, id,
                            process * RANKS_EACH + index));
    }
    OK(ncclGroupEnd());
    for (int call = 0; call < 3; call++)
        sum_in_a_group(comms, streams, RANKS_EACH * processes);
    OK(ncclGroupStart());
    for (int index = 0; index < RANKS_EACH; index++)
        OK(ncclCommSplit(comms[index], index, 0, &parts[index], NULL));
    OK(ncclGroupEnd());
    sum_in_a_group(parts, streams, processes);
    OK(ncclGroupStart());
    for (int index = 0; index < RANKS_EACH; index++)
        OK(ncclCommShrink(comms[index], NULL, 0, &rests[index], NULL, 0));
    OK(ncclGroupEnd());
    sum_in_a_group(rests, streams, RANKS_EACH * processes);
    for (int index = 0; index < RANKS_EACH; index++) {
        OK(ncclCommCuDevice(parts[index], &gpu));
        CHECK(gpu == index % test_memory_device_count());
        OK(ncclCommDestroy(comms[index]) | ncclCommDestroy(parts[index]) |
           ncclCommDestroy(rests[index]));
    }
    test_memory_select(process % test_memory_device_count());
}

struct lone_call {
    nccl_comm *comm;
    float *data;
};

static void sum_on_the_default_stream(const struct lone_call *call)
{
    int gpu = -1;

    OK(ncclCommCuDevice(call->comm, &gpu));
    test_memory_select(gpu);
    OK(ncclAllReduce(call->data, call->data, 10, NCCL_FLOAT32, NCCL_SUM, call->comm, NULL));
}

/* The default stream is that of the communicator's GPU, so it does not matter that the current one
 * has no room for a kernel. */
static void *sum_with_a_full_gpu_current(void *argument)
{
    const struct lone_call *call = argument;

    test_memory_select(RANKS_EACH);
    void *taken = test_memory_exhaust();
    OK(ncclAllReduce(call->data, call->data, 10, NCCL_FLOAT32, NCCL_SUM, call->comm, NULL));
    return taken;
}

/* A rank's GPU is the one that is current at its call, and not at the group's end. If the two were
 * taken to share one, a call on the default stream would not return before the other's. */
static void each_rank_of_a_group_has_its_own_gpu(void)
{
    tutti_unique_id id = share_id(0);
    struct lone_call calls[RANKS_EACH];
    pthread_t thread;
    void *taken = NULL;

    OK(ncclGroupStart());
    for (int rank = 0; rank < RANKS_EACH; rank++) {
        test_memory_select(rank);
        test_stream_destroy(test_stream_create());
        calls[rank].data = floats(10, 1, 0);
        OK(ncclCommInitRank(&calls[rank].comm, RANKS_EACH, id, rank));
    }
    OK(ncclGroupEnd());
    for (int round = 0; round < 4; round++) { /* the ranks connect */
        OK(ncclGroupStart());
        for (int rank = 0; rank < RANKS_EACH; rank++)
            sum_on_the_default_stream(&calls[rank]);
        OK(ncclGroupEnd());
    }
    OK(pthread_create(&thread, NULL, sum_with_a_full_gpu_current, &calls[0]));
    OK(pthread_join(thread, &taken));
    sum_on_the_default_stream(&calls[1]);
    test_memory_release(taken);
    for (int rank = 0; rank < RANKS_EACH; rank++) {
        test_memory_select(rank);
        CHECK(floats_are(calls[rank].data, 10, 32, 0));
        OK(ncclCommDestroy(calls[rank].comm));
    }
}

/* The last process comes only once the others' calls have returned. */
static void nonblocking(void)
{
    tutti_unique_id id = share_id(0);
    bool is_last = process == processes - 1;
    nccl_comm *comm = NULL, *copy = NULL;
    nccl_result state = NCCL_OK;
    int size = 0;

    if (is_last)
        meet();
    CHECK(ncclCommInitRankConfig(&comm, processes, id, process, CONFIG(0, NULL)) ==
          NCCL_IN_PROGRESS);
    if (!is_last) {
        NCCL_FAILS(ncclCommCount(comm, &size), NCCL_INVALID_ARGUMENT, "is not made yet");
        meet();
    }
    OK(state_after(comm, NCCL_IN_PROGRESS));

    if (is_last)
        meet();
    OK(ncclGroupStart());
    OK(ncclCommSplit(comm, 0, process, &copy, NULL));
    CHECK(ncclGroupEnd() == NCCL_IN_PROGRESS);
    if (!is_last) {
        OK(ncclCommGetAsyncError(comm, &state));
        CHECK(state == NCCL_IN_PROGRESS);
        meet();
    }
    OK(state_after(comm, NCCL_IN_PROGRESS));
    check_sum(copy, process, processes);

    float *data = floats(10, 1, 0);
    if (is_last)
        meet();
    OK(ncclAllReduce(data, data, 10, NCCL_FLOAT32, NCCL_SUM, copy, stream));
    state = ncclCommFinalize(copy);
    if (!is_last) {
        CHECK(state == NCCL_IN_PROGRESS);
        meet();
    }
    OK(state_after(copy, NCCL_IN_PROGRESS));
    CHECK(floats_are(data, 10, (float)processes, 0));
    OK(ncclCommDestroy(copy) | ncclCommDestroy(comm));
}

/* Every ID's listener closes, though the ranks meet at the first. */
static void scalable(void)
{
    tutti_unique_id ids[3];
    nccl_comm *comm = make_comm();

    check_sum(comm, process, processes);
    OK(ncclCommDestroy(comm));
    int descriptors = count_entries("/proc/self/fd");
    for (int index = 0; index < 3; index++)
        ids[index] = share_id(index % processes);
    OK(ncclCommInitRankScalable(&comm, processes, process, 3, ids, CONFIG(NCCL_UNSET, NULL)));
    await_descriptors(descriptors);
    check_sum(comm, process, processes);
    OK(ncclCommDestroy(comm));
}

/* Without MPI_Finalize, nothing keeps a process until the others have received what it sent. */
static void sender_exits_at_once(void)
{
    enum { COUNT = 4000 };
    static int data[COUNT];
    tutti_unique_id id = share_id(0);
    tutti_comm *comm = NULL;

    OK(tutti_comm_init_rank(processes, &id, process, NULL, &comm));
    data[COUNT - 1] = process == 0 ? 42 : 0;
    usleep(process * 50000);
    OK(tutti_broadcast(data, COUNT, TUTTI_INT32, 0, comm, TUTTI_NO_STREAM, NULL));
    for (int peer = 1; process == 0 && peer < processes; peer++)
        OK(tutti_send(data, COUNT, TUTTI_INT32, peer, comm, TUTTI_NO_STREAM, NULL));
    CHECK(data[COUNT - 1] == 42);
    if (process > 0)
        OK(tutti_recv(data, COUNT, TUTTI_INT32, 0, comm, TUTTI_NO_STREAM, NULL));
}

static void split(void)
{
    nccl_comm *comm = make_comm(), *part = comm;

    OK(ncclCommSplit(comm, process == 0 ? -1 : 7, -process, &part, CONFIG(1, "part")));
    OK(ncclCommDestroy(comm));
    CHECK(!part == (process == 0));
    if (part)
        check_sum(part, processes - 1 - process, processes - 1);
    OK(ncclCommDestroy(part));
}

/* The others wait for rank 1, give up, and go on without it. */
static void shrink(void)
{
    nccl_comm *comm = make_comm(), *rest = NULL;
    float *data = floats(10, 1, 0);
    nccl_result state = NCCL_REMOTE_ERROR;

    check_sum(comm, process, processes);
    if (process != 1)
        OK(ncclAllReduce(data, data, 10, NCCL_FLOAT32, NCCL_SUM, comm, stream));
    meet();
    if (process != 1) {
        OK(ncclCommShrink(comm, &(int){1}, 1, &rest, NULL, NCCL_SHRINK_ABORTS));
        OK(ncclCommGetAsyncError(comm, &state));
        OK(state);
        test_stream_synchronize(stream);
        check_sum(rest, process - (process > 1), processes - 1);
        NCCL_FAILS(ncclBcast(data, 1, NCCL_FLOAT32, 0, comm, stream), NCCL_REMOTE_ERROR,
                   "was aborted");
    }
    OK(ncclCommDestroy(rest) | ncclCommDestroy(comm));
}

static void two_shrinks_at_once(void)
{
    nccl_comm *comm = make_comm(), *first = NULL, *second = NULL;

    OK(ncclGroupStart());
    OK(ncclCommShrink(comm, NULL, 0, &first, NULL, 0));
    OK(ncclCommShrink(comm, NULL, 0, &second, NULL, 0));
    NCCL_FAILS(ncclGroupEnd(), NCCL_INVALID_USAGE, "another shrink");
    CHECK(!second);
    check_sum(first, process, processes);
    OK(ncclCommShrink(comm, NULL, 0, &second, NULL, 0));
    check_sum(second, process, processes);
    OK(ncclCommDestroy(first) | ncclCommDestroy(second) | ncclCommDestroy(comm));
}

const struct scenario creation_scenarios[] = {
    {"maker_has_no_rank", maker_has_no_rank},
    {"many_ids_in_a_group", many_ids_in_a_group},
    {"a_thread_for_each_rank", a_thread_for_each_rank},
    {"one_thread_for_two_gpus", one_thread_for_two_gpus},
    {"each_rank_of_a_group_has_its_own_gpu", each_rank_of_a_group_has_its_own_gpu},
    {"nonblocking", nonblocking},
    {"scalable", scalable},
    {"sender_exits_at_once", sender_exits_at_once},
    {"split", split},
    {"two_shrinks_at_once", two_shrinks_at_once},
    {"shrink", shrink},
    {NULL, NULL}};
