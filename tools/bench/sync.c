/* The benchmark's own barrier, in shared memory, and the alignment of the hosts' clocks. */
#include "sync.h"

#include "base/basics.h"
#include "job.h"

#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

/* The time for every waiter to learn when to start. */
#define NOTICE 4e-6
/* A wait this long means that the call is so slow that a system call's delay does not matter. */
#define SPIN_TIME 1e-3

static struct sync_area {
    _Alignas(LINE_PAIR) atomic_uint arrivals;
    /* Written by the host's first rank. The release store of `round` publishes `start`. */
    _Alignas(LINE_PAIR) atomic_uint round;
    double start;
} * area;

enum { PINGS = 8 };

/* On each host's first rank: what to add to its clock to get rank 0's, and how long all hosts take
 * to agree on something. */
static double clock_offset, agreement_time;

static MPI_Win window;
static unsigned rounds;

void sync_create(void)
{
    MPI_Aint bytes = job.local_rank == 0 ? sizeof *area + LINE_PAIR : 0;
    char *memory;
    int unit;

    PMPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, job.node, &memory, &window);
    PMPI_Win_shared_query(window, 0, &bytes, &unit, &memory);
    area = (struct sync_area *)round_up((uintptr_t)memory, LINE_PAIR);
    if (job.local_rank == 0)
        memset(area, 0, sizeof *area);
    PMPI_Barrier(job.node);
}

void sync_destroy(void)
{
    PMPI_Win_free(&window);
}

static void await(atomic_uint *counter, unsigned value, bool drive_mpi)
{
    double start = now();
    int found;

    while (atomic_load_explicit(counter, memory_order_acquire) != value) {
        double waited = now() - start;

        if (drive_mpi && waited > 10 * NOTICE)
            PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, job.node, &found, MPI_STATUS_IGNORE);
        if (job.oversubscribed || waited > SPIN_TIME)
            sched_yield();
        else
            cpu_relax();
    }
}

static double latest_of_hosts(double time)
{
    time += clock_offset;
    PMPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, job.leaders);
    return time - clock_offset;
}

static void tell_time(int host)
{
    for (int ping = 0; ping < PINGS; ping++) {
        PMPI_Recv(NULL, 0, MPI_DOUBLE, host, 0, job.leaders, MPI_STATUS_IGNORE);

        double time = now() + clock_offset;
        PMPI_Send(&time, 1, MPI_DOUBLE, host, 0, job.leaders);
    }
}

/* The quickest round trip leaves the least doubt about when the answer was given. */
static void ask_time(int host)
{
    double quickest = INFINITY;

    for (int ping = 0; ping < PINGS; ping++) {
        double asked = now(), answer;

        PMPI_Send(NULL, 0, MPI_DOUBLE, host, 0, job.leaders);
        PMPI_Recv(&answer, 1, MPI_DOUBLE, host, 0, job.leaders, MPI_STATUS_IGNORE);

        double trip = now() - asked;
        if (trip < quickest) {
            quickest = trip;
            clock_offset = answer - (asked + trip / 2);
        }
    }
}

void sync_align(void)
{
    double quickest = INFINITY;
    int self;

    if (job.nodes == 1 || job.local_rank != 0)
        return;
    PMPI_Comm_rank(job.leaders, &self);
    for (int aligned = 1; aligned < job.nodes; aligned *= 2) {
        if (self < aligned && self + aligned < job.nodes)
            tell_time(self + aligned);
        else if (self >= aligned && self < 2 * aligned)
            ask_time(self - aligned);
    }
    for (int ping = 0; ping < PINGS; ping++) {
        double latest = latest_of_hosts(now());

        quickest = fmin(quickest, now() - latest);
    }
    PMPI_Allreduce(&quickest, &agreement_time, 1, MPI_DOUBLE, MPI_MAX, job.leaders);
    agreement_time *= 3;
}

static void pass(bool drive_mpi)
{
    rounds++;
    atomic_fetch_add_explicit(&area->arrivals, 1, memory_order_acq_rel);
    if (job.local_rank != 0) {
        await(&area->round, rounds, drive_mpi);
        return;
    }
    await(&area->arrivals, rounds * job.local_size, drive_mpi);
    area->start = (job.nodes > 1 ? latest_of_hosts(now()) + agreement_time : now()) + NOTICE;
    atomic_store_explicit(&area->round, rounds, memory_order_release);
}

void sync_settle(void)
{
    pass(true);
}

void sync_start(double delay)
{
    pass(false);
    while (now() < area->start + delay)
        if (job.oversubscribed)
            sched_yield();
}
