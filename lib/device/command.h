/* What the host asks of Tutti's one kernel, and what the kernel answers. This header compiles as
 * C11 and as CUDA C++. Every pointer is to device memory or to pinned host memory. */
#ifndef TUTTI_DEVICE_COMMAND_H
#define TUTTI_DEVICE_COMMAND_H

#include "data/layout.h"

#include <stdalign.h>

enum {
    DEVICE_MAX_RANKS = 64, /* in one command */
    INLINE_PEERS = 8,
    KERNEL_THREADS = 512, /* in a block */
    /* A thread moves one unit at a time: 16 packed bytes, or 12 for elements of 6 or 12 bytes. In a
     * window every unit takes 16. */
    UNIT_BYTES = 16,
    PACKET_BYTES = 32,                 /* a unit with its flags */
    PACKETS_IN_BLOCK = KERNEL_THREADS, /* that one block receives, from all peers together */
    STAGING_UNITS = 16384,
    PROXY_COMMANDS = 8,
    PROXY_MAX_BLOCKS = 32
};

/* A word that the host and a kernel, or two kernels, use at once. */
#ifdef __CUDACC__
typedef uint32_t device_flag;
typedef uint64_t device_wide_flag;
#else
typedef _Atomic uint32_t device_flag;
typedef _Atomic uint64_t device_wide_flag;
#endif

/* A block copies its rank's input here, and peers read it. Only its own rank ever writes to it, so
 * it can be reused at once after an abort. */
struct gpu_staging {
    alignas(1024) char units[STAGING_UNITS * UNIT_BYTES];
    /* Where sizes are private: the bytes for each peer, and the units of the largest block of this
     * rank and of all ranks. */
    uint64_t sizes[DEVICE_MAX_RANKS], largest, largest_of_all;
};

/* A chain is a list of calls that use the same flags, and so run one after another: the collectives
 * of a communicator, or the messages from one rank to another. This lies in the rank's window. */
struct chain_state {
    alignas(32) device_wide_flag word; /* see kernel/protocol.h; 0 at first */
};

struct gpu_peer {
    device_wide_flag *flags; /* the chain's, in that rank's window */
    char *data;              /* its staging buffers, or in COMMAND_MAPPED its input */
    char *output;            /* in COMMAND_MAPPED */
};

/* The ranks of a chain, as this rank addresses them. */
struct gpu_team {
    uint16_t size, rank;
    uint16_t most_stripes;
    uint16_t staging_count;
    uint32_t first_staging;            /* this rank's blocks try the buffers from here on */
    uint32_t packets_at, packet_units; /* bytes from `flags`, and the room for each sender */
    struct chain_state *state;
    device_flag *staging_taken;
    const device_flag *abort;
    const struct gpu_peer *more_peers; /* all of them, if `peers` is too short */
    struct gpu_peer peers[INLINE_PEERS];
};

/* Packed bytes in any layout. */
struct gpu_side {
    char *base;                  /* the first byte, or with a layout, the address of the items */
    const struct layout *layout; /* NULL if the bytes are one run */
    size_t offset, bytes;        /* with a layout, `offset` packed bytes come first */
    size_t vectors;              /* the kernel's: whole units that one aligned access can move */
};

/* The progress of a command, in pinned memory. `started`, `failed` and `finished` get the command's
 * value, and only rise, modulo 2^32. The release store of `finished` publishes the output. */
struct command_status {
    alignas(64) device_flag finished;
    device_flag started, failed;
    device_flag mismatched; /* 0, or one more than a sender whose size is not the expected one */
    device_wide_flag sent, expected;
    struct command_status *next; /* the host's */
};

enum command_kind {
    COMMAND_COPY,
    COMMAND_PACKETS,  /* each unit is stored in its receiver's window, together with its flag */
    COMMAND_ONE_SHOT, /* each rank reads all that it needs from its peers' staging buffers */
    COMMAND_TWO_SHOT, /* each rank reduces or copies one slice, and then reads the others */
    COMMAND_MAPPED, /* on the peers' own buffers, with no flags: the hosts meet before and after */
    COMMAND_SERVE,  /* runs the commands of a proxy queue, up to COMMAND_STOP */
    COMMAND_STOP
};

enum command_option {
    SPLITS_INPUT = 1 << 0,
    SPLITS_OUTPUT = 1 << 1,
    CHECKS_SIZES = 1 << 2,   /* sizes are private, so the ranks exchange them first */
    GIVES_PARTIALS = 1 << 3, /* the output is aligned, padded to a unit, and in partial form */
    SCALES_INPUT = 1 << 4,
    MOVES_OUTPUT = 1 << 5,      /* the output is finally moved down to the start of the input */
    WRITES_TO_PEERS = 1 << 6,   /* in COMMAND_MAPPED: a slice's result goes to every output */
    IS_ON_STREAM = 1 << 7,      /* the host may have aborted it before it starts */
    IS_REPLAYED = 1 << 8,       /* its value is one more than the last that finished */
    IS_AWAITED = 1 << 9,        /* something other than its stream's later work waits for it */
    IS_PHASED = 1 << 10,        /* it runs as several launches, each with some of its steps */
    ANNOUNCES_ITSELF = 1 << 11, /* in COMMAND_SERVE: the kernel sets `entered` */
    DELAYS_BLOCKS = 1 << 12,    /* likewise, for tests: each block waits a random time */
    HAS_HANDLE = 1 << 13,       /* its error may be reported before its stream has reached it */
    PLAIN_OPTIONS = SPLITS_INPUT | SPLITS_OUTPUT | WRITES_TO_PEERS | IS_ON_STREAM | IS_REPLAYED |
                    IS_AWAITED | HAS_HANDLE
};

struct proxy_ring;

/* The data is cut into pieces of `width` units for each peer. Piece n belongs to stripe n modulo
 * `stripes`. Each stripe has its own flags, and one block runs it from start to end. */
struct command {
    uint8_t kind, unit_bytes;
    uint8_t basic, op; /* OP_USER unless it reduces or scales */
    uint32_t options;
    uint32_t signature; /* travels in every flag, so different calls never meet; it is not 0 */
    uint32_t stripes, width;
    uint32_t first_step, last_step; /* with IS_PHASED */
    uint32_t value;
    uint64_t targets, sources; /* a bit for each rank that needs this input, or gives an operand */
    size_t first_unit, units;  /* of the largest block; only COMMAND_MAPPED may start later */
    struct gpu_side input, output;       /* of an even split: the first block */
    const struct gpu_side *input_blocks; /* of an uneven one: all of them; or NULL */
    const struct gpu_side *output_blocks;
    const char *scalar; /* NULL to use `scalar_bits` */
    uint64_t scalar_bits;
    struct command_status *status; /* or NULL */
    const device_flag *after;      /* or NULL; it waits until this is at `value + after_distance` */
    uint32_t after_distance;
    struct proxy_ring *ring;
    struct gpu_team team;
};

/* The bounded queue from the thread that runs an operation to that operation's kernel. Every block
 * runs its share of every command, and has a flag of its own: with one flag for all, the first
 * block to finish would speak for the rest. */
struct proxy_ring {
    alignas(128) device_flag posted;  /* by the host; its release store publishes the command */
    alignas(128) device_flag entered; /* set once the stream has reached the operation */
    alignas(128) device_flag taken[PROXY_MAX_BLOCKS]; /* by the blocks; each publishes its writes */
    alignas(128) struct command commands[PROXY_COMMANDS];
};

/* Some blocks of a launch, and the commands that they run in order. */
struct launch_part {
    uint32_t first_block, blocks, count;
    const struct command *commands;
};

/* The kernel's argument. Without `parts`, all blocks run `command`. */
struct launch {
    const struct launch_part *parts;
    uint32_t part_count;
    bool pauses; /* a block that serves leaves as soon as it has nothing to copy */
    struct command command;
};

SHARED_INLINE bool side_is_plain(const struct gpu_side *side, bool may_end_anywhere)
{
    return side->bytes == 0 || (!side->layout && (uintptr_t)side->base % UNIT_BYTES == 0 &&
                                (may_end_anywhere || side->bytes % UNIT_BYTES == 0));
}

/* A plain launch is one command among ranks, on aligned runs of whole units, with no rare option.
 * Packets may end within a unit. */
SHARED_INLINE bool launch_is_plain(const struct launch *launch)
{
    const struct command *command = &launch->command;
    bool is_small = command->kind == COMMAND_PACKETS;

    return !launch->parts && command->kind >= COMMAND_PACKETS && command->kind <= COMMAND_MAPPED &&
           (command->options & ~(uint32_t)PLAIN_OPTIONS) == 0 && !command->after &&
           command->unit_bytes == UNIT_BYTES && !command->input_blocks && !command->output_blocks &&
           side_is_plain(&command->input, is_small && !(command->options & SPLITS_INPUT)) &&
           side_is_plain(&command->output, is_small && !(command->options & SPLITS_OUTPUT));
}

/* How many steps a stripe of so many pieces has. The last only waits and clears its flags. */
SHARED_INLINE size_t command_steps(int kind, size_t pieces)
{
    return kind == COMMAND_PACKETS ? 2 : pieces + (kind == COMMAND_TWO_SHOT ? 3 : 2);
}

#endif
