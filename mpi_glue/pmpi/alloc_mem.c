/* Wrappers of MPI_Alloc_mem and MPI_Free_mem. A large block lies in pages that the node's other
 * ranks can map, so that collectives read it in place. Any other request goes to MPI, and so does
 * one for which shared memory is short. */
#include "communicator.h"
#include "fortran.h"
#include "interposer.h"
#include "linkage.h"
#include "tutti_private.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Shared pages take memory before they are touched, and a fork copies them. These bound what that
 * costs a program which has not asked for it, and keep it within its job's memory limit. */
#define MOST_SHARED_BYTES (512 * MIB)
enum { PARTS_OF_A_SHARE = 8 };

/* Freed blocks are kept for a program that allocates and frees in a loop. */
#define MOST_CACHED_BYTES (32 * MIB)
enum { MOST_CACHED_BLOCKS = 64 };

struct shared_block {
    void *start;
    size_t bytes;
    struct shared_block *next_cached;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next three */
static void *blocks_in_use;                              /* a tree of tsearch() */
static struct shared_block *cached;                      /* the latest first */
static size_t shared_bytes;

static int compare_blocks(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct shared_block *)left)->start;
    uintptr_t b = (uintptr_t)((const struct shared_block *)right)->start;

    return (a > b) - (a < b);
}

static struct shared_block *create_block(const char *folder, size_t bytes, size_t most)
{
    struct shared_block *block = bytes <= most - shared_bytes ? malloc(sizeof *block) : NULL;
    void *start =
        block ? mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;

    if (start != MAP_FAILED && tutti_private_share_pages(folder, start, bytes)) {
        *block = (struct shared_block){.start = start, .bytes = bytes};
        shared_bytes += bytes;
        return block;
    }
    if (start != MAP_FAILED)
        munmap(start, bytes);
    free(block);
    return NULL;
}

static struct shared_block *take_cached(size_t bytes)
{
    for (struct shared_block **link = &cached, *block = NULL; (block = *link);
         link = &block->next_cached) {
        if (block->bytes >= bytes && block->bytes / 2 <= bytes) {
            *link = block->next_cached;
            return block;
        }
    }
    return NULL;
}

/* A block whose pages cannot be given back now stays until a later call. */
static void put_in_cache(struct shared_block *block)
{
    size_t bytes = 0, count = 0;

    block->next_cached = cached;
    cached = block;
    for (struct shared_block **link = &cached; (block = *link);) {
        if ((bytes + block->bytes > MOST_CACHED_BYTES || count >= MOST_CACHED_BLOCKS) &&
            tutti_private_release_pages(block->start, block->bytes)) {
            *link = block->next_cached;
            munmap(block->start, block->bytes);
            shared_bytes -= block->bytes;
            free(block);
        } else {
            bytes = min_size(bytes + block->bytes, MOST_CACHED_BYTES);
            count++;
            link = &block->next_cached;
        }
    }
}

/* A hint may ask for memory of another kind. */
static bool has_hints(MPI_Info info)
{
    int keys = 0;

    return info != MPI_INFO_NULL && (PMPI_Info_get_nkeys(info, &keys) != MPI_SUCCESS || keys > 0);
}

/* Another tool that takes MPI_Free_mem could hand a block of Tutti's to MPI. */
static bool free_is_preempted(void)
{
    static const char *const names[] = {FORTRAN_SPELLINGS("mpi_free_mem") "MPI_Free_mem"};
    static _Atomic enum { UNKNOWN, NO, YES } answer;

    if (answer == UNKNOWN) {
        bool preempted = false;

        for (size_t index = 0; index < LENGTH_OF(names); index++)
            preempted |= linkage_is_preempted(names[index]);
        answer = preempted ? YES : NO;
    }
    return answer == YES;
}

/* Returns false if the request is for MPI. */
static bool allocate_shared(MPI_Aint size, MPI_Info info, void **start)
{
    const struct communicator *world =
        interposer.world == RUNNING ? communicator_find(MPI_COMM_WORLD) : NULL;
    const char *folder = world && world->tutti ? tutti_private_sharing_folder(world->tutti) : NULL;

    if (!folder || !start || size < TUTTI_PRIVATE_SHARED_BYTES || interposer.off ||
        has_hints(info) || free_is_preempted())
        return false;
    size_t bytes = round_up((size_t)size, (size_t)getpagesize());
    size_t most =
        min_size(MOST_SHARED_BYTES, tutti_private_memory_share(world->tutti) / PARTS_OF_A_SHARE);

    pthread_mutex_lock(&lock);
    struct shared_block *block = take_cached(bytes);
    if (!block)
        block = create_block(folder, bytes, most);
    bool is_listed = block && tsearch(block, &blocks_in_use, compare_blocks);
    if (is_listed)
        *start = block->start;
    else if (block)
        put_in_cache(block);
    pthread_mutex_unlock(&lock);
    return is_listed;
}

/* Returns false if the block is MPI's. */
static bool free_shared(void *start)
{
    pthread_mutex_lock(&lock);
    struct shared_block **found =
        tfind(&(struct shared_block){.start = start}, &blocks_in_use, compare_blocks);
    struct shared_block *block = found ? *found : NULL;

    if (block) {
        tdelete(block, &blocks_in_use, compare_blocks);
        put_in_cache(block);
    }
    pthread_mutex_unlock(&lock);
    return found != NULL;
}

int MPI_Alloc_mem(MPI_Aint size, MPI_Info info, void *baseptr)
{
    return allocate_shared(size, info, baseptr) ? MPI_SUCCESS
                                                : NEXT(MPI_Alloc_mem)(size, info, baseptr);
}

int MPI_Free_mem(void *base)
{
    return free_shared(base) ? MPI_SUCCESS : NEXT(MPI_Free_mem)(base);
}

#ifdef HAVE_FORTRAN_ENTRIES
#define FORTRAN_ALLOC_MEM(name, NAME)                                                              \
    FORTRAN_ENTRY(name, NAME, (MPI_Aint * size, MPI_Fint * info, void **start, MPI_Fint *ierror))  \
    {                                                                                              \
        MPI_Fint result = MPI_SUCCESS;                                                             \
                                                                                                   \
        if (interposer.world != RUNNING || !allocate_shared(*size, PMPI_Info_f2c(*info), start))   \
            NEXT_FORTRAN(name)(size, info, start, &result);                                        \
        fortran_return(ierror, result);                                                            \
    }
FORTRAN_ALLOC_MEM(mpi_alloc_mem, MPI_ALLOC_MEM)
#endif

/* Open MPI's `use mpi` has another name for the call that returns a C pointer. MPICH's bindings of
 * MPI_Free_mem all reach the C wrapper. */
#ifdef OPEN_MPI
FORTRAN_ALLOC_MEM(mpi_alloc_mem_cptr, MPI_ALLOC_MEM_CPTR)

FORTRAN_ENTRY(mpi_free_mem, MPI_FREE_MEM, (void *base, MPI_Fint *ierror))
{
    MPI_Fint result = MPI_SUCCESS;

    if (!free_shared(base))
        NEXT_FORTRAN(mpi_free_mem)(base, &result);
    fortran_return(ierror, result);
}
#endif
