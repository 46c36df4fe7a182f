/* Copies from layout to layout, and the kernel that unpacks pieces as they arrive. */
#include "base/planted.h"
#include "kernel.cuh"

/* ---- Tiles: a word for each thread ---- */

INLINE char *locate(const layout_side &side, size_t offset)
{
    return side.base + (side.layout ? layout_locate(side.layout, side.offset + offset).offset
                                    : (ptrdiff_t)(side.offset + offset));
}

/* No word straddles two runs, since its size divides both granules. */
INLINE void copy_word(const layout_entry &entry, size_t offset, unsigned word)
{
    char *to = locate(entry.to, offset);
    const char *from = locate(entry.from, offset);

#define AS_COPY(bytes, type)                                                                       \
    if (word == bytes)                                                                             \
        *(type *)to = *(const type *)from;
    WORDS(AS_COPY)
}

/* The first tile also takes the bytes that are in no word. */
INLINE void copy_tile(const layout_entry &entry, size_t tile)
{
    size_t word = entry.word, index = tile * BLOCK_THREADS + threadIdx.x;
    size_t head = min(entry.bytes, -side_phase(&entry.to) & (word - 1));
    size_t body = (entry.bytes - head) & -word;

    if (index * word < body)
        copy_word(entry, head + index * word, word);
    if (index < entry.bytes - body)
        copy_word(entry, index < head ? index : index + body, 1);
}

/* ---- Lists of entries ---- */

INLINE void copy_all(const move_parameters &job, const layout_entry *entries)
{
#pragma unroll 1
    for (unsigned tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
        unsigned index = find_entry(entries, job.entries, tile);

        copy_tile(entries[index], tile - (index > 0 ? entries[index - 1].tiles_end : 0));
    }
}

#define DEFINE_COPY(capacity)                                                                      \
    KERNEL(6)                                                                                      \
    copy_layouts_##capacity(PARAMETER move_parameters job,                                         \
                            PARAMETER list<layout_entry, capacity> entries)                        \
    {                                                                                              \
        if (!is_vetoed(job.completion))                                                            \
            copy_all(job, entries.items);                                                          \
        signal_completion(job.completion);                                                         \
    }
LAYOUT_CAPACITIES(DEFINE_COPY)

/* ---- Unpacking as pieces arrive; see device_unpack.h ---- */

/* Waiting for longer than a few launches take would save next to nothing. */
enum { IDLE_NANOSECONDS = 20000, MOST_DELAY_NANOSECONDS = 16384 };

INLINE uint64_t nanoseconds()
{
    uint64_t time;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

INLINE void delay_at_random()
{
    uint64_t start = nanoseconds();
    uint32_t chance = ((uint32_t)clock() + blockIdx.x) * 0x9e3779b1U >> 16;

    while (nanoseconds() - start < chance % MOST_DELAY_NANOSECONDS)
        __nanosleep(100);
}

/* One thread waits for the block's next piece. False if the block is to sign off. */
INLINE bool await_piece(const unpack_parameters &job, const volatile unpack_flag *flag,
                        uint32_t taken, layout_entry &entry)
{
    uint64_t start = nanoseconds();
    unpack_step step;

    do {
        bool idle_for_long = nanoseconds() - start > IDLE_NANOSECONDS;

        step = unpack_next_step(flag->order, taken, idle_for_long);
    } while (step == UNPACK_WAIT);
    if (step == UNPACK_SIGN_OFF)
        return false;
    fence_system();

    unpack_piece piece = job.board->pieces[taken % UNPACK_PIECES];
    layout_side items = {piece.items, piece.layout, piece.offset}, packed = {piece.packed};

    entry = {piece.packs ? packed : items, piece.packs ? items : packed, piece.bytes};
    entry.word = widest_word(&entry.to, &entry.from);
    return true;
}

KERNEL(6) unpack_arrivals(PARAMETER unpack_parameters job)
{
    __shared__ layout_entry entry;
    volatile unpack_flag *flag = &job.board->flags[PLANTED(job.shares_flag) ? 0 : blockIdx.x];
    bool speaks = threadIdx.x == 0;

    if (speaks && PLANTED(job.delays_blocks))
        delay_at_random();

    uint32_t taken = speaks ? unpack_taken(flag->report) : 0;

    while (__syncthreads_or(speaks && await_piece(job, flag, taken, entry))) {
        size_t tiles = count_layout_tiles(&entry);

#pragma unroll 1
        for (size_t tile = blockIdx.x; tile < tiles; tile += gridDim.x)
            copy_tile(entry, tile);
        __syncthreads();
        if (!speaks)
            continue;
        if (PLANTED(job.delays_blocks))
            delay_at_random();
        fence_system();
        flag->report = unpack_report(++taken, false);
    }
    if (speaks)
        flag->report = unpack_report(taken, true);
    signal_completion(job.completion);
}
