/* The real kernel, on host threads, and the delays and aborts that a trial plants. */
#include "trial.h"

#include <sched.h>
#include <stdlib.h>

/* ThreadSanitizer ignores fences. The protocol has them only for aborts. */
#if !defined(__clang__) && __GNUC__ >= 11
#pragma GCC diagnostic ignored "-Wtsan"
#endif

#define STEP_MASK 3U
#include "device/kernel/kernel.h"

enum { YIELDS = 2, SPINS_TO_TIME_OUT = 10, LONGEST_DELAY = 8 };

const bool blocks_have_barriers = BLOCK_THREADS > 1;

static _Thread_local int own_gpu;
static _Thread_local uint32_t own_seed;
static _Thread_local bool has_read_flag;
static _Thread_local const struct thread_block *own_block;

void sleep_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

static uint32_t draw(uint32_t limit)
{
    own_seed = mix(own_seed, 1);
    return own_seed % limit;
}

void delay_at_random(void)
{
    for (uint32_t left = draw(LONGEST_DELAY); left > 0; left--)
        sleep_briefly();
}

void spin_pause(uint32_t spins)
{
    if (spins > SPINS_TO_TIME_OUT && trial.times_out && PEEK(trial.times_out))
        POKE(&gpus[own_gpu].abort, 1);
    if (PEEK(&gpus[own_gpu].abort) && spins <= SPINS_BETWEEN_CHECKS + SPINS_TO_TIME_OUT)
        return;
    if (spins <= YIELDS)
        sched_yield();
    else
        sleep_briefly();
}

/* A point is a store to a peer, or the first read of a peer's data after a look at a flag. */
static void pass_point(void)
{
    if (!trial.aborts || own_gpu != trial.slow ||
        atomic_fetch_add_explicit(&trial.points, 1, memory_order_relaxed) != trial.stop_at)
        return;
    POKE(&gpus[trial.victim].abort, 1);
    while (!PEEK(&trial.victim_has_ended))
        sleep_briefly();
}

/* By design, an aborted rank overwrites what its peers may be reading, and they find out later. */
__attribute__((no_sanitize("thread"), noinline)) static void *read_unwatched(const void *pointer,
                                                                             size_t bytes)
{
    static _Thread_local struct data_unit copy;

    for (size_t i = 0; i < bytes; i++)
        ((volatile char *)&copy)[i] = ((const volatile char *)pointer)[i];
    return &copy;
}

/* The staging buffers are what bounds the blocks that wait for a late peer. */
static void check_right_to_wait(const void *pointer)
{
    for (int chain = 0; chain < MOST_CHAINS; chain++) {
        const struct window *window = &gpus[own_gpu].windows[chain];

        if ((uintptr_t)pointer - (uintptr_t)window->packets < sizeof window->packets)
            EXPECT(own_block->count == 1 || has_option(own_block, IS_PHASED) ||
                       own_block->staging != NO_STAGING_BUFFER,
                   "a block without a staging buffer waits for packets");
    }
}

void *host_kernel_reach(const void *pointer, size_t bytes)
{
    size_t offset = (uintptr_t)pointer - (uintptr_t)gpus;

    if (offset >= sizeof gpus)
        return (void *)pointer;

    bool is_own = offset / sizeof *gpus == (size_t)own_gpu;
    bool is_data = offset % sizeof *gpus >= offsetof(struct gpu, staging);

    if (is_own && !is_data)
        check_right_to_wait(pointer);
    if ((!is_data || has_read_flag) && trial.delay_odds > 0 && draw(trial.delay_odds) == 0)
        delay_at_random();
    if (!is_own && (!is_data || has_read_flag))
        pass_point();
    if (is_own != is_data)
        has_read_flag = is_own;
    return is_data && !is_own && trial.times_out ? read_unwatched(pointer, bytes) : (void *)pointer;
}

#ifdef HOST_BLOCK_THREADS

/* Two barriers are used in turn. With one, ThreadSanitizer would take what a fast thread does
 * before its next arrival to precede a slow thread's departure. */
struct block_run {
    struct thread_block block;
    const struct block_thread *first;
    pthread_barrier_t barriers[2];
    int lines[2][BLOCK_THREADS];
    bool values[2][BLOCK_THREADS];
    device_flag started;
};

_Thread_local uint32_t host_kernel_thread;
static _Thread_local struct block_run *own_run;
static _Thread_local unsigned barriers_passed;

bool host_kernel_barrier(bool value, int line)
{
    unsigned turn = barriers_passed++ % 2;

    own_run->lines[turn][THIS_THREAD] = line;
    own_run->values[turn][THIS_THREAD] = value;
    pthread_barrier_wait(&own_run->barriers[turn]);
    for (int thread = 0; thread < BLOCK_THREADS; thread++) {
        EXPECT(own_run->lines[turn][thread] == line, "the barriers of lines %d and %d meet", line,
               own_run->lines[turn][thread]);
        value |= own_run->values[turn][thread];
    }
    return value;
}

static void *run_in_block(void *argument)
{
    own_run = argument;
    const struct grid *grid = own_run->first->grid;

    host_kernel_thread = atomic_fetch_add_explicit(&own_run->started, 1, memory_order_relaxed);
    own_gpu = own_run->first->gpu;
    own_seed = own_run->first->seed + THIS_THREAD;
    own_block = &own_run->block;
    run_block(&own_run->block, &grid->launch, (uint32_t)(own_run->first - grid->blocks),
              grid->count);
    block_sync(); /* It fails if a thread has left while others wait. */
    return NULL;
}

static void *run_thread(void *argument)
{
    struct block_run run = {.first = argument};
    pthread_t others[BLOCK_THREADS - 1];
    pthread_attr_t attributes;

    memset(&run.block, 0xa5, offsetof(struct thread_block, peer_units));
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 * KIB);
    for (int turn = 0; turn < 2; turn++)
        pthread_barrier_init(&run.barriers[turn], NULL, BLOCK_THREADS);
    for (int i = 0; i < BLOCK_THREADS - 1; i++)
        EXPECT(pthread_create(&others[i], &attributes, run_in_block, &run) == 0, "no thread");
    run_in_block(&run);
    for (int i = 0; i < BLOCK_THREADS - 1; i++)
        pthread_join(others[i], NULL);
    for (int turn = 0; turn < 2; turn++)
        pthread_barrier_destroy(&run.barriers[turn]);
    pthread_attr_destroy(&attributes);
    return NULL;
}

#else

static void *run_thread(void *argument)
{
    const struct block_thread *thread = argument;
    const struct grid *grid = thread->grid;
    struct thread_block block;

    own_gpu = thread->gpu;
    own_seed = thread->seed;
    own_block = &block;
    memset(&block, 0xa5, offsetof(struct thread_block, peer_units));
    run_block(&block, &grid->launch, (uint32_t)(thread - grid->blocks), grid->count);
    own_block = NULL;
    return NULL;
}

#endif

void grid_start(struct grid *grid, int gpu, const struct launch *launch, unsigned blocks)
{
    static _Thread_local uint32_t started;
    pthread_attr_t attributes;

    grid->launch = *launch;
    grid->count = blocks;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 * KIB);
    for (struct block_thread *block = grid->blocks; block < grid->blocks + blocks; block++) {
        *block = (struct block_thread){grid, gpu,
                                       .seed = mix(mix(trial.seed, (uint32_t)gpu), started++)};
        EXPECT(pthread_create(&block->thread, &attributes, run_thread, block) == 0, "no thread");
    }
    pthread_attr_destroy(&attributes);
}

void grid_join(struct grid *grid)
{
    for (unsigned i = 0; i < grid->count; i++)
        pthread_join(grid->blocks[i].thread, NULL);
}
