/* Many calls at once, on communicators that share ranks, transports and staging. */
#include "call.h"
#include "suites.h"

enum { COMMS = 6, IN_FLIGHT = 5 };

/* The world, and splits of it in random orders, from which some ranks opt out. */
static void make_overlapping(tutti_comm **comms)
{
    MUST(tutti_comm_dup(world(), &comms[0]));
    for (int i = 1; i < COMMS; i++) {
        uint64_t chance = mix(mix(job.seed, (uint64_t)i), (uint64_t)job.rank);
        int color = draw(&chance, 6) == 0 ? TUTTI_NO_COLOR : (int)draw(&chance, 1 + i % 2);

        MUST(tutti_comm_split(world(), color, (int)draw(&chance, 100), &comms[i]));
    }
}

/* All ranks draw one sequence and take their part in it, so a correct library cannot deadlock. */
static void random_sequence(void)
{
    tutti_comm *comms[COMMS];
    struct pending pending[IN_FLIGHT] = {0};
    uint64_t own = mix(job.seed, (uint64_t)job.rank);

    make_overlapping(comms);
    for (unsigned round = 0; round < 5 * job.rounds; round++) {
        uint64_t chance = mix(job.seed, round);
        tutti_comm *comm = comms[draw(&chance, COMMS)];

        if (!comm)
            continue;
        struct trial trial = random_trial(&chance, comm);
        if (draw(&own, 10) == 0)
            pause_for((double)draw(&own, 2000) * 1e-6);
        if (draw(&chance, 2)) {
            struct pending *slot = &pending[draw(&own, IN_FLIGHT)];

            finish_if_any(slot);
            *slot = start_trial(trial, comm);
        } else {
            run_trial(trial, comm);
        }
    }
    for (int i = 0; i < COMMS; i++)
        if (comms[i])
            MUST(tutti_comm_destroy(comms[i]));
    for (int i = 0; i < IN_FLIGHT; i++)
        finish_if_any(&pending[i]);
}

/* Each rank starts at another communicator. The last rank holds back its calls on every third one
 * until all the others are done, so those must not have taken the shared staging. */
static void late_peer_starves_no_other_communicator(void)
{
    enum { MANY = 24 };
    static const enum collective chosen[] = {ALLREDUCE, ALLTOALL, BROADCAST, REDUCE_SCATTER};
    tutti_comm *comms[MANY];
    struct pending pending[MANY];

    for (int i = 0; i < MANY; i++)
        MUST(tutti_comm_dup(world(), &comms[i]));
    for (int phase = 0; phase < 2; phase++) {
        for (int step = 0; step < MANY; step++) {
            int i = (job.rank % 2 ? MANY - 1 - step : step + 5 * job.rank) % MANY;
            struct trial trial = {.collective = chosen[i % 4], .count = 20000, .salt = i};

            if (phase == (job.rank == job.size - 1 && i % 3 == 0))
                pending[i] = start_trial(trial, comms[i]);
        }
        for (int i = 0; i < MANY; i++)
            if (phase == (i % 3 == 0))
                finish_trial(pending[i]);
        meet();
    }
    for (int i = 0; i < MANY; i++)
        MUST(tutti_comm_destroy(comms[i]));
}

/* A root that needs no answer must not overwrite what a slow rank has yet to read. */
static void fast_ranks_do_not_lap_a_slow_one(void)
{
    static const enum collective chosen[] = {BROADCAST, REDUCE, GATHER, SCATTERV, SCAN};
    tutti_comm *comm = world();

    for (size_t i = 0; i < 2 * LENGTH_OF(chosen); i++) {
        if (job.rank == (i % 2 ? 0 : job.size - 1))
            pause_for(0.02);
        for (unsigned round = 0; round < job.rounds / 4; round++)
            run_trial((struct trial){.collective = chosen[i / 2], .count = 2, .salt = round}, comm);
    }
}

/* That the root of later gathers has read a broadcast does not show that all ranks have. */
static void gathers_do_not_overwrite_an_unread_broadcast(void)
{
    tutti_comm *comm = world();

    if (job.rank == job.size - 1)
        pause_for(0.05);
    run_trial((struct trial){.collective = BROADCAST, .count = 2}, comm);
    for (unsigned round = 1; round < 12; round++)
        run_trial((struct trial){.collective = GATHER, .count = 2, .root = 1, .salt = round}, comm);
}

static void long_queue_on_one_communicator(void)
{
    enum { QUEUED = 40 };
    struct pending pending[QUEUED];
    uint64_t chance = job.seed;

    for (int i = 0; i < QUEUED; i++)
        pending[i] = start_trial(random_trial(&chance, world()), world());
    expect_usable(world());
    for (int i = 0; i < QUEUED; i++)
        finish_trial(pending[job.rank % 2 ? i : QUEUED - 1 - i]);
}

/* When ranks outnumber cores, a wait that only spins runs into the launch's time limit. */
static void many_small_allreduces(void)
{
    for (int64_t round = 0; round < 10000; round++) {
        int64_t sum = round + job.rank;

        MUST(tutti_allreduce(TUTTI_IN_PLACE, &sum, 1, TUTTI_INT64, TUTTI_SUM, world(),
                             TUTTI_NO_STREAM, NULL));
        expect(sum == round * job.size + job.size * (job.size - 1) / 2, "round %d has a wrong sum",
               (int)round);
    }
}

const struct scenario sequences_scenarios[] = {
    SCENARIO(random_sequence, 1),
    SCENARIO(late_peer_starves_no_other_communicator, 2),
    SCENARIO(fast_ranks_do_not_lap_a_slow_one, 2),
    SCENARIO(gathers_do_not_overwrite_an_unread_broadcast, 3),
    SCENARIO(long_queue_on_one_communicator, 1),
    SCENARIO(many_small_allreduces, 1),
    END_OF_SCENARIOS};
