/* Several ranks in one process, each with a stream. They share GPUs. */
#include "suites.h"
#include "sums.h"

#include <pthread.h>

/* This many ranks are more than CUDA has connections. */
enum { FEW_RANKS = 3, MANY_RANKS = 12, LOCAL_ROUNDS = 20 };

struct local_rank {
    int device;
    tutti_stream stream;
    struct sum sum;
};

static void with_local_ranks(int count, double timeout,
                             void (*drive)(struct local_rank *ranks, int count))
{
    struct local_rank ranks[MANY_RANKS];
    tutti_comm *comms[MANY_RANKS];
    int devices[MANY_RANKS], home = test_memory_current();
    tutti_options options = TUTTI_OPTIONS_INIT;

    options.timeout = timeout;
    for (int rank = 0; rank < count; rank++)
        devices[rank] = rank / 2 % test_memory_device_count();
    MUST(tutti_comm_init_all(count, devices, &options, comms));
    for (int rank = 0; rank < count; rank++) {
        test_memory_select(devices[rank]);
        ranks[rank] = (struct local_rank){devices[rank], test_stream_create(),
                                          sum_create(comms[rank], 3000, TEST_MEMORY_DEVICE)};
    }
    drive(ranks, count);
    for (int rank = 0; rank < count; rank++)
        expect_right_words(ranks[rank].stream, "sums of ranks in one process");
    if (timeout == 0 && !launches_block())
        expect_path_in_a_node(comms[0], "gpu-stream");
    for (int rank = 0; rank < count; rank++) {
        MUST(tutti_comm_destroy(comms[rank]));
        test_stream_destroy(ranks[rank].stream);
        sum_release(&ranks[rank].sum);
    }
    test_memory_select(home);
}

static void drive_in_groups(struct local_rank *ranks, int count)
{
    for (int round = 0; round < LOCAL_ROUNDS; round++) {
        MUST(tutti_group_start());
        for (struct local_rank *rank = ranks; rank < ranks + count; rank++) {
            test_memory_select(rank->device);
            sum_fill(&rank->sum, rank->stream, 0);
            MUST(sum_start(&rank->sum, rank->stream, NULL));
        }
        MUST(tutti_group_end(NULL));
        for (struct local_rank *rank = ranks; rank < ranks + count; rank++) {
            test_memory_select(rank->device);
            sum_check(&rank->sum, rank->stream);
        }
    }
}

static void one_thread_drives_several_ranks_on_streams(void)
{
    if (!need_gpu())
        return;
    with_local_ranks(FEW_RANKS, 0, drive_in_groups);
    with_local_ranks(MANY_RANKS, 0, drive_in_groups);
}

static void *drive_one(void *context)
{
    struct local_rank *rank = context;

    test_memory_select(rank->device);
    for (int round = 0; round < LOCAL_ROUNDS; round++)
        sum_queue(&rank->sum, rank->stream, 0);

    /* The sums are equal, so the neighbour's is this rank's too. */
    struct sum copy = rank->sum;
    tutti_comm *comm = copy.comm;
    int self = tutti_comm_rank(comm), size = tutti_comm_size(comm);
    copy.output = rank->sum.input;
    MUST(tutti_group_start());
    MUST(tutti_recv(copy.output, copy.count, TUTTI_UINT32, (self + size - 1) % size, comm,
                    rank->stream, NULL));
    MUST(tutti_send(rank->sum.output, copy.count, TUTTI_UINT32, (self + 1) % size, comm,
                    rank->stream, NULL));
    MUST(tutti_group_end(NULL));
    sum_check(&copy, rank->stream);
    return NULL;
}

static void run_threads(struct local_rank *ranks, int count, void *(*body)(void *rank))
{
    pthread_t threads[MANY_RANKS];

    for (int rank = 0; rank < count; rank++)
        if (pthread_create(&threads[rank], NULL, body, &ranks[rank]) != 0)
            give_up("cannot start a thread");
    for (int rank = 0; rank < count; rank++)
        pthread_join(threads[rank], NULL);
}

static void drive_by_threads(struct local_rank *ranks, int count)
{
    run_threads(ranks, count, drive_one);
}

static void a_thread_drives_each_rank_on_a_stream(void)
{
    if (!need_gpu())
        return;
    with_local_ranks(FEW_RANKS, 0, drive_by_threads);
    with_local_ranks(MANY_RANKS, 0, drive_by_threads);
}

static void *drive_on_the_default_stream(void *context)
{
    struct local_rank *rank = context, shared = *rank;
    tutti_work *work;

    shared.stream = NULL;
    pause_for(0.01 * tutti_comm_rank(shared.sum.comm));
    drive_one(&shared);
    pause_for(0.01 * tutti_comm_rank(shared.sum.comm));
    sum_fill(&shared.sum, NULL, 0);
    MUST(sum_start(&shared.sum, NULL, &work));
    MUST(tutti_work_join(work, NULL));
    MUST(tutti_work_free(work));
    sum_check(&shared.sum, NULL);
    expect_to_drain(NULL, 1);
    return NULL;
}

/* As under OpenMP, the thread that has made the ranks drives the first. */
static void drive_by_threads_on_the_default_stream(struct local_rank *ranks, int count)
{
    pthread_t threads[MANY_RANKS];

    for (int rank = 1; rank < count; rank++)
        if (pthread_create(&threads[rank], NULL, drive_on_the_default_stream, &ranks[rank]) != 0)
            give_up("cannot start a thread");
    drive_on_the_default_stream(&ranks[0]);
    for (int rank = 1; rank < count; rank++)
        pthread_join(threads[rank], NULL);
}

/* A GPU has one such stream, so a rank's wait there would hold its neighbour's call back. */
static void threads_share_the_default_stream(void)
{
    if (need_gpu())
        with_local_ranks(FEW_RANKS, 0, drive_by_threads_on_the_default_stream);
}

/* The ranks connect their windows in the first rounds. */
static void drive_in_turn(struct local_rank *ranks, int count)
{
    for (int round = 0; round < LOCAL_ROUNDS; round++) {
        for (struct local_rank *rank = ranks; rank < ranks + count; rank++) {
            test_memory_select(rank->device);
            sum_queue(&rank->sum, rank->stream, 0);
        }
        test_stream_synchronize(ranks[count - 1].stream);
    }
}

static void one_thread_needs_no_group_for_a_few_ranks(void)
{
    if (need_gpu() && need(!gpu_has_few_connections(), "CUDA has too few connections"))
        with_local_ranks(FEW_RANKS, 0, drive_in_turn);
}

static void *call_in_vain(void *context)
{
    struct local_rank *rank = context;

    test_memory_select(rank->device);
    sum_start(&rank->sum, rank->stream, NULL);
    expect_to_drain(rank->stream, 1.1);
    expect_to_fail(rank->sum.comm, TUTTI_ERR_TIMEOUT, 1.1);
    expect_words("missing: ");
    return NULL;
}

static void drive_all_but_one(struct local_rank *ranks, int count)
{
    run_threads(ranks, count - 1, call_in_vain);
}

static void threads_time_out_on_a_local_rank_that_never_calls(void)
{
    if (need_gpu())
        with_local_ranks(FEW_RANKS, 0.1, drive_all_but_one);
}

static void queue_swap(const struct local_rank *rank)
{
    const struct sum *sum = &rank->sum;
    int peer = 1 - tutti_comm_rank(sum->comm);

    MUST(tutti_recv(sum->output, sum->count, TUTTI_UINT32, peer, sum->comm, rank->stream, NULL));
    MUST(tutti_send(sum->input, sum->count, TUTTI_UINT32, peer, sum->comm, rank->stream, NULL));
}

static void *swap_in_own_group(void *context)
{
    const struct local_rank *rank = context;

    test_memory_select(rank->device);
    MUST(tutti_group_start());
    queue_swap(rank);
    MUST(tutti_group_end(NULL));
    return NULL;
}

/* Where launches block, or CUDA's queue is full, a rank cannot queue all of its call before the
 * other has begun to. */
static void swap_between_two_gpus(bool by_threads)
{
    enum { WORDS = 600000 };
    struct local_rank ranks[2];
    tutti_comm *comms[2];
    tutti_options options = TUTTI_OPTIONS_INIT;
    int home = test_memory_current();

    options.timeout = 30;
    MUST(tutti_comm_init_all(2, (int[]){0, 1}, &options, comms));
    for (int rank = 0; rank < 2; rank++) {
        test_memory_select(rank);
        ranks[rank] = (struct local_rank){rank, test_stream_create(),
                                          sum_create(comms[rank], WORDS, TEST_MEMORY_DEVICE)};
        sum_fill(&ranks[rank].sum, ranks[rank].stream, 0);
    }
    if (by_threads) {
        run_threads(ranks, 2, swap_in_own_group);
    } else {
        MUST(tutti_group_start());
        queue_swap(&ranks[0]);
        queue_swap(&ranks[1]);
        MUST(tutti_group_end(NULL));
    }
    for (int rank = 0; rank < 2; rank++) {
        test_memory_select(rank);
        test_stream_check(ranks[rank].stream, (struct test_words){ranks[rank].sum.output, WORDS,
                                                                  1001 - (uint32_t)rank, 3});
        expect_right_words(ranks[rank].stream, "a large message between two GPUs");
    }
    for (int rank = 0; rank < 2; rank++) {
        MUST(tutti_comm_destroy(comms[rank]));
        test_stream_destroy(ranks[rank].stream);
        sum_release(&ranks[rank].sum);
    }
    test_memory_select(home);
}

static void threads_swap_large_messages_between_gpus(void)
{
    if (need_gpu() && need(test_memory_device_count() > 1, "it needs two GPUs"))
        swap_between_two_gpus(true);
}

static void one_group_swaps_large_messages_between_gpus(void)
{
    if (need_gpu() && need(test_memory_device_count() > 1, "it needs two GPUs"))
        swap_between_two_gpus(false);
}

const struct scenario local_streams_scenarios[] = {
    SCENARIO(one_thread_drives_several_ranks_on_streams, 1),
    SCENARIO(a_thread_drives_each_rank_on_a_stream, 1),
    SCENARIO(threads_share_the_default_stream, 1),
    SCENARIO(one_thread_needs_no_group_for_a_few_ranks, 1),
    SCENARIO(threads_time_out_on_a_local_rank_that_never_calls, 1),
    SCENARIO(threads_swap_large_messages_between_gpus, 1),
    SCENARIO(one_group_swaps_large_messages_between_gpus, 1),
    END_OF_SCENARIOS};
