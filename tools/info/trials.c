/* Runs a few collectives for tutti-info --check, and checks their results. */
#include "trials.h"

#include "../bench/buffer.h"
#include "../bench/job.h"
#include "../bench/problem.h"
#include "base/basics.h"
#include "tutti_private.h"

enum trial { ALLREDUCE, BROADCAST, ALLTOALL, TRIALS };

static const char *const names[TRIALS] = {"allreduce", "bcast", "alltoall"};

/* Of the whole buffer, so that a large job needs no more memory than a small one. */
static const struct {
    size_t bytes;
    const char *name;
} sizes[] = {{16, "16 B"}, {64 * KIB, "64 KiB"}, {4 * MIB, "4 MiB"}};

bool refuse_as_tutti(void)
{
    return refuse("%s", tutti_private_error_text());
}

static uint32_t input(int rank, size_t item)
{
    return (uint32_t)item * 7 + (uint32_t)rank;
}

static uint32_t expected(enum trial trial, size_t item, size_t count)
{
    size_t ranks = (size_t)job.size, block = count / ranks;

    if (trial == ALLREDUCE)
        return (uint32_t)(input(0, item) * ranks + ranks * (ranks - 1) / 2);
    if (trial == BROADCAST)
        return input(0, item);
    return input((int)(item / block), (size_t)job.rank * block + item % block);
}

static tutti_status call(enum trial trial, tutti_comm *comm, void *send, void *recv, size_t count)
{
    size_t block = count / (size_t)job.size;

    if (trial == ALLREDUCE)
        return tutti_allreduce(send, recv, count, TUTTI_UINT32, TUTTI_SUM, comm, TUTTI_NO_STREAM,
                               NULL);
    if (trial == BROADCAST)
        return tutti_broadcast(send, count, TUTTI_UINT32, 0, comm, TUTTI_NO_STREAM, NULL);
    return tutti_alltoall(send, block, TUTTI_UINT32, recv, block, TUTTI_UINT32, comm,
                          TUTTI_NO_STREAM, NULL);
}

static size_t items_in(size_t bytes, enum trial trial)
{
    return round_up(bytes / sizeof(uint32_t), trial == ALLTOALL ? (size_t)job.size : 1);
}

static bool run_trial(enum trial trial, tutti_comm *comm, const struct bench_buffer *send,
                      const struct bench_buffer *recv, size_t count)
{
    const struct bench_buffer *result = trial == BROADCAST ? send : recv;

    for (size_t item = 0; item < count; item++)
        ((uint32_t *)send->host_copy)[item] = input(job.rank, item);
    buffer_upload(send, 0, count * sizeof(uint32_t));
    if (call(trial, comm, send->data, recv->data, count) != TUTTI_OK)
        return refuse_as_tutti();
    buffer_download(result, count * sizeof(uint32_t));
    for (size_t item = 0; item < count; item++)
        if (((const uint32_t *)result->host_copy)[item] != expected(trial, item, count))
            return refuse("%s of %zu items is wrong at item %zu on rank %d", names[trial], count,
                          item, job.rank);
    return true;
}

void run_trials(tutti_comm *comm, bool on_device)
{
    size_t capacity = items_in(sizes[LENGTH_OF(sizes) - 1].bytes, ALLTOALL) * sizeof(uint32_t);
    struct bench_buffer send = {0}, recv = {0};

    job_require(buffer_allocate(&send, capacity, on_device), 1);
    job_require(buffer_allocate(&recv, capacity, on_device), 1);
    for (enum trial trial = 0; trial < TRIALS; trial++) {
        for (size_t size = 0; size < LENGTH_OF(sizes); size++) {
            size_t count = items_in(sizes[size].bytes, trial);

            job_require(run_trial(trial, comm, &send, &recv, count), 1);
            if (job.rank == 0)
                printf("  %-9s  %6s  %s\n", names[trial], sizes[size].name,
                       tutti_comm_last_path(comm));
        }
    }
}
