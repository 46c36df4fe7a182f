/* Stream order. With --streams, the other suites cover every operation, layout and kind of memory.
 */
#include "call.h"
#include "suites.h"
#include "sums.h"

#include <stdio.h>
#include <string.h>

static bool is_late(void)
{
    return job.rank == job.size - 1;
}

static void stream_orders_fill_allreduce_and_check(void)
{
    if (!need_gpu())
        return;
    tutti_stream streams[] = {own_stream(), NULL, TEST_STREAM_PER_THREAD};
    connect_windows(world());
    for (size_t turn = 0, count = 1; turn < 4; turn++, count *= 70) {
        struct sum sum = sum_create(world(), count, TEST_MEMORY_DEVICE);
        tutti_stream stream = streams[turn % 3], other = streams[(turn + 1) % 3];
        tutti_work *work;

        sum_queue(&sum, stream, 0.002 * job.rank);
        sum_fill(&sum, stream, 0.002 * (job.size - job.rank));
        MUST(sum_start(&sum, stream, &work));
        MUST(tutti_work_join(work, other));
        MUST(tutti_work_free(work));
        sum_check(&sum, other);
        expect_right_words(other, "a sum between two kernels");
        expect_path_in_a_node(world(), "gpu-stream");

        /* After a blocking call, any stream sees the result. */
        sum_fill(&sum, stream, 0);
        test_stream_synchronize(stream);
        MUST(sum_start(&sum, TUTTI_NO_STREAM, NULL));
        sum_check(&sum, other);
        expect_right_words(other, "a blocking sum");
        sum_release(&sum);
    }
}

/* The late rank calls only once the others are back, so a call that waits for it never returns. */
static void host_never_waits_for_a_late_peer(void)
{
    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    FOR_EACH_COLLECTIVE (collective) {
        struct call *call = call_prepare((struct trial){.collective = collective,
                                                        .count = 300,
                                                        .root = job.size - 1,
                                                        .memory = MEMORY_DEVICE,
                                                        .streams = STREAMS_ALWAYS},
                                         world());

        if (is_late())
            meet();
        MUST(call_start(call, NULL));
        if (!is_late()) {
            expect(collective != ALLREDUCE || !test_stream_query(call->stream),
                   "the stream did not wait for the allreduce");
            meet();
        }
        call_finish(call);
    }
}

static void work_runs_beside_its_stream_until_joined(void)
{
    if (!need_gpu() || !need(!gpu_is_serial(), "CUDA runs nothing side by side"))
        return;
    struct sum sum = sum_create(world(), 5000, TEST_MEMORY_DEVICE);
    tutti_work *work;
    bool done = true;

    sum_fill(&sum, own_stream(), 0);
    if (is_late())
        meet();
    MUST(sum_start(&sum, own_stream(), &work));
    if (!is_late()) {
        expect_to_drain(own_stream(), 1);
        MUST(tutti_work_test(work, &done));
        expect(!done, "the work is done without a peer");
    }
    MUST(tutti_work_join(work, own_stream()));
    sum_check(&sum, own_stream());
    if (!is_late()) {
        expect(!test_stream_query(own_stream()), "the joined stream did not wait");
        meet();
    }
    expect_right_words(own_stream(), "a joined sum");
    MUST(tutti_work_wait(work, TUTTI_KEEP_TIMEOUT));
    MUST(tutti_work_join(work, own_stream()));
    MUST(tutti_work_free(work));
    sum_release(&sum);
}

static void stream_joins_work_that_has_no_stream(void)
{
    if (!need_gpu())
        return;
    struct sum sum = sum_create(world(), 5000, TEST_MEMORY_DEVICE);
    tutti_work *work;

    sum_fill(&sum, own_stream(), 0);
    test_stream_synchronize(own_stream());
    pause_for(is_late() ? 0.05 : 0);
    MUST(sum_start(&sum, TUTTI_NO_STREAM, &work));
    MUST(tutti_work_join(work, own_stream()));
    MUST(tutti_work_join(work, own_stream()));
    EXPECT_STATUS(tutti_work_join(work, TUTTI_NO_STREAM), TUTTI_ERR_INVALID, "TUTTI_NO_STREAM");
    EXPECT_STATUS(tutti_work_join(NULL, own_stream()), TUTTI_ERR_INVALID, "NULL");
    MUST(tutti_work_free(work));
    sum_check(&sum, own_stream());
    expect_right_words(own_stream(), "a joined nonblocking sum");
    sum_release(&sum);
}

static void allreduces_alternate_between_two_streams(void)
{
    if (!need_gpu())
        return;
    tutti_stream streams[] = {own_stream(), test_stream_create()};
    for (enum test_memory_kind kind = TEST_MEMORY_DEVICE; kind <= TEST_MEMORY_POOL; kind++) {
        struct sum sums[] = {sum_create(world(), 700, kind), sum_create(world(), 90, kind)};
        unsigned calls = kind == TEST_MEMORY_DEVICE ? 5 * job.rounds : job.rounds;

        for (unsigned call = 0; call < calls; call++)
            sum_queue(&sums[call % 2], streams[call % 2], 0);
        expect_right_words(streams[0], "the sums of one stream");
        expect_right_words(streams[1], "the sums of the other");
        sum_release(&sums[0]);
        sum_release(&sums[1]);
    }
    test_stream_destroy(streams[1]);
    EXPECT_STATUS(tutti_comm_status(world()), TUTTI_OK, NULL);
}

/* Loading a kernel may wait for every stream. It is a first load only if it comes first. */
static void unused_kernels_load_behind_a_late_peer(void)
{
    if (!need_gpu())
        return;
    struct sum sum = sum_create(world(), 1000, TEST_MEMORY_DEVICE);
    struct call *call = call_prepare((struct trial){.collective = ALLREDUCE,
                                                    .count = 1000,
                                                    .type = "int16",
                                                    .op = "max",
                                                    .memory = MEMORY_DEVICE,
                                                    .streams = STREAMS_ALWAYS},
                                     world());

    meet();
    pause_for(is_late() ? 1.0 / job.sample : 0);
    sum_queue(&sum, own_stream(), 0);
    test_stream_launch_unused(own_stream());
    MUST(call_start(call, NULL));
    call_finish(call);
    expect_right_words(own_stream(), "a sum before a new kernel");
    sum_release(&sum);
}

static void ranks_free_memory_on_either_side_of_a_call(void)
{
    if (!need_gpu())
        return;
    struct sum sum = sum_create(world(), 1000, TEST_MEMORY_DEVICE);

    for (int turn = 0; turn < 2; turn++) {
        void *unrelated = test_memory_allocate(TEST_MEMORY_DEVICE, MIB);
        bool frees_first = (job.rank + turn) % 2;

        if (frees_first) {
            pause_for(0.02);
            test_memory_free_waiting(unrelated);
        }
        sum_queue(&sum, own_stream(), 0);
        if (!frees_first)
            test_memory_free_waiting(unrelated);
        expect_right_words(own_stream(), "a sum beside a free");
    }
    sum_release(&sum);
}

/* The last rank also has a slow call of another communicator in flight. */
static void buffers_are_allocated_anew_for_each_call(void)
{
    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    tutti_stream other = test_stream_create();
    struct sum slow = sum_create(NULL, 1, TEST_MEMORY_DEVICE);

    connect_windows(world());
    MUST(tutti_comm_split(world(), job.rank, 0, &slow.comm));
    for (uint32_t round = 0; round < 3; round++) {
        struct sum sum = sum_create(world(), 350000, TEST_MEMORY_DEVICE);

        sum.round = round;
        if (is_late()) {
            sum_queue(&slow, other, 0.03);
            meet();
        }
        sum_queue(&sum, own_stream(), 0);
        if (!is_late())
            meet();
        expect_right_words(own_stream(), "a sum in new buffers");
        expect_path_in_a_node(world(), "gpu-stream");
        sum_release(&sum);
    }
    MUST(tutti_comm_destroy(slow.comm));
    sum_release(&slow);
    test_stream_destroy(other);
}

/* The second call's stream is ready long before the first one's. */
static void calls_in_flight_use_two_gpus(void)
{
    if (!need_gpu() || !need(test_memory_device_count() > 1, "it needs two GPUs"))
        return;
    int home = test_memory_current(), away = (home + 1) % test_memory_device_count();
    struct sum first = sum_create(world(), 1000, TEST_MEMORY_DEVICE);

    test_memory_select(away);
    struct sum second = sum_create(world(), 1000, TEST_MEMORY_DEVICE);
    tutti_stream stream = test_stream_create();
    test_memory_select(home);
    pause_for(is_late() ? 0.01 : 0);
    sum_queue(&first, own_stream(), job.rank == 0 ? 0.05 : 0);
    test_memory_select(away);
    sum_queue(&second, stream, 0);
    expect_right_words(stream, "the sum on the second GPU");
    test_stream_destroy(stream);
    test_memory_select(home);
    expect_right_words(own_stream(), "the sum on the first GPU");
    sum_release(&first);
    sum_release(&second);
}

static void run_in_mode(enum collective collective, bool on_stream, bool with_work)
{
    struct trial trial = {.collective = collective,
                          .count = 300,
                          .memory = MEMORY_DEVICE,
                          .streams = on_stream ? STREAMS_ALWAYS : STREAMS_NEVER,
                          .nonblocking = with_work};
    char range[40];

    /* Odd ranks do the other half of a message. */
    if (collective >= COLLECTIVE_COUNT && (trial.root = job.rank ^ 1) >= job.size)
        return;
    if (collective >= COLLECTIVE_COUNT && job.rank % 2)
        trial.collective = collective = collective == SEND ? RECV : SEND;
    test_take_range();
    run_trial(trial, world());

    const char *found = test_take_range();
    snprintf(range, sizeof range, "tutti_%s", collective_name(collective));
    if (found && (on_stream || collective == ALLREDUCE))
        expect(strcmp(found, range) == 0, "the range for profilers was '%s', not %s", found, range);
}

static void every_operation_works_in_all_four_modes(void)
{
    if (!need_gpu())
        return;
    for (enum collective collective = BARRIER; collective < OPERATION_COUNT; collective++)
        for (int mode = 0; mode < 4; mode++)
            run_in_mode(collective, mode / 2, mode % 2);
}

static void group_on_gpu_buffers_has_a_range(void)
{
    if (!need_gpu() || !need(test_take_range() != NULL, "only a profiler sees CUDA's ranges"))
        return;
    struct sum sum = sum_create(world(), 100, TEST_MEMORY_DEVICE);

    MUST(tutti_group_start());
    MUST(sum_start(&sum, TUTTI_NO_STREAM, NULL));
    MUST(tutti_group_end(NULL));

    const char *found = test_take_range();
    expect(strcmp(found, "tutti_group_end") == 0, "the range for profilers was '%s'", found);
    sum_release(&sum);
}

/* Each call is its communicator's first, so the ranks on streams count on the direct path. */
static void run_with_odd_rank(enum memory_kind memory, enum streaming streams)
{
    FOR_EACH_COLLECTIVE (collective) {
        tutti_comm *comm = world_with_timeout(0);
        struct trial trial = vary((struct trial){.collective = collective, .count = 900}, comm);
        bool odd = job.rank == (int)collective % job.size;

        /* A blocking rank with no data could not know that its peers are on GPUs. */
        trial.counts = four_each;
        trial.memory = odd ? memory : (enum memory_kind)(MEMORY_DEVICE + job.rank % 2);
        trial.streams = odd ? streams : STREAMS_ALWAYS;
        run_trial(trial, comm);
        if (collective == ALLREDUCE && memory == MEMORY_DEVICE) {
            connect_windows(comm);
            run_trial(trial, comm);
            expect_path_in_a_node(comm, odd ? "gpu-window" : "gpu-stream");
        }
        trial.memory = MEMORY_DEVICE;
        trial.streams = STREAMS_ALWAYS;
        run_trial(trial, comm);
        MUST(tutti_comm_destroy(comm));
    }
}

static void one_rank_blocks_and_the_others_use_streams(void)
{
    if (need_gpu())
        run_with_odd_rank(MEMORY_DEVICE, STREAMS_NEVER);
}

static void one_rank_has_its_buffers_on_the_host(void)
{
    if (!need_gpu() ||
        !need(setting_is("TUTTI_STREAM_DIRECT", "0") || setting_is("TUTTI_NODE_MAP", NULL),
              "it needs calls that meet on the host"))
        return;
    run_with_odd_rank(MEMORY_HOST, STREAMS_NEVER);
    run_with_odd_rank(MEMORY_HOST, STREAMS_ALWAYS);
}

/* Two calls on each of two communicators, one of which the group makes, and a message. */
static void run_group_in_own_order(tutti_comm *other, bool with_handle)
{
    enum { SUMS = 4 };
    struct sum sums[SUMS];
    tutti_stream stream = own_stream();
    uint32_t previous = (uint32_t)previous_rank();
    tutti_comm *made;
    tutti_work *work;

    for (int index = 0; index < SUMS; index++) {
        sums[index] = sum_create(world(), 500, index % 3 ? TEST_MEMORY_DEVICE : TEST_MEMORY_POOL);
        sums[index].round = (uint32_t)index;
    }
    void *message = test_memory_allocate(TEST_MEMORY_DEVICE, 500 * sizeof(uint32_t));
    for (int index = 0; index < SUMS; index++)
        sum_fill(&sums[index], stream, 0.001);
    MUST(tutti_group_start());
    MUST(tutti_comm_dup(other, &made));
    MUST(tutti_recv(message, 500, TUTTI_UINT32, (int)previous, world(), stream, NULL));
    for (int step = 0; step < SUMS; step++) {
        int index = (step + job.rank % 2 * 2) % SUMS;

        sums[index].comm = index < 2 ? world() : made;
        MUST(sum_start(&sums[index], stream, NULL));
    }
    MUST(tutti_send(sums[0].input, 500, TUTTI_UINT32, next_rank(), world(), stream, NULL));
    MUST(tutti_group_end(with_handle ? &work : NULL));
    if (with_handle) {
        MUST(tutti_work_join(work, stream));
        MUST(tutti_work_free(work));
    }
    for (int index = 0; index < SUMS; index++)
        sum_check(&sums[index], stream);
    test_stream_check(stream, (struct test_words){message, 500, 1000 + previous, 3});
    MUST(tutti_comm_destroy(made));
    expect_right_words(stream, "a group on a stream");
    for (int index = 0; index < SUMS; index++)
        sum_release(&sums[index]);
    test_memory_free_waiting(message);
}

static void groups_on_a_stream_take_any_order(void)
{
    if (!need_gpu())
        return;
    tutti_comm *other = world_with_timeout(0);
    for (int turn = 0; turn < 4; turn++)
        run_group_in_own_order(other, turn % 2);
    MUST(tutti_comm_destroy(other));
}

/* More calls than a rank's log has room for, each on one word. */
static void long_group_on_a_stream(void)
{
    enum { CALLS = 560 };

    if (!need_gpu())
        return;
    struct sum sum = sum_create(world(), CALLS, TEST_MEMORY_DEVICE), word = sum;

    word.count = 1;
    connect_windows(world());
    sum_fill(&sum, own_stream(), is_late() ? 0.02 : 0);
    MUST(tutti_group_start());
    for (size_t call = 0; call < CALLS; call++) {
        word.input = (uint32_t *)sum.input + call;
        word.output = (uint32_t *)sum.output + call;
        MUST(sum_start(&word, own_stream(), NULL));
    }
    MUST(tutti_group_end(NULL));
    sum_check(&sum, own_stream());
    expect_right_words(own_stream(), "a long group");
    EXPECT_STATUS(tutti_comm_status(world()), TUTTI_OK, NULL);
    sum_queue(&sum, own_stream(), 0);
    expect_right_words(own_stream(), "a sum after a long group");
    expect_path_in_a_node(world(), "gpu-stream");
    sum_release(&sum);
}

const struct scenario streams_scenarios[] = {
    SCENARIO(unused_kernels_load_behind_a_late_peer, 2),
    SCENARIO(stream_orders_fill_allreduce_and_check, 1),
    SCENARIO(host_never_waits_for_a_late_peer, 2),
    SCENARIO(work_runs_beside_its_stream_until_joined, 2),
    SCENARIO(stream_joins_work_that_has_no_stream, 2),
    SCENARIO(allreduces_alternate_between_two_streams, 1),
    SCENARIO(ranks_free_memory_on_either_side_of_a_call, 2),
    SCENARIO(buffers_are_allocated_anew_for_each_call, 2),
    SCENARIO(calls_in_flight_use_two_gpus, 2),
    SCENARIO(every_operation_works_in_all_four_modes, 1),
    SCENARIO(group_on_gpu_buffers_has_a_range, 1),
    SCENARIO(one_rank_blocks_and_the_others_use_streams, 2),
    SCENARIO(one_rank_has_its_buffers_on_the_host, 2),
    SCENARIO(groups_on_a_stream_take_any_order, 1),
    SCENARIO(long_group_on_a_stream, 2),
    END_OF_SCENARIOS};
