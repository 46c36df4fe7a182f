/* Ranks that make different calls are told so, with both calls, and with no timeout set. */
#include "call.h"
#include "suites.h"

enum { ODD_RANK = 2, MANY = 100000 };

struct disagreement {
    struct trial most, odd;
    const char *words[2]; /* of the two calls */
};

/* A rank that only sends may learn of the mismatch at its next call. */
static bool receives_from_the_other_side(const struct trial *trial)
{
    return trial->collective == ALLREDUCE || trial->collective == ALLTOALL ||
           trial->collective == ALLGATHER || trial->collective == BARRIER;
}

static void expect_mismatch(const struct disagreement *disagreement)
{
    const struct trial *trial = job.rank == ODD_RANK ? &disagreement->odd : &disagreement->most;
    tutti_comm *comm = world_with_timeout(0);
    struct call *call = call_prepare(*trial, comm);
    double start = now();

    tutti_status status = call_start(call, NULL);
    if (status == TUTTI_OK && !receives_from_the_other_side(trial))
        status = tutti_barrier(comm, TUTTI_NO_STREAM, NULL);
    expect_status(status, TUTTI_ERR_MISMATCH, "mismatch", call->description);
    expect_within(start, 1, "finding a mismatch");
    for (size_t i = 0; status == TUTTI_ERR_MISMATCH && i < 2; i++)
        expect_words(disagreement->words[i]);
    EXPECT_STATUS(tutti_comm_status(comm), TUTTI_ERR_MISMATCH, NULL);
    meet();
    /* Whatever it received, nothing went past its buffer. */
    call->recv.buffer.ignored_from = 0;
    call_expect_untouched(call);
    call_release(call);
    MUST(tutti_comm_destroy(comm));
}

static void expect_mismatches(const struct disagreement *table, size_t count)
{
    for (size_t i = 0; i < count; i++)
        expect_mismatch(&table[i]);
    expect_usable(world());
}

/* clang-format off */
#define CALL(name, elements, ...) {.collective = name, .count = elements, __VA_ARGS__}
#define PLAIN_CALL(name, elements) {.collective = name, .count = elements}
/* clang-format on */

static void counts_differ(void)
{
    static const struct disagreement table[] = {
        {PLAIN_CALL(ALLREDUCE, 4), PLAIN_CALL(ALLREDUCE, 8), {"16 B", "32 B"}},
        {PLAIN_CALL(ALLREDUCE, 4), PLAIN_CALL(ALLREDUCE, 0), {"16 B", "0 B"}},
        {PLAIN_CALL(ALLREDUCE, 4), PLAIN_CALL(ALLREDUCE, MANY), {"16 B", "rank 2"}},
        {PLAIN_CALL(ALLREDUCE, MANY), PLAIN_CALL(ALLREDUCE, 4), {"16 B", "rank 2"}},
        {PLAIN_CALL(ALLREDUCE, MANY), PLAIN_CALL(ALLREDUCE, MANY - 1), {"allreduce", "rank 2"}},
        {PLAIN_CALL(BROADCAST, MANY), PLAIN_CALL(BROADCAST, 4), {"16 B", "rank 2"}},
        {PLAIN_CALL(ALLTOALL, MANY), PLAIN_CALL(ALLTOALL, MANY / 2), {"alltoall", "rank 2"}},
        {PLAIN_CALL(GATHER, 4), PLAIN_CALL(GATHER, 8), {"16 B", "32 B"}}};

    expect_mismatches(table, LENGTH_OF(table));
}

static void calls_of_a_few_lines_differ(void)
{
    static const struct disagreement table[] = {
        {PLAIN_CALL(ALLREDUCE, 36), PLAIN_CALL(ALLREDUCE, 32), {"144 B", "128 B"}},
        {PLAIN_CALL(ALLREDUCE, 36), CALL(ALLREDUCE, 36, .op = "max"), {"sum", "max"}},
        {PLAIN_CALL(ALLREDUCE, 4), PLAIN_CALL(ALLREDUCE, 36), {"16 B", "144 B"}}};

    expect_mismatches(table, LENGTH_OF(table));
}

static void collectives_differ(void)
{
    static const struct disagreement table[] = {
        {PLAIN_CALL(ALLREDUCE, 4), PLAIN_CALL(BROADCAST, 4), {"allreduce", "broadcast"}},
        {PLAIN_CALL(ALLREDUCE, MANY), PLAIN_CALL(BARRIER, 0), {"allreduce", "barrier"}},
        {PLAIN_CALL(ALLTOALL, 4), PLAIN_CALL(ALLGATHER, 4), {"alltoall", "allgather"}},
        {PLAIN_CALL(SCAN, 4), PLAIN_CALL(EXSCAN, 4), {" scan", "exscan"}}};

    expect_mismatches(table, LENGTH_OF(table));
}

static void dup_differs_from_a_collective(void)
{
    tutti_comm *comm = world_with_timeout(0), *copy = NULL;

    EXPECT_STATUS(job.rank == ODD_RANK ? tutti_comm_dup(comm, &copy)
                                       : tutti_barrier(comm, TUTTI_NO_STREAM, NULL),
                  TUTTI_ERR_MISMATCH, "rank 2 called split or dup");
    meet();
    MUST(tutti_comm_destroy(comm));
}

static void roots_differ(void)
{
    static const struct disagreement table[] = {
        {PLAIN_CALL(BROADCAST, 4), CALL(BROADCAST, 4, .root = 1), {"root 0", "root 1"}},
        {PLAIN_CALL(BROADCAST, 4), CALL(BROADCAST, 4, .root = 2), {"root 0", "root 2"}},
        {PLAIN_CALL(SCATTERV, 4), CALL(SCATTERV, 4, .root = 2), {"root 0", "root 2"}},
        {PLAIN_CALL(GATHERV, 4), CALL(GATHERV, 4, .root = 2), {"root 0", "root 2"}},
        {PLAIN_CALL(REDUCE, 4), CALL(REDUCE, 4, .root = 2), {"root 0", "root 2"}},
        {PLAIN_CALL(REDUCE, MANY), CALL(REDUCE, MANY, .root = 2), {"root 0", "root 2"}}};

    expect_mismatches(table, LENGTH_OF(table));
}

static void ops_or_reduced_types_differ(void)
{
    static const struct disagreement table[] = {
        {PLAIN_CALL(ALLREDUCE, 4), CALL(ALLREDUCE, 4, .op = "max"), {"sum", "max"}},
        {PLAIN_CALL(ALLREDUCE, 4), CALL(ALLREDUCE, 4, .op = "user sum"), {"sum", "user op"}},
        {PLAIN_CALL(ALLREDUCE, 4), CALL(ALLREDUCE, 4, .type = "int32"), {"float32", "int32"}},
        {PLAIN_CALL(ALLREDUCE, MANY), CALL(ALLREDUCE, MANY, .op = "min"), {"sum", "min"}}};

    expect_mismatches(table, LENGTH_OF(table));
}

static void sender_that_has_left_still_shows_its_call(void)
{
    const struct trial most = PLAIN_CALL(ALLREDUCE, 4), odd = CALL(BROADCAST, 4, .root = ODD_RANK);

    if (!need(!setting_is("TUTTI_SINGLE_COPY", "on"), "a sender must be able to leave first"))
        return;
    tutti_comm *comm = world_with_timeout(0);

    expect_usable(comm);
    struct call *call = call_prepare(job.rank == ODD_RANK ? odd : most, comm);
    if (job.rank == ODD_RANK) {
        MUST(call_start(call, NULL));
        MUST(tutti_comm_destroy(comm));
    }
    meet();
    if (job.rank != ODD_RANK)
        EXPECT_STATUS(call_start(call, NULL), TUTTI_ERR_MISMATCH, "rank 2 called broadcast(16 B");
    meet();
    if (job.rank != ODD_RANK)
        MUST(tutti_comm_destroy(comm));
    call_release(call);
}

static size_t more_from_the_odd_rank(int from, int to)
{
    return from == ODD_RANK && to == 0 ? MANY : 4;
}

/* Only the two ends of a block know its size. */
static void one_block_is_longer_than_its_receiver_expects(void)
{
    static const struct disagreement table[] = {
        {CALL(GATHERV, 0, .counts = four_each),
         CALL(GATHERV, 0, .counts = more_from_the_odd_rank),
         {"16 B", "rank 2"}},
        {CALL(ALLTOALLV, 0, .counts = four_each),
         CALL(ALLTOALLV, 0, .counts = more_from_the_odd_rank),
         {"16 B", "rank 2"}}};

    expect_mismatches(table, LENGTH_OF(table));
}

static size_t five_with_the_odd_rank(int from, int to)
{
    return (from == ODD_RANK && to < ODD_RANK) || (to == ODD_RANK && from < ODD_RANK) ? 5 : 4;
}

static size_t many_with_the_odd_rank(int from, int to)
{
    return five_with_the_odd_rank(from, to) == 5 ? MANY : 4;
}

/* Between nodes of two, rank 3 relays these blocks, and small ones go another way than large. */
static void relayed_block_has_two_sizes(void)
{
    static const struct disagreement table[] = {
        {CALL(GATHERV, 0, .counts = four_each, .root = 1),
         CALL(GATHERV, 0, .counts = five_with_the_odd_rank, .root = 1),
         {"rank 2 sends 20 B", "rank 1 expects 16 B"}},
        {CALL(GATHERV, 0, .counts = many_with_the_odd_rank, .root = 1),
         CALL(GATHERV, 0, .counts = four_each, .root = 1),
         {"rank 2 sends 16 B", "rank 1 expects 400000 B"}},
        {CALL(SCATTERV, 0, .counts = four_each, .root = 1),
         CALL(SCATTERV, 0, .counts = many_with_the_odd_rank, .root = 1),
         {"rank 1 sends 16 B", "rank 2 expects 400000 B"}},
        {CALL(ALLTOALLV, 0, .counts = many_with_the_odd_rank),
         CALL(ALLTOALLV, 0, .counts = five_with_the_odd_rank),
         {" 20 B", " 400000 B"}}};

    expect_mismatches(table, LENGTH_OF(table));
}

static void message_is_longer_than_its_receive(void)
{
    for (size_t count = 5; count < 1000000; count *= 300) {
        tutti_comm *comm = world_with_timeout(0);
        struct trial trial = {.collective = job.rank ? RECV : SEND, .count = job.rank ? 4 : count};

        trial.root = job.rank ? 0 : job.size - 1;
        struct call *call = call_prepare(trial, comm);
        if (job.rank == job.size - 1)
            EXPECT_STATUS(call_start(call, NULL), TUTTI_ERR_MISMATCH, "16 B");
        else if (job.rank == 0)
            call_start(call, NULL);
        expect_to_fail(comm, TUTTI_ERR_MISMATCH, 1);
        call_expect_untouched(call);
        call_release(call);
        MUST(tutti_comm_destroy(comm));
    }
}

const struct scenario mismatches_scenarios[] = {
    SCENARIO(counts_differ, 4),
    SCENARIO(calls_of_a_few_lines_differ, 4),
    SCENARIO(collectives_differ, 4),
    SCENARIO(dup_differs_from_a_collective, 4),
    SCENARIO(roots_differ, 4),
    SCENARIO(ops_or_reduced_types_differ, 4),
    SCENARIO(sender_that_has_left_still_shows_its_call, 4),
    SCENARIO(one_block_is_longer_than_its_receiver_expects, 4),
    SCENARIO(relayed_block_has_two_sizes, 4),
    SCENARIO(message_is_longer_than_its_receive, 2),
    END_OF_SCENARIOS};
