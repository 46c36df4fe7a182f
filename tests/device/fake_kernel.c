/* The test-only device: Tutti's real kernel, with one host thread for each block. */
#include "base/basics.h"
#include "device/kernel/kernel.h"
#include "fake_queue.h"

#include <fenv.h>
#include <sched.h>
#include <setjmp.h>
#include <stdlib.h>

enum { RESIDENT_BLOCKS = 64, KNOWN_RANGES = 128, HINTS = 256, HINT_SHIFT = 16 };
enum { YIELDS = 8, SLEEP_NANOSECONDS = 10000, LONGEST_SLEEPS = 100 };

struct worker {
    struct thread_block block;
    struct launch launch;
    int device;
    unsigned seed;
    jmp_buf exit;

    unsigned unmappings; /* when the ranges were found */
    size_t range_count;
    struct reach ranges[KNOWN_RANGES];
    uint8_t hints[HINTS]; /* by address: the range that was last used near it */
    alignas(UNIT_BYTES) char corrupted[sizeof(struct layout)];
};

static _Thread_local struct worker *own __attribute__((tls_model("initial-exec")));
static struct job_list launches = TAILQ_HEAD_INITIALIZER(launches);
static pthread_cond_t launched = PTHREAD_COND_INITIALIZER;
static unsigned workers, unfinished_blocks;

/* ---- What the kernel asks for ---- */

static bool covers(const struct reach *range, uintptr_t address, size_t bytes)
{
    return address - range->start < range->bytes && address - range->start + bytes <= range->bytes;
}

static void forget_ranges(struct worker *worker)
{
    worker->unmappings = atomic_load(&fake_unmappings);
    memset(worker->ranges, 0, worker->range_count * sizeof *worker->ranges);
    worker->ranges[0] =
        (struct reach){.start = (uintptr_t)worker, .bytes = offsetof(struct worker, device)};
    worker->range_count = 1;
}

static __attribute__((noinline)) uint8_t find_range(struct worker *worker, const void *pointer,
                                                    size_t bytes)
{
    if (worker->unmappings != atomic_load(&fake_unmappings) || worker->range_count == KNOWN_RANGES)
        forget_ranges(worker);
    for (size_t i = 0; i < worker->range_count; i++)
        if (covers(&worker->ranges[i], (uintptr_t)pointer, bytes))
            return (uint8_t)i;
    fake_lock();
    worker->ranges[worker->range_count] = fake_reach(worker->device, pointer, bytes);
    fake_unlock();
    return (uint8_t)worker->range_count++;
}

__attribute__((noinline)) void *host_kernel_reach(const void *pointer, size_t bytes)
{
    struct worker *worker = own;
    uintptr_t address = (uintptr_t)pointer;
    uint8_t *hint = &worker->hints[(address >> HINT_SHIFT) % HINTS];

    if (unlikely(!covers(&worker->ranges[*hint], address, bytes) ||
                 worker->unmappings !=
                     atomic_load_explicit(&fake_unmappings, memory_order_relaxed)))
        *hint = find_range(worker, pointer, bytes);

    const struct reach *range = &worker->ranges[*hint];
    char *data = (char *)(address + range->distance);

    if (unlikely(range->alive && !atomic_load_explicit(range->alive, memory_order_relaxed)))
        fake_abort("a kernel uses %p after its owner freed it", pointer);
    if (unlikely(bytes <= UNIT_BYTES && (address & (bytes - 1)) != 0))
        fake_abort("a kernel's access to %zu bytes at %p is misaligned", bytes, pointer);
    if (likely(!range->is_corrupt))
        return data;
    for (size_t i = 0; i < min_size(bytes, sizeof worker->corrupted); i++)
        worker->corrupted[i] = (char)~data[i];
    return worker->corrupted;
}

static void sleep_for(size_t sleeps)
{
    nanosleep(&(struct timespec){.tv_nsec = SLEEP_NANOSECONDS * (long)sleeps}, NULL);
}

void spin_pause(uint32_t spins)
{
    if (fake_has_faulted(own->device))
        longjmp(own->exit, 1);
    if (spins <= YIELDS)
        sched_yield();
    else
        sleep_for(min_size(spins - YIELDS, LONGEST_SLEEPS));
}

void delay_at_random(void)
{
    sleep_for((size_t)rand_r(&own->seed) % LONGEST_SLEEPS);
}

/* ---- The threads ---- */

/* It is not inlined, since longjmp() may clobber the variables of the function with setjmp(). */
__attribute__((noinline)) static void run_own_block(unsigned index, unsigned count)
{
    run_block(&own->block, &own->launch, index, count);
}

/* A block's shared memory starts undefined. */
static void run_one_block(const struct job *job, unsigned index)
{
    if (own->device != job->device)
        forget_ranges(own);
    own->device = job->device;
    memset(&own->block, 0xa5, offsetof(struct thread_block, received));
    memcpy(&own->launch, job->work.data, sizeof own->launch);
    if (setjmp(own->exit) == 0)
        run_own_block(index, job->work.blocks);
}

static void *run_blocks(void *seed)
{
    own = fake_allocate_zeroed(sizeof *own);
    own->seed = (unsigned)(uintptr_t)seed;
    own->device = -1;
    fesetenv(FE_DFL_ENV);
    fake_lock();
    for (;;) {
        while (TAILQ_EMPTY(&launches))
            fake_await(&launched);

        struct job *job = TAILQ_FIRST(&launches);
        unsigned index = job->progress++;

        if (job->progress == job->work.blocks)
            TAILQ_REMOVE(&launches, job, in_ready);
        fake_unlock();
        run_one_block(job, index);
        fake_lock();
        unfinished_blocks--;
        if (++job->blocks_ended == job->work.blocks)
            job_end(job);
    }
    return NULL;
}

void kernel_start(struct job *job)
{
    TAILQ_INSERT_TAIL(&launches, job, in_ready);
    unfinished_blocks += job->work.blocks;
    while (workers < min_size(unfinished_blocks, RESIDENT_BLOCKS))
        fake_start_thread(run_blocks, (void *)(uintptr_t)++workers);
    for (size_t i = 0; i < min_size(job->work.blocks, RESIDENT_BLOCKS); i++)
        pthread_cond_signal(&launched);
}
