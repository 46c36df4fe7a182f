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

struct crew {
    struct unpack_board *board;
    struct device_unpacking job;
    uint32_t posted, ordered, taken; /* pieces: on the board, made known, and done by all blocks */
    enum unpack_command command;
    bool running; /* some block has not signed off */
};

/* A crew for about `bytes`, which has no board yet. */
struct crew crew_muster(const struct unpack_tuning *tuning, const struct device_queue *queue,
                        size_t bytes);
size_t crew_board_bytes(const struct crew *crew);
void crew_set_board(struct crew *crew, void *pinned, void *for_kernels);

static inline struct unpack_piece *crew_piece(const struct crew *crew, uint32_t number)
{
    return &crew->board->pieces[number % UNPACK_PIECES];
}

/* The blocks hear of the piece with their next order. */
static inline void crew_post(struct crew *crew, struct unpack_piece piece)
{
    *crew_piece(crew, crew->posted++) = piece;
}

void crew_order(struct crew *crew, enum unpack_command command);

/* Before a launch, while the crew is not running. Each block goes on where it signed off. */
void crew_recall(struct crew *crew, enum unpack_command command);

/* Updates `taken` and `running`, and returns how many blocks have signed off. */
unsigned crew_read_reports(struct crew *crew);

/* What this process's crews have unpacked. */
uint64_t crew_unpacked_bytes(void);

#endif
