/* What no collective in a node can beat, timed as `tutti-bench --one-by-one` times a call: every
 * rank hearing from every other, and every rank copying its own input to its output. As a yardstick
 * for paths of two copies, every rank also hands its input to a neighbour through the cache. */
#include "../../tools/bench/job.h"
#include "../../tools/bench/median.h"
#include "../../tools/bench/problem.h"
#include "../../tools/bench/sync.h"
#include "base/basics.h"
#include "data/reduce.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_REPEATS = 1001, FEWEST_REPEATS = 11, TURNS = 4 };
#define LARGEST (16 * MIB)
#define PIECE (128 * KIB)

static struct flag {
    struct {
        _Alignas(LINE_PAIR) atomic_uint round;
    } turns[TURNS];
    _Alignas(LINE_PAIR) atomic_uint written;
    _Alignas(LINE_PAIR) atomic_uint read;
    _Alignas(LINE_PAIR) char pieces[2][PIECE];
} * flags;
static char *input, *output;

static atomic_uint *flag_of(int rank, unsigned round)
{
    return &flags[rank].turns[round % TURNS].round;
}

/* A rank takes its next flag's line from the readers early, so that no round waits for that. */
static void exchange_flags(size_t bytes)
{
    static unsigned round;
    bool all_here = false;

    (void)bytes;
    round++;
    atomic_store_explicit(flag_of(job.local_rank, round), round, memory_order_release);
    while (!all_here) {
        all_here = true;
        for (int rank = 0; rank < job.local_size; rank++)
            all_here &= atomic_load_explicit(flag_of(rank, round), memory_order_acquire) == round;
        cpu_relax();
    }
    atomic_store_explicit(flag_of(job.local_rank, round + 1), round, memory_order_relaxed);
}

static void copy_through_cache(size_t bytes)
{
    memcpy(output, input, bytes);
}

static void copy_past_cache(size_t bytes)
{
    copy_bypassing_cache(output, input, bytes);
}

static void await(atomic_uint *counter, unsigned value)
{
    while (atomic_load_explicit(counter, memory_order_acquire) < value)
        cpu_relax();
}

static void hand_over(size_t bytes)
{
    static unsigned count;
    struct flag *own = &flags[job.local_rank],
                *next = &flags[(job.local_rank + 1) % job.local_size];

    for (size_t done = 0; done < bytes; done += PIECE, count++) {
        size_t length = min_size(bytes - done, PIECE);

        await(&own->read, count > 0 ? count - 1 : 0);
        memcpy(own->pieces[count % 2], input + done, length);
        atomic_store_explicit(&own->written, count + 1, memory_order_release);
        await(&next->written, count + 1);
        memcpy(output + done, next->pieces[count % 2], length);
        atomic_store_explicit(&next->read, count + 1, memory_order_release);
    }
}

/* The median of the slowest rank's microseconds. */
static double time_of(void (*step)(size_t), size_t bytes)
{
    static double times[MOST_REPEATS];
    int repeats = (int)min_size(MOST_REPEATS, FEWEST_REPEATS + LARGEST / (bytes + 1));

    for (int repeat = 0; repeat < repeats; repeat++) {
        memset(input, repeat, bytes);
        sync_start(0);
        double start = now();
        step(bytes);
        times[repeat] = now() - start;
        sync_settle();
        job_require(memcmp(input, output, bytes) == 0 || refuse("a copy is wrong"), 1);
    }
    job_maximize(times, repeats);
    return median(times, repeats) * 1e6;
}

static void report(const char *what, size_t bytes, double microseconds)
{
    if (job.rank == 0)
        printf("%-6s %9zu B %10.2f us\n", what, bytes, microseconds);
}

int main(int argc, char **argv)
{
    MPI_Win window;
    char *memory;
    int unit;

    MPI_Init(&argc, &argv);
    job_open();
    sync_create();
    MPI_Aint room = job.local_rank == 0 ? (job.local_size + 1) * (MPI_Aint)sizeof *flags : 0;
    MPI_Win_allocate_shared(room, 1, MPI_INFO_NULL, job.node, &memory, &window);
    MPI_Win_shared_query(window, 0, &room, &unit, &memory);
    flags = (struct flag *)round_up((uintptr_t)memory, LINE_PAIR);
    memset(&flags[job.local_rank], 0, sizeof *flags);
    input = aligned_alloc(LINE_PAIR, 2 * LARGEST);
    if (!input)
        return MPI_Abort(MPI_COMM_WORLD, 1);
    output = input + LARGEST;

    if (!job.oversubscribed)
        report("flags", 0, time_of(exchange_flags, 0));
    for (size_t bytes = 4 * KIB; bytes <= LARGEST; bytes *= 4)
        report("copy", bytes,
               fmin(time_of(copy_through_cache, bytes), time_of(copy_past_cache, bytes)));
    for (size_t bytes = 4 * KIB; bytes <= LARGEST && !job.oversubscribed; bytes *= 4)
        report("hand", bytes, time_of(hand_over, bytes));
    free(input);
    MPI_Win_free(&window);
    sync_destroy();
    job_close();
    return 0;
}
