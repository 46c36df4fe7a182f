/* Copies lists of runs. */
#include "kernel.cuh"

/* How a run of bytes splits around its aligned words. */
template <class Size> struct split {
    Size head, words, singles; /* the singles are the bytes in no word, the head included */

    INLINE split(uintptr_t start, Size bytes, Size word)
    {
        head = min(bytes, (Size)(-start & (word - 1)));
        words = (bytes - head) / word;
        singles = bytes - words * word;
    }

    INLINE Size single_offset(Size index, Size word) const
    {
        return index < head ? index : index + words * word;
    }
};

template <class Word> INLINE void store(Word *to, Word word, bool streaming)
{
    if (sizeof(Word) == VECTOR_BYTES && streaming)
        __stcs(to, word);
    else
        *to = word;
}

template <class Word, int UNROLL>
INLINE void move_words(const copy_entry *entry, size_t offset, unsigned count, bool streaming)
{
    const Word *from = (const Word *)(entry->from + offset);

#pragma unroll 1
    for (unsigned first = threadIdx.x; first < count; first += UNROLL * BLOCK_THREADS) {
        Word words[UNROLL] = {};

#pragma unroll
        for (int i = 0; i < UNROLL; i++)
            if (first + i * BLOCK_THREADS < count)
                words[i] = from[first + i * BLOCK_THREADS];
#pragma unroll 1
        for (int destination = 0; destination < entry->destinations; destination++) {
            Word *to = (Word *)(entry[destination].to + offset) + first;

#pragma unroll
            for (int i = 0; i < UNROLL; i++)
                if (first + i * BLOCK_THREADS < count)
                    store(&to[i * BLOCK_THREADS], words[i], streaming);
        }
    }
}

template <class Word>
INLINE void move_tile(const copy_entry *entry, size_t start, size_t end, bool streaming)
{
    /* Narrow words need more loads in flight. */
    constexpr int UNROLL = sizeof(Word) == VECTOR_BYTES ? MOVE_UNROLL : 2 * MOVE_UNROLL;
    split<unsigned> parts((uintptr_t)entry->from + start, end - start, sizeof(Word));

    move_words<Word, UNROLL>(entry, start + parts.head, parts.words, streaming);
    if (threadIdx.x < parts.singles) {
        size_t offset = start + parts.single_offset(threadIdx.x, sizeof(Word));
        char byte = entry->from[offset];

#pragma unroll 1
        for (int destination = 0; destination < entry->destinations; destination++)
            entry[destination].to[offset] = byte;
    }
}

INLINE void move_all(const move_parameters &job, const copy_entry *entries)
{
    for (unsigned tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
        unsigned index = find_entry(entries, job.entries, tile);
        const copy_entry *entry = &entries[index];
        size_t number = tile - (index > 0 ? entry[-1].tiles_end : 0);
        size_t skew = (uintptr_t)entry->from % MOVE_TILE_ALIGNMENT;
        size_t start = number > 0 ? number * job.tile_bytes - skew : 0;
        size_t end = min((number + 1) * job.tile_bytes - skew, entry->bytes);

#define AS_MOVE(bytes, type)                                                                       \
    if (entry->word == bytes)                                                                      \
        move_tile<type>(entry, start, end, job.overflows_cache);
        WORDS(AS_MOVE)
    }
}

#define DEFINE_MOVE(capacity)                                                                      \
    KERNEL(4)                                                                                      \
    move_##capacity(PARAMETER move_parameters job, PARAMETER list<copy_entry, capacity> entries)   \
    {                                                                                              \
        if (!is_vetoed(job.completion))                                                            \
            move_all(job, entries.items);                                                          \
        signal_completion(job.completion);                                                         \
    }
MOVE_CAPACITIES(DEFINE_MOVE)
