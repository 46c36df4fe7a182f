/* Every collective against the oracle: by size of communicator, root, size of message and shape. */
#include "call.h"
#include "suites.h"

#include <string.h>

static void try_each_way(tutti_comm *comm)
{
    static const size_t counts[] = {0, 1, 5, 100, 1500, 9001};

    FOR_EACH_COLLECTIVE (collective)
        for (size_t i = 0; i < LENGTH_OF(counts); i++)
            for (int way = 0; way < 4; way++)
                sample_trial((struct trial){.collective = collective,
                                            .count = counts[i],
                                            .root = way % tutti_comm_size(comm),
                                            .in_place = way & 1,
                                            .nonblocking = way & 2},
                             comm);
}

static void every_collective(void)
{
    on_every_size(try_each_way);
}

static void try_each_root(tutti_comm *comm)
{
    FOR_EACH_COLLECTIVE (collective) {
        int roots = collective_is(collective, FROM_ROOT | TO_ROOT) ? tutti_comm_size(comm) : 0;

        for (int root = 0; root < roots; root++)
            for (size_t count = 3; count < 20000; count *= 75) {
                struct trial trial = {.collective = collective, .count = count, .salt = root};

                trial = vary(trial, comm);
                trial.root = root;
                sample_trial(trial, comm);
            }
    }
}

static void every_root(void)
{
    on_every_size(try_each_root);
}

/* Every threshold is a power of two, three times one, or the room left in some cache lines. */
static void sweep_sizes(void (*try_count)(size_t count), size_t element_bytes)
{
    for (size_t bytes = 8; bytes <= job.limit; bytes++) {
        size_t odd_part = bytes / (bytes & -bytes);

        if (odd_part == 1 || odd_part == 3 || bytes == 752)
            for (size_t step = 0; step < 3; step++)
                try_count(bytes / element_bytes + step - 1);
    }
}

static void try_all_collectives(size_t count)
{
    FOR_EACH_COLLECTIVE (collective)
        if (collective != BARRIER)
            sample_trial(vary((struct trial){.collective = collective, .count = count}, world()),
                         world());
}

static void try_single_bytes(size_t count)
{
    static const enum collective chosen[] = {BROADCAST, ALLREDUCE, ALLGATHER, ALLTOALL};

    for (size_t i = 0; i < LENGTH_OF(chosen); i++) {
        struct trial trial = {.collective = chosen[i], .count = count, .type = "uint8"};

        sample_trial(vary(trial, world()), world());
    }
}

/* A 16-bit float's partial results are twice its size, so its thresholds fall elsewhere. */
static void try_narrow_floats(size_t count)
{
    FOR_EACH_COLLECTIVE (collective) {
        struct trial trial = {.collective = collective, .count = count, .type = "bfloat16"};

        if (collective_is(collective, REDUCES) && count % 2 == 1)
            sample_trial(vary(trial, world()), world());
    }
}

static void sizes_around_thresholds(void)
{
    sweep_sizes(try_all_collectives, sizeof(float));
    sweep_sizes(try_single_bytes, 1);
    sweep_sizes(try_narrow_floats, 2);
}

static void allreduces_of_a_few_lines(void)
{
    static const char *const kinds[][2] = {{"float32", "sum"},
                                           {"uint8", "bxor"},
                                           {"float16", "avg"},
                                           {"int64_int32", "maxloc"},
                                           {"matrix", "matrix product"}};

    for (size_t count = 3; count < 260; count += 1 + count / 8) {
        for (size_t kind = 0; kind < LENGTH_OF(kinds); kind++) {
            struct trial trial = {.collective = ALLREDUCE,
                                  .count = count,
                                  .type = kinds[kind][0],
                                  .op = kinds[kind][1],
                                  .shaping = kind == 0 && count % 2 ? SHAPED_AT_RANDOM : ALL_PLAIN};

            sample_trial(vary(trial, world()), world());
        }
    }
}

/* Each communicator gets the slot of an earlier one, and makes the same calls on other data. */
static void new_communicator_ignores_old_lines(void)
{
    for (uint64_t salt = 0; salt < 8; salt++) {
        tutti_comm *comm = NULL;

        MUST(tutti_comm_dup(world(), &comm));
        if (job.rank == job.size - 1)
            pause_for(0.01);
        run_trial((struct trial){.collective = ALLREDUCE, .count = 36, .salt = salt}, comm);
        MUST(tutti_comm_destroy(comm));
        meet();
    }
}

/* Sizes at which a root both exposes its blocks and stages their heads. */
static void scatters_of_heads_and_tails(void)
{
    /* A sparse sample may pick none of the rest. */
    run_trial((struct trial){.collective = SCATTER, .count = 20000}, world());
    for (size_t count = 2047; count < 70000; count += count / 2) {
        struct trial trial = {.collective = SCATTER, .count = count};

        sample_trial(vary(trial, world()), world());
        trial.collective = SCATTERV;
        sample_trial(vary(trial, world()), world());
        trial.shaping = SHAPED_BY_RANK;
        sample_trial(trial, world());
    }
}

static void try_shapes(tutti_comm *comm)
{
    static const struct {
        size_t count, grain;
        const char *type, *op;
    } cases[] = {{1, 1, "float32", "sum"},           {2, 5, "int16", "max"},
                 {1, 700, "float64", "sum"},         {1100, 7, "float32", "sum"},
                 {30, 3, "float64_int32", "minloc"}, {3, 2500, "float16", "avg"}};

    FOR_EACH_COLLECTIVE (collective)
        for (size_t i = 0; collective != BARRIER && i < LENGTH_OF(cases); i++)
            sample_trial(vary((struct trial){.collective = collective,
                                             .count = cases[i].count,
                                             .grain = cases[i].grain,
                                             .type = cases[i].type,
                                             .op = cases[i].op,
                                             .shaping = SHAPED_AT_RANDOM},
                              comm),
                         comm);
}

static void ranks_differ_in_layout(void)
{
    on_every_size(try_shapes);
}

/* Among more than eight ranks, a reader copies each message in steps. */
static void allgathers_among_many(void)
{
    for (enum collective collective = ALLGATHER; collective <= ALLGATHERV; collective++)
        for (size_t count = 300; count < 100000; count *= 17) {
            struct trial trial = {.collective = collective, .count = count};

            run_trial(vary(trial, world()), world());
            trial.shaping = SHAPED_BY_RANK;
            run_trial(vary(trial, world()), world());
        }
}

static void try_three_views(size_t count)
{
    sample_trial((struct trial){.collective = BROADCAST,
                                .count = 1,
                                .grain = count,
                                .type = "int32",
                                .shaping = SHAPED_BY_RANK},
                 world());
}

static void broadcast_into_other_layouts(void)
{
    sweep_sizes(try_three_views, sizeof(int32_t));
}

static size_t last_rank_is_idle(int from, int to)
{
    bool idle = from == job.size - 1 || to == job.size - 1 || (from == 0 && to == 1);

    return idle ? 0 : 3;
}

static size_t nothing(int from, int to)
{
    (void)from;
    (void)to;
    return 0;
}

static void idle_ranks_and_empty_types(void)
{
    static const enum collective chosen[] = {ALLTOALLV, ALLTOALLW, SCATTERV, GATHERV, ALLGATHERV};
    tutti_type empty;

    MUST(tutti_type_contiguous(0, TUTTI_INT32, &empty));
    for (size_t i = 0; i < 2 * LENGTH_OF(chosen); i++) {
        bool all_empty = i % 2;
        struct call *call =
            call_prepare((struct trial){.collective = chosen[i / 2],
                                        .type = "int32",
                                        .counts = all_empty ? nothing : last_rank_is_idle},
                         world());

        if (job.rank == job.size - 1 && chosen[i / 2] != ALLGATHERV)
            call->send.pointer = call->recv.pointer = NULL;
        /* Five items of nothing match no ints. */
        if (job.rank == 0 && (all_empty || chosen[i / 2] == ALLTOALLW)) {
            call->send.type = empty;
            call->send.count = 5;
            call->send.types[1] = empty;
            call->send.counts[1] = 5;
        }
        must_succeed(call_start(call, NULL), call->description);
        call_finish(call);
        expect_usable(world());
    }
    MUST(tutti_type_free(empty));
}

static void reduce_scatter_in_place_by_hand(void)
{
    static const size_t counts[] = {1, 2, 3};
    static const int32_t sums[3][3] = {{30}, {33, 36}, {39, 42, 45}};
    int32_t values[6];
    tutti_comm *part;

    MUST(tutti_comm_split(world(), job.rank < 3 ? 0 : job.rank, 0, &part));
    for (int i = 0; i < 6; i++)
        values[i] = 10 * job.rank + i;

    struct buffer buffer = buffer_of(MEMORY_OF_JOB, values, sizeof values);
    MUST(tutti_reduce_scatterv(TUTTI_IN_PLACE, buffer.data, counts, TUTTI_INT32, TUTTI_SUM, part,
                               TUTTI_NO_STREAM, NULL));
    /* A rank that is alone keeps its data. */
    if (job.rank < 3) {
        buffer.ignored_from = counts[job.rank] * sizeof(int32_t);
        memcpy(buffer.image, sums[job.rank], buffer.ignored_from);
    }
    buffer_check(&buffer, "buffer", "reduce_scatterv in place");
    buffer_release(&buffer);
    MUST(tutti_comm_destroy(part));
}

static void wait_for_each_in_turn(tutti_comm *comm)
{
    int size = tutti_comm_size(comm), rank = tutti_comm_rank(comm);

    for (int late = 0; late < size; late++) {
        double entry = 0;

        if (rank == late) {
            pause_for(0.005);
            entry = now();
        }
        MUST(tutti_barrier(comm, TUTTI_NO_STREAM, NULL));
        double leaving = now();
        MUST(tutti_broadcast(&entry, 1, TUTTI_FLOAT64, late, comm, TUTTI_NO_STREAM, NULL));
        expect(entry > 0 && leaving >= entry, "rank %d of %d left a barrier before rank %d came",
               rank, size, late);
    }
}

static void barrier_holds_for_the_last_rank(void)
{
    on_every_size(wait_for_each_in_turn);
}

const struct scenario collectives_scenarios[] = {SCENARIO(every_collective, 1),
                                                 SCENARIO(every_root, 1),
                                                 SCENARIO(sizes_around_thresholds, 1),
                                                 SCENARIO(allreduces_of_a_few_lines, 2),
                                                 SCENARIO(new_communicator_ignores_old_lines, 4),
                                                 SCENARIO(scatters_of_heads_and_tails, 4),
                                                 SCENARIO(ranks_differ_in_layout, 1),
                                                 SCENARIO(allgathers_among_many, 9),
                                                 SCENARIO(broadcast_into_other_layouts, 3),
                                                 SCENARIO(idle_ranks_and_empty_types, 3),
                                                 SCENARIO(reduce_scatter_in_place_by_hand, 3),
                                                 SCENARIO(barrier_holds_for_the_last_rank, 2),
                                                 END_OF_SCENARIOS};
