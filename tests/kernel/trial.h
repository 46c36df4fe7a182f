/* A trial runs some calls on pretended GPUs, whose blocks and hosts are threads.
 *
 * The threads of different ranks share only the protocol's flags and relaxed atomics. So every
 * order between them that ThreadSanitizer sees is the protocol's own. */
#ifndef TUTTI_TESTS_KERNEL_TRIAL_H
#define TUTTI_TESTS_KERNEL_TRIAL_H

#include "base/basics.h"
#include "device/command.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MOST_GPUS = 8, MOST_CHAINS = 3, MOST_CALLS = 4, MOST_STRIPES = 4, MOST_BLOCKS = 3 };
enum { MOST_STAGING = MOST_CHAINS * MOST_STRIPES, PACKET_UNITS = 32, UNIT_WORDS = 4 };

#define PEEK(flag) atomic_load_explicit(flag, memory_order_relaxed)
#define POKE(flag, value) atomic_store_explicit(flag, value, memory_order_relaxed)
#define EXPECT(condition, ...) ((condition) ? (void)0 : give_up(__VA_ARGS__))

struct window {
    struct chain_state state;
    device_wide_flag flags[2 * MOST_STRIPES * MOST_GPUS];
    device_wide_flag packets[2 * MOST_GPUS * PACKET_UNITS * PACKET_BYTES / sizeof(uint64_t)];
};

struct gpu {
    struct window windows[MOST_CHAINS];
    device_flag abort, staging_taken[MOST_STAGING];
    struct gpu_staging staging[MOST_STAGING];
};

/* The first three may take two shots, and the last two have private sizes. */
enum pattern {
    ALLREDUCE,
    REDUCE,
    BROADCAST,
    SCAN,
    ALLGATHER,
    ALLTOALL,
    REDUCE_SCATTER,
    UNEVEN_REDUCE_SCATTER, /* in place */
    UNEVEN_ALLTOALL,
    MESSAGE, /* from rank 0 of a pair to rank 1 */
    PATTERNS
};

/* It moves or adds 32-bit words. */
struct call {
    enum pattern pattern;
    enum command_kind kind;
    uint32_t seed; /* of its data and its uneven sizes */
    int root;
    uint32_t stripes, width;
    size_t words;         /* of the largest block */
    uint32_t phase_steps; /* in each launch but the last, if it is phased */
};

/* One rank's side of a call. */
struct share {
    struct command command;
    struct command_status status;
    struct gpu_side input_blocks[MOST_GPUS], output_blocks[MOST_GPUS];
    uint32_t *input, *output; /* each with `words` words */
    size_t words;
};

struct member {
    const struct chain *chain;
    int rank, gpu;
    unsigned blocks;
    struct gpu_peer peers[MOST_GPUS];
    struct share shares[MOST_CALLS];
    int succeeded, failed;
};

struct chain {
    int size, call_count;
    struct call calls[MOST_CALLS];
    struct member members[MOST_GPUS];
};

enum launching {
    ONE_BY_ONE,
    IN_PHASES,
    IN_PARTS, /* one launch on each GPU, with a part for each chain */
    BY_PROXY,
    LAUNCHINGS
};

struct trial {
    uint32_t seed;
    int gpu_count, chain_count, staging_count;
    struct chain chains[MOST_CHAINS];
    enum launching launching;
    bool is_replayed;
    uint32_t rounds, first_value;
    uint32_t delay_odds; /* one in so many uses of a flag is delayed; or 0 */

    /* Unless this is NULL, a rank that waits aborts itself once the flag is not 0. */
    const device_flag *times_out;

    /* GPU `slow` stops at its point number `stop_at`. GPU `victim` is then aborted, runs all its
     * calls and reuses its staging buffers, before the other goes on. */
    bool aborts;
    int slow, victim;
    uint32_t stop_at;
    device_flag points, victim_has_ended;
};

extern struct gpu gpus[MOST_GPUS];
extern struct trial trial;

_Noreturn __attribute__((format(printf, 1, 2))) void give_up(const char *format, ...);

static inline uint32_t mix(uint32_t a, uint32_t b)
{
    uint32_t bits = (a ^ a >> 15) * 0x9e3779b1U + b;

    bits = (bits ^ bits >> 16) * 0x85ebca6bU;
    return bits ^ bits >> 13;
}

/* ---- blocks.c ---- */

struct grid {
    struct launch launch;
    unsigned count;
    struct block_thread {
        const struct grid *grid;
        int gpu;
        uint32_t seed;
        pthread_t thread;
    } blocks[MOST_CHAINS * MOST_BLOCKS];
};

extern const bool blocks_have_barriers;

void grid_start(struct grid *grid, int gpu, const struct launch *launch, unsigned blocks);
void grid_join(struct grid *grid);
void sleep_briefly(void);

/* ---- calls.c ---- */

/* Makes the command and the buffers, for a member whose team has been set in the command. */
void share_prepare(struct member *member, int number);
void share_release(struct share *share);
void share_write_input(const struct member *member, int number, uint32_t round, uint32_t *input);
void share_check_output(const struct member *member, int number, uint32_t round,
                        const uint32_t *output);

/* ---- hosts.c ---- */

void trial_prepare(void);

/* Checks every result that is reported as good, and that no staging buffer stays taken. */
void trial_run(void);

#endif
