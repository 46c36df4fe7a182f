/* Random collectives on communicators that come and go, for --seconds. All ranks draw one sequence
 * and take their part in it. */
#include "../scenarios/call.h"
#include "../scenarios/process.h"
#include "../scenarios/suites.h"
#include "device/scratch.h"

#include <malloc.h>
#include <stdio.h>
#include <tutti_mpi.h>

enum { COMMS = 8, IN_FLIGHT = 4, STEPS = 100, PERIODS = 10 };

/* UCX's pools grow in steps of some MiB, and rare calls touch new pages of shared memory. */
#define HEAP_SLACK (4 * MIB)
#define RESIDENT_SLACK (16 * MIB)

struct soak {
    uint64_t shared, own; /* random states: all ranks', and this rank's */
    tutti_comm *comms[COMMS];
    struct pending pending[IN_FLIGHT];
    size_t calls, creations;
};

struct footprint {
    size_t heap, resident;
    int descriptors;
};

static void drop(tutti_comm **comm)
{
    if (*comm)
        MUST(tutti_comm_destroy(*comm));
    *comm = NULL;
}

/* The last rank aborts a call that the others are in, and they go on without it. */
static tutti_comm *recover_from_abort(void)
{
    int last = job.size - 1;
    tutti_comm *doomed, *rest = NULL;

    MUST(tutti_comm_dup(world(), &doomed));
    MUST(tutti_barrier(world(), TUTTI_NO_STREAM, NULL));
    if (job.rank == last) {
        MUST(tutti_comm_abort(doomed));
    } else {
        struct call *call = call_prepare(
            (struct trial){.collective = ALLREDUCE, .count = 5000, .streams = STREAMS_NEVER},
            doomed);

        EXPECT_STATUS(call_start(call, NULL), TUTTI_ERR_ABORTED, NULL);
        call_release(call);
        MUST(tutti_comm_shrink(doomed, &last, 1, &rest));
    }
    MUST(tutti_barrier(world(), TUTTI_NO_STREAM, NULL));
    drop(&doomed);
    return rest;
}

/* The old one goes while its calls may still be in flight. */
static void replace(struct soak *soak, tutti_comm **comm)
{
    size_t way = draw(&soak->shared, 16);
    int color = draw(&soak->own, 6) == 0 ? TUTTI_NO_COLOR : (int)draw(&soak->own, 1 + way % 2);

    drop(comm);
    if (way == 0)
        *comm = recover_from_abort();
    else if (way < 3)
        MUST(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, comm));
    else if (way < 6)
        MUST(tutti_comm_dup(world(), comm));
    else
        MUST(tutti_comm_split(world(), color, (int)draw(&soak->own, 100), comm));
    soak->creations++;
}

static void step(struct soak *soak)
{
    tutti_comm **comm = &soak->comms[draw(&soak->shared, COMMS)];
    uint64_t chance = mix(soak->shared, 0);

    if (draw(&soak->shared, 6) == 0) {
        replace(soak, comm);
    } else if (*comm) {
        struct trial trial = random_trial(&chance, *comm);
        struct pending *place = &soak->pending[draw(&soak->own, IN_FLIGHT)];

        trial.memory = job.memory;
        finish_if_any(place);
        if (trial.nonblocking)
            *place = start_trial(trial, *comm);
        else
            run_trial(trial, *comm);
        soak->calls++;
    }
}

/* It ends with nothing but the world alive, so that periods can be compared. */
static struct footprint run_period(struct soak *soak, double end)
{
    do {
        for (int i = 0; i < STEPS; i++)
            step(soak);
    } while (on_all_ranks(now() < end));
    for (int i = 0; i < IN_FLIGHT; i++)
        finish_if_any(&soak->pending[i]);
    for (int i = 0; i < COMMS; i++)
        drop(&soak->comms[i]);
    meet();
    scratch_trim();

    struct mallinfo2 heap = mallinfo2();
    return (struct footprint){heap.uordblks + heap.hblkhd, process_bytes("VmRSS"),
                              open_descriptors()};
}

static void memory_and_descriptors_stay_flat(void)
{
    struct soak soak = {.shared = mix(job.seed, 0), .own = mix(job.seed, 1 + (uint64_t)job.rank)};
    struct footprint warm = {0}, last = {0};
    double start = now();

    for (int period = 1; period <= PERIODS; period++) {
        last = run_period(&soak, start + (double)job.seconds * period / PERIODS);
        if (period == PERIODS / 2)
            warm = last;
        if (speaks())
            printf("%5.0f s: %zu calls, %zu communicators; heap %zu KiB, resident %zu KiB, %d "
                   "descriptors\n",
                   now() - start, soak.calls, soak.creations, last.heap / KIB, last.resident / KIB,
                   last.descriptors);
        fflush(stdout);
    }
    expect(last.descriptors <= warm.descriptors, "the descriptors rose from %d to %d",
           warm.descriptors, last.descriptors);
    expect(last.heap <= warm.heap + HEAP_SLACK, "the heap grew from %zu to %zu bytes", warm.heap,
           last.heap);
    expect(FREED_MEMORY_LINGERS || last.resident <= warm.resident + RESIDENT_SLACK,
           "the resident memory grew from %zu to %zu bytes", warm.resident, last.resident);
}

const struct scenario soak_scenarios[] = {SCENARIO(memory_and_descriptors_stay_flat, 2),
                                          END_OF_SCENARIOS};
