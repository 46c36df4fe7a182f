/* The order of calls in CUDA graphs: within a graph, between graphs, and with other calls. */
#include "call.h"
#include "replays.h"
#include "suites.h"

enum { SMALL = 5, MEDIUM = 6000, LARGE = 150000 };

/* The gradients are reduced by shards, which a kernel updates, and are gathered again. */
struct step {
    struct sum loss, bucket, gradients;
    void *shard, *notice;
    size_t shard_count;
};

enum { UPDATE = 7, NOTICE_WORDS = 300 };

static void *capture_step(const struct step *step, tutti_stream stream)
{
    test_stream_begin_capture(stream);
    sum_advance(&step->loss, stream);
    MUST(sum_start(&step->loss, stream, NULL));
    sum_advance(&step->bucket, stream);
    sum_advance(&step->gradients, stream);
    MUST(sum_start(&step->bucket, stream, NULL));
    MUST(tutti_reduce_scatter(step->gradients.input, step->shard, step->shard_count, TUTTI_UINT32,
                              TUTTI_SUM, world(), stream, NULL));
    test_stream_add(stream, step->shard, step->shard_count, UPDATE);
    MUST(tutti_allgather(step->shard, step->shard_count, TUTTI_UINT32, step->gradients.output,
                         step->shard_count, TUTTI_UINT32, world(), stream, NULL));
    test_stream_add(stream, step->gradients.output, step->gradients.count, -(uint32_t)UPDATE);
    test_stream_copy(stream, step->notice, step->bucket.input, NOTICE_WORDS * sizeof(uint32_t));
    MUST(tutti_broadcast(step->notice, NOTICE_WORDS, TUTTI_UINT32, job.size - 1, world(), stream,
                         NULL));
    return end_graph(stream);
}

static void training_step_is_replayed(void)
{
    if (!need_gpu())
        return;
    size_t shard_count = LARGE / (size_t)job.size;
    struct step step = {filled_sum(world(), SMALL),
                        filled_sum(world(), MEDIUM),
                        filled_sum(world(), shard_count * (size_t)job.size),
                        test_memory_allocate(TEST_MEMORY_DEVICE, shard_count * sizeof(uint32_t)),
                        test_memory_allocate(TEST_MEMORY_DEVICE, NOTICE_WORDS * sizeof(uint32_t)),
                        shard_count};
    void *graph = capture_step(&step, own_stream());

    for (unsigned replay = 0; replay < job.rounds; replay++) {
        /* Ranks take turns at being late. */
        if (replay < 8 && (int)replay % job.size == job.rank)
            pause_for(0.003);
        sum_replay(&step.loss, graph, own_stream());
        step.bucket.round = step.gradients.round = step.loss.round;
        sum_check(&step.bucket, own_stream());
        sum_check(&step.gradients, own_stream());
        test_stream_check(own_stream(),
                          (struct test_words){step.notice, NOTICE_WORDS,
                                              step.loss.round * 1000 + (uint32_t)job.size - 1, 3});
    }
    expect_right_words(own_stream(), "the replays of a training step");
    EXPECT_STATUS(tutti_comm_status(world()), TUTTI_OK, NULL);
    test_graph_destroy(graph);
    sum_release(&step.loss);
    sum_release(&step.bucket);
    sum_release(&step.gradients);
    test_memory_free_waiting(step.shard);
    test_memory_free_waiting(step.notice);
}

/* Ranks name the two communicators in different orders. */
static void replay_group(tutti_comm *other, bool with_handle)
{
    struct sum sums[] = {filled_sum(world(), SMALL), filled_sum(world(), MEDIUM),
                         filled_sum(other, MEDIUM), filled_sum(other, SMALL)};
    void *message = test_memory_allocate(TEST_MEMORY_DEVICE, MEDIUM * sizeof(uint32_t));
    int previous = previous_rank(), next = next_rank();
    tutti_stream stream = own_stream();
    tutti_work *work;

    test_stream_begin_capture(stream);
    for (size_t index = 0; index < LENGTH_OF(sums); index++)
        sum_advance(&sums[index], stream);
    MUST(tutti_group_start());
    MUST(tutti_recv(message, MEDIUM, TUTTI_UINT32, previous, world(), stream, NULL));
    for (size_t turn = 0; turn < LENGTH_OF(sums); turn++)
        MUST(sum_start(&sums[(turn + (size_t)job.rank % 2 * 2) % LENGTH_OF(sums)], stream, NULL));
    MUST(tutti_send(sums[1].input, MEDIUM, TUTTI_UINT32, next, world(), stream, NULL));
    MUST(tutti_group_end(with_handle ? &work : NULL));
    if (with_handle) {
        MUST(tutti_work_join(work, stream));
        MUST(tutti_work_free(work));
    }
    void *graph = end_graph(stream);

    for (int replay = 0; replay < 3; replay++) {
        test_graph_launch(graph, stream);
        for (size_t index = 0; index < LENGTH_OF(sums); index++) {
            sums[index].round++;
            sum_check(&sums[index], stream);
        }
        test_stream_check(
            stream,
            (struct test_words){message, MEDIUM, sums[1].round * 1000 + (uint32_t)previous, 3});
    }
    expect_right_words(stream, "the replays of a group");
    test_graph_destroy(graph);
    for (size_t index = 0; index < LENGTH_OF(sums); index++)
        sum_release(&sums[index]);
    test_memory_free_waiting(message);
}

static void groups_are_replayed(void)
{
    if (!need_gpu())
        return;
    tutti_comm *other = world_with_timeout(0);

    replay_group(other, false);
    replay_group(other, true);
    MUST(tutti_comm_destroy(other));
}

/* Each joined stream copies a result, so a join that does not wait copies the last round's. */
static void work_is_joined_within_the_capture(void)
{
    if (!need_gpu())
        return;
    tutti_stream streams[] = {own_stream(), test_stream_create()};
    struct sum sums[] = {filled_sum(world(), MEDIUM), filled_sum(world(), MEDIUM)};
    struct sum copies[] = {filled_sum(world(), MEDIUM), filled_sum(world(), MEDIUM)};
    tutti_work *works[2];

    sum_fill(&sums[1], streams[0], 0);
    test_stream_begin_capture(streams[0]);
    test_stream_wait_stream(streams[1], streams[0]);
    for (int index = 0; index < 2; index++) {
        sum_advance(&sums[index], streams[0]);
        MUST(sum_start(&sums[index], streams[0], &works[index]));
    }
    for (int index = 0; index < 2; index++) {
        MUST(tutti_work_join(works[index], streams[index]));
        test_stream_copy(streams[index], copies[index].output, sums[index].output,
                         MEDIUM * sizeof(uint32_t));
        copies[index].round = sums[index].round;
    }
    test_stream_wait_stream(streams[0], streams[1]);
    void *graph = end_graph(streams[0]);

    EXPECT_STATUS(tutti_work_join(works[0], streams[0]), TUTTI_ERR_INVALID, "graph");
    MUST(tutti_work_free(works[0]));
    MUST(tutti_work_free(works[1]));
    for (int replay = 0; replay < 4; replay++) {
        pause_for(replay % job.size == job.rank ? 0.01 : 0);
        sum_replay(&copies[0], graph, streams[0]);
        copies[1].round++;
        sum_check(&copies[1], streams[0]);
    }
    expect_right_words(streams[0], "results that were copied after a join");
    test_graph_destroy(graph);
    test_stream_destroy(streams[1]);
    for (int index = 0; index < 2; index++) {
        sum_release(&sums[index]);
        sum_release(&copies[index]);
    }
}

/* No rank waits for its replays before it makes the other calls. */
static void replays_mix_with_other_calls(void)
{
    if (!need_gpu())
        return;
    struct sum replayed = filled_sum(world(), MEDIUM), queued = filled_sum(world(), SMALL),
               blocking = filled_sum(world(), MEDIUM + 1);
    tutti_stream other = test_stream_create();
    void *graph = sum_capture(&replayed, own_stream());

    for (unsigned round = 0; round < max_size(job.rounds, 10); round++) {
        for (unsigned replay = 0; replay <= round % 3; replay++)
            sum_replay(&replayed, graph, own_stream());
        if (round % 5 == 0) {
            sum_queue(&replayed, own_stream(), 0);
        } else if (round % 5 == 1) {
            sum_queue(&queued, other, 0);
        } else if (round % 5 == 2) {
            sum_block(&blocking, other);
        } else {
            run_trial((struct trial){.collective = round % 2 ? ALLREDUCE : ALLTOALL,
                                     .count = 100,
                                     .nonblocking = round % 5 == 3,
                                     .memory = MEMORY_HOST,
                                     .streams = STREAMS_NEVER,
                                     .salt = round},
                      world());
        }
    }
    test_stream_synchronize(other);
    expect_right_words(own_stream(), "replays and the calls between them");
    EXPECT_STATUS(tutti_comm_status(world()), TUTTI_OK, NULL);
    test_graph_destroy(graph);
    test_stream_destroy(other);
    sum_release(&replayed);
    sum_release(&queued);
    sum_release(&blocking);
}

/* All ranks launch the graphs in one order, but each chooses its own streams. */
static void graphs_share_a_communicator(void)
{
    enum { GRAPHS = 3 };

    if (!need_gpu())
        return;
    struct sum sums[GRAPHS] = {filled_sum(world(), SMALL), filled_sum(world(), MEDIUM),
                               filled_sum(world(), LARGE)};
    tutti_stream streams[] = {own_stream(), test_stream_create()}, last[GRAPHS];
    uint64_t common = job.seed, own = mix(job.seed, (uint64_t)job.rank);
    void *graphs[GRAPHS];

    for (int index = 0; index < GRAPHS; index++)
        graphs[index] = sum_capture(&sums[index], last[index] = streams[index % 2]);
    for (unsigned round = 0; round < 2 * job.rounds; round++) {
        size_t index = draw(&common, GRAPHS);
        tutti_stream stream = streams[draw(&own, 2)];

        /* The check of the graph's last replay must be over before this one writes. */
        if (stream != last[index])
            test_stream_wait_stream(stream, last[index]);
        sum_replay(&sums[index], graphs[index], last[index] = stream);
    }
    test_stream_synchronize(streams[1]);
    expect_right_words(streams[0], "graphs in varying order");
    EXPECT_STATUS(tutti_comm_status(world()), TUTTI_OK, NULL);
    for (int index = 0; index < GRAPHS; index++) {
        test_graph_destroy(graphs[index]);
        sum_release(&sums[index]);
    }
    test_stream_destroy(streams[1]);
}

/* The first capture is also the communicator's first call on a GPU. */
static void one_rank_replays_and_the_others_use_streams(void)
{
    if (!need_gpu())
        return;
    for (int turn = 0; turn < 2; turn++) {
        struct sum sum = filled_sum(world(), turn ? LARGE : SMALL);
        bool replays = job.rank == turn * (job.size - 1);
        void *graph = replays ? sum_capture(&sum, own_stream()) : NULL;

        for (int round = 0; round < 4; round++) {
            if (replays)
                sum_replay(&sum, graph, own_stream());
            else
                sum_queue(&sum, own_stream(), 0);
        }
        expect_right_words(own_stream(), "a sum that one rank replays");
        if (graph)
            test_graph_destroy(graph);
        sum_release(&sum);
        expect_usable(world());
    }
}

static void start_message(const struct sum *sum, tutti_stream stream)
{
    MUST(job.rank == 0
             ? tutti_send(sum->input, sum->count, TUTTI_UINT32, job.size - 1, world(), stream, NULL)
             : tutti_recv(sum->output, sum->count, TUTTI_UINT32, 0, world(), stream, NULL));
}

/* Each end chooses for itself whether a message is a replay, a call on a stream, or a blocking one.
 * Now and then both use host buffers, which are matched by the message's number. */
static void mix_messages(size_t count)
{
    struct sum sum = filled_sum(world(), count);
    tutti_stream stream = own_stream();
    uint64_t common = mix(job.seed, count), own = mix(common, (uint64_t)job.rank);

    test_stream_begin_capture(stream);
    start_message(&sum, stream);
    void *graph = end_graph(stream);

    for (uint32_t round = 1; round <= 3 * job.rounds; round++) {
        size_t way = draw(&own, 4);
        uint32_t word = job.rank == 0 ? round : 0;

        sum_fill(&sum, stream, 0);
        if (way == 0)
            test_stream_synchronize(stream);
        if (way < 2)
            start_message(&sum, way == 0 ? TUTTI_NO_STREAM : stream);
        else
            test_graph_launch(graph, stream);
        if (job.rank != 0)
            test_stream_check(stream, (struct test_words){sum.output, count, sum.round * 1000, 3});
        if (draw(&common, 5) == 0) {
            start_message(&(struct sum){.input = &word, .output = &word, .count = 1},
                          TUTTI_NO_STREAM);
            expect(word == round, "the message of round %u holds %u", round, word);
        }
    }
    expect_right_words(stream, "replayed and other messages");
    test_graph_destroy(graph);
    sum_release(&sum);
}

static void replayed_messages_mix_with_others(void)
{
    if (!need_gpu())
        return;
    expect_usable(world());
    if (job.rank == 0 || job.rank == job.size - 1) {
        mix_messages(SMALL);
        mix_messages(5 * (size_t)MEDIUM);
    }
    expect_usable(world());
}

const struct scenario graphs_scenarios[] = {
    SCENARIO(training_step_is_replayed, 1),
    SCENARIO(groups_are_replayed, 1),
    SCENARIO(work_is_joined_within_the_capture, 1),
    SCENARIO(replays_mix_with_other_calls, 1),
    SCENARIO(graphs_share_a_communicator, 1),
    SCENARIO(one_rank_replays_and_the_others_use_streams, 2),
    SCENARIO(replayed_messages_mix_with_others, 2),
    END_OF_SCENARIOS};
