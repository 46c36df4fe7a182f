/* What every scenario uses: the job, its options, verdicts, and repeatable random numbers. */
#ifndef TUTTI_TESTS_SCENARIOS_HARNESS_H
#define TUTTI_TESTS_SCENARIOS_HARNESS_H

#include "base/basics.h"
#include "buffer.h"

#include <mpi.h>
#include <tutti.h>

struct scenario {
    const char *name;
    void (*run)(void);
    int least_ranks;
};

/* clang-format off */
#define SCENARIO(function, least_ranks) {#function, function, least_ranks}
#define END_OF_SCENARIOS {NULL, NULL, 0}
/* clang-format on */

enum { MAX_RANKS = 32 };

#ifdef HAVE_UCX
static const bool have_ucx = true;
#else
static const bool have_ucx = false;
#endif

/* Which calls go on a stream. */
enum streaming { STREAMS_OF_JOB, STREAMS_NEVER, STREAMS_ALWAYS, STREAMS_BY_CHANCE };

/* Set before the first scenario, and equal on all ranks but for `rank`. */
extern struct job {
    int rank, size;
    enum memory_kind memory;
    enum streaming streams;
    size_t limit; /* the largest block, in bytes, of a sweep */
    unsigned sample, rounds, choice, seconds;
    uint64_t seed;
    unsigned shared_percent; /* of the host buffers, which lie in shared pages */
    bool reproducible;       /* TUTTI_REPRODUCIBLE=1 on rank 0 */
    const char *expected;    /* a path, or words of an error, for the scenarios that ask */
} job;

/* ---- Verdicts. All but skip() may be called from any thread. ---- */

/* Fails the scenario unless the claim holds, goes on either way, and returns the claim. */
__attribute__((format(printf, 2, 3))) bool expect(bool claim, const char *format, ...);

/* Ends the job, for a failure after which the peers would wait for ever. */
__attribute__((format(printf, 1, 2))) _Noreturn void give_up(const char *format, ...);

/* Every rank calls it, and returns from the scenario. */
void skip(const char *reason);

/* Each skips the scenario and returns false unless its condition holds on all ranks. */
bool need(bool condition, const char *reason);
bool need_gpu(void);         /* it also makes this rank's GPU current */
bool need_new_process(void); /* no scenario has run, so Tutti is not set up */

#define MUST(call) must_succeed(call, #call)
void must_succeed(tutti_status status, const char *what);

/* The call gives `wanted`, and tutti_last_error() holds `words`, unless they are NULL. */
#define EXPECT_STATUS(call, wanted, words) expect_status(call, wanted, words, #call)
void expect_status(tutti_status status, tutti_status wanted, const char *words, const char *what);
void expect_words(const char *words);

/* What began at `start` is over within the `promised` seconds, plus two for a busy machine. */
void expect_within(double start, double promised, const char *what);

/* With no call of this rank under way, the communicator comes to fail with `status`. */
void expect_to_fail(const tutti_comm *comm, tutti_status status, double promised);

/* What main() needs to run one scenario. */
enum verdict { PASSED, SKIPPED, FAILED };
enum verdict run_scenario(const struct scenario *scenario);

/* ---- Ranks ---- */

/* All ranks. It is made at a scenario's first call, on all ranks, and destroyed at its end. */
tutti_comm *world(void);

/* Another communicator of all ranks, whose operations time out after `seconds`. */
tutti_comm *world_with_timeout(double seconds);

/* Runs `body` on communicators of every size from 1 up to the job's, two at a time. */
void on_every_size(void (*body)(tutti_comm *comm));

/* This rank's neighbours in a ring of the job's ranks. */
int previous_rank(void);
int next_rank(void);
/* Meets the other ranks without Tutti. */
void meet(void);

/* Whether the claim holds on all ranks, and whether they all give the same bytes; without Tutti. */
bool on_all_ranks(bool claim);
bool same_on_all_ranks(const void *data, size_t bytes);

/* Collective. From now on the job goes on without `rank`, and will not finalize MPI. */
void write_off(int rank);
bool job_is_whole(void);

/* Whether this rank is the one that prints results. */
bool speaks(void);

/* This thread's stream on the job's GPU, which lasts. */
tutti_stream own_stream(void);

/* ---- Chance and time ---- */

/* Mixes two numbers into one that looks random. */
static inline uint64_t mix(uint64_t seed, uint64_t value)
{
    uint64_t bits = (seed ^ seed >> 29) * 0x9e3779b97f4a7c15U + value + 0x632be59bd9b4e019U;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* The next number below `limit` of the sequence that `state` stands in. */
static inline size_t draw(uint64_t *state, size_t limit)
{
    *state = mix(*state, 1);
    return (size_t)(*state % limit);
}

void pause_for(double seconds);

/* Zeroed memory; the job ends if there is none. */
void *allocate(size_t bytes);

/* Whether a variable of the launch is set to `value`, or to anything if that is NULL. */
bool setting_is(const char *name, const char *value);

#endif
