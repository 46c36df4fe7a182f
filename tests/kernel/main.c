/* Runs the kernel's flag protocol on host threads, as 2 to 8 GPUs.
 *
 *   protocol [SEED]   another seed gives other sizes, shapes and delays
 *   protocol --start  does nothing, to show that ThreadSanitizer starts
 */
#include "trial.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TRIAL_SECONDS = 60, MIXED_TRIALS = (MOST_GPUS - 1) * LAUNCHINGS };

struct trial trial;
static uint32_t seed = 1, draws;
static int trials;
static char description[200];

void give_up(const char *format, ...)
{
    va_list arguments;

    printf("FAILED %s: ", description);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

static void report_hang(int signal)
{
    static const char text[] = ": it hangs\n";

    (void)signal;
    if (write(STDOUT_FILENO, description, strlen(description)) < 0 ||
        write(STDOUT_FILENO, text, sizeof text - 1) < 0)
        abort();
    _exit(EXIT_FAILURE);
}

static uint32_t draw(uint32_t limit)
{
    return mix(mix(seed, 0), draws++) % limit;
}

/* ---- Making trials ---- */

/* Its counters wrap within the first two rounds. */
static void begin(int gpu_count, enum launching launching)
{
    memset(&trial, 0, sizeof trial);
    trial.seed = draw(UINT32_MAX);
    trial.gpu_count = gpu_count;
    trial.launching = launching;
    trial.is_replayed = launching != BY_PROXY && draw(2);
    trial.rounds = 1;
    trial.first_value = (draw(4) ? UINT32_MAX : INT32_MAX) - draw(2);
}

static struct chain *add_chain(int size, unsigned most_blocks)
{
    struct chain *chain = &trial.chains[trial.chain_count++];
    int first = size < trial.gpu_count ? (int)draw(MOST_GPUS) : 0;

    chain->size = size;
    for (int rank = 0; rank < size; rank++) {
        chain->members[rank].gpu = (first + rank) % trial.gpu_count;
        chain->members[rank].blocks = 1 + draw(most_blocks);
    }
    return chain;
}

static size_t words_in_round(const struct chain *chain, const struct call *call)
{
    return (size_t)call->stripes * call->width * UNIT_WORDS *
           (size_t)(call->kind == COMMAND_TWO_SHOT ? chain->size : 1);
}

static struct call *add_call(struct chain *chain, enum pattern pattern, enum command_kind kind)
{
    struct call *call = &chain->calls[chain->call_count++];
    size_t most_pieces = kind == COMMAND_PACKETS ? 1 : trial.launching == IN_PHASES ? 3 : 7;

    *call = (struct call){.pattern = pattern, .kind = kind, .seed = draw(UINT32_MAX)};
    call->root = (int)draw((uint32_t)chain->size);
    call->stripes = 1 + draw(MOST_STRIPES);
    call->width = 1U << draw(3);
    call->words = draw(12) ? 1 + draw((uint32_t)(most_pieces * words_in_round(chain, call))) : 0;
    call->phase_steps = draw(3) ? 1 : 2;
    return call;
}

static void add_any_call(struct chain *chain, enum pattern pattern)
{
    add_call(chain, pattern, COMMAND_PACKETS + draw(pattern <= BROADCAST ? 3 : 2));
}

/* Gives the fewest staging buffers that are sure to do: one for each chain's first block, beside
 * those that other blocks may take. A phased call keeps one for each stripe. */
static void prepare(const char *name)
{
    if (trial.launching == IN_PHASES)
        trial.staging_count = trial.chain_count * MOST_STRIPES;
    else if (trial.launching == IN_PARTS && trial.chain_count > 1)
        trial.staging_count = trial.chain_count * MOST_BLOCKS;
    else
        trial.staging_count = trial.chain_count > 1 ? trial.chain_count + MOST_BLOCKS - 1
                                                    : 1 + (int)draw(MOST_BLOCKS);
    snprintf(description, sizeof description, "trial %d of seed %u (%s, %d GPUs, launching %d%s)",
             ++trials, seed, name, trial.gpu_count, trial.launching,
             trial.is_replayed ? ", replayed" : "");
    alarm(TRIAL_SECONDS);
    trial_prepare();
}

static void run_to_success(const char *name)
{
    prepare(name);
    trial_run();
    for (const struct chain *chain = trial.chains; chain < trial.chains + trial.chain_count;
         chain++)
        for (int rank = 0; rank < chain->size; rank++)
            EXPECT(chain->members[rank].succeeded == chain->call_count * (int)trial.rounds,
                   "rank %d has not run all its calls", rank);
}

/* ---- Calls that succeed ---- */

static void try_every_call(void)
{
    for (enum launching launching = 0; launching < LAUNCHINGS; launching++)
        for (enum pattern pattern = 0; pattern < PATTERNS; pattern++) {
            begin(pattern == MESSAGE ? 2 : 2 + (int)draw(3), launching);

            struct chain *chain = add_chain(trial.gpu_count, MOST_BLOCKS);

            add_call(chain, pattern, COMMAND_PACKETS);
            add_call(chain, pattern, COMMAND_ONE_SHOT);
            add_call(chain, pattern, pattern <= BROADCAST ? COMMAND_TWO_SHOT : COMMAND_ONE_SHOT);
            trial.rounds = launching == IN_PHASES ? 1 : 2;
            trial.delay_odds = 30;
            run_to_success("every call");
        }
}

/* The widest pieces fill a staging buffer, as far as a power of two can. */
static void try_widest_pieces(void)
{
    for (enum command_kind kind = COMMAND_ONE_SHOT; kind <= COMMAND_TWO_SHOT; kind++) {
        begin(2, ONE_BY_ONE);

        struct chain *chain = add_chain(2, 1);
        struct call *call = add_call(chain, ALLREDUCE, kind);

        call->stripes = 1;
        call->width = STAGING_UNITS / (kind == COMMAND_ONE_SHOT ? 2 : 8);
        call->words = 3 * words_in_round(chain, call) + 5;
        run_to_success("widest pieces");
    }
}

/* A communicator, and beside it pairs or other communicators, share the staging buffers. */
static void try_several_chains(void)
{
    for (int i = 0; i < MIXED_TRIALS; i++) {
        begin(2 + i % (MOST_GPUS - 1), i % LAUNCHINGS);
        for (int chains = 2 + (int)draw(MOST_CHAINS - 1); chains > 0; chains--) {
            bool is_pair = trial.chain_count > 0 && draw(2);
            struct chain *chain = add_chain(is_pair ? 2 : trial.gpu_count, MOST_BLOCKS);

            for (int calls = trial.launching == IN_PHASES ? 1 : 2 + (int)draw(MOST_CALLS - 1);
                 calls > 0; calls--)
                add_any_call(chain, is_pair ? MESSAGE : draw(MESSAGE));
        }
        trial.delay_odds = draw(3) * 40;
        run_to_success("several chains");
    }
}

/* ---- Calls that fail ---- */

/* The same call runs three times, as in a replayed graph, so that a rank that has aborted comes
 * back to the flags that a slow one is still reading. The stop moves through the first call. */
static void try_aborts_in(enum pattern pattern, enum command_kind kind, enum launching launching,
                          int gpu_count, uint32_t stripes, size_t pieces)
{
    int outlived = 0;

    for (uint32_t stop_at = 0, slow_successes = 0; slow_successes == 0; stop_at++) {
        begin(gpu_count, launching);

        struct chain *chain = add_chain(gpu_count, stripes);
        struct call *call = add_call(chain, pattern, kind);

        call->stripes = stripes;
        call->width = 1;
        call->words = pieces * words_in_round(chain, call);
        call->phase_steps = 1;
        trial.rounds = 3;
        trial.aborts = true;
        trial.times_out = &trial.victim_has_ended;
        trial.slow = pattern == MESSAGE ? 1 : (int)draw((uint32_t)gpu_count);
        trial.victim = (trial.slow + 1) % gpu_count;
        trial.stop_at = stop_at;
        prepare("aborts");
        trial_run();
        outlived += chain->members[trial.victim].failed > 0;
        /* Once the stop lies beyond the first call, nothing keeps the victim from finishing that.
         */
        slow_successes =
            chain->members[trial.slow].succeeded > 0 && chain->members[trial.victim].succeeded > 0;
    }
    EXPECT(outlived > 0, "no call was aborted");
}

static void try_aborts(void)
{
    try_aborts_in(ALLREDUCE, COMMAND_PACKETS, ONE_BY_ONE, 3, 2, 1);
    try_aborts_in(ALLGATHER, COMMAND_PACKETS, IN_PHASES, 2, 1, 1);
    try_aborts_in(MESSAGE, COMMAND_PACKETS, IN_PARTS, 2, 1, 1);
    try_aborts_in(ALLREDUCE, COMMAND_ONE_SHOT, ONE_BY_ONE, 2, 1, 4);
    try_aborts_in(MESSAGE, COMMAND_ONE_SHOT, ONE_BY_ONE, 2, 1, 1);
    try_aborts_in(ALLREDUCE, COMMAND_TWO_SHOT, ONE_BY_ONE, 3, 2, 2);
    try_aborts_in(BROADCAST, COMMAND_TWO_SHOT, IN_PHASES, 2, 2, 1);
    try_aborts_in(UNEVEN_ALLTOALL, COMMAND_ONE_SHOT, IN_PHASES, 2, 1, 2);
    try_aborts_in(UNEVEN_REDUCE_SCATTER, COMMAND_ONE_SHOT, IN_PARTS, 3, 2, 1);
    try_aborts_in(ALLTOALL, COMMAND_ONE_SHOT, BY_PROXY, 2, 2, 1);
    try_aborts_in(ALLGATHER, COMMAND_ONE_SHOT, ONE_BY_ONE, MOST_GPUS, 1, 1);
}

static void run_to_failure(void)
{
    trial_run();
    for (int rank = 0; rank < trial.gpu_count; rank++)
        EXPECT(trial.chains[0].members[rank].failed == 1, "rank %d does not fail", rank);
}

static void try_other_signatures(void)
{
    static const device_flag at_once = 1;

    for (int i = 0; i < 3 * LAUNCHINGS; i++) {
        begin(2 + (int)draw(4), i % LAUNCHINGS);

        struct chain *chain = add_chain(trial.gpu_count, MOST_BLOCKS);

        add_call(chain, draw(BROADCAST + 1), COMMAND_PACKETS + i / LAUNCHINGS);
        trial.times_out = &at_once;
        prepare("signatures");
        chain->members[draw((uint32_t)chain->size)].shares[0].command.signature ^= 16U << draw(28);
        run_to_failure();
    }
}

static void try_other_sizes(void)
{
    for (int i = 0; i < 2 * LAUNCHINGS; i++) {
        bool is_pair = i < LAUNCHINGS;

        begin(is_pair ? 2 : 3 + (int)draw(3), i % LAUNCHINGS);

        struct chain *chain = add_chain(trial.gpu_count, MOST_BLOCKS);
        struct share *receiver = &chain->members[1].shares[0];
        uint32_t sender = is_pair ? 0 : draw((uint32_t)chain->size);
        size_t *bytes =
            is_pair ? &receiver->command.output.bytes : &receiver->output_blocks[sender].bytes;

        add_call(chain, is_pair ? MESSAGE : UNEVEN_ALLTOALL, COMMAND_ONE_SHOT);
        trial.times_out = &receiver->status.mismatched;
        prepare("sizes");

        size_t sent = *bytes;

        *bytes = sent > 0 && draw(2) ? sent - 1 : sent + 1;
        run_to_failure();
        EXPECT(receiver->status.mismatched == sender + 1 && receiver->status.sent == sent &&
                   receiver->status.expected == *bytes,
               "the status does not name the sender and both sizes");
    }
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--start") == 0)
        return EXIT_SUCCESS;
    seed = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 0) : seed;
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = report_hang}, NULL);
#define RUN(part)                                                                                  \
    do {                                                                                           \
        double start = now();                                                                      \
        part();                                                                                    \
        printf("%-22s %6.2f s, %d trials so far\n", #part, now() - start, trials);                 \
    } while (0)
    RUN(try_every_call);
    RUN(try_widest_pieces);
    if (!blocks_have_barriers)
        RUN(try_several_chains); /* With several threads in each block, it takes too long. */
    RUN(try_other_signatures);
    RUN(try_other_sizes);
    RUN(try_aborts);
    return EXIT_SUCCESS;
}
