/* The host of each rank: how it launches its calls, and waits for them. */
#include "trial.h"

#include <stdlib.h>
#include <string.h>

enum { COPIES_IN_CALL = PROXY_COMMANDS + 3, REUSED_BYTES = 4096 };

struct gpu gpus[MOST_GPUS];

static uint32_t value_of(uint32_t round)
{
    return trial.first_value + round + 1;
}

static void await_value(const device_flag *flag, uint32_t value)
{
    while ((int32_t)(atomic_load_explicit(flag, memory_order_acquire) - value) < 0)
        sleep_briefly();
}

/* ---- One call ---- */

static struct command command_of(const struct member *member, int call, uint32_t round)
{
    struct command command = member->shares[call].command;

    command.value = trial.is_replayed ? 0 : value_of(round);
    return command;
}

static void conclude(struct member *member, int call, uint32_t round, const uint32_t *output)
{
    const struct command_status *status = &member->shares[call].status;

    EXPECT(PEEK(&status->finished) == value_of(round), "a call has ended, but not finished");
    if (PEEK(&status->failed) == value_of(round)) {
        EXPECT(PEEK(&gpus[member->gpu].abort), "a call failed with no abort");
        member->failed++;
        return;
    }
    EXPECT(!(member->shares[call].command.options & IS_ON_STREAM) ||
               PEEK(&status->started) == value_of(round),
           "a call has finished, but not started");
    share_check_output(member, call, round, output);
    member->succeeded++;
}

/* The output of an awaited call is read while its blocks may still run. */
static void run_launch(struct member *member, int call, uint32_t round,
                       const struct command *command)
{
    bool ends = !(command->options & IS_PHASED) || command->last_step == UINT32_MAX;
    bool is_awaited = command->options & IS_AWAITED;
    struct grid grid;

    grid_start(&grid, member->gpu, &(struct launch){.command = *command}, member->blocks);
    if (ends && is_awaited) {
        await_value(&command->status->finished, value_of(round));
        conclude(member, call, round, member->shares[call].output);
    }
    grid_join(&grid);
    if (ends && !is_awaited)
        conclude(member, call, round, member->shares[call].output);
}

static void run_call(struct member *member, int number, uint32_t round)
{
    const struct call *call = &member->chain->calls[number];
    struct command command = command_of(member, number, round);
    size_t advance =
        call->width * (size_t)(call->kind == COMMAND_TWO_SHOT ? member->chain->size : 1);
    size_t pieces = divide_up(divide_up(call->words, UNIT_WORDS), advance * call->stripes);
    size_t steps = command_steps(call->kind, max_size(pieces, 1));

    share_write_input(member, number, round, member->shares[number].input);
    for (; trial.launching == IN_PHASES && command.first_step + call->phase_steps < steps;
         command.first_step += call->phase_steps) {
        command.options |= IS_PHASED;
        command.last_step = command.first_step + call->phase_steps - 1;
        run_launch(member, number, round, &command);
    }
    command.last_step = UINT32_MAX;
    run_launch(member, number, round, &command);
}

/* ---- All calls of a GPU in one launch ---- */

/* Each part ends with a copy of its last output, which only `after` orders. */
static void run_parts(int gpu, uint32_t round)
{
    struct command commands[MOST_CHAINS][MOST_CALLS + 1];
    struct launch_part parts[MOST_CHAINS];
    struct member *members[MOST_CHAINS];
    uint32_t count = 0, blocks = 0;
    struct grid grid;

    for (struct chain *chain = trial.chains; chain < trial.chains + trial.chain_count; chain++)
        for (int rank = 0; rank < chain->size; rank++)
            if (chain->members[rank].gpu == gpu)
                members[count++] = &chain->members[rank];
    for (uint32_t i = 0; i < count; i++) {
        parts[i] = (struct launch_part){blocks, members[i]->blocks,
                                        (uint32_t)members[i]->chain->call_count + 1, commands[i]};
        blocks += members[i]->blocks;
        for (int call = 0; call < members[i]->chain->call_count; call++) {
            share_write_input(members[i], call, round, members[i]->shares[call].input);
            commands[i][call] = command_of(members[i], call, round);
            commands[i][call].after = call > 0 ? &commands[i][call - 1].status->finished : NULL;
        }

        const struct share *last = &members[i]->shares[parts[i].count - 2];
        size_t bytes = last->words * sizeof *last->output;

        commands[i][parts[i].count - 1] =
            (struct command){.kind = COMMAND_COPY,
                             .unit_bytes = UNIT_BYTES,
                             .value = value_of(round),
                             .input = {.base = (char *)last->output, .bytes = bytes},
                             .output = {.base = malloc(bytes), .bytes = bytes},
                             .after = &last->status.finished};
    }
    grid_start(&grid, gpu, &(struct launch){.parts = parts, .part_count = count}, blocks);
    for (uint32_t i = 0; i < count; i++)
        for (int call = 0; call < members[i]->chain->call_count; call++) {
            await_value(&commands[i][call].status->finished, value_of(round));
            conclude(members[i], call, round, members[i]->shares[call].output);
        }
    grid_join(&grid);
    for (uint32_t i = 0; i < count; i++) {
        const struct command *copy = &commands[i][parts[i].count - 1];

        EXPECT(memcmp(copy->output.base, copy->input.base, copy->input.bytes) == 0,
               "a command ran before the one that it follows");
        free(copy->output.base);
    }
}

/* ---- The proxy queue ---- */

struct proxy {
    struct proxy_ring ring;
    unsigned blocks;
};

static void await_taken(const struct proxy *proxy, uint32_t most_left)
{
    for (unsigned block = 0; block < proxy->blocks; block++)
        await_value(&proxy->ring.taken[block], PEEK(&proxy->ring.posted) - most_left);
}

static void post(struct proxy *proxy, const struct command *command)
{
    uint32_t posted = PEEK(&proxy->ring.posted);

    await_taken(proxy, PROXY_COMMANDS - 1);
    proxy->ring.commands[posted % PROXY_COMMANDS] = *command;
    atomic_store_explicit(&proxy->ring.posted, posted + 1, memory_order_release);
}

static void post_copies(struct proxy *proxy, uint32_t *to, uint32_t *from, size_t words,
                        size_t copies)
{
    for (size_t i = 0; i < copies; i++) {
        size_t first = words * i / copies, bytes = (words * (i + 1) / copies - first) * sizeof *to;

        post(proxy, &(struct command){.kind = COMMAND_COPY,
                                      .unit_bytes = UNIT_BYTES,
                                      .input = {.base = (char *)(from + first), .bytes = bytes},
                                      .output = {.base = (char *)(to + first), .bytes = bytes}});
    }
}

/* Each input comes from the host through the queue, and each output goes back. A launch that pauses
 * copies the first input, and one that stays does the rest. */
static void run_proxy(struct member *member, uint32_t round)
{
    struct proxy proxy = {.ring.posted = trial.first_value, .blocks = member->blocks};
    struct launch launch = {
        .pauses = true,
        .command = {.kind = COMMAND_SERVE, .options = DELAYS_BLOCKS, .ring = &proxy.ring}};
    struct grid grid;

    for (unsigned block = 0; block < proxy.blocks; block++)
        POKE(&proxy.ring.taken[block], trial.first_value);
    for (int call = 0; call < member->chain->call_count; call++) {
        struct share *share = &member->shares[call];
        struct command command = command_of(member, call, round);
        uint32_t *on_host = malloc(share->words * sizeof *on_host);

        EXPECT(on_host, "no memory");
        share_write_input(member, call, round, on_host);
        post_copies(&proxy, share->input, on_host, share->words,
                    call == 0 ? PROXY_COMMANDS : COPIES_IN_CALL);
        if (call == 0) {
            grid_start(&grid, member->gpu, &launch, proxy.blocks);
            grid_join(&grid);
            EXPECT(!PEEK(&proxy.ring.entered), "a kernel announces itself unasked");
            launch.pauses = false;
            launch.command.options |= ANNOUNCES_ITSELF;
            grid_start(&grid, member->gpu, &launch, proxy.blocks);
            await_value(&proxy.ring.entered, 1);
        }
        await_taken(&proxy, 0);
        post(&proxy, &command);
        await_taken(&proxy, 0);
        post_copies(&proxy, on_host, share->output, share->words, 2);
        await_taken(&proxy, 0);
        conclude(member, call, round, on_host);
        free(on_host);
    }
    post(&proxy, &(struct command){.kind = COMMAND_STOP});
    grid_join(&grid);
}

/* ---- Trials ---- */

/* A trial that aborts has one chain, so this thread is its GPU's only host. */
static void reuse_staging(struct gpu *gpu)
{
    for (int i = 0; i < trial.staging_count; i++) {
        memset(gpu->staging[i].units, 0xee, REUSED_BYTES);
        gpu->staging[i].largest = 0;
    }
}

static void *run_host(void *argument)
{
    struct member *member = argument;

    for (uint32_t round = 0; round < trial.rounds; round++) {
        if (trial.launching == IN_PARTS)
            run_parts(member->gpu, round);
        else if (trial.launching == BY_PROXY)
            run_proxy(member, round);
        else
            for (int call = 0; call < member->chain->call_count; call++)
                run_call(member, call, round);
    }
    if (trial.aborts && member->gpu == trial.victim) {
        reuse_staging(&gpus[member->gpu]);
        atomic_store_explicit(&trial.victim_has_ended, 1, memory_order_relaxed);
    }
    return NULL;
}

static void prepare_member(struct chain *chain, int rank)
{
    struct member *member = &chain->members[rank];
    struct gpu *gpu = &gpus[member->gpu];
    struct window *window = &gpu->windows[chain - trial.chains];
    struct gpu_team team = {.size = (uint16_t)chain->size,
                            .rank = (uint16_t)rank,
                            .most_stripes = MOST_STRIPES,
                            .staging_count = (uint16_t)trial.staging_count,
                            .first_staging = mix(trial.seed, (uint32_t)member->gpu) % MOST_STAGING,
                            .packets_at =
                                offsetof(struct window, packets) - offsetof(struct window, flags),
                            .packet_units = PACKET_UNITS,
                            .state = &window->state,
                            .staging_taken = gpu->staging_taken,
                            .abort = &gpu->abort,
                            .more_peers = rank % 2 ? member->peers : NULL};

    member->chain = chain;
    member->rank = rank;
    memset(window, 0, sizeof *window);
    POKE(&window->state.word, (trial.first_value & 1) << 31);
    POKE(&gpu->abort, 0);
    for (int peer = 0; peer < chain->size; peer++) {
        struct gpu *other = &gpus[chain->members[peer].gpu];

        (team.more_peers ? member->peers : team.peers)[peer] = (struct gpu_peer){
            .flags = other->windows[chain - trial.chains].flags, .data = (char *)other->staging};
    }
    for (int call = 0; call < chain->call_count; call++) {
        struct share *share = &member->shares[call];
        bool is_awaited =
            trial.launching == IN_PARTS || mix(trial.seed, (uint32_t)(rank + call)) % 3;

        share->command.team = team;
        share->command.options = (trial.is_replayed ? IS_REPLAYED : 0) |
                                 (is_awaited ? IS_AWAITED : 0) |
                                 (trial.is_replayed || trial.seed % 4 != 0 ? IS_ON_STREAM : 0);
        POKE(&share->status.started, trial.first_value);
        POKE(&share->status.failed, trial.first_value);
        POKE(&share->status.finished, trial.first_value);
        share_prepare(member, call);
    }
}

void trial_prepare(void)
{
    for (struct chain *chain = trial.chains; chain < trial.chains + trial.chain_count; chain++)
        for (int rank = 0; rank < chain->size; rank++)
            prepare_member(chain, rank);
}

static void check_member(struct member *member)
{
    static const char zeros[sizeof(struct window)];
    const struct window *window = &gpus[member->gpu].windows[member->chain - trial.chains];

    for (int i = 0; i < MOST_STAGING; i++)
        EXPECT(!PEEK(&gpus[member->gpu].staging_taken[i]), "a staging buffer stays taken");
    EXPECT((PEEK(&window->state.word) & ~(uint64_t)(1U << 31 | (member->failed > 0) << 20)) == 0,
           "a chain's state is not reset");
    EXPECT(trial.times_out ||
               (memcmp((const void *)window->flags, zeros, sizeof window->flags) == 0 &&
                memcmp((const void *)window->packets, zeros, sizeof window->packets) == 0),
           "rank %d has not cleared what it received", member->rank);
    for (int call = 0; call < member->chain->call_count; call++)
        share_release(&member->shares[call]);
}

/* The first chain has every GPU. */
void trial_run(void)
{
    pthread_t hosts[MOST_CHAINS * MOST_GPUS];
    size_t count = 0;

    for (int chain = 0; chain < (trial.launching == IN_PARTS ? 1 : trial.chain_count); chain++)
        for (int rank = 0; rank < trial.chains[chain].size; rank++)
            EXPECT(pthread_create(&hosts[count++], NULL, run_host,
                                  &trial.chains[chain].members[rank]) == 0,
                   "no thread");
    while (count > 0)
        pthread_join(hosts[--count], NULL);
    for (int chain = 0; chain < trial.chain_count; chain++)
        for (int rank = 0; rank < trial.chains[chain].size; rank++)
            check_member(&trial.chains[chain].members[rank]);
}
