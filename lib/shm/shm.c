#include "shm/shm.h"

#include "base/error.h"
#include "base/random.h"
#include "shm/edge_ring.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

_Static_assert(sizeof(struct slot) == 4096, "a slot is one page");
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "atomics must work between processes");

/* Parts start on a page boundary whatever the page size. */
#define ALIGNMENT (64 * KIB)

/* What Open MPI may come to use of /dev/shm for each rank. */
#define MPI_SHARE (4 * MIB)

/* The file's room for each rank's GPU windows, of which only the parts in use are backed. */
#define WINDOW_ROOM (256 * MIB)

static size_t control_block_bytes(void)
{
    return round_up(sizeof(struct control_block), 4 * KIB);
}

static size_t staging_bytes(size_t chunk)
{
    return (size_t)STAGING_BUFFERS * CELLS * chunk;
}

static void lay_out(struct shm *shm, int node_ranks, size_t chunk)
{
    size_t staging_at = round_up((size_t)node_ranks * control_block_bytes(), ALIGNMENT);
    size_t slots_at = round_up(staging_at + (size_t)node_ranks * staging_bytes(chunk), ALIGNMENT);
    size_t windows_at = slots_at + (size_t)node_ranks * SLOT_LIMIT * sizeof(struct slot);

    *shm = (struct shm){
        .node_ranks = node_ranks,
        .chunk = chunk,
        .staging_at = staging_at,
        .slots_at = slots_at,
        .windows_at = windows_at,
        .file = -1,
    };
}

size_t shm_footprint(int node_ranks, size_t chunk)
{
    return (size_t)node_ranks *
           (control_block_bytes() + staging_bytes(chunk) + sizeof(struct slot));
}

struct control_block *shm_control_block(const struct shm *shm, int node_rank)
{
    return (struct control_block *)(shm->base + (size_t)node_rank * control_block_bytes());
}

char *shm_staging_buffers(const struct shm *shm, int node_rank)
{
    return shm->base + shm->staging_at + (size_t)node_rank * staging_bytes(shm->chunk);
}

static int first_slot_of(int range)
{
    return range == 0 ? 0 : FIRST_SLOTS << (range - 1);
}

static int range_of(int index)
{
    return index < FIRST_SLOTS ? 0 : 32 - __builtin_clz((unsigned)index / FIRST_SLOTS);
}

static size_t slot_offset(const struct shm *shm, int node_rank, int index)
{
    return shm->slots_at + ((size_t)index * shm->node_ranks + node_rank) * sizeof(struct slot);
}

static size_t range_bytes(const struct shm *shm, int range)
{
    return (size_t)(first_slot_of(range + 1) - first_slot_of(range)) * shm->node_ranks *
           sizeof(struct slot);
}

struct slot *shm_slot(const struct shm *shm, int node_rank, int index)
{
    int range = range_of(index);

    return (struct slot *)shm->slots[range] +
           (size_t)(index - first_slot_of(range)) * shm->node_ranks + node_rank;
}

/* Maps a part of the file, unless `*part` has it already. */
static tutti_status map(const struct shm *shm, char *_Atomic *part, size_t offset, size_t bytes)
{
    int sharing = shm->file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    char *none = NULL;

    if (atomic_load(part))
        return TUTTI_OK;
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_NORESERVE, shm->file,
                       (off_t)offset);
    if (start == MAP_FAILED)
        return fail(TUTTI_ERR_NO_MEMORY, "cannot map %zu bytes of address space: %s", bytes,
                    strerror(errno));
    madvise(start, bytes, MADV_DONTDUMP);
    if (!atomic_compare_exchange_strong(part, &none, start))
        munmap(start, bytes);
    return TUTTI_OK;
}

static tutti_status map_base(struct shm *shm)
{
    return map(shm, &shm->base, 0, shm->slots_at);
}

tutti_status shm_map_slot(struct shm *shm, int index)
{
    int range = range_of(index);

    return map(shm, &shm->slots[range], slot_offset(shm, 0, first_slot_of(range)),
               range_bytes(shm, range));
}

/* Growing a file past the process's limit raises a signal, so the limit is checked first. */
static int allocate_in_file(int file, size_t offset, size_t bytes)
{
    struct rlimit limit;
    int error = 0;

    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes > limit.rlim_cur)
        return EFBIG;
    do
        error = fallocate(file, 0, (off_t)offset, (off_t)bytes) == 0 ? 0 : errno;
    while (error == EINTR);
    return error;
}

static tutti_status reserve(const struct shm *shm, size_t offset, size_t bytes)
{
    int error = shm->file < 0 ? 0 : allocate_in_file(shm->file, offset, bytes);

    if (error == 0)
        return TUTTI_OK;
    return fail(error == ENOSPC || error == ENOMEM || error == EFBIG ? TUTTI_ERR_NO_MEMORY
                                                                     : TUTTI_ERR_SYSTEM,
                "cannot reserve %zu bytes of shared memory: %s", bytes, strerror(error));
}

tutti_status shm_create_private(struct shm *shm, int node_ranks, size_t chunk)
{
    lay_out(shm, node_ranks, chunk);
    return map_base(shm);
}

static void path_of(char path[PATH_MAX], const char *folder, const struct shm_address *address)
{
    if (address->name[0])
        snprintf(path, PATH_MAX, "%s/%s", folder, address->name);
    else
        snprintf(path, PATH_MAX, "/proc/%d/fd/%d", address->pid, address->file);
}

tutti_status shm_create(struct shm *shm, int node_ranks, size_t chunk, const char *folder,
                        bool named, struct shm_address *address)
{
    lay_out(shm, node_ranks, chunk);
    *address = (struct shm_address){.nonce = random_word(), .pid = getpid()};
    if (!named)
        shm->file = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (shm->file < 0) {
        char path[PATH_MAX];

        snprintf(address->name, sizeof address->name, "tutti-%016" PRIx64, random_word());
        path_of(path, folder, address);
        shm->file = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    }
    if (shm->file < 0)
        return fail(TUTTI_ERR_SYSTEM, "cannot create shared memory in %s (TUTTI_SHM_DIR): %s",
                    folder, strerror(errno));
    address->file = shm->file;
    shm->is_named = address->name[0] != '\0';

    tutti_status status = map_base(shm);
    if (status == TUTTI_OK)
        status = reserve(shm, 0, control_block_bytes());
    if (status == TUTTI_OK)
        shm_control_block(shm, 0)->nonce = address->nonce;
    return status;
}

tutti_status shm_attach(struct shm *shm, int node_ranks, size_t chunk, const char *folder,
                        const struct shm_address *address)
{
    char path[PATH_MAX];
    struct stat facts;
    uint64_t nonce = 0;

    /* In another PID namespace the path leads to an unrelated file, so look before opening. */
    lay_out(shm, node_ranks, chunk);
    shm->is_named = address->name[0] != '\0';
    path_of(path, folder, address);
    if (stat(path, &facts) == 0 && S_ISREG(facts.st_mode))
        shm->file = open(path, O_RDWR | O_CLOEXEC);
    if (shm->file < 0 ||
        pread(shm->file, &nonce, sizeof nonce, offsetof(struct control_block, nonce)) < 0 ||
        nonce != address->nonce)
        return fail(TUTTI_ERR_SYSTEM, "cannot open the node's shared memory at %s", path);
    return map_base(shm);
}

void shm_remove_name(const char *folder, const struct shm_address *address)
{
    char path[PATH_MAX];

    if (address->name[0]) {
        path_of(path, folder, address);
        unlink(path);
    }
}

/* A process holds a lock on its rank's byte of the file. The kernel drops it at exit, in any PID
 * namespace, and a child does not inherit it. */
static struct flock node_rank_lock(int node_rank)
{
    return (struct flock){
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = node_rank, .l_len = 1};
}

bool shm_alive(const struct shm *shm, int node_rank)
{
    struct flock lock = node_rank_lock(node_rank);
    const struct control_block *control = shm_control_block(shm, node_rank);

    /* A process does not see its own locks. */
    if (shm->file < 0 || control->process == *process_id() ||
        fcntl(shm->file, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK)
        return true;
    return atomic_load(&control->left) && (getpgid(control->pid) >= 0 || errno != ESRCH);
}

tutti_status shm_join(struct shm *shm, int node_rank, const uint64_t *process)
{
    struct control_block *control = shm_control_block(shm, node_rank);
    struct flock lock = node_rank_lock(node_rank);
    tutti_status status =
        reserve(shm, (size_t)node_rank * control_block_bytes(), control_block_bytes());

    if (status == TUTTI_OK)
        status = reserve(shm, (size_t)(shm_staging_buffers(shm, node_rank) - shm->base),
                         staging_bytes(shm->chunk));
    if (status == TUTTI_OK)
        status = shm_reserve_slot(shm, node_rank, 0);
    if (status != TUTTI_OK)
        return status;

    control->process = *process;
    control->process_address = (uintptr_t)process;
    control->pid = getpid();
    if (shm->file >= 0 && fcntl(shm->file, F_SETLK, &lock) != 0)
        return fail(TUTTI_ERR_SYSTEM, "cannot lock shared memory: %s", strerror(errno));
    return TUTTI_OK;
}

/* MPI's own shared files are sparse, so it dies of SIGBUS if it finds the file system full. It is
 * left `shares` times what it may need. */
static bool would_starve_mpi(const struct shm *shm, size_t shares)
{
    struct statvfs space;

    if (shm->file < 0 || fstatvfs(shm->file, &space) != 0 || space.f_blocks == 0)
        return false;
    return space.f_bavail * space.f_frsize < shares * min_size(space.f_blocks * space.f_frsize / 4,
                                                               (size_t)shm->node_ranks * MPI_SHARE);
}

tutti_status shm_reserve_slot(struct shm *shm, int node_rank, int index)
{
    if (index > 0 && would_starve_mpi(shm, 1))
        return fail(
            TUTTI_ERR_NO_MEMORY,
            "shared memory is too full for more than %d communicators; enlarge /dev/shm, or "
            "set TUTTI_SHM_DIR",
            index);
    tutti_status status = reserve(shm, slot_offset(shm, node_rank, index), sizeof(struct slot));
    return status == TUTTI_OK ? shm_map_slot(shm, index) : status;
}

static size_t ring_offset(const struct shm *shm, int node_rank, int index)
{
    return shm->windows_at + (size_t)shm->node_ranks * WINDOW_ROOM +
           ((size_t)index * shm->node_ranks + node_rank) *
               round_up(sizeof(struct edge_ring), ALIGNMENT);
}

/* An edge can do without a ring, so rings leave room for the slots of later communicators. */
bool shm_reserve_ring(const struct shm *shm, int node_rank, int index)
{
    return shm->file >= 0 && !would_starve_mpi(shm, 2) &&
           allocate_in_file(shm->file, ring_offset(shm, node_rank, index),
                            sizeof(struct edge_ring)) == 0;
}

struct edge_ring *shm_map_ring(const struct shm *shm, int node_rank, int index)
{
    struct edge_ring *ring =
        mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, shm->file,
             (off_t)ring_offset(shm, node_rank, index));

    if (ring == MAP_FAILED)
        return NULL;
    madvise(ring, sizeof *ring, MADV_DONTDUMP);
    return ring;
}

void shm_unmap_ring(struct edge_ring *ring)
{
    if (ring)
        munmap(ring, sizeof *ring);
}

bool shm_reserve_part(const struct shm *shm, int node_rank, size_t *used, size_t bytes,
                      size_t *offset)
{
    *offset = shm->windows_at + (size_t)node_rank * WINDOW_ROOM + *used;
    if (*used + bytes > WINDOW_ROOM || would_starve_mpi(shm, 2) ||
        reserve(shm, *offset, bytes) != TUTTI_OK)
        return false;
    *used += bytes;
    return true;
}

char *shm_map_part(const struct shm *shm, size_t offset, size_t bytes)
{
    char *_Atomic part = NULL;

    map(shm, &part, offset, bytes);
    return part;
}

void shm_close(struct shm *shm)
{
    if (shm->base)
        munmap(shm->base, shm->slots_at);
    for (int range = 0; range < SLOT_RANGES; range++)
        if (shm->slots[range])
            munmap(shm->slots[range], range_bytes(shm, range));
    if (shm->file >= 0)
        close(shm->file);
    *shm = (struct shm){.file = -1};
}

bool shm_get(const struct shm *shm, int node_rank, void *to, uint64_t from, size_t bytes)
{
    int pid = shm_control_block(shm, node_rank)->pid;

    for (size_t done = 0; done < bytes;) {
        struct iovec local = {(char *)to + done, bytes - done};
        struct iovec remote = {(void *)(uintptr_t)(from + done), bytes - done};
        ssize_t copied = process_vm_readv(pid, &local, 1, &remote, 1, 0);

        if (copied <= 0)
            return false;
        done += (size_t)copied;
    }
    return true;
}

/* Reading a word that only that process holds shows that the pid names it here too. */
bool shm_can_get(const struct shm *shm, int node_rank)
{
    const struct control_block *control = shm_control_block(shm, node_rank);
    uint64_t process = 0;

    return shm_get(shm, node_rank, &process, control->process_address, sizeof process) &&
           process == control->process;
}
