/* A crew is the blocks of the unpack kernel as the host sees them, over any number of launches: the
 * host's side of device_unpack.h. */
#ifndef TUTTI_DEVICE_UNPACK_STATE_H
#define TUTTI_DEVICE_UNPACK_STATE_H

#include "base/settings.h"
#include "device/device.h"

/* For tests; all zeros otherwise. */
struct unpack_tuning {
    int blocks;
    bool delays_blocks, shares_flag;
};

struct unpack_tuning unpack_tuning_of(const struct settings *settings, int world_rank);

struct unpack_state {
    struct unpack_board *board;
    struct device_unpacking job;
    uint32_t posted, ordered, taken; /* pieces: on the board, made known, and done by all blocks */
    enum unpack_command command;
    bool running; /* some block has not signed off */
};

/* A crew for about `bytes`, which has no board yet. */
struct unpack_state unpack_state_for(const struct unpack_tuning *tuning,
                                     const struct device_queue *queue, size_t bytes);
size_t unpack_state_board_bytes(const struct unpack_state *unpack_state);
void unpack_state_set_board(struct unpack_state *unpack_state, void *pinned, void *for_kernels);

static inline struct unpack_piece *unpack_state_piece(const struct unpack_state *unpack_state,
                                                      uint32_t number)
{
    return &unpack_state->board->pieces[number % UNPACK_PIECES];
}

/* The blocks hear of the piece with their next order. */
static inline void unpack_state_post(struct unpack_state *unpack_state, struct unpack_piece piece)
{
    *unpack_state_piece(unpack_state, unpack_state->posted++) = piece;
}

void unpack_state_command(struct unpack_state *unpack_state, enum unpack_command command);

/* Before a launch, while the crew is not running. Each block goes on where it signed off. */
void unpack_state_restart(struct unpack_state *unpack_state, enum unpack_command command);

/* Updates `taken` and `running`, and returns how many blocks have signed off. */
unsigned unpack_state_read_reports(struct unpack_state *unpack_state);

/* What this process's crews have unpacked. */
uint64_t unpack_state_unpacked_bytes(void);

#endif
