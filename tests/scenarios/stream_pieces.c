/* Through the host, large calls on GPU buffers go piece by piece, in bounded staging. */
#include "call.h"
#include "suites.h"
#include "sums.h"
#include "tutti_private.h"

#include <pthread.h>
#include <stdatomic.h>

enum { STRIDED_RANK = 2 };

#define STAGING_LIMIT (32 * MIB)

struct traffic_monitor {
    struct tutti_private_traffic start;
    uint64_t early; /* what had arrived at the last moment when nothing was unpacked */
    atomic_bool stops;
};

static void *monitor_traffic(void *context)
{
    struct traffic_monitor *monitor = context;

    for (bool last = false; !last; pause_for(20e-6)) {
        last = atomic_load(&monitor->stops);
        uint64_t arrived = tutti_private_traffic().ucx - monitor->start.ucx;

        if (tutti_private_traffic().unpacked != monitor->start.unpacked)
            break;
        monitor->early = arrived;
    }
    return NULL;
}

static size_t one_each(int from, int to)
{
    (void)from, (void)to;
    return 1;
}

static void run_watched(enum collective collective, bool on_stream, bool with_work, size_t bytes)
{
    struct trial trial = {.collective = collective,
                          .grain = bytes / sizeof(float),
                          .count = 1,
                          .counts = one_each,
                          .root = collective_is(collective, TO_ROOT) ? STRIDED_RANK : 0,
                          .shaping = SHAPED_BY_RANK,
                          .memory = MEMORY_DEVICE,
                          .streams = on_stream ? STREAMS_ALWAYS : STREAMS_NEVER,
                          .nonblocking = with_work};
    struct traffic_monitor monitor = {.start = tutti_private_traffic()};
    pthread_t thread;

    if (collective == RECV && job.rank == 0) {
        trial.collective = SEND;
        trial.root = STRIDED_RANK;
    }
    if (job.rank != STRIDED_RANK) {
        if (collective != RECV || job.rank == 0)
            run_trial(trial, world());
        return;
    }
    if (pthread_create(&thread, NULL, monitor_traffic, &monitor) != 0)
        give_up("cannot start a thread");
    run_trial(trial, world());
    atomic_store(&monitor.stops, true);
    pthread_join(thread, NULL);

    struct tutti_private_traffic end = tutti_private_traffic();
    expect(end.unpacked - monitor.start.unpacked >= bytes &&
               monitor.early < end.ucx - monitor.start.ucx,
           "%s %s a stream: %zu of %zu bytes came before any was unpacked, and %zu were in all",
           collective_name(collective), on_stream ? "on" : "without", (size_t)monitor.early,
           (size_t)(end.ucx - monitor.start.ucx), (size_t)(end.unpacked - monitor.start.unpacked));
}

/* Each rank is a node, and TUTTI_SEGMENT is small. A block is more than the receiver may hold back:
 * a few segments, or two fragments of a message. */
static void every_receiver_unpacks_before_the_last_piece_arrives(void)
{
    if (!need_gpu())
        return;
    world();
    for (enum collective collective = BARRIER + 1; collective <= RECV; collective++) {
        bool segmented = collective == BROADCAST || collective_is(collective, REDUCES);

        for (int mode = 0; mode < 4 && collective != SEND; mode++) {
            size_t bytes = segmented ? 160 * KIB : 1280 * KIB;

            if (bytes <= job.limit)
                run_watched(collective, mode / 2, mode % 2, bytes);
        }
    }
}

static void expect_staging_within(size_t before, const char *what)
{
    size_t pinned = test_memory_pinned();

    expect(pinned <= before + STAGING_LIMIT, "%s: pinned memory grew by %zu KiB", what,
           (pinned - before) / KIB);
}

static void queue_ring_shift(const struct sum *sum)
{
    int next = next_rank(), previous = previous_rank();

    MUST(tutti_group_start());
    MUST(tutti_recv(sum->output, sum->count, TUTTI_UINT32, previous, world(), own_stream(), NULL));
    MUST(tutti_send(sum->input, sum->count, TUTTI_UINT32, next, world(), own_stream(), NULL));
    MUST(tutti_group_end(NULL));
    test_stream_check(own_stream(), (struct test_words){sum->output, sum->count,
                                                        sum->round * 1000 + (uint32_t)previous, 3});
}

/* The late rank calls only once the others are back, so all of their staging is taken by then. */
static void staging_is_bounded_for_large_calls_and_long_groups(void)
{
    enum { PARTS = 128, PART = 50000 };

    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    struct sum sum = sum_create(world(), (size_t)PARTS * PART, TEST_MEMORY_DEVICE), part = sum;
    bool late = job.rank == job.size - 1;

    part.count = 1;
    sum_queue(&part, own_stream(), 0);
    expect_right_words(own_stream(), "a first sum");
    size_t before = test_memory_pinned();

    if (late)
        meet();
    sum_queue(&sum, own_stream(), 0);
    queue_ring_shift(&sum);
    expect_staging_within(before, "a large sum and a large exchange");
    if (!late)
        meet();
    expect_right_words(own_stream(), "large calls");

    part.count = PART;
    sum_fill(&sum, own_stream(), 0);
    MUST(tutti_group_start());
    for (size_t index = 0; index < PARTS; index++) {
        part.input = (uint32_t *)sum.input + index * PART;
        part.output = (uint32_t *)sum.output + index * PART;
        MUST(sum_start(&part, own_stream(), NULL));
    }
    MUST(tutti_group_end(NULL));
    sum_check(&sum, own_stream());
    expect_right_words(own_stream(), "a long group");
    expect_staging_within(before, "a long group");
    sum_release(&sum);
}

/* The split cannot end before the sum that is ahead of it. */
static void sum_runs_ahead_of_a_split(void)
{
    if (!need_gpu())
        return;
    struct sum sum = sum_create(world(), 3 * MIB, TEST_MEMORY_DEVICE);
    tutti_comm *made;

    sum_queue(&sum, own_stream(), 0);
    expect_right_words(own_stream(), "a sum in pieces");
    size_t before = test_memory_pinned();

    sum_fill(&sum, own_stream(), 0);
    MUST(tutti_group_start());
    MUST(sum_start(&sum, own_stream(), NULL));
    MUST(tutti_comm_split(world(), 0, job.rank, &made));
    MUST(tutti_barrier(made, own_stream(), NULL));
    MUST(tutti_group_end(NULL));
    sum_check(&sum, own_stream());
    expect_right_words(own_stream(), "a sum ahead of a split");
    expect_staging_within(before, "a sum ahead of a split");
    MUST(tutti_comm_destroy(made));
    sum_release(&sum);
}

/* Each block has a type of its own. */
static void group_has_many_layouts(void)
{
    enum { CALLS = 40 };
    struct call *calls[CALLS];

    if (!need_gpu())
        return;
    for (uint64_t index = 0; index < CALLS; index++)
        calls[index] = call_prepare((struct trial){.collective = ALLTOALLW,
                                                   .count = 20,
                                                   .grain = 60,
                                                   .shaping = SHAPED_AT_RANDOM,
                                                   .memory = MEMORY_DEVICE,
                                                   .streams = STREAMS_ALWAYS,
                                                   .salt = index},
                                    world());
    MUST(tutti_group_start());
    for (size_t index = 0; index < CALLS; index++)
        MUST(call_start(calls[index], NULL));
    MUST(tutti_group_end(NULL));
    for (size_t index = 0; index < CALLS; index++)
        call_finish(calls[index]);
}

/* The two calls share a launch, which has to go on for the second. */
static void abort_spares_the_rest_of_a_group(void)
{
    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    struct sum doomed = sum_create(world_with_timeout(0), 100000, TEST_MEMORY_DEVICE);
    struct sum sound = sum_create(world(), 100000, TEST_MEMORY_DEVICE);
    bool late = job.rank == job.size - 1;

    sum_fill(&sound, own_stream(), 0);
    if (late) {
        meet();
        MUST(tutti_comm_abort(doomed.comm));
    }
    MUST(tutti_group_start());
    if (!late)
        MUST(sum_start(&doomed, own_stream(), NULL));
    MUST(sum_start(&sound, own_stream(), NULL));
    MUST(tutti_group_end(NULL));
    if (!late)
        meet();
    sum_check(&sound, own_stream());
    expect_right_words(own_stream(), "a sum beside an aborted one");
    expect_to_fail(doomed.comm, TUTTI_ERR_ABORTED, 1);
    MUST(tutti_comm_destroy(doomed.comm));
    sum_release(&doomed);
    sum_release(&sound);
}

static void proxy_that_cannot_be_queued_fails_the_call(void)
{
    if (!need(setting_is("FAKE_DEVICE_FAULTS", NULL), "it needs a GPU that fails") || !need_gpu())
        return;
    for (int grouped = 0; grouped < 2; grouped++) {
        struct sum sum = sum_create(world_with_timeout(0), 600000, TEST_MEMORY_DEVICE);
        tutti_work *work = NULL;

        if (grouped)
            MUST(tutti_group_start());
        tutti_status status = sum_start(&sum, own_stream(), &work);
        /* Which call is the first to report the failure depends on the peer. */
        if (grouped)
            tutti_group_end(NULL);
        EXPECT_STATUS(work ? tutti_work_wait(work, TUTTI_KEEP_TIMEOUT) : status, TUTTI_ERR_SYSTEM,
                      "could not be queued");
        MUST(tutti_work_free(work));
        MUST(tutti_comm_destroy(sum.comm));
        sum_release(&sum);
    }
}

const struct scenario stream_pieces_scenarios[] = {
    SCENARIO(every_receiver_unpacks_before_the_last_piece_arrives, 3),
    SCENARIO(staging_is_bounded_for_large_calls_and_long_groups, 2),
    SCENARIO(sum_runs_ahead_of_a_split, 2),
    SCENARIO(group_has_many_layouts, 2),
    SCENARIO(abort_spares_the_rest_of_a_group, 2),
    SCENARIO(proxy_that_cannot_be_queued_fails_the_call, 2),
    END_OF_SCENARIOS};
