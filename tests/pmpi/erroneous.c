/* Programs that rely on more than MPI's rules promise, which MPI libraries often let pass. */
#include "program.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 16, AHEAD = 64 };
#define WORLD MPI_COMM_WORLD

static int ones[MOST_RANKS], places[MOST_RANKS];

static void list_blocks(void)
{
    CHECK(size >= 3 && size <= MOST_RANKS);
    for (int peer = 0; peer < size; peer++)
        ones[peer] = 1, places[peer] = peer;
}

/* Rank `late` goes on only once rank `early` has come to release_late_rank(). */
static void hold_late_rank(int late, int early)
{
    if (rank == late)
        MPI_Recv(NULL, 0, MPI_INT, early, 0, WORLD, MPI_STATUS_IGNORE);
}

static void release_late_rank(int late, int early)
{
    if (rank == early)
        MPI_Send(NULL, 0, MPI_INT, late, 0, WORLD);
}

SCENARIO(empty_calls_on_some_ranks)
{
    int in = 0, out = 0, zeros[MOST_RANKS] = {0};
    MPI_Request request;

    if (rank == 0) {
        MPI_Bcast(&out, 0, MPI_INT, 0, WORLD);
        MPI_Allreduce(&in, &out, 0, MPI_INT, MPI_SUM, WORLD);
        MPI_Reduce(&in, &out, 0, MPI_INT, MPI_SUM, 0, WORLD);
        MPI_Reduce_scatter(&in, &out, zeros, MPI_INT, MPI_SUM, WORLD);
        MPI_Ibcast(&out, 0, MPI_INT, 1, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    check_members(WORLD);
}

SCENARIO(empty_calls_wait_for_nobody)
{
    int in = 0, out = 0;

    hold_late_rank(1, 0);
    MPI_Allgather(&in, 0, MPI_INT, &out, 0, MPI_INT, WORLD);
    MPI_Alltoall(&in, 0, MPI_INT, &out, 0, MPI_INT, WORLD);
    MPI_Gather(&in, 0, MPI_INT, &out, 0, MPI_INT, 0, WORLD);
    release_late_rank(1, 0);
    check_members(WORLD);
}

/* The root reuses its buffer at once, and a derived type leaves every second element out. */
static void send_from_root(int kind, int call, int count, MPI_Datatype spaced)
{
    static int send[2 * 1024 * MOST_RANKS], received[1024];
    int counts[MOST_RANKS], starts[MOST_RANKS], block = kind == 0 ? 0 : rank;

    for (int peer = 0; peer < size; peer++)
        counts[peer] = count, starts[peer] = peer * count;
    for (int i = 0; i < count * size; i++)
        send[kind == 2 ? 2 * i : i] = 10000 * call + i;
    memset(received, 0, sizeof received);
    if (kind == 0)
        MPI_Bcast(rank == 0 ? send : received, count, MPI_INT, 0, WORLD);
    else if (kind == 1)
        MPI_Scatter(send, count, MPI_INT, received, count, MPI_INT, 0, WORLD);
    else
        MPI_Scatterv(send, counts, starts, spaced, received, count, MPI_INT, 0, WORLD);
    for (int i = 0; i < count && (kind > 0 || rank > 0); i++)
        CHECK(received[i] == 10000 * call + block * count + i);
}

/* The rounds pass the number of calls at which a sender between nodes waits for its receiver. */
SCENARIO(root_runs_ahead)
{
    MPI_Datatype spaced;

    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int round = 0; round < 6; round++) {
        hold_late_rank(1, 0);
        for (int call = 0; call < AHEAD; call++)
            send_from_root(round % 3, call, round < 3 ? 1 : 1024, spaced);
        release_late_rank(1, 0);
        check_members(WORLD);
    }
    MPI_Type_free(&spaced);
}

SCENARIO(senders_run_ahead_of_the_root)
{
    int all[MOST_RANKS], sum = 0;

    hold_late_rank(0, 1);
    for (int call = 0; call < AHEAD / 2; call++) {
        int mine = call + rank;

        MPI_Reduce(&mine, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
        MPI_Gather(&mine, 1, MPI_INT, all, 1, MPI_INT, 0, WORLD);
        CHECK(rank != 0 || (sum == size * call + size * (size - 1) / 2 && all[1] == call + 1));
    }
    release_late_rank(0, 1);
}

/* The root is in MPI_Finalize, and has freed the communicator, before the others begin. */
SCENARIO(root_leaves_first)
{
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    hold_late_rank(1, 0);
    if (rank == 1)
        sleep_for(0.3);
    for (int call = 0; call < AHEAD; call++) {
        int value = rank == 0 ? call : -1;

        MPI_Bcast(&value, 1, MPI_INT, 0, comm);
        CHECK(value == call);
    }
    MPI_Comm_free(&comm);
    release_late_rank(1, 0);
}

/* Rank 1 joins the broadcasts only after a message that needs MPI to advance on the root, which is
 * in MPI_Finalize by then. A strided message cannot be read without the sender. */
static void finalize_with_open_send(void)
{
    enum { BYTES = 1 << 22 };
    static char message[BYTES];
    MPI_Datatype strided;
    MPI_Request request;

    MPI_Type_vector(BYTES / 2, 1, 2, MPI_BYTE, &strided);
    MPI_Type_commit(&strided);
    if (rank == 0) {
        message[BYTES - 2] = 7;
        MPI_Isend(message, 1, strided, 1, 0, WORLD, &request);
        MPI_Request_free(&request);
    } else if (rank == 1) {
        sleep_for(0.2);
        MPI_Recv(message, 1, strided, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(message[BYTES - 2] == 7);
    }
    MPI_Type_free(&strided);
    for (int call = 0; call < 10; call++) {
        int value = rank == 0 ? call : -1;

        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        CHECK(value == call);
    }
}

SCENARIO(root_finalizes_with_open_send)
{
    finalize_with_open_send();
}

SCENARIO_AT(serialized_root_finalizes_with_open_send, MPI_THREAD_SERIALIZED)
{
    finalize_with_open_send();
}

SCENARIO(root_gives_no_block)
{
    int all[MOST_RANKS] = {77};

    list_blocks();
    MPI_Gatherv(&rank, rank != 0, MPI_INT, all, ones, places, MPI_INT, 0, WORLD);
    CHECK(rank != 0 || (all[0] == 77 && all[2] == 2));
}

SCENARIO(ranks_differ_in_signedness)
{
    int minus = -1, sum = 0;
    unsigned large = rank == 0 ? ~0U : 1, most = 0;

    MPI_Allreduce(&minus, &sum, 1, rank ? MPI_UNSIGNED : MPI_INT, MPI_SUM, WORLD);
    MPI_Allreduce(&large, &most, 1, MPI_UNSIGNED, MPI_MAX, WORLD);
    CHECK(sum == -size && most == ~0U);
}

static void overlap(int count)
{
    int *data = allocate((size_t)count * (size + 1), sizeof *data);
    int counts[MOST_RANKS], starts[MOST_RANKS], own[MOST_RANKS], total = count * size;
    MPI_Request request;

    for (int peer = 0; peer < size; peer++)
        counts[peer] = count, starts[peer] = peer * count, own[peer] = rank * count;
    for (int i = 0; i < count; i++)
        data[i] = rank * count + i;
    MPI_Allgatherv(data, count, MPI_INT, data, counts, starts, MPI_INT, WORLD);
    for (int i = 0; i < total; i++)
        CHECK(data[i] == i);

    for (int i = 0; i < total; i++)
        data[i] = i / count == rank ? i : -1;
    MPI_Ialltoallv(data, counts, own, MPI_INT, data, counts, starts, MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < total; i++)
        CHECK(data[i] == i);

    MPI_Reduce_scatter(data, data + own[0], counts, MPI_INT, MPI_SUM, WORLD);
    for (int i = own[0]; i < own[0] + count; i++)
        CHECK(data[i] == size * i);

    for (int i = 0; i <= total; i++)
        data[i] = i;
    MPI_Scatter(data + 1, count, MPI_INT, data, count, MPI_INT, 0, WORLD);
    for (int i = 0; i < count; i++)
        CHECK(data[i] == 1 + own[0] + i);
    free(data);
}

/* The input is one run, and the output has gaps. */
static void overlap_in_other_layouts(int count)
{
    int *data = allocate(2 * (size_t)count * size, sizeof *data);
    MPI_Datatype spaced;

    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int i = 0; i < count; i++)
        data[i] = rank * count + i;
    MPI_Gather(data, count, MPI_INT, data, count, spaced, size - 1, WORLD);
    for (size_t i = 0; rank == size - 1 && i < (size_t)count * size; i++)
        CHECK(data[2 * i] == (int)i);
    MPI_Type_free(&spaced);
    free(data);
}

SCENARIO(overlapping_buffers)
{
    overlap(1);
    overlap(100000);
    overlap_in_other_layouts(1);
    overlap_in_other_layouts(100000);
}

/* ---- These have no safe meaning. Each runs once TUTTI_DISABLE has the value in its error. ---- */

SCENARIO(rank_without_data_skips_a_gather)
{
    int all[MOST_RANKS] = {0};

    list_blocks();
    ones[1] = 0;
    if (rank != 1)
        MPI_Gatherv(&rank, 1, MPI_INT, all, ones, places, MPI_INT, 0, WORLD);
    CHECK(rank != 0 || all[2] == 2);
    check_members(WORLD);
}

SCENARIO(nonblocking_call_out_of_order)
{
    MPI_Request request;

    if (rank % 2)
        MPI_Ibarrier(WORLD, &request);
    check_members(WORLD);
    if (rank % 2 == 0)
        MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

SCENARIO(receivers_have_more_room)
{
    char text[256] = "hi";

    text[0] = rank == 0 ? 'h' : 0;
    MPI_Bcast(text, rank == 0 ? 3 : sizeof text, MPI_CHAR, 0, WORLD);
    CHECK(strcmp(text, "hi") == 0);
    check_members(WORLD);
}

/* It needs TUTTI_TIMEOUT. */
SCENARIO(persistent_call_is_made_alone)
{
    MPI_Request request;
    int in = 0, out = 0;

    hold_late_rank(1, 0);
    PERSISTENT(Allreduce_init)(&in, &out, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    release_late_rank(1, 0);
    MPI_Request_free(&request);
}
