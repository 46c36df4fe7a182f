/* How the GPUs of a node reach one another. */
#include "call.h"
#include "replays.h"
#include "suites.h"
#include "tutti_private.h"

#include <string.h>

static void check_message(const struct sum *sum, int sender)
{
    test_stream_check(own_stream(), (struct test_words){sum->output, sum->count,
                                                        sum->round * 1000 + (uint32_t)sender, 3});
}

/* A halo exchange as MPI programs write it, with no group. The first is on new connections. */
static void two_receives_precede_two_sends(void)
{
    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    const int peers[] = {previous_rank(), next_rank()};
    struct sum halos[] = {filled_sum(world(), 1 << 17), filled_sum(world(), 1 << 17)};

    for (int round = 0; round < 3; round++) {
        tutti_work *works[4];

        for (int side = 0; side < 2; side++)
            sum_fill(&halos[side], own_stream(), 0);
        for (int side = 0; side < 2; side++)
            MUST(tutti_recv(halos[side].output, halos[side].count, TUTTI_UINT32, peers[side],
                            world(), own_stream(), &works[side]));
        for (int side = 0; side < 2; side++)
            MUST(tutti_send(halos[side].input, halos[side].count, TUTTI_UINT32, peers[side],
                            world(), own_stream(), &works[2 + side]));
        for (size_t index = 0; index < LENGTH_OF(works); index++) {
            MUST(tutti_work_wait(works[index], 20));
            MUST(tutti_work_free(works[index]));
        }
        for (int side = 0; side < 2; side++)
            check_message(&halos[side], peers[side]);
        expect_right_words(own_stream(), "a halo");
    }
    sum_release(&halos[0]);
    sum_release(&halos[1]);
}

/* The message goes from rank 0 to rank 1. */
static void pass_message(struct sum *sum, tutti_stream stream)
{
    sum_fill(sum, own_stream(), 0);
    test_stream_synchronize(own_stream());
    if (job.rank == 0)
        MUST(tutti_send(sum->input, sum->count, TUTTI_UINT32, 1, world(), stream, NULL));
    if (job.rank == 1) {
        MUST(tutti_recv(sum->output, sum->count, TUTTI_UINT32, 0, world(), stream, NULL));
        check_message(sum, 0);
    }
    expect_right_words(own_stream(), "a message");
}

/* Messages go through the host until they have connected the two ranks' windows. */
static void connect_by_messages(struct sum sum, tutti_stream stream)
{
    uint64_t before = tutti_private_traffic().cuda;

    sum.count = 20000;
    for (int message = 0;
         message < 100 && on_all_ranks(job.rank != 1 || tutti_private_traffic().cuda == before);
         message++)
        pass_message(&sum, stream);
    /* Tutti's own thread counts a message on a stream a little later. */
    pause_for(0.1);
}

static void messages_go_from_gpu_to_gpu(void)
{
    const size_t bytes = MIB;

    if (!need_gpu() || !need(tutti_comm_node(world(), 1) == 0, "ranks 0 and 1 must share a node"))
        return;
    struct sum sum = filled_sum(world(), bytes / sizeof(uint32_t));
    tutti_stream streams[] = {own_stream(), TUTTI_NO_STREAM};
    /* Where processes take turns on a GPU, the host is quicker for a blocking call. */
    size_t turns = strcmp(blocking_path(), "gpu-window") == 0 ? 2 : 1;

    connect_by_messages(sum, streams[turns - 1]);
    for (size_t turn = 0; turn < turns; turn++) {
        struct tutti_private_traffic before = tutti_private_traffic(), after;

        meet();
        pass_message(&sum, streams[turn]);
        /* A stream can be done before Tutti's own thread has taken note. */
        double end = now() + 2;
        while ((after = tutti_private_traffic()).cuda < before.cuda + bytes && job.rank == 1 &&
               now() < end)
            pause_for(0.001);
        expect(after.cuda - before.cuda == (job.rank == 1 ? bytes : 0) && after.shm == before.shm,
               "turn %zu: %zu bytes came by the GPU, and %zu by shared memory", turn,
               (size_t)(after.cuda - before.cuda), (size_t)(after.shm - before.shm));
    }
    sum_release(&sum);
}

static void peer_access_is_asked_for_once(void)
{
    if (!need_gpu() || !need(test_peer_requests() >= 0, "CUDA does not count the requests"))
        return;
    struct sum sum = filled_sum(world(), 5000);

    sum_block(&sum, own_stream());
    int requests = test_peer_requests();
    expect(requests > 0, "no peer's memory is mapped");
    for (int turn = 0; turn < 3; turn++) {
        sum.comm = world_with_timeout(0);
        sum_block(&sum, own_stream());
        sum_queue(&sum, own_stream(), 0);
        expect_right_words(own_stream(), "a sum");
        MUST(tutti_comm_destroy(sum.comm));
    }
    sum.comm = world();
    pass_message(&sum, own_stream());
    expect(test_peer_requests() == requests, "later calls made %d more requests",
           test_peer_requests() - requests);
    sum_release(&sum);
}

/* Rank 0 blocks on host buffers, and the others have GPU buffers on streams. */
static void host_buffers_beside_streams(void)
{
    if (!need_gpu() || !need(!setting_is("TUTTI_NODE_MAP", NULL), "it needs one node"))
        return;
    struct sum sum = filled_sum(world_with_timeout(0), 100);
    struct trial trial = {.collective = ALLREDUCE,
                          .count = 900,
                          .memory = job.rank == 0 ? MEMORY_HOST : MEMORY_DEVICE,
                          .streams = job.rank == 0 ? STREAMS_NEVER : STREAMS_ALWAYS};

    sum_block(&sum, own_stream());
    expect_right_words(own_stream(), "a sum on GPU buffers alone");
    if (setting_is("TUTTI_STREAM_DIRECT", "0")) {
        FOR_EACH_COLLECTIVE (collective) {
            trial.collective = collective;
            run_trial(trial, sum.comm);
        }
    } else {
        struct call *call = call_prepare(trial, sum.comm);

        meet();
        tutti_status status = call_start(call, NULL);
        expect(status == TUTTI_ERR_MISMATCH || (status == TUTTI_OK && job.rank != 0),
               "the call gave %s", tutti_status_name(status));
        expect_to_drain(own_stream(), 1);
        expect_to_fail(sum.comm, TUTTI_ERR_MISMATCH, 1);
        expect_words("rank 0 are on the host");
        expect_words("TUTTI_STREAM_DIRECT=0");
        call_release(call);
    }
    MUST(tutti_comm_destroy(sum.comm));
    sum_release(&sum);
}

const struct scenario gpu_peers_scenarios[] = {
    SCENARIO(two_receives_precede_two_sends, 2), SCENARIO(messages_go_from_gpu_to_gpu, 2),
    SCENARIO(peer_access_is_asked_for_once, 2), SCENARIO(host_buffers_beside_streams, 2),
    END_OF_SCENARIOS};
