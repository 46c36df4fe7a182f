/* What the host passes to kernels. It compiles as C11 and as CUDA C++.
 *
 * A launch costs more the larger its parameters are. So a kernel that takes a list comes in several
 * capacities, and the driver copies only as much of the host's list as the kernel declares.
 */
#ifndef TUTTI_CUDA_PARAMETERS_H
#define TUTTI_CUDA_PARAMETERS_H

#include "data/layout.h"
#include "device/device_unpack.h"

enum { BLOCK_THREADS = 256, VECTOR_BYTES = 16 };

/* What the blocks of a kernel share, in device memory. It is all zeros between kernels. */
struct grid_state {
    unsigned blocks_done;
    unsigned verdict; /* on the veto */
};

/* The last block to finish stores `sequence` in `done`, which publishes all blocks' writes. */
struct completion {
    struct grid_state *grid;
    unsigned *done;       /* in pinned host memory */
    const unsigned *veto; /* the same, or NULL */
    unsigned sequence;
    uint8_t more_flags; /* after `done`, which get the same */
    bool local;         /* the kernel writes only to its own GPU's memory */
};

/* reduce_narrow_<type> and reduce_wide_<type> take reduce_parameters, and a list of each part's
 * inputs followed by its outputs. The narrow ones take one part with one group of operands. In the
 * wide ones, the blocks take the parts in turn. */
enum { GROUP_OPERANDS = 8, NARROW_POINTERS = 16, WIDE_POINTERS = 128, WIDE_PARTS = 8 };
struct reduce_part {
    int op, divisor, operands, results;
    size_t head;    /* elements before the first vector */
    size_t vectors; /* which are aligned in every buffer */
    size_t singles; /* elements in no vector, the head included */
    uint8_t first_pointer;
    bool misaligned; /* some buffer does not start at a multiple of ELEMENT_ALIGNMENT() */
};

#define REDUCE_PARAMETERS(capacity)                                                                \
    {                                                                                              \
        struct completion completion;                                                              \
        unsigned count;                                                                            \
        struct reduce_part parts[capacity];                                                        \
    }
struct reduce_parameters REDUCE_PARAMETERS(WIDE_PARTS);
struct narrow_parameters REDUCE_PARAMETERS(1);

SHARED_INLINE size_t lowest_bit(size_t value)
{
    return value & -value;
}

#define ELEMENT_ALIGNMENT(bytes) ((bytes) % 8 == 0 ? 8 : (bytes) % 4 == 0 ? 4 : 2 - (bytes) % 2)

/* move_<capacity> takes this, and a list of entries. Parameters may take 4 KiB in all. */
#define MOVE_CAPACITIES(X) X(4) X(16) X(64) X(124)
enum { MOVE_MOST_ENTRIES = 124, MOVE_UNROLL = 4, MOVE_TILE_ALIGNMENT = 128 };
struct move_parameters {
    struct completion completion;
    unsigned entries, tiles;
    unsigned tile_bytes;  /* what a block copies at a time */
    bool overflows_cache; /* what it writes had better not push out what it reads */
};

/* An entry's tiles count from `from`, rounded down to MOVE_TILE_ALIGNMENT. */
struct copy_entry {
    char *to;
    const char *from;
    size_t bytes;
    unsigned tiles_end;    /* the tiles of all entries up to this one */
    uint16_t destinations; /* this and the next entries, which have no tiles of their own */
    uint16_t word;         /* the widest access that suits the source and all destinations */
};

/* copy_layouts_<capacity> takes move_parameters, and a list of these entries. */
#define LAYOUT_CAPACITIES(X) X(4) X(16) X(60)
enum { LAYOUT_MOST_ENTRIES = 60 };

struct layout_side {
    char *base;
    const struct layout *layout; /* NULL for one run */
    size_t offset;
};

/* A tile has a word for each thread of a block. */
struct layout_entry {
    struct layout_side to, from;
    size_t bytes;
    unsigned tiles_end;
    unsigned word;
};

/* A side's words start where this, plus the bytes so far, is a multiple of their size. */
SHARED_INLINE size_t side_phase(const struct layout_side *side)
{
    return side->offset + (side->layout ? 0 : (uintptr_t)side->base);
}

SHARED_INLINE size_t side_alignment(const struct layout_side *side)
{
    return side->layout ? side->layout->granule | (uintptr_t)side->base : 0;
}

SHARED_INLINE unsigned widest_word(const struct layout_side *to, const struct layout_side *from)
{
    return (unsigned)lowest_bit(VECTOR_BYTES | side_alignment(to) | side_alignment(from) |
                                (side_phase(to) - side_phase(from)));
}

SHARED_INLINE size_t count_layout_tiles(const struct layout_entry *entry)
{
    size_t tile_bytes = (size_t)entry->word * BLOCK_THREADS;

    return (entry->bytes + tile_bytes - 1) / tile_bytes;
}

/* unpack_arrivals takes this. */
struct unpack_parameters {
    struct completion completion;
    struct unpack_board *board;
    bool delays_blocks, shares_flag;
};

#endif
