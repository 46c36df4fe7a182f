#include "device/unpack_state.h"

#include "base/basics.h"
#include "base/planted.h"

#include <stdatomic.h>
#include <string.h>

/* This many blocks keep a PCIe link full. A short message gets fewer. */
enum { USUAL_BLOCKS = 32, BYTES_PER_BLOCK = 4096 };

static _Atomic uint64_t unpacked_bytes;

uint64_t unpack_state_unpacked_bytes(void)
{
    return atomic_load(&unpacked_bytes);
}

struct unpack_tuning unpack_tuning_of(const struct settings *settings, int world_rank)
{
    const struct setting_numbers *blocks = &settings->unpack_blocks;
    bool shares_flag = FAULT_AT("unpack_flag", world_rank);

    return (struct unpack_tuning){
        .blocks = blocks->count > 0 ? blocks->values[world_rank % blocks->count] : 0,
        .delays_blocks = shares_flag || FAULT_AT("unpack_delay", world_rank),
        .shares_flag = shares_flag,
    };
}

struct unpack_state unpack_state_for(const struct unpack_tuning *tuning,
                                     const struct device_queue *queue, size_t bytes)
{
    size_t blocks = tuning->blocks > 0 ? (size_t)tuning->blocks
                                       : min_size(divide_up(bytes, BYTES_PER_BLOCK), USUAL_BLOCKS);

    return (struct unpack_state){
        .job = {.blocks = (unsigned)min_size(blocks, device_unpack_blocks(queue)),
                .delays_blocks = tuning->delays_blocks,
                .shares_flag = tuning->shares_flag}};
}

size_t unpack_state_board_bytes(const struct unpack_state *state)
{
    return sizeof *state->board + state->job.blocks * sizeof *state->board->flags;
}

void unpack_state_set_board(struct unpack_state *state, void *pinned, void *for_kernels)
{
    state->board = memset(pinned, 0, unpack_state_board_bytes(state));
    state->job.board = for_kernels;
}

static struct unpack_flag *flag_of(const struct unpack_state *state, unsigned block)
{
    return &state->board->flags[PLANTED(state->job.shares_flag) ? 0 : block];
}

void unpack_state_command(struct unpack_state *state, enum unpack_command command)
{
    state->command = command;
    state->ordered = state->posted;
    for (unsigned block = 0; block < state->job.blocks; block++)
        __atomic_store_n(&flag_of(state, block)->order, unpack_order(state->posted, command),
                         __ATOMIC_RELEASE);
}

void unpack_state_restart(struct unpack_state *state, enum unpack_command command)
{
    for (unsigned block = 0; block < state->job.blocks; block++) {
        struct unpack_flag *flag = flag_of(state, block);

        flag->report = unpack_report(unpack_taken(flag->report), false);
    }
    unpack_state_command(state, command);
    state->running = true;
}

unsigned unpack_state_read_reports(struct unpack_state *state)
{
    uint32_t taken_by_all = state->posted;
    unsigned signed_off = 0;

    for (unsigned block = 0; block < state->job.blocks; block++) {
        uint32_t report = __atomic_load_n(&flag_of(state, block)->report, __ATOMIC_ACQUIRE);

        taken_by_all = (uint32_t)min_size(taken_by_all, unpack_taken(report));
        signed_off += unpack_signed_off(report);
    }
    for (; state->taken < taken_by_all; state->taken++)
        if (!unpack_state_piece(state, state->taken)->packs)
            atomic_fetch_add(&unpacked_bytes, unpack_state_piece(state, state->taken)->bytes);
    state->running = signed_off < state->job.blocks;
    return signed_off;
}
