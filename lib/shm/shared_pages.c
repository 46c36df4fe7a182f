/* An allocator calls in here with its own locks held, and UCX's and MPI's hooks on mmap may call
 * that allocator. So nothing here allocates, and the lock is not held while pages are shared or
 * given back. */
#include "shm/shared_pages.h"

#include "base/spinlock.h"
#include "tutti_private.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Each range takes about two of the 65,530 mappings that a process may have by default. */
enum { MOST_RANGES = 8192 };

/* What is left free for the shared memory of MPI and of communicators, however small the file
 * system is. */
#define SPARE_BYTES (256 * MIB)

/* Ranks allocate at the same time, so each checks the free space again after this much. */
#define RESERVE_STEP (4 * MIB)

struct range {
    uintptr_t start, end;
};

/* `lock` guards all of this. The ranges are sorted, and no two of them touch. */
static spinlock lock;
static struct range ranges[MOST_RANGES];
static _Atomic size_t range_count;
static enum { FILE_UNTRIED, FILE_OPEN, FILE_UNAVAILABLE } file_state;
static struct file_identity file; /* constant once it is open */
static atomic_bool is_forking;
static char *snapshot; /* during a fork: the contents of all ranges, one after another */
static size_t snapshot_bytes;

/* A thread that forks holds the lock while it takes the allocator's, so none may wait for it. */
static bool lock_unless_forking(void)
{
    while (!spin_try(&lock)) {
        if (atomic_load(&is_forking))
            return false;
        sched_yield();
    }
    return true;
}

/* ---- The ranges ---- */

/* Returns the index of the first range that ends after `address`. */
static size_t range_after(uintptr_t address)
{
    size_t low = 0, high = range_count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (ranges[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Records whether the pages from `start` to `end` are shared. Returns false if it cannot. */
static bool record(uintptr_t start, uintptr_t end, bool is_shared)
{
    struct range pieces[2];
    size_t count = 0;

    if (!lock_unless_forking())
        return false;
    size_t first = range_after(start - 1), last = first;
    struct range joined = {start, end};

    for (; last < range_count && ranges[last].start <= end; last++)
        joined = (struct range){min_size(joined.start, ranges[last].start),
                                max_size(joined.end, ranges[last].end)};
    if (is_shared)
        pieces[count++] = joined;
    if (!is_shared && joined.start < start)
        pieces[count++] = (struct range){joined.start, start};
    if (!is_shared && joined.end > end)
        pieces[count++] = (struct range){end, joined.end};

    size_t total = range_count - (last - first) + count;
    if (total <= MOST_RANGES) {
        memmove(ranges + first + count, ranges + last, (range_count - last) * sizeof *ranges);
        memcpy(ranges + first, pieces, count * sizeof *ranges);
        range_count = total;
    }
    spin_unlock(&lock);
    return total <= MOST_RANGES;
}

const struct file_identity *shared_pages_find(const void *start, size_t bytes)
{
    uintptr_t address = (uintptr_t)start;

    if (atomic_load_explicit(&range_count, memory_order_relaxed) == 0 || !lock_unless_forking())
        return NULL;
    size_t index = range_after(address);
    bool found = index < range_count && ranges[index].start <= address &&
                 bytes <= ranges[index].end - address;
    spin_unlock(&lock);
    return found ? &file : NULL;
}

/* ---- The file ---- */

static bool is_unlimited(int resource)
{
    struct rlimit limit;

    return getrlimit(resource, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

/* A file on a disk would have the program's arrays written to that disk. */
static bool create_file(const char *folder)
{
    int descriptor = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    struct statfs space;
    struct stat facts;

    if (descriptor < 0)
        return false;
    if (fstatfs(descriptor, &space) != 0 || space.f_type != TMPFS_MAGIC ||
        fstat(descriptor, &facts) != 0) {
        close(descriptor);
        return false;
    }
    file = (struct file_identity){descriptor, facts.st_dev, facts.st_ino};
    return true;
}

static bool open_file_once(const char *folder)
{
    if (!lock_unless_forking())
        return false;
    if (file_state == FILE_UNTRIED)
        file_state = create_file(folder) ? FILE_OPEN : FILE_UNAVAILABLE;
    bool is_open = file_state == FILE_OPEN;
    spin_unlock(&lock);
    return is_open;
}

static bool file_is_still_open(void)
{
    struct stat facts;

    return file.inode != 0 && fstat(file.descriptor, &facts) == 0 &&
           file_has_identity(&facts, &file);
}

/* Shared pages take memory before they are touched, and a fork copies them. So the file system may
 * fill only up to half of its size, or of the machine's memory if that is less. */
static bool has_room(size_t bytes)
{
    struct statfs space;
    struct sysinfo machine;

    if (fstatfs(file.descriptor, &space) != 0 || sysinfo(&machine) != 0)
        return false;
    size_t size = space.f_blocks * space.f_bsize, available = space.f_bavail * space.f_bsize;
    return available >= bytes + SPARE_BYTES &&
           size - available + bytes <= min_size(size, machine.totalram * machine.mem_unit) / 2;
}

/* This puts the pages on the NUMA node of the calling thread. Pages that were left to their first
 * touch would raise SIGBUS if the file system had filled meanwhile. */
static bool reserve(uintptr_t start, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        size_t step = piece_length(bytes, done, RESERVE_STEP);

        if (!has_room(bytes - done))
            return false;
        if (fallocate(file.descriptor, 0, (off_t)(start + done), (off_t)step) == 0)
            done += step;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

/* The registration caches of UCX and MPI do not see a hole being punched. They do see madvise. */
static void release(void *start, size_t bytes)
{
    madvise(start, bytes, MADV_DONTNEED);
    (void)mmap(start, bytes, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
    if (file_is_still_open())
        fallocate(file.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)(uintptr_t)start, (off_t)bytes);
}

/* Offsets in the file would pass a limit on file sizes, which raises a signal. Under a limit on
 * address space, the mappings of peers' pages would take what the program may need. */
bool tutti_private_share_pages(const char *folder, void *start, size_t bytes)
{
    uintptr_t address = (uintptr_t)start;
    int saved_errno = errno;
    bool is_shared = is_unlimited(RLIMIT_FSIZE) && is_unlimited(RLIMIT_AS) &&
                     open_file_once(folder) && file_is_still_open() && has_room(bytes);

    if (is_shared && !(reserve(address, bytes) &&
                       mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                            file.descriptor, (off_t)address) != MAP_FAILED &&
                       record(address, address + bytes, true))) {
        release(start, bytes);
        is_shared = false;
    }
    errno = saved_errno;
    return is_shared;
}

bool tutti_private_release_pages(void *start, size_t bytes)
{
    int saved_errno = errno;
    bool is_recorded = record((uintptr_t)start, (uintptr_t)start + bytes, false);

    if (is_recorded)
        release(start, bytes);
    errno = saved_errno;
    return is_recorded;
}

/* ---- Forks ---- */

/* It reads the file if it can, since the program may have made some of the pages unreadable. */
static void copy_range(char *to, struct range range)
{
    bool has_file = file_is_still_open();

    while (range.start < range.end) {
        size_t left = range.end - range.start;
        ssize_t copied = has_file ? pread(file.descriptor, to, left, (off_t)range.start) : 0;

        if (copied <= 0) {
            memcpy(to, (const void *)range.start, left);
            return;
        }
        to += copied;
        range.start += (size_t)copied;
    }
}

/* The child gets a copy, and the parent keeps its pages, which a network adapter or a GPU may have
 * pinned. The copy is made before the fork, since the parent may write as soon as that returns. */
static void take_snapshot(void)
{
    int saved_errno = errno;

    spin_lock(&lock);
    atomic_store(&is_forking, true);
    snapshot_bytes = 0;
    for (size_t index = 0; index < range_count; index++)
        snapshot_bytes += ranges[index].end - ranges[index].start;
    snapshot = snapshot_bytes == 0 ? MAP_FAILED
                                   : mmap(NULL, snapshot_bytes, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (size_t index = 0, done = 0; snapshot != MAP_FAILED && index < range_count; index++) {
        copy_range(snapshot + done, ranges[index]);
        done += ranges[index].end - ranges[index].start;
    }
    errno = saved_errno;
}

static void end_fork(void)
{
    atomic_store(&is_forking, false);
    spin_unlock(&lock);
}

static void drop_snapshot(void)
{
    int saved_errno = errno;

    if (snapshot != MAP_FAILED)
        munmap(snapshot, snapshot_bytes);
    end_fork();
    errno = saved_errno;
}

/* The system calls are made directly, since the hooks on their wrappers take locks that threads of
 * the parent may have held. If there was no memory for a copy, the child cannot touch the pages. */
static void adopt_snapshot(void)
{
    for (size_t index = 0, done = 0; index < range_count; index++) {
        size_t bytes = ranges[index].end - ranges[index].start;

        if (snapshot == MAP_FAILED ||
            syscall(SYS_mremap, snapshot + done, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
                    ranges[index].start) == -1)
            syscall(SYS_mprotect, ranges[index].start, bytes, PROT_NONE);
        done += bytes;
    }
    if (file_is_still_open())
        close(file.descriptor);
    file = (struct file_identity){0};
    range_count = 0;
    if (file_state == FILE_OPEN)
        file_state = FILE_UNAVAILABLE;
    end_fork();
}

static void register_fork_handlers(void)
{
    if (pthread_atfork(take_snapshot, drop_snapshot, adopt_snapshot) != 0)
        file_state = FILE_UNAVAILABLE;
}

/* The handlers that are registered first run closest to the fork, so they are registered before
 * the program's. */
__attribute__((constructor)) void tutti_private_prepare_sharing(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_fork_handlers);
}
