/* The timing loops, and how the time budget is divided between Tutti and MPI. */
#include "measure.h"

#include "base/basics.h"
#include "compute.h"
#include "job.h"
#include "median.h"
#include "pmpi_private.h"
#include "problem.h"
#include "sync.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SAMPLES = 11, FEWEST_SAMPLES = 3, MOST_CALLS = 4096 };

/* A call slower than this gains nothing from a warm-up that is worth its time. */
#define SLOW_CALL 0.02

/* One side's progress. All but `wrong_here` is the same on every rank. */
struct side_timing {
    enum bench_side side;
    double times[MOST_SAMPLES]; /* of one call, in each sample */
    int samples;
    double spent;     /* on its samples */
    double repeating; /* the part of that which grows with the number of calls */
    double pace;      /* what one more call adds to a sample */
    bool wrong_here;
};

static uint64_t tutti_calls; /* that this rank has made */

static void run(const struct bench_call *call, enum bench_side side)
{
    tutti_calls += side == SIDE_TUTTI;
    call_run(call, side);
}

static void require_all_handled(const struct bench_call *call)
{
    job_require(tutti_private_handled() == tutti_calls ||
                    refuse("%s went to MPI and not to Tutti, so there is nothing to compare; is "
                           "TUTTI_DISABLE set, or another MPI tool preloaded? Across nodes, try "
                           "TUTTI_ACROSS_NODES=on",
                           mpi_name(call->collective)),
                1);
}

void require_tutti(struct bench_call *call, enum collective collective)
{
    /* An empty call, because an MPI without CUDA would crash on device buffers. */
    call_describe(call, collective, 0);
    run(call, SIDE_TUTTI);
    require_all_handled(call);
}

static void check(const struct bench_call *call, struct side_timing *timing)
{
    if (call_check_output(call) || timing->wrong_here)
        return;
    timing->wrong_here = true;
    say("%s's %s of %zu bytes is wrong: %s", timing->side == SIDE_TUTTI ? "Tutti" : "MPI",
        mpi_name(call->collective), call->count * call->element->bytes, problem);
}

static double delay_of(const struct bench_call *call, int rank, double most)
{
    return most * (double)(scramble(call->stamp * job.size + rank) % 1024) / 1024;
}

/* TCP is quicker on a link that has just carried traffic both ways. The benchmark's own barrier
 * gives some of MPI's links that, so each side first runs its own barrier too. */
static void warm_links(enum bench_side side)
{
    if (job.nodes == 1)
        return;
    if (side == SIDE_MPI) {
        PMPI_Barrier(MPI_COMM_WORLD);
    } else if (tutti_barrier(tutti_private_comm(MPI_COMM_WORLD), TUTTI_NO_STREAM, NULL) !=
               TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

/* A call's time is the slowest rank's, counted from when the last rank is due to arrive. */
static double time_one_by_one(struct bench_call *call, const struct options *options,
                              struct side_timing *timing, int calls, double *repeating)
{
    static double times[MOST_CALLS];
    double began = now();

    for (int i = 0; i < calls; i++) {
        call_write_input(call);

        double delay = delay_of(call, job.rank, options->uneven), latest = 0;

        for (int rank = 0; rank < job.size && options->uneven > 0; rank++)
            latest = fmax(latest, delay_of(call, rank, options->uneven));
        warm_links(timing->side);
        sync_start(delay);

        double start = now();

        run(call, timing->side);
        times[i] = now() - start - (latest - delay);
        /* Checking must not take cores or bandwidth from ranks that are still in the call. */
        sync_settle();
        check(call, timing);
    }
    *repeating = now() - began;
    job_maximize(times, calls);
    return median(times, calls);
}

static void run_loop(struct bench_call *call, enum timing_method method, struct side_timing *timing,
                     int calls)
{
    for (int i = 0; i < calls; i++) {
        if (method == STEP)
            gpu_step();
        if (method == WRITE_READ)
            call_write_input(call);
        run(call, timing->side);
        if (method == WRITE_READ)
            check(call, timing);
    }
}

static double time_loop(struct bench_call *call, const struct options *options,
                        struct side_timing *timing, int calls, double *repeating)
{
    call_write_input(call);
    /* In place, each call feeds on the one before, so only the first has a known result. */
    if (call->in_place) {
        run(call, timing->side);
        sync_settle();
        check(call, timing);
    }
    /* Writing the input has left the caches, or the GPU, to someone else. */
    if (timing->pace < SLOW_CALL)
        run_loop(call, options->method, timing, 1 + calls / 16);
    sync_settle();
    sync_start(0);

    double start = now();

    run_loop(call, options->method, timing, calls);
    *repeating = now() - start;
    sync_settle();
    if (!call->in_place)
        check(call, timing);

    double slowest = *repeating;

    job_maximize(&slowest, 1);
    return slowest / calls;
}

static double take_sample(struct bench_call *call, const struct options *options,
                          struct side_timing *timing, int calls)
{
    sync_align();

    double began = now(), repeating;
    double time = (method_is_one_by_one(options->method) ? time_one_by_one : time_loop)(
        call, options, timing, calls, &repeating);
    double costs[] = {now() - began, repeating};

    job_maximize(costs, LENGTH_OF(costs));
    timing->spent += costs[0];
    timing->repeating += costs[1];
    timing->pace = costs[1] / calls;
    return time;
}

/* Slow calls get one sample. Calls that only take long to set up and check get a few. */
static bool wants_sample(const struct side_timing *timing, double budget)
{
    return timing->samples < MOST_SAMPLES &&
           (timing->spent < budget ||
            (timing->samples < FEWEST_SAMPLES && timing->repeating < budget));
}

static void time_both(struct bench_call *call, const struct options *options, bool with_mpi,
                      struct measurement results[SIDE_COUNT])
{
    struct side_timing timings[SIDE_COUNT];
    struct side_timing *end = timings + (with_mpi ? SIDE_COUNT : 1);
    double budget = options->budget / (double)(end - timings);

    /* The first call pays for connections and mappings, so it only serves to estimate the time of a
     * call. */
    for (struct side_timing *each = timings; each < end; each++) {
        *each = (struct side_timing){.side = each - timings, .pace = INFINITY};
        take_sample(call, options, each, 1);
        each->spent = each->repeating = 0;
    }
    for (int sample = 0; sample < MOST_SAMPLES; sample++)
        for (struct side_timing *each = timings; each < end; each++)
            if (wants_sample(each, budget)) {
                int calls = (int)fmax(1, fmin(budget / MOST_SAMPLES / each->pace, MOST_CALLS));

                each->times[each->samples++] = take_sample(call, options, each, calls);
            }
    require_all_handled(call);

    results[SIDE_MPI] = (struct measurement){0};
    for (struct side_timing *each = timings; each < end; each++) {
        double wrong = each->wrong_here;

        job_maximize(&wrong, 1);
        results[each->side] =
            (struct measurement){.seconds = median(each->times, each->samples), .wrong = wrong > 0};
    }
}

/* Each side computes for as long as its call takes alone. What that adds is the part not hidden. */
void measure(struct bench_call *call, const struct options *options, bool with_mpi,
             struct measurement results[SIDE_COUNT])
{
    struct measurement beside[SIDE_COUNT];

    memset(call->compute, 0, sizeof call->compute);
    time_both(call, options, with_mpi, results);
    if (options->method != OVERLAP)
        return;
    for (enum bench_side side = 0; side < SIDE_COUNT; side++)
        call->compute[side] = compute_steps(results[side].seconds);
    time_both(call, options, with_mpi, beside);
    for (enum bench_side side = 0; side < (with_mpi ? SIDE_COUNT : 1); side++) {
        results[side].hidden = fmax(0, fmin(1, 2 - beside[side].seconds / results[side].seconds));
        results[side].wrong |= beside[side].wrong;
    }
}
