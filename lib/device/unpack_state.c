#include "device/unpack_state.h"

#include "base/basics.h"
#include "base/planted.h"

#include <stdatomic.h>
#include <string.h>

/* This many blocks keep a PCIe link full. A short message gets fewer. */
enum { USUAL_BLOCKS = 32, BYTES_PER_BLOCK = 4096 };

static _Atomic uint64_t unpacked_bytes;

uint64_t crew_unpacked_bytes(void)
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

struct crew crew_muster(const struct unpack_tuning *tuning, const struct device_queue *queue,
                        size_t bytes)
{
    size_t blocks = tuning->blocks > 0 ? (size_t)tuning->blocks
                                       : min_size(divide_up(bytes, BYTES_PER_BLOCK), USUAL_BLOCKS);

    return (struct crew){.job = {.blocks = (unsigned)min_size(blocks, device_unpack_blocks(queue)),
                                 .delays_blocks = tuning->delays_blocks,
                                 .shares_flag = tuning->shares_flag}};
}

size_t crew_board_bytes(const struct crew *crew)
{
    return sizeof *crew->board + crew->job.blocks * sizeof *crew->board->flags;
}

void crew_set_board(struct crew *crew, void *pinned, void *for_kernels)
{
    crew->board = memset(pinned, 0, crew_board_bytes(crew));
    crew->job.board = for_kernels;
}

static struct unpack_flag *flag_of(const struct crew *crew, unsigned block)
{
    return &crew->board->flags[PLANTED(crew->job.shares_flag) ? 0 : block];
}

void crew_order(struct crew *crew, enum unpack_command command)
{
    crew->command = command;
    crew->ordered = crew->posted;
    for (unsigned block = 0; block < crew->job.blocks; block++)
        __atomic_store_n(&flag_of(crew, block)->order, unpack_order(crew->posted, command),
                         __ATOMIC_RELEASE);
}

void crew_recall(struct crew *crew, enum unpack_command command)
{
    for (unsigned block = 0; block < crew->job.blocks; block++) {
        struct unpack_flag *flag = flag_of(crew, block);

        flag->report = unpack_report(unpack_taken(flag->report), false);
    }
    crew_order(crew, command);
    crew->running = true;
}

unsigned crew_read_reports(struct crew *crew)
{
    uint32_t taken_by_all = crew->posted;
    unsigned signed_off = 0;

    for (unsigned block = 0; block < crew->job.blocks; block++) {
        uint32_t report = __atomic_load_n(&flag_of(crew, block)->report, __ATOMIC_ACQUIRE);

        taken_by_all = (uint32_t)min_size(taken_by_all, unpack_taken(report));
        signed_off += unpack_signed_off(report);
    }
    for (; crew->taken < taken_by_all; crew->taken++)
        if (!crew_piece(crew, crew->taken)->packs)
            atomic_fetch_add(&unpacked_bytes, crew_piece(crew, crew->taken)->bytes);
    crew->running = signed_off < crew->job.blocks;
    return signed_off;
}
