/* Checks the diagnosis on made-up snapshots: seeded random ones against a simple model, and large
 * ones for their length. */
#include "../data/seeded.h"
#include "watch/describe.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 1000, SMALL = 9, WORLD_ID = 1, LIMIT = 30 };

struct watched_job job;

enum doing { COMPUTES, IS_STOPPED, RECEIVES, TAKES_ANY, WAITS_FOR_TWO, IN_BARRIER, DOINGS };

static struct model_rank {
    enum doing doing;
    int peers[2];
    double idle;
} model[MOST_RANKS];

static struct rank_state *state_of(const struct model_rank *rank)
{
    static const unsigned calls[] = {[RECEIVES] = CALL_RECV,
                                     [TAKES_ANY] = CALL_RECV,
                                     [WAITS_FOR_TWO] = CALL_WAITALL,
                                     [IN_BARRIER] = COLLECTIVE_CALL(ROW_BARRIER, BLOCKING)};
    struct rank_state *state = calloc(1, rank_state_bytes(1, 1));
    struct wait *wait = state->waits;

    state->idle_seconds = rank->idle;
    state->last_call = CALL_NONE;
    state->wait_count = rank->doing != COMPUTES;
    if (state->wait_count > 0) {
        *wait = (struct wait){.seconds = rank->idle,
                              .call = calls[rank->doing],
                              .dependency_count = rank->doing == WAITS_FOR_TWO ? 2 : 1};
        for (int i = 0; i < 2; i++)
            wait->dependencies[i] =
                (struct dependency){.group = WORLD_ID,
                                    .kind = ON_SENDER,
                                    .peer = rank->doing == TAKES_ANY ? ANY_PEER : rank->peers[i]};
    }
    if (rank->doing == IN_BARRIER)
        wait->dependencies[0] = (struct dependency){
            .group = WORLD_ID, .kind = ON_ARRIVALS, .call = wait->call, .sequence = 1};
    state->position_count = 1;
    *positions_of(state) = (struct position){WORLD_ID, rank->doing == IN_BARRIER, {0}};
    return state;
}

static struct snapshot snapshot_of_model(int size)
{
    static struct job_rank ranks[MOST_RANKS];
    static struct rank_view views[MOST_RANKS];
    static struct group_description *world;

    free(world);
    world = calloc(1, sizeof *world + size * sizeof *world->ranks);
    *world = (struct group_description){.id = WORLD_ID, .size = size, .name = "MPI_COMM_WORLD"};
    job = (struct watched_job){.size = size, .ranks = ranks, .timeout = INFINITY};
    for (int rank = 0; rank < size; rank++) {
        bool is_stopped = model[rank].doing == IS_STOPPED;

        world->ranks[rank] = rank;
        free(views[rank].state);
        views[rank] = (struct rank_view){is_stopped ? SILENT : ANSWERED, model[rank].idle, 0,
                                         is_stopped ? NULL : state_of(&model[rank])};
    }
    return (struct snapshot){size, views, 1, &world};
}

static bool waits(int rank)
{
    return model[rank].doing >= RECEIVES;
}

static bool awaits(int rank, int other)
{
    const struct model_rank *own = &model[rank];

    return own->doing == TAKES_ANY ||
           (own->doing == IN_BARRIER && model[other].doing != IN_BARRIER) ||
           ((own->doing == RECEIVES || own->doing == WAITS_FOR_TWO) && other == own->peers[0]) ||
           (own->doing == WAITS_FOR_TWO && other == own->peers[1]);
}

/* What the model finds, by brute force. */
struct truth {
    bool is_stuck[SMALL];
    bool leads_to[SMALL][SMALL], stuck_leads_to[SMALL][SMALL];
};

static void close_transitively(bool edges[SMALL][SMALL], int size)
{
    for (int via = 0; via < size; via++)
        for (int from = 0; from < size; from++)
            for (int to = 0; to < size; to++)
                edges[from][to] |= edges[from][via] && edges[via][to];
}

static struct truth truth_of_model(int size)
{
    struct truth truth = {0};

    for (int rank = 0; rank < size; rank++)
        truth.is_stuck[rank] = waits(rank);
    for (int round = 0; round < size; round++)
        for (int rank = 0; rank < size; rank++) {
            int free = 0, stuck = 0;

            for (int other = 0; other < size; other++)
                *(truth.is_stuck[other] ? &stuck : &free) += awaits(rank, other);
            truth.is_stuck[rank] &= model[rank].doing == IN_BARRIER ? stuck > 0 : free == 0;
        }
    for (int from = 0; from < size; from++)
        for (int to = 0; to < size; to++) {
            truth.leads_to[from][to] = awaits(from, to);
            truth.stuck_leads_to[from][to] = awaits(from, to) && truth.is_stuck[to];
        }
    close_transitively(truth.leads_to, size);
    close_transitively(truth.stuck_leads_to, size);
    return truth;
}

static double least_idle(int rank, const bool *reached, int size)
{
    double least = model[rank].idle;

    for (int other = 0; other < size; other++)
        least = reached[other] ? shorter(least, model[other].idle) : least;
    return least;
}

static double stall_of(int rank, const struct truth *truth, int size)
{
    if (model[rank].doing == IN_BARRIER)
        return model[rank].idle;
    return least_idle(rank, (truth->is_stuck[rank] ? truth->stuck_leads_to : truth->leads_to)[rank],
                      size);
}

static void check_blame(struct wait_graph *graph, const struct truth *truth, int size, int seed)
{
    bool has_deadlock = false, is_awaited[SMALL] = {0}, has_end = false, has_missing = false;

    for (int rank = 0; rank < size; rank++) {
        if (!waits(rank) || stall_of(rank, truth, size) < LIMIT)
            continue;
        has_deadlock |= truth->is_stuck[rank];
        for (int other = 0; other < size; other++)
            is_awaited[other] |= truth->leads_to[rank][other];
    }
    cr_assert(wait_graph_blame(graph, LIMIT, INFINITY) == has_deadlock, "seed %d", seed);
    for (int rank = 0; rank < size; rank++)
        has_end |= is_awaited[rank] && !waits(rank);
    for (int rank = 0; rank < size; rank++) {
        bool is_missing = graph->nodes[rank].is_missing;

        has_missing |= is_missing;
        if (has_deadlock)
            cr_assert(!is_missing || (is_awaited[rank] && truth->stuck_leads_to[rank][rank]),
                      "seed %d: rank %d is on no cycle", seed, rank);
        else
            cr_assert(is_missing == (is_awaited[rank] && !waits(rank)), "seed %d, rank %d", seed,
                      rank);
    }
    cr_assert(has_missing == (has_deadlock || has_end), "seed %d", seed);
}

Test(wait_graph, agrees_with_a_simple_model)
{
    int deadlocks = 0;

    for (int seed = 1; seed <= 5000; seed++) {
        uint64_t random = (uint64_t)seed << 20;
        int size = 2 + (int)random_below(&random, SMALL - 1);
        unsigned first = random_below(&random, 2) ? COMPUTES : RECEIVES;
        struct wait_graph graph;

        for (int rank = 0; rank < size; rank++) {
            model[rank].doing = first + random_below(&random, DOINGS - first);
            model[rank].idle = random_below(&random, 4) ? LIMIT + random_below(&random, 9)
                                                        : random_below(&random, LIMIT);
            for (int i = 0; i < 2; i++)
                model[rank].peers[i] = (int)random_below(&random, size);
        }

        struct snapshot snapshot = snapshot_of_model(size);
        struct truth truth = truth_of_model(size);
        cr_assert(wait_graph_build(&graph, &snapshot));
        for (const struct wait_node *node = graph.nodes + size;
             node < graph.nodes + graph.end_of_waits; node++) {
            cr_assert(node->is_deadlocked == truth.is_stuck[node->rank], "seed %d", seed);
            cr_assert(node->stalled == stall_of(node->rank, &truth, size), "seed %d", seed);
            deadlocks += node->is_deadlocked;
        }
        check_blame(&graph, &truth, size, seed);
        wait_graph_release(&graph);
    }
    cr_assert(deadlocks > 1000);
}

static void expect_short_diagnosis(const char *expected)
{
    struct snapshot snapshot = snapshot_of_model(MOST_RANKS);
    char buffer[DIAGNOSIS_BYTES];
    struct text text = text_in(buffer, sizeof buffer);
    struct wait_graph graph;

    cr_assert(wait_graph_build(&graph, &snapshot));
    cr_assert(graph.out.first[graph.node_count] < 5 * MOST_RANKS, "the edges are too many");
    describe_stall(&graph, LIMIT, INFINITY, KEEPS_WAITING, &text);
    cr_assert(strstr(buffer, expected) && text.used < 500, "%s", buffer);
    wait_graph_release(&graph);
}

Test(wait_graph, of_a_thousand_ranks_is_told_in_a_few_lines)
{
    for (int rank = 0; rank < MOST_RANKS; rank++)
        model[rank] = (struct model_rank){RECEIVES, {(rank + 1) % MOST_RANKS}, LIMIT};
    expect_short_diagnosis("in MPI_Recv(source 1, tag 0), and 999 more there");
    model[700].doing = IS_STOPPED;
    expect_short_diagnosis("ranks 0-699, 701-999 are in MPI_Recv\n  missing: rank 700 (");
    for (int rank = 0; rank < MOST_RANKS; rank++)
        model[rank].doing = rank < 500 ? IN_BARRIER : TAKES_ANY;
    expect_short_diagnosis("deadlock: no rank has made progress for 30 s\n"
                           "  ranks 0-499 are in MPI_Barrier on MPI_COMM_WORLD\n"
                           "  missing: ranks 500-999\n");
}

Test(wait_graph, takes_a_send_and_its_receive_for_a_slow_message)
{
    struct wait_graph graph;

    for (int tag = 0; tag < 2; tag++) {
        for (int rank = 0; rank < 2; rank++)
            model[rank] = (struct model_rank){RECEIVES, {!rank}, LIMIT};

        struct snapshot snapshot = snapshot_of_model(2);
        snapshot.ranks[0].state->waits->dependencies->kind = ON_RECEIVER;
        snapshot.ranks[0].state->waits->dependencies->tag = tag;
        cr_assert(wait_graph_build(&graph, &snapshot));
        cr_assert(wait_graph_blame(&graph, LIMIT, INFINITY) == (tag != 0));
        wait_graph_release(&graph);
    }
}

Test(wait_graph, allows_that_a_deadlocked_loop_of_tests_may_end)
{
    for (int is_loop = 0; is_loop < 2; is_loop++) {
        char buffer[DIAGNOSIS_BYTES];
        struct text text = text_in(buffer, sizeof buffer);
        struct wait_graph graph;

        for (int rank = 0; rank < 2; rank++)
            model[rank] = (struct model_rank){RECEIVES, {!rank}, LIMIT};

        struct snapshot snapshot = snapshot_of_model(2);
        snapshot.ranks[0].state->waits->is_loop = is_loop;
        cr_assert(wait_graph_build(&graph, &snapshot));
        describe_stall(&graph, LIMIT, INFINITY, KEEPS_WAITING, &text);
        cr_assert(strstr(buffer, "deadlock") && !strstr(buffer, "another way out") == !is_loop,
                  "%s", buffer);
        wait_graph_release(&graph);
    }
}
