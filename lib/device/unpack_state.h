/* The host's state of the unpack kernel, over any number of launches. It is the host's side of the
 * protocol in device_unpack.h. */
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

/* Returns the state for a message of about `bytes`. It has no board yet. */
struct unpack_state unpack_state_for(const struct unpack_tuning *tuning,
                                     const struct device_queue *queue, size_t bytes);
size_t unpack_state_board_bytes(const struct unpack_state *state);
void unpack_state_set_board(struct unpack_state *state, void *pinned, void *for_kernels);

static inline struct unpack_piece *unpack_state_piece(const struct unpack_state *state,
                                                      uint32_t number)
{
    return &state->board->pieces[number % UNPACK_PIECES];
}

/* The blocks hear of the piece with their next order. */
static inline void unpack_state_post(struct unpack_state *state, struct unpack_piece piece)
{
    *unpack_state_piece(state, state->posted++) = piece;
}

void unpack_state_command(struct unpack_state *state, enum unpack_command command);

/* Call it before a launch, while the kernel is not running. Each block resumes where it stopped. */
void unpack_state_restart(struct unpack_state *state, enum unpack_command command);

/* Updates `taken` and `running`, and returns how many blocks have signed off. */
unsigned unpack_state_read_reports(struct unpack_state *state);

/* Returns the bytes that this process's unpack kernels have unpacked. */
uint64_t unpack_state_unpacked_bytes(void);

#endif
