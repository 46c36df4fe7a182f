/* Programs at the limits of a process: its stack, its address space, and what it may read. */
#include "program.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((double *)inout)[i] += ((double *)in)[i];
}

static void reduce_and_move(MPI_Comm comm, int count, MPI_Op op)
{
    double *in = allocate((size_t)count * size, sizeof *in),
           *out = allocate((size_t)count * size, sizeof *out);
    int *counts = allocate(2 * (size_t)size, sizeof *counts), *starts = counts + size;
    MPI_Request request;

    for (int i = 0; i < count * size; i++)
        in[i] = rank;
    for (int peer = 0; peer < size; peer++)
        counts[peer] = count, starts[peer] = peer * count;
    MPI_Allreduce(in, out, count, MPI_DOUBLE, op, comm);
    CHECK(2 * out[count - 1] == size * (size - 1));
    MPI_Reduce_scatter(in, out, counts, MPI_DOUBLE, op, comm);
    CHECK(2 * out[count - 1] == size * (size - 1));
    MPI_Ialltoallv(in, counts, starts, MPI_DOUBLE, out, counts, starts, MPI_DOUBLE, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(out[count * size - 1] == size - 1);
    MPI_Bcast(in, count, MPI_DOUBLE, 1, comm);
    CHECK(in[count - 1] == 1);
    free(in), free(out), free(counts);
}

static bool with_mismatch;

static void *make_every_kind_of_call(void *deep)
{
    MPI_Comm part, copy;
    MPI_Request request;
    MPI_Op op;
    int value = rank, pair[2] = {0};

    MPI_Comm_split(WORLD, 0, rank, &part);
    MPI_Comm_dup(part, &copy);
    MPI_Op_create(add, true, &op);
    for (int count = 1; count <= 40000; count *= 200) {
        reduce_and_move(copy, count, MPI_SUM);
        reduce_and_move(copy, count, op);
    }
    MPI_Bcast(&value, 1, *(MPI_Datatype *)deep, 1, copy);
    CHECK(value == 1);
    PERSISTENT(Barrier_init)(copy, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);

    /* A long wait, and then an error. */
    if (with_mismatch) {
        if (rank == 0)
            sleep_for(0.6);
        MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
        CHECK(MPI_Allreduce(MPI_IN_PLACE, pair, 1 + (rank == 0), MPI_INT, MPI_SUM, copy) !=
              MPI_SUCCESS);
    }
    MPI_Op_free(&op);
    MPI_Comm_free(&copy), MPI_Comm_free(&part);
    return NULL;
}

static void call_on_a_small_stack(int levels)
{
    MPI_Datatype deep = MPI_INT;

    for (int level = 0; level < levels; level++)
        MPI_Type_contiguous(1, deep, &deep);
    MPI_Type_commit(&deep);
    run_on_16_kib(make_every_kind_of_call, &deep);
}

SCENARIO_AT(small_stack, MPI_THREAD_SERIALIZED)
{
    with_mismatch = true;
    call_on_a_small_stack(200);
}

/* This one is run without Tutti. */
SCENARIO_AT(mpi_fits_a_small_stack, MPI_THREAD_SERIALIZED)
{
    call_on_a_small_stack(1);
}

static void *finalize(void *unused)
{
    check_members(WORLD);
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    return unused;
}

SCENARIO_AT(finalize_on_small_stack, MPI_THREAD_SERIALIZED)
{
    run_on_16_kib(finalize, NULL);
}

/* Returns the MiB mapped from files that have no name, such as Tutti's shared memory. */
static unsigned long unnamed_mib(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long bytes = 0;
    char line[512], *rest;

    CHECK(maps);
    while (fgets(line, sizeof line, maps)) {
        unsigned long start = strtoul(line, &rest, 16), end = strtoul(rest + 1, NULL, 16);

        bytes += strstr(line, "/dev/shm/#") ? end - start : 0;
    }
    fclose(maps);
    return bytes >> 20;
}

/* One rank holds many communicators, so its peers must map its slot for the next. */
SCENARIO(address_space)
{
    unsigned long at_first = unnamed_mib();
    MPI_Comm comm;

    CHECK_THAT(at_first > 0 && at_first <= 4UL * size, "%lu MiB are mapped", at_first);
    for (int i = 0; rank == 0 && i < 600; i++)
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_dup(WORLD, &comm);
    check_members(comm);
    CHECK(unnamed_mib() > at_first && unnamed_mib() <= 8UL * size);
}

static void refuse_reads_of_other_processes(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {LENGTH_OF(rules), rules};

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

static void move_large_blocks(void)
{
    enum { COUNT = 150001 };
    int *in = allocate((size_t)COUNT * size, sizeof *in),
        *out = allocate(2 * (size_t)COUNT * size, sizeof *out);
    MPI_Datatype spaced;

    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int i = 0; i < COUNT * size; i++)
        in[i] = i + rank;
    MPI_Scatter(in, COUNT, MPI_INT, out, COUNT, MPI_INT, 2, WORLD);
    for (int i = 0; i < COUNT; i++)
        CHECK(out[i] == rank * COUNT + i + 2);
    MPI_Alltoall(in, COUNT, MPI_INT, out, COUNT, spaced, WORLD);
    for (size_t i = 0; i < (size_t)COUNT * size; i++)
        CHECK(out[2 * i] == rank * COUNT + (int)(i % COUNT + i / COUNT));
    MPI_Allgather(in, COUNT, MPI_INT, out, COUNT, MPI_INT, WORLD);
    for (int i = 0; i < COUNT * size; i++)
        CHECK(out[i] == i % COUNT + i / COUNT);
    MPI_Allreduce(MPI_IN_PLACE, in, COUNT * size, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < COUNT * size; i++)
        CHECK(in[i] == size * i + size * (size - 1) / 2);
    MPI_Type_free(&spaced);
    free(in), free(out);
}

/* First no rank is refused, then one, and then all. */
SCENARIO(single_copy_is_refused_later)
{
    move_large_blocks();
    if (rank == 1)
        refuse_reads_of_other_processes();
    move_large_blocks();
    refuse_reads_of_other_processes();
    move_large_blocks();
}

static long peak_mib(void)
{
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
}

/* A copy of the member for each block would take 200 MiB. */
SCENARIO(struct_mentions_one_member_often)
{
    enum { BLOCKS = 300000 };
    int *lengths = allocate(BLOCKS, sizeof *lengths),
        *data = allocate(4 * (size_t)BLOCKS, sizeof *data);
    MPI_Aint *offsets = allocate(BLOCKS, sizeof *offsets);
    MPI_Datatype *members = allocate(BLOCKS, sizeof(MPI_Datatype)), member, all, resized;

    MPI_Type_contiguous(1, MPI_INT, &member);
    for (int i = 0; i < BLOCKS; i++)
        lengths[i] = 1 + i % 7 % 2, offsets[i] = 16L * i, members[i] = member;
    for (int i = 0; i < 4 * BLOCKS; i++)
        data[i] = rank + 1;

    long before = peak_mib();
    MPI_Type_create_struct(BLOCKS, lengths, offsets, members, &all);
    MPI_Type_create_resized(all, 0, 16L * BLOCKS, &resized);
    MPI_Type_free(&member), MPI_Type_free(&all);
    MPI_Type_commit(&resized);
    MPI_Bcast(data, 1, resized, 0, WORLD);
    for (int i = 0; i < 4 * BLOCKS; i++)
        CHECK(data[i] == (i % 4 < lengths[i / 4] ? 1 : rank + 1));
#ifndef __SANITIZE_ADDRESS__
    CHECK_THAT(peak_mib() - before < 150, "the peak rose by %ld MiB", peak_mib() - before);
#endif
    free(lengths), free(data), free(offsets), free(members);
}

/* The type mentions 2^40 bytes, so a translation for each mention would never end. */
SCENARIO(struct_doubles_many_times)
{
    MPI_Datatype type = MPI_BYTE, copy;
    MPI_Request request;
    char nothing;

    for (int level = 0; level < 40; level++) {
        MPI_Type_dup(type, &copy);
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 1L << level},
                               (MPI_Datatype[]){type, level % 2 ? copy : type}, &type);
        MPI_Type_free(&copy);
    }
    MPI_Type_commit(&type);
    CHECK(PERSISTENT(Bcast_init)(&nothing, 1, type, 0, WORLD, MPI_INFO_NULL, &request) ==
          MPI_SUCCESS);
    MPI_Request_free(&request);
}

/* The type has 2^41 runs and nests too deep for a layout, so its translation would never end. */
SCENARIO(huge_type_is_in_no_collective)
{
    MPI_Datatype member, pair, type;
    MPI_Aint lower_bound, extent;
    int data[3] = {rank, rank, rank};

    MPI_Type_contiguous(1, MPI_INT, &member);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2 * sizeof(int)},
                           (MPI_Datatype[]){member, member}, &pair);
    type = pair;
    for (int level = 0; level < 40; level++) {
        MPI_Type_get_extent(type, &lower_bound, &extent);
        MPI_Type_create_hvector(2, 1, extent + 4 + 4 * level, type, &type);
    }
    MPI_Type_commit(&type);
    MPI_Type_commit(&pair);
    MPI_Type_free(&member);
    MPI_Bcast(data, 1, pair, 1, WORLD);
    CHECK(data[0] == 1 && data[1] == rank && data[2] == 1);
}
