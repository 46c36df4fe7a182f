/* Every operation, type and layout in a CUDA graph, against the oracle. */
#include "call.h"
#include "replays.h"
#include "suites.h"
#include "sums.h"

#include <sys/mman.h>

enum { REPLAYS = 2, MOST_CALLS = 4 };

/* Several trials form a group. Their types are freed before the first replay. */
static void replay_trials(const struct trial *trials, size_t count)
{
    struct call *calls[MOST_CALLS];
    tutti_work *work = NULL, **handle = trials[0].nonblocking ? &work : NULL;

    for (size_t index = 0; index < count; index++) {
        struct trial trial = trials[index];

        trial.streams = STREAMS_ALWAYS;
        trial.memory = trial.memory ? trial.memory : MEMORY_DEVICE;
        calls[index] = call_prepare(trial, world());
    }
    test_stream_begin_capture(own_stream());
    if (count > 1)
        MUST(tutti_group_start());
    for (size_t index = 0; index < count; index++)
        must_succeed(call_start(calls[index], count > 1 ? NULL : handle),
                     calls[index]->description);
    if (count > 1)
        MUST(tutti_group_end(handle));
    if (work) {
        MUST(tutti_work_join(work, own_stream()));
        MUST(tutti_work_free(work));
    }
    void *graph = end_graph(own_stream());

    for (size_t index = 0; index < count; index++)
        call_free_types(calls[index]);
    for (int replay = 0; replay < REPLAYS; replay++) {
        for (size_t index = 0; index < count; index++)
            call_renew(calls[index]);
        test_graph_launch(graph, own_stream());
        for (size_t index = 0; index < count; index++)
            call_check(calls[index]);
    }
    must_succeed(tutti_comm_status(world()), calls[0]->description);
    test_graph_destroy(graph);
    for (size_t index = 0; index < count; index++)
        call_release(calls[index]);
}

static void replay_trial(struct trial trial)
{
    trial = vary(trial, world());
    replay_trials(&trial, 1);
}

static void replay_sample(struct trial trial)
{
    if (mix(trial_seed(&trial, world()), 0) % job.sample == 0)
        replay_trial(trial);
}

static void every_collective_is_replayed(void)
{
    if (!need_gpu())
        return;
    FOR_EACH_COLLECTIVE (collective) {
        replay_trial((struct trial){.collective = collective, .count = 37});
        replay_sample((struct trial){.collective = collective, .count = 0});
        replay_sample((struct trial){.collective = collective, .count = job.limit / 4 + 1});
    }
}

static void layouts_are_replayed(void)
{
    if (!need_gpu())
        return;
    replay_trial((struct trial){
        .collective = BROADCAST, .count = 20, .grain = 3, .shaping = SHAPED_BY_RANK});
    FOR_EACH_COLLECTIVE (collective)
        for (enum shaping shaping = SHAPED_BY_RANK; shaping <= SHAPED_AT_RANDOM; shaping++)
            replay_sample((struct trial){.collective = collective,
                                         .count = shaping == SHAPED_BY_RANK ? 20 : 3000,
                                         .grain = 3,
                                         .shaping = shaping});
}

/* The 8-bit floats are never left out of a sample. */
static void every_type_is_replayed(void)
{
    const struct element *element;

    if (!need_gpu())
        return;
    for (size_t index = 0; (element = element_at(index)); index++) {
        const char *op = element->family & PAIRS             ? "maxloc"
                         : element->family & (BYTES | BOOLS) ? "bxor"
                                                             : "sum";
        struct trial trial = {
            .collective = ALLREDUCE, .count = 700, .type = element->name, .op = op};

        if (element->family == REALS && element->extent == 1)
            replay_trial(trial);
        else if (operation_fits(operation_named(op), element))
            replay_sample(trial);
    }
}

static void every_kind_of_memory_is_replayed(void)
{
    if (!need_gpu())
        return;
    for (enum memory_kind kind = MEMORY_HOST; kind < MEMORY_KIND_COUNT; kind++)
        if (kind != MEMORY_MIXED)
            replay_trial((struct trial){.collective = ALLREDUCE, .count = 900, .memory = kind});
}

static void memory_that_the_graph_allocates_is_replayed(void)
{
    if (!need_gpu())
        return;
    struct sum sum = {.comm = world(), .count = 100000};

    test_stream_begin_capture(own_stream());
    sum.input = test_graph_allocate(own_stream(), sum.count * sizeof(uint32_t));
    sum.output = test_graph_allocate(own_stream(), sum.count * sizeof(uint32_t));
    if (!sum.input) {
        test_stream_end_capture(own_stream());
        skip("this device's graphs allocate no memory");
        return;
    }
    sum_queue(&sum, own_stream(), 0);
    sum_queue(&sum, own_stream(), 0);
    test_graph_free(own_stream(), sum.input);
    test_graph_free(own_stream(), sum.output);
    void *graph = end_graph(own_stream());

    for (int replay = 0; replay < REPLAYS; replay++)
        test_graph_launch(graph, own_stream());
    expect_right_words(own_stream(), "the sums in the graph's own memory");
    EXPECT_STATUS(tutti_comm_status(world()), TUTTI_OK, NULL);
    test_graph_destroy(graph);
}

/* An address that nothing backs stands for memory that another graph has yet to allocate. */
static void buffer_without_memory_is_refused(void)
{
    if (!need_gpu())
        return;
    void *reserved = mmap(NULL, KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    test_stream_begin_capture(own_stream());
    EXPECT_STATUS(tutti_broadcast(reserved, KIB, TUTTI_BYTE, 0, world(), own_stream(), NULL),
                  TUTTI_ERR_UNSUPPORTED, "has no memory yet");
    expect(test_stream_end_capture(own_stream()), "the refusal has spoiled the capture");
    munmap(reserved, KIB);
}

/* Each rank sends two messages to the next, which must arrive in order. */
static void sends_and_receives_are_replayed(void)
{
    if (!need_gpu())
        return;
    int previous = previous_rank(), next = next_rank();

    for (int turn = 0; turn < 4; turn++) {
        struct trial trials[MOST_CALLS];

        for (int index = 0; index < MOST_CALLS; index++)
            trials[index] = (struct trial){.collective = index % 2 ? SEND : RECV,
                                           .root = index % 2 ? next : previous,
                                           .count = index < 2 && turn % 2 ? job.limit / 4 : 11,
                                           .grain = 2,
                                           .shaping = turn < 2 ? ALL_PLAIN : SHAPED_BY_RANK,
                                           .nonblocking = turn == 1 || turn == 2,
                                           .salt = (uint64_t)index / 2};
        replay_trials(trials, MOST_CALLS);
    }
}

/* The message goes from the first rank to the last, with no group. */
static void lone_message_is_replayed(void)
{
    if (!need_gpu())
        return;
    struct trial trial = {
        .collective = job.rank == 0 ? SEND : RECV, .root = job.size - 1 - job.rank, .count = 5000};

    expect_usable(world());
    if (job.rank == 0 || job.rank == job.size - 1) {
        replay_trials(&trial, 1);
        trial.memory = MEMORY_DEVICE;
        run_trial(trial, world());
    }
    expect_usable(world());
}

const struct scenario graph_calls_scenarios[] = {
    SCENARIO(every_collective_is_replayed, 1),
    SCENARIO(layouts_are_replayed, 1),
    SCENARIO(every_type_is_replayed, 1),
    SCENARIO(every_kind_of_memory_is_replayed, 1),
    SCENARIO(memory_that_the_graph_allocates_is_replayed, 1),
    SCENARIO(buffer_without_memory_is_refused, 1),
    SCENARIO(sends_and_receives_are_replayed, 1),
    SCENARIO(lone_message_is_replayed, 2),
    END_OF_SCENARIOS};
