/* Buffers that the node's ranks share. They come from MPI_Alloc_mem, or with USE_MALLOC set from
 * malloc, which needs tutti-run --shared-heap. */
#include "program.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef HAVE_UCX
#include <ucm/api/ucm.h>
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

static void *take(size_t bytes)
{
    void *block = NULL;

    if (getenv("USE_MALLOC"))
        block = malloc(bytes);
    else
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &block);
    CHECK(block);
    return block;
}

static void give(void *block)
{
    if (getenv("USE_MALLOC"))
        free(block);
    else
        MPI_Free_mem(block);
}

static void *take_shared(size_t bytes)
{
    need_room_to_share();

    char *block = take(bytes);

    CHECK(shared_inode(block) != 0 && shared_inode(block + bytes - 1) != 0);
    return block;
}

static int descriptor_of(const void *shared)
{
    unsigned long inode = shared_inode(shared);
    struct stat facts, folder;

    CHECK(stat("/dev/shm", &folder) == 0);
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        if (fstat(descriptor, &facts) == 0 && facts.st_ino == inode &&
            facts.st_dev == folder.st_dev)
            return descriptor;
    fail_at(__FILE__, __LINE__, "no descriptor has the inode %lu", inode);
}

static size_t memory_of(int descriptor)
{
    struct stat facts;

    CHECK(fstat(descriptor, &facts) == 0);
    return (size_t)facts.st_blocks * 512;
}

static bool holds(const char *block, int value, size_t bytes)
{
    return block[0] == (char)value && memcmp(block, block + 1, bytes - 1) == 0;
}

static void check_child(pid_t child)
{
    int status = 0;

    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_THAT(status == 0, "the child ended with the status %#x", status);
}

/* Each result depends on every rank's input, which is overwritten as soon as the call returns. */
static void check_collectives(MPI_Comm comm, char *in, char *out, size_t bytes, int seed)
{
    size_t block = bytes / (size_t)size;

    memset(in, seed + rank, bytes);
    MPI_Alltoall(in, (int)block, MPI_BYTE, out, (int)block, MPI_BYTE, comm);
    memset(in, 1 << rank, bytes);
    for (int from = 0; from < size; from++)
        CHECK(holds(out + from * block, seed + from, block));
    MPI_Allreduce(in, out, (int)bytes, MPI_BYTE, MPI_BXOR, comm);
    memset(in, 2 << rank, bytes);
    CHECK(holds(out, (1 << size) - 1, bytes));
    MPI_Reduce(in, out, (int)bytes, MPI_BYTE, MPI_BXOR, 0, comm);
    memset(in, 4 << rank, bytes);
    CHECK(rank > 0 || holds(out, (2 << size) - 2, bytes));
    MPI_Reduce_scatter_block(in, out, (int)block, MPI_BYTE, MPI_BXOR, comm);
    memset(in, seed, bytes);
    CHECK(holds(out, (4 << size) - 4, block));
    MPI_Bcast(rank == 0 ? in : out, (int)bytes, MPI_BYTE, 0, comm);
    memset(in, ~seed, bytes);
    CHECK(rank == 0 || holds(out, seed, bytes));
}

/* Every subset of the ranks takes its turn at having shared inputs. */
SCENARIO(shared_and_private_ranks_get_the_same_bits)
{
    enum { COUNT = 100003, BYTES = COUNT * sizeof(float) };
    static float private[COUNT], expected[COUNT], found[COUNT];
    float *shared = take_shared(BYTES);

    for (int subset = 0; subset < 1 << size; subset++) {
        float *in = subset >> rank & 1 ? shared : private;

        check_collectives(MPI_COMM_WORLD, (char *)in, (char *)found, BYTES, subset);
        for (int index = 0; index < COUNT; index++)
            in[index] = 1.0F / (float)(1 + (index * 7 + rank * 131) % 1009);
        MPI_Allreduce(in, subset == 0 ? expected : found, COUNT, MPI_FLOAT, MPI_SUM,
                      MPI_COMM_WORLD);
        MPI_Allreduce(MPI_IN_PLACE, in, COUNT, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        CHECK(memcmp((void *)in, (void *)expected, BYTES) == 0);
        CHECK(subset == 0 || memcmp((void *)found, (void *)expected, BYTES) == 0);
    }
    give(shared);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the parameters */
static void add_and_clear(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int index = 0; index < *count; index++)
        ((char *)right)[index] = (char)(((char *)right)[index] + ((char *)left)[index]);
    memset(left, 0, (size_t)*count);
}

SCENARIO(shared_input_meets_an_op_that_writes_to_it)
{
    char *in = take_shared(2 * MIB), *out = take(2 * MIB);
    MPI_Op op;

    MPI_Op_create(add_and_clear, true, &op);
    for (int round = 0; round < 4; round++) {
        memset(in, 1, 2 * MIB);
        MPI_Allreduce(in, out, 2 * MIB, MPI_BYTE, op, MPI_COMM_WORLD);
        CHECK(holds(out, size, 2 * MIB));
    }
    MPI_Op_free(&op);
    give(in), give(out);
}

SCENARIO(shared_child_has_its_own_copy)
{
    char *block = take_shared(3 * MIB), *other = take_shared(64 * KIB), *out = take(3 * MIB);
    char *guard = other + -(uintptr_t)other % (size_t)getpagesize(), word = 0;
    int wake[2];

    check_collectives(MPI_COMM_WORLD, block, out, 3 * MIB, 5);
    memset(block, 1, 3 * MIB);
    CHECK(mprotect(guard, (size_t)getpagesize(), PROT_NONE) == 0);
    CHECK(pipe(wake) == 0);
    pid_t child = fork();
    if (child == 0) {
        bool is_right = read(wake[0], &word, 1) == 1 && holds(block, 1, 3 * MIB);

        memset(block, 3, 3 * MIB);
        if (getenv("USE_MALLOC")) {
            free(out);
            out = calloc(40, MIB);
            is_right = is_right && out && holds(out, 0, 40 * MIB) && shared_inode(out) == 0;
            free(block);
            free(out);
        }
        _exit(!is_right);
    }
    memset(block, 2, 3 * MIB);
    memset(out, 4, 3 * MIB);
    CHECK(write(wake[1], &word, 1) == 1);
    check_child(child);
    CHECK(holds(block, 2, 3 * MIB) && holds(out, 4, 3 * MIB) && shared_inode(block) != 0);
    check_collectives(MPI_COMM_WORLD, block, out, 3 * MIB, 6);
    CHECK(mprotect(guard, (size_t)getpagesize(), PROT_READ | PROT_WRITE) == 0);
    give(block), give(other), give(out);
}

/* vmsplice() pins a page as an adapter or a GPU does, and the pipe then shows what they would read.
 */
SCENARIO(shared_pinned_page_survives_a_fork)
{
    char *block = take_shared(MIB), seen[64];
    int pinned[2];

    memset(block, 1, MIB);
    CHECK(pipe(pinned) == 0);
    CHECK(vmsplice(pinned[1], &(struct iovec){block, sizeof seen}, 1, 0) == sizeof seen);
    pid_t child = fork();
    if (child == 0) {
        memset(block, 3, MIB);
        _exit(0);
    }
    check_child(child);
    CHECK(holds(block, 1, MIB));
    memset(block, 2, MIB);
    CHECK(read(pinned[0], seen, sizeof seen) == sizeof seen && holds(seen, 2, sizeof seen));
    give(block);
}

/* It needs the library of fork_handler.c. */
SCENARIO(shared_early_fork_handler_writes_to_the_copy)
{
    char **target = dlsym(RTLD_DEFAULT, "written_in_child"), *block = take_shared(MIB);

    CHECK(target);
    *block = 0;
    *target = block;
    pid_t child = fork();
    if (child == 0)
        _exit(*block != 1);
    check_child(child);
    CHECK(*block == 0);
    *target = NULL;
    give(block);
}

#ifdef HAVE_UCX
static uintptr_t watched;
static atomic_bool was_reported;

static void on_unmapped(ucm_event_type_t type, ucm_event_t *event, void *context)
{
    (void)type, (void)context;
    if (watched - (uintptr_t)event->vm_unmapped.address < event->vm_unmapped.size)
        was_reported = true;
}

/* A registration cache that missed the event would go on sending the old pages. */
SCENARIO(shared_release_reaches_ucx)
{
    void *library = dlopen("libucs.so.0", RTLD_NOW);
    __typeof__(&ucm_set_event_handler) set_handler =
        library ? dlsym(library, "ucm_set_event_handler") : NULL;

    if (!set_handler || set_handler(UCM_EVENT_VM_UNMAPPED, 0, on_unmapped, NULL) != UCS_OK)
        skip("it needs UCX's memory hooks");
    char *block = take_shared(48 * MIB);

    watched = (uintptr_t)block + MIB;
    give(block);
    CHECK(was_reported);
}
#endif

/* Peers have mapped the blocks, and must not keep them alive. */
SCENARIO(shared_memory_goes_back)
{
    char *large = take_shared(64 * MIB), *out = take(MIB), *small[96];
    int file = descriptor_of(large);
    size_t before = memory_of(file);

    check_collectives(MPI_COMM_WORLD, large + 40 * MIB, out, MIB, 1);
    give(large);
    CHECK(memory_of(file) <= before - 64 * MIB);
    for (int index = 0; index < LENGTH_OF(small); index++)
        small[index] = take_shared(MIB);
    check_collectives(MPI_COMM_WORLD, small[50], out, MIB, 2);
    before = memory_of(file);
    for (int index = 0; index < LENGTH_OF(small); index++)
        give(small[index]);
    /* On the heap, a block of MPI's own may split the free run, and short runs go back later. */
    size_t due = getenv("USE_MALLOC") ? 32 * MIB : 60 * MIB;
    CHECK_THAT(memory_of(file) <= before - due, "%zu of %zu bytes stay", memory_of(file), before);
    give(out);
}

/* Live blocks keep the free runs short, and the program allocates nothing afterwards. */
SCENARIO(shared_short_runs_go_back_while_idle)
{
    char *blocks[96];

    for (int index = 0; index < LENGTH_OF(blocks); index++)
        blocks[index] = take_shared(MIB);
    int file = descriptor_of(blocks[0]);
    for (int index = 0; index < LENGTH_OF(blocks); index++)
        if (index % 8 != 0)
            give(blocks[index]);

    size_t before = memory_of(file);
    for (int looks = 0; looks < 200 && memory_of(file) > before - 2 * MIB; looks++)
        sleep_for(0.1);
    CHECK_THAT(memory_of(file) <= before - 2 * MIB, "all %zu bytes stay", before);
    for (int index = 0; index < LENGTH_OF(blocks); index += 8)
        give(blocks[index]);
}

static atomic_int threads_done;

static void *churn(void *comm)
{
    for (int round = 0; round < 24; round++) {
        size_t bytes = 20 * KIB << round % 5;
        char *in = take(round % 8 == 7 ? 33 * MIB : bytes), *out = take(bytes);

        check_collectives(*(MPI_Comm *)comm, in, out, bytes, round);
        give(in), give(out);
    }
    threads_done++;
    return NULL;
}

SCENARIO_AT(shared_threads_allocate_while_one_forks, MPI_THREAD_MULTIPLE)
{
    MPI_Comm comms[3];
    pthread_t threads[LENGTH_OF(comms)];
    char *block = take_shared(MIB);

    for (int index = 0; index < LENGTH_OF(comms); index++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[index]);
    for (int index = 0; index < LENGTH_OF(comms); index++)
        CHECK(pthread_create(&threads[index], NULL, churn, &comms[index]) == 0);
    for (int round = 0; threads_done < LENGTH_OF(comms); round++) {
        memset(block, round, MIB);
        pid_t child = fork();
        if (child == 0)
            _exit(!holds(block, round, MIB) || !malloc(MIB));
        memset(block, ~round, MIB);
        check_child(child);
        sleep_for(0.002);
    }
    for (int index = 0; index < LENGTH_OF(comms); index++) {
        pthread_join(threads[index], NULL);
        MPI_Comm_free(&comms[index]);
    }
    give(block);
}

/* Peers then cannot map the block, and the file that has taken the descriptor must stay empty. */
SCENARIO(shared_descriptor_is_replaced)
{
    char *block = take_shared(2 * MIB), *large = take_shared(40 * MIB);
    int descriptor = descriptor_of(block), other = memfd_create("other", 0);
    struct stat facts;

    CHECK(rank == 0 || dup2(other, descriptor) == descriptor);
    give(large);
    char *out = take(48 * MIB);
    check_collectives(MPI_COMM_WORLD, block, out, 2 * MIB, 9);
    memset(block, 1, 2 * MIB);
    pid_t child = fork();
    if (child == 0)
        _exit(!holds(block, 1, 2 * MIB) || (rank > 0 && fstat(descriptor, &facts) != 0));
    check_child(child);
    CHECK(fstat(other, &facts) == 0 && facts.st_size == 0);
    give(block), give(out);
}

/* A shell does this to a descriptor that a built-in command redirects. */
SCENARIO(shared_descriptor_is_replaced_for_a_while)
{
    char *block = take_shared(40 * MIB);
    int descriptor = descriptor_of(block), saved = dup(descriptor);

    memset(block, 1, 40 * MIB);
    CHECK(shared_inode(block) != 0 && dup2(STDERR_FILENO, descriptor) == descriptor);
    give(block);
    CHECK(dup2(saved, descriptor) == descriptor);
    block = calloc(40, MIB);
    CHECK(block && shared_inode(block) != 0 && holds(block, 0, 40 * MIB));
    free(block);
}

/* It runs in a /dev/shm of 320 MiB. Every page is written, which would find one that is missing. */
SCENARIO(shared_memory_runs_short)
{
    char *blocks[12];
    int shared = 0;

    for (int index = 0; index < LENGTH_OF(blocks); index++) {
        errno = 0;
        blocks[index] = take(4 * MIB);
        CHECK(errno == 0);
        memset(blocks[index], index, 4 * MIB);
        shared += shared_inode(blocks[index]) != 0;
        MPI_Barrier(MPI_COMM_WORLD);
    }
    CHECK_THAT(shared > 0 && shared < LENGTH_OF(blocks), "%d blocks are shared", shared);
    check_collectives(MPI_COMM_WORLD, blocks[rank == 0 ? 0 : 11], blocks[1], 4 * MIB, 3);
    for (int index = 0; index < LENGTH_OF(blocks); index++)
        give(blocks[index]);
}

SCENARIO(shared_limits_give_ordinary_memory)
{
    static const int resources[] = {RLIMIT_FSIZE, RLIMIT_AS};

    need_room_to_share();
    for (int index = 0; index < LENGTH_OF(resources); index++) {
        struct rlimit before;

        CHECK(getrlimit(resources[index], &before) == 0);
        CHECK(setrlimit(resources[index], &(struct rlimit){MIB * MIB * 32, before.rlim_max}) == 0);
        char *block = take(48 * MIB);
        CHECK(shared_inode(block + 47 * MIB) == 0);
        give(block);
        CHECK(setrlimit(resources[index], &before) == 0);
    }
}

SCENARIO(shared_alloc_mem_leaves_the_rest_to_mpi)
{
    need_room_to_share();

    char *small = take(KIB), *hinted = NULL, *huge = take(513 * MIB);
    MPI_Info info;

    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "8192");
    MPI_Alloc_mem(MIB, info, &hinted);
    MPI_Info_free(&info);
    CHECK(shared_inode(small) == 0 && shared_inode(hinted) == 0 && shared_inode(huge) == 0);
    give(small), give(hinted), give(huge);
}

/* For 2 ranks under a limit of 1 GiB. */
SCENARIO(shared_alloc_mem_stays_within_the_memory_limit)
{
    char *first = take_shared(40 * MIB), *second = take(40 * MIB);

    CHECK(shared_inode(second) == 0);
    give(first), give(second);
}

SCENARIO(shared_block_serves_a_window_and_messages)
{
    char *block = take_shared(2 * MIB);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Win window;

    memset(block, rank, MIB);
    MPI_Sendrecv(block, MIB, MPI_BYTE, next, 0, block + MIB, MIB, MPI_BYTE, previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(holds(block + MIB, previous, MIB));
    MPI_Win_create(block, MIB, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Get(block + MIB, MIB, MPI_BYTE, next, 0, MIB, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK(holds(block + MIB, next, MIB));
    MPI_Win_free(&window);
    give(block);
}

SCENARIO(shared_heap_keeps_the_promises_of_malloc)
{
    static const size_t sizes[] = {100, 64 * KIB, 65 * KIB, 3 * MIB, 40 * MIB, MIB, 500, 2 * MIB};
    char *block = NULL;
    void *aligned = NULL;

    free(take_shared(MIB));
    for (int index = 0; index < LENGTH_OF(sizes); index++) {
        size_t bytes = sizes[index], before = index > 0 ? sizes[index - 1] : 0;
        char *moved = realloc(block, bytes);

        CHECK(moved);
        block = moved;
        CHECK(index == 0 || holds(block, index, bytes < before ? bytes : before));
        CHECK((shared_inode(block + bytes - 1) != 0) == (bytes > KIB));
        memset(block, index + 1, bytes);

        char *zeroed = calloc(1, before + 1);
        CHECK(zeroed && holds(zeroed, 0, before + 1));
        free(zeroed);
    }
    free(block);
    CHECK(posix_memalign(&aligned, 2 * MIB, MIB) == 0 && (uintptr_t)aligned % (2 * MIB) == 0);
    CHECK(shared_inode(aligned) != 0);
    free(aligned);
}
