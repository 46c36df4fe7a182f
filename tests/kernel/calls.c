/* The command of each call, its inputs, and the results that it must give. */
#include "trial.h"

#include <stdlib.h>

enum { UNTOUCHED = 0x5a5a5a5a };

static bool reduces(const struct call *call)
{
    return call->pattern == ALLREDUCE || call->pattern == REDUCE || call->pattern == SCAN ||
           call->pattern == REDUCE_SCATTER || call->pattern == UNEVEN_REDUCE_SCATTER;
}

static bool splits_input(const struct call *call)
{
    return call->pattern >= ALLTOALL && call->pattern <= UNEVEN_ALLTOALL;
}

static bool splits_output(const struct call *call)
{
    return call->pattern == ALLGATHER || call->pattern == ALLTOALL ||
           call->pattern == UNEVEN_ALLTOALL;
}

static bool contributes(const struct call *call, int from, int to)
{
    return call->pattern == REDUCE      ? to == call->root
           : call->pattern == BROADCAST ? from == call->root
           : call->pattern == SCAN      ? from <= to
           : call->pattern == MESSAGE   ? from < to
                                        : true;
}

static size_t words_between(const struct call *call, int from, int to)
{
    uint32_t bits =
        mix(call->seed, (uint32_t)(call->pattern == UNEVEN_ALLTOALL ? from * MOST_GPUS + to : to));

    if (call->pattern != UNEVEN_ALLTOALL && call->pattern != UNEVEN_REDUCE_SCATTER)
        return contributes(call, from, to) ? call->words : 0;
    return bits % 4 == 0 ? 0 : bits / 4 % (call->words + 1);
}

static uint32_t input_word(const struct call *call, uint32_t round, int rank, size_t index)
{
    return mix(call->seed + round * MOST_GPUS + (uint32_t)rank, (uint32_t)index);
}

static struct gpu_side side_of(uint32_t *start, size_t words)
{
    return (struct gpu_side){.base = (char *)start, .bytes = words * sizeof *start};
}

/* Blocks lie `call->words` apart, though uneven ones are shorter. */
void share_prepare(struct member *member, int number)
{
    const struct call *call = &member->chain->calls[number];
    struct share *share = &member->shares[number];
    struct command *command = &share->command;
    bool is_private = call->pattern >= UNEVEN_ALLTOALL && call->kind != COMMAND_PACKETS;
    bool is_in_place =
        call->pattern == UNEVEN_REDUCE_SCATTER || (call->pattern == ALLREDUCE && call->seed % 2);
    size_t most_sent = 0, most_received = 0;

    share->words =
        call->words *
            (size_t)(splits_input(call) || splits_output(call) ? member->chain->size : 1) +
        1;
    share->input = malloc(share->words * sizeof(uint32_t));
    share->output = is_in_place ? share->input : malloc(share->words * sizeof(uint32_t));
    EXPECT(share->input && share->output, "no memory");
    for (int peer = 0; peer < member->chain->size; peer++) {
        size_t sent = words_between(call, member->rank, peer),
               received = words_between(call, peer, member->rank);
        bool is_shared = call->kind == COMMAND_TWO_SHOT && call->pattern == REDUCE;

        command->targets |= (uint64_t)contributes(call, member->rank, peer) << peer;
        command->sources |= (uint64_t)(contributes(call, peer, member->rank) || is_shared) << peer;
        if (splits_input(call)) {
            share->input_blocks[peer] = side_of(share->input + (size_t)peer * call->words, sent);
            share->output_blocks[peer] =
                side_of(share->output + (size_t)peer * call->words, received);
        }
        most_sent = max_size(most_sent, sent);
        most_received = max_size(most_received, received);
    }
    command->kind = call->kind;
    command->unit_bytes = UNIT_BYTES;
    command->basic = TYPE_UINT32;
    command->op = reduces(call) ? OP_SUM : OP_USER;
    command->options |= (splits_input(call) ? SPLITS_INPUT : 0) |
                        (splits_output(call) ? SPLITS_OUTPUT : 0) | (is_private ? CHECKS_SIZES : 0);
    command->signature = (uint32_t)call->pattern + 1;
    command->stripes = call->stripes;
    command->width = call->width;
    command->units = divide_up(is_private ? most_sent : call->words, UNIT_WORDS);
    command->input = side_of(share->input, most_sent);
    command->output = side_of(share->output, most_received);
    command->status = &share->status;
    if (call->pattern == UNEVEN_ALLTOALL) {
        command->input_blocks = share->input_blocks;
        command->output_blocks = share->output_blocks;
    } else if (call->pattern == UNEVEN_REDUCE_SCATTER) {
        command->options |= MOVES_OUTPUT;
        command->input_blocks = share->input_blocks;
        command->input = side_of(share->input, most_received);
        command->output = share->input_blocks[member->rank];
    }
}

void share_release(struct share *share)
{
    if (share->output != share->input)
        free(share->output);
    free(share->input);
}

void share_write_input(const struct member *member, int number, uint32_t round, uint32_t *input)
{
    const struct share *share = &member->shares[number];

    for (size_t i = 0; i < share->words; i++) {
        share->output[i] = UNTOUCHED;
        input[i] = input_word(&member->chain->calls[number], round, member->rank, i);
    }
}

void share_check_output(const struct member *member, int number, uint32_t round,
                        const uint32_t *output)
{
    const struct call *call = &member->chain->calls[number];
    const struct share *share = &member->shares[number];
    size_t first = splits_input(call) ? (size_t)member->rank * call->words : 0;

    for (size_t i = 0; i < share->words; i++) {
        uint32_t expected = 0;
        bool is_written = false;

        for (int from = 0; from < member->chain->size; from++) {
            size_t index = i - (splits_output(call) ? (size_t)from * call->words : 0);

            if (index < words_between(call, from, member->rank)) {
                expected += input_word(call, round, from, first + index);
                is_written = true;
            }
        }
        if (is_written || share->output != share->input)
            EXPECT(output[i] == (is_written ? expected : UNTOUCHED),
                   "rank %d reports success in round %u of call %d (pattern %d, kind %d), but word "
                   "%zu is wrong",
                   member->rank, round, number, call->pattern, call->kind, i);
    }
}
