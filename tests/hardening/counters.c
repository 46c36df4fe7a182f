/* The flags of streams have 32 bits. Other counters have 64, but a narrower copy of one would go
 * wrong only after hours. So all are set to just below 2^31 and 2^32, and run past. */
#include "../scenarios/call.h"
#include "../scenarios/suites.h"
#include "preset.h"

#include <inttypes.h>
#include <stdio.h>

enum { RUN_UP = 10, ROUNDS = 4 * RUN_UP };

static void pass_round_the_ring(tutti_comm *comm, size_t count)
{
    int next = next_rank(), previous = previous_rank();
    struct pending send =
        start_trial((struct trial){.collective = SEND, .root = next, .count = count}, comm);

    run_trial((struct trial){.collective = RECV, .root = previous, .count = count}, comm);
    finish_trial(send);
}

static void expect_mismatch_to_be_numbered(tutti_comm *comm)
{
    struct call *call = call_prepare((struct trial){.collective = ALLREDUCE,
                                                    .count = 1 + (job.rank == 0),
                                                    .streams = STREAMS_NEVER},
                                     comm);
    char words[64];

    snprintf(words, sizeof words, "mismatch in call #%" PRIu64 " ", calls_made(comm) + 1);
    meet();
    EXPECT_STATUS(call_start(call, NULL), TUTTI_ERR_MISMATCH, words);
    call_release(call);
}

static void run_past(uint64_t wrap, uint64_t link_step)
{
    tutti_comm *comm;
    uint64_t chance = mix(job.seed, wrap);

    MUST(tutti_comm_dup(world(), &comm));
    pass_round_the_ring(comm, 1);
    MUST(tutti_barrier(comm, TUTTI_NO_STREAM, NULL));
    meet();
    preset_counters(comm, wrap - RUN_UP, link_step);
    if (job.streams != STREAMS_NEVER)
        preset_statuses(0, (uint32_t)wrap - 2);
    meet();
    for (int round = 0; round < ROUNDS; round++) {
        run_trial(random_trial(&chance, comm), comm);
        pass_round_the_ring(comm, 8 * KIB);
    }
    expect(calls_made(comm) > wrap, "the counters have not passed %" PRIu64, wrap);
    expect_mismatch_to_be_numbered(comm);
    MUST(tutti_comm_destroy(comm));
}

/* A link counts bytes, so it starts further back. The ring alone carries more than that. */
static void counters_pass_31_and_32_bits(void)
{
    const uint64_t half = UINT64_C(1) << 31;

    run_past(half, half - MIB);
    run_past(2 * half, half - MIB);
}

const struct scenario counters_scenarios[] = {SCENARIO(counters_pass_31_and_32_bits, 2),
                                              END_OF_SCENARIOS};
