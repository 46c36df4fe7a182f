#include "faults.h"

#include "base/basics.h"
#include "base/spinlock.h"
#include "device/scratch.h"
#include "engine/operation.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

/* A loop whose turns depend on timing would make a sweep endless. */
enum { MOST_VISITS = 32, MOST_SITES = 512, MOST_HELD = 4096, WAIT_SECONDS = 10 };

struct origin {
    const char *function;
    const void *caller;
};

static struct {
    spinlock lock;
    bool counting, armed;
    enum outage outage;
    struct origin struck;
    struct site {
        const void *caller;
        int visits, failed; /* in this attempt, and in this sweep */
    } sites[MOST_SITES];
    struct holding {
        uintptr_t resource; /* an address or a descriptor */
        struct origin origin;
    } held[MOST_HELD];
    int site_count, held_count;
} faults;

#define HERE(name) ((struct origin){#name, __builtin_return_address(0)})

/* The offset is for addr2line. */
static const char *describe(struct origin origin)
{
    static char text[512];
    Dl_info place = {.dli_fname = "?"};

    dladdr(origin.caller, &place);
    snprintf(text, sizeof text, "%s at %#tx of %s", origin.function,
             (const char *)origin.caller - (const char *)place.dli_fbase - 1, place.dli_fname);
    return text;
}

void faults_start_sweep(void)
{
    spin_lock(&faults.lock);
    faults.counting = true;
    faults.site_count = 0;
    spin_unlock(&faults.lock);
}

void faults_arm(enum outage outage)
{
    spin_lock(&faults.lock);
    for (int i = 0; i < faults.site_count; i++)
        faults.sites[i].visits = 0;
    faults.struck.caller = NULL;
    faults.outage = outage;
    faults.armed = true;
    spin_unlock(&faults.lock);
}

const char *faults_disarm(void)
{
    spin_lock(&faults.lock);
    faults.armed = false;
    spin_unlock(&faults.lock);
    return faults.struck.caller ? describe(faults.struck) : NULL;
}

static bool is_new_visit(const void *caller)
{
    struct site *site = faults.sites;

    while (site < faults.sites + faults.site_count && site->caller != caller)
        site++;
    if (site == faults.sites + MOST_SITES)
        abort();
    if (site == faults.sites + faults.site_count)
        faults.sites[faults.site_count++] = (struct site){.caller = caller};
    if (++site->visits <= site->failed || site->visits > MOST_VISITS)
        return false;
    site->failed++;
    return true;
}

static bool must_fail(struct origin origin, int error)
{
    bool fails = false;

    spin_lock(&faults.lock);
    if (faults.armed && faults.struck.caller) {
        fails = faults.outage == LASTING;
    } else if (faults.armed && is_new_visit(origin.caller)) {
        faults.struck = origin;
        fails = true;
    }
    spin_unlock(&faults.lock);
    if (fails)
        errno = error;
    return fails;
}

static void hold(uintptr_t resource, struct origin origin)
{
    spin_lock(&faults.lock);
    if (faults.held_count == MOST_HELD)
        abort();
    if (faults.counting)
        faults.held[faults.held_count++] = (struct holding){resource, origin};
    spin_unlock(&faults.lock);
}

static void let_go(uintptr_t resource)
{
    spin_lock(&faults.lock);
    for (int i = 0; i < faults.held_count; i++)
        if (faults.held[i].resource == resource)
            faults.held[i] = faults.held[--faults.held_count];
    spin_unlock(&faults.lock);
}

/* The progress thread may still have a message or a finished operation to drop. */
bool faults_nothing_leaks(int allowed)
{
    for (double end = now() + WAIT_SECONDS;; usleep(1000)) {
        scratch_trim();
        spin_lock(&faults.lock);
        bool clean = faults.held_count <= allowed, late = now() > end;
        for (int i = 0; !clean && late && i < faults.held_count; i++)
            fprintf(stderr, "still held: %s\n", describe(faults.held[i].origin));
        spin_unlock(&faults.lock);
        if (clean || late)
            return clean;
    }
}

static _Thread_local size_t advances;

size_t advances_on_this_thread(void)
{
    return advances;
}

/* The linker chooses these names. Makefile.am lists the functions for it. */
/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* clang-format off */

#define WRAPPER(type, name, parameters) \
    type __real_##name parameters; \
    type __wrap_##name parameters

#define MAY_FAIL(type, name, parameters, arguments, failure, error) \
    WRAPPER(type, name, parameters) \
    { \
        return must_fail(HERE(name), error) ? failure : __real_##name arguments; \
    }

#define ACQUIRES(type, name, parameters, arguments, failure, error) \
    WRAPPER(type, name, parameters) \
    { \
        type resource = must_fail(HERE(name), error) ? failure : __real_##name arguments; \
        \
        if (resource != failure) \
            hold((uintptr_t)resource, HERE(name)); \
        return resource; \
    }

#define RELEASES(name, parameters, arguments, resource) \
    WRAPPER(int, name, parameters) \
    { \
        let_go((uintptr_t)resource); \
        return __real_##name arguments; \
    }

WRAPPER(bool, operation_advance, (struct operation *operation))
{
    advances++;
    return __real_operation_advance(operation);
}

ACQUIRES(void *, malloc, (size_t bytes), (bytes), NULL, ENOMEM)
ACQUIRES(void *, calloc, (size_t count, size_t bytes), (count, bytes), NULL, ENOMEM)
ACQUIRES(void *, aligned_alloc, (size_t unit, size_t bytes), (unit, bytes), NULL, ENOMEM)
ACQUIRES(char *, strdup, (const char *text), (text), NULL, ENOMEM)
ACQUIRES(char *, strndup, (const char *text, size_t most), (text, most), NULL, ENOMEM)
ACQUIRES(FILE *, fopen, (const char *path, const char *mode), (path, mode), NULL, EMFILE)
ACQUIRES(void *, mmap, (void *at, size_t bytes, int access, int flags, int file, off_t offset),
         (at, bytes, access, flags, file, offset), MAP_FAILED, ENOMEM)

RELEASES(close, (int file), (file), file)
RELEASES(fclose, (FILE *file), (file), file)
RELEASES(munmap, (void *at, size_t bytes), (at, bytes), at)

MAY_FAIL(void *, dlopen, (const char *path, int flags), (path, flags), NULL, ENOMEM)
MAY_FAIL(int, eventfd, (unsigned count, int flags), (count, flags), -1, EMFILE)
MAY_FAIL(int, fallocate, (int file, int mode, off_t at, off_t bytes), (file, mode, at, bytes), -1,
         ENOSPC)
MAY_FAIL(int, fcntl, (int file, int command, void *lock), (file, command, lock), -1, ENOLCK)
MAY_FAIL(int, fstatvfs, (int file, struct statvfs *space), (file, space), -1, EIO)
MAY_FAIL(int, gethostname, (char *name, size_t room), (name, room), -1, EFAULT)
MAY_FAIL(int, getifaddrs, (void *all), (all), -1, ENOMEM)
MAY_FAIL(ssize_t, getrandom, (void *to, size_t bytes, unsigned flags), (to, bytes, flags), -1,
         ENOSYS)
MAY_FAIL(int, getrlimit, (int kind, struct rlimit *limit), (kind, limit), -1, EPERM)
MAY_FAIL(ssize_t, pread, (int file, void *to, size_t bytes, off_t at), (file, to, bytes, at), -1,
         EIO)
MAY_FAIL(ssize_t, process_vm_readv,
         (pid_t pid, const struct iovec *to, size_t tos, const struct iovec *from, size_t froms,
          size_t flags),
         (pid, to, tos, from, froms, flags), -1, EPERM)
MAY_FAIL(int, pthread_create,
         (pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *context),
         (thread, attributes, run, context), EAGAIN, EAGAIN)
MAY_FAIL(int, pthread_mutex_init, (pthread_mutex_t *lock, const pthread_mutexattr_t *attributes),
         (lock, attributes), ENOMEM, ENOMEM)
MAY_FAIL(ssize_t, read, (int file, void *to, size_t bytes), (file, to, bytes), -1, EIO)
MAY_FAIL(int, sched_getaffinity, (pid_t pid, size_t room, cpu_set_t *mask), (pid, room, mask), -1,
         EPERM)
MAY_FAIL(int, stat, (const char *path, struct stat *facts), (path, facts), -1, EIO)
MAY_FAIL(int, statvfs, (const char *path, struct statvfs *space), (path, space), -1, EIO)

/* clang-format on */

WRAPPER(void, free, (void *block))
{
    if (block)
        let_go((uintptr_t)block);
    __real_free(block);
}

WRAPPER(void *, realloc, (void *block, size_t bytes))
{
    if (must_fail(HERE(realloc), ENOMEM))
        return NULL;
    if (block)
        let_go((uintptr_t)block);
    block = __real_realloc(block, bytes);
    if (block)
        hold((uintptr_t)block, HERE(realloc));
    return block;
}

WRAPPER(int, posix_memalign, (void **block, size_t unit, size_t bytes))
{
    if (must_fail(HERE(posix_memalign), ENOMEM) || __real_posix_memalign(block, unit, bytes) != 0)
        return ENOMEM;
    hold((uintptr_t)*block, HERE(posix_memalign));
    return 0;
}

WRAPPER(int, open, (const char *path, int flags, ...))
{
    va_list arguments;

    va_start(arguments, flags);
    int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, int) : 0;
    va_end(arguments);

    int file = must_fail(HERE(open), EMFILE) ? -1 : __real_open(path, flags, mode);
    if (file >= 0)
        hold((uintptr_t)file, HERE(open));
    return file;
}

/* NOLINTEND(bugprone-macro-parentheses) */
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
