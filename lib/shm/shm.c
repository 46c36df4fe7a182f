#include "shm/shm.h"

#include "base/error.h"
#include "base/random.h"
#include "device/device.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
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

static size_t desk_bytes(void)
{
    return round_up(sizeof(struct desk), 4 * KIB);
}

static size_t lane_bytes(size_t chunk)
{
    return (size_t)LANES * CELLS * chunk;
}

/* An offer grows with the number of ranks. */
static size_t log_bytes(int seats)
{
    return 512 * KIB + min_size((size_t)seats, DEVICE_MAX_RANKS) * 64 * KIB;
}

static size_t annex_bytes(int seats)
{
    return (size_t)seats * (SEAT_FLAG_BYTES + log_bytes(seats));
}

static void lay_out(struct segment *segment, int seats, size_t chunk)
{
    size_t lanes_at = round_up((size_t)seats * desk_bytes(), ALIGNMENT);
    size_t slots_at = round_up(lanes_at + (size_t)seats * lane_bytes(chunk), ALIGNMENT);
    size_t annex_at = slots_at + (size_t)seats * SLOT_LIMIT * sizeof(struct slot);

    *segment = (struct segment){
        .seats = seats,
        .chunk = chunk,
        .lanes_at = lanes_at,
        .slots_at = slots_at,
        .annex_at = annex_at,
        .file = -1,
    };
}

size_t segment_footprint(int seats, size_t chunk)
{
    return (size_t)seats * (desk_bytes() + lane_bytes(chunk) + sizeof(struct slot));
}

struct desk *segment_desk(const struct segment *segment, int seat)
{
    return (struct desk *)(segment->base + (size_t)seat * desk_bytes());
}

char *segment_lanes(const struct segment *segment, int seat)
{
    return segment->base + segment->lanes_at + (size_t)seat * lane_bytes(segment->chunk);
}

static int first_slot_of(int range)
{
    return range == 0 ? 0 : FIRST_SLOTS << (range - 1);
}

static int range_of(int index)
{
    return index < FIRST_SLOTS ? 0 : 32 - __builtin_clz((unsigned)index / FIRST_SLOTS);
}

static size_t slot_offset(const struct segment *segment, int seat, int index)
{
    return segment->slots_at + ((size_t)index * segment->seats + seat) * sizeof(struct slot);
}

static size_t range_bytes(const struct segment *segment, int range)
{
    return (size_t)(first_slot_of(range + 1) - first_slot_of(range)) * segment->seats *
           sizeof(struct slot);
}

struct slot *segment_slot(const struct segment *segment, int seat, int index)
{
    int range = range_of(index);

    return (struct slot *)segment->slots[range] +
           (size_t)(index - first_slot_of(range)) * segment->seats + seat;
}

/* Maps a part of the file, unless `*part` has it already. */
static tutti_status map(const struct segment *segment, char *_Atomic *part, size_t offset,
                        size_t bytes)
{
    int sharing = segment->file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    char *none = NULL;

    if (atomic_load(part))
        return TUTTI_OK;
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_NORESERVE, segment->file,
                       (off_t)offset);
    if (start == MAP_FAILED)
        return fail(TUTTI_ERR_NO_MEMORY, "cannot map %zu bytes of address space: %s", bytes,
                    strerror(errno));
    madvise(start, bytes, MADV_DONTDUMP);
    if (!atomic_compare_exchange_strong(part, &none, start))
        munmap(start, bytes);
    return TUTTI_OK;
}

static tutti_status map_base(struct segment *segment)
{
    return map(segment, &segment->base, 0, segment->slots_at);
}

tutti_status segment_map_slot(struct segment *segment, int index)
{
    int range = range_of(index);

    return map(segment, &segment->slots[range], slot_offset(segment, 0, first_slot_of(range)),
               range_bytes(segment, range));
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

static tutti_status reserve(const struct segment *segment, size_t offset, size_t bytes)
{
    int error = segment->file < 0 ? 0 : allocate_in_file(segment->file, offset, bytes);

    if (error == 0)
        return TUTTI_OK;
    return fail(error == ENOSPC || error == ENOMEM || error == EFBIG ? TUTTI_ERR_NO_MEMORY
                                                                     : TUTTI_ERR_SYSTEM,
                "cannot reserve %zu bytes of shared memory: %s", bytes, strerror(error));
}

tutti_status segment_create_private(struct segment *segment, int seats, size_t chunk)
{
    lay_out(segment, seats, chunk);
    return map_base(segment);
}

static void path_of(char path[PATH_MAX], const char *folder, const struct segment_address *address)
{
    if (address->name[0])
        snprintf(path, PATH_MAX, "%s/%s", folder, address->name);
    else
        snprintf(path, PATH_MAX, "/proc/%d/fd/%d", address->pid, address->file);
}

tutti_status segment_create(struct segment *segment, int seats, size_t chunk, const char *folder,
                            bool named, struct segment_address *address)
{
    lay_out(segment, seats, chunk);
    *address = (struct segment_address){.nonce = random_word(), .pid = getpid()};
    if (!named)
        segment->file = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (segment->file < 0) {
        char path[PATH_MAX];

        snprintf(address->name, sizeof address->name, "tutti-%016" PRIx64, random_word());
        path_of(path, folder, address);
        segment->file = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    }
    if (segment->file < 0)
        return fail(TUTTI_ERR_SYSTEM, "cannot create shared memory in %s (TUTTI_SHM_DIR): %s",
                    folder, strerror(errno));
    address->file = segment->file;

    tutti_status status = map_base(segment);
    if (status == TUTTI_OK)
        status = reserve(segment, 0, desk_bytes());
    if (status == TUTTI_OK)
        segment_desk(segment, 0)->nonce = address->nonce;
    return status;
}

tutti_status segment_attach(struct segment *segment, int seats, size_t chunk, const char *folder,
                            const struct segment_address *address)
{
    char path[PATH_MAX];
    struct stat facts;
    uint64_t nonce = 0;

    /* In another PID namespace the path leads to a stranger's file, so look before opening. */
    lay_out(segment, seats, chunk);
    path_of(path, folder, address);
    if (stat(path, &facts) == 0 && S_ISREG(facts.st_mode))
        segment->file = open(path, O_RDWR | O_CLOEXEC);
    if (segment->file < 0 ||
        pread(segment->file, &nonce, sizeof nonce, offsetof(struct desk, nonce)) < 0 ||
        nonce != address->nonce)
        return fail(TUTTI_ERR_SYSTEM, "cannot open the node's shared memory at %s", path);
    return map_base(segment);
}

void segment_unlink(const char *folder, const struct segment_address *address)
{
    char path[PATH_MAX];

    if (address->name[0]) {
        path_of(path, folder, address);
        unlink(path);
    }
}

/* A process holds a lock on its seat's byte of the file. The kernel drops it at exit, in any PID
 * namespace, and a child does not inherit it. */
static struct flock seat_lock(int seat)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = seat, .l_len = 1};
}

bool segment_alive(const struct segment *segment, int seat)
{
    struct flock lock = seat_lock(seat);
    const struct desk *desk = segment_desk(segment, seat);

    if (segment->file < 0 || fcntl(segment->file, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK)
        return true;
    return atomic_load(&desk->left) && (getpgid(desk->pid) >= 0 || errno != ESRCH);
}

tutti_status segment_sit(struct segment *segment, int seat, const uint64_t *process)
{
    struct desk *desk = segment_desk(segment, seat);
    struct flock lock = seat_lock(seat);
    tutti_status status = reserve(segment, (size_t)seat * desk_bytes(), desk_bytes());

    if (status == TUTTI_OK)
        status = reserve(segment, (size_t)(segment_lanes(segment, seat) - segment->base),
                         lane_bytes(segment->chunk));
    if (status == TUTTI_OK)
        status = segment_reserve_slot(segment, seat, 0);
    if (status != TUTTI_OK)
        return status;

    desk->process = *process;
    desk->process_address = (uintptr_t)process;
    desk->pid = getpid();
    if (segment->file >= 0 && fcntl(segment->file, F_SETLK, &lock) != 0)
        return fail(TUTTI_ERR_SYSTEM, "cannot lock shared memory: %s", strerror(errno));
    return TUTTI_OK;
}

/* MPI's own segments are sparse, so it dies of SIGBUS if it finds the file system full. */
static bool would_crowd_out_mpi(const struct segment *segment)
{
    struct statvfs space;

    if (segment->file < 0 || fstatvfs(segment->file, &space) != 0 || space.f_blocks == 0)
        return false;
    return space.f_bavail * space.f_frsize <
           min_size(space.f_blocks * space.f_frsize / 4, (size_t)segment->seats * MPI_SHARE);
}

tutti_status segment_reserve_slot(struct segment *segment, int seat, int index)
{
    if (index > 0 && would_crowd_out_mpi(segment))
        return fail(
            TUTTI_ERR_NO_MEMORY,
            "shared memory is too full for more than %d communicators; enlarge /dev/shm, or "
            "set TUTTI_SHM_DIR",
            index);
    tutti_status status = reserve(segment, slot_offset(segment, seat, index), sizeof(struct slot));
    return status == TUTTI_OK ? segment_map_slot(segment, index) : status;
}

void segment_pin(struct segment *segment, int device)
{
    int unset = 0;

    if (atomic_load(&segment->pinned_for) != 0 ||
        !atomic_compare_exchange_strong(&segment->pinned_for, &unset, -1))
        return;
    if (device_pin(device, segment_lanes(segment, 0), segment->seats * lane_bytes(segment->chunk)))
        atomic_store(&segment->pinned_for, device + 1);
}

char *segment_flags(const struct segment *segment, int seat)
{
    return segment->annex + (size_t)seat * SEAT_FLAG_BYTES;
}

size_t segment_log_bytes(const struct segment *segment)
{
    return log_bytes(segment->seats);
}

char *segment_log(const struct segment *segment, int seat)
{
    return segment_flags(segment, segment->seats) + (size_t)seat * log_bytes(segment->seats);
}

bool segment_open_annex(struct segment *segment, int seat, int device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    size_t flag_bytes = (size_t)segment->seats * SEAT_FLAG_BYTES;

    if (map(segment, &segment->annex, segment->annex_at, annex_bytes(segment->seats)) != TUTTI_OK ||
        reserve(segment, segment->annex_at + (size_t)(segment_log(segment, seat) - segment->annex),
                segment_log_bytes(segment)) != TUTTI_OK)
        return false;
    pthread_mutex_lock(&lock);
    if (segment->annex_pinned_for == 0 &&
        reserve(segment, segment->annex_at, flag_bytes) == TUTTI_OK &&
        device_pin(device, segment_flags(segment, 0), flag_bytes))
        segment->annex_pinned_for = device + 1;
    bool pinned = segment->annex_pinned_for > 0;
    pthread_mutex_unlock(&lock);
    return pinned;
}

void segment_close(struct segment *segment)
{
    int pinned_for = atomic_load(&segment->pinned_for);

    if (pinned_for > 0)
        device_unpin(pinned_for - 1, segment_lanes(segment, 0));
    if (segment->annex_pinned_for > 0)
        device_unpin(segment->annex_pinned_for - 1, segment_flags(segment, 0));
    if (segment->base)
        munmap(segment->base, segment->slots_at);
    for (int range = 0; range < SLOT_RANGES; range++)
        if (segment->slots[range])
            munmap(segment->slots[range], range_bytes(segment, range));
    if (segment->annex)
        munmap(segment->annex, annex_bytes(segment->seats));
    if (segment->file >= 0)
        close(segment->file);
    *segment = (struct segment){.file = -1};
}

bool segment_pull(const struct segment *segment, int seat, void *to, uint64_t from, size_t bytes)
{
    int pid = segment_desk(segment, seat)->pid;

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
bool segment_can_pull(const struct segment *segment, int seat)
{
    const struct desk *desk = segment_desk(segment, seat);
    uint64_t process = 0;

    return segment_pull(segment, seat, &process, desk->process_address, sizeof process) &&
           process == desk->process;
}
