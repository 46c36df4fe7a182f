/* Device functions that all kernels share. */
#ifndef TUTTI_CUDA_KERNEL_CUH
#define TUTTI_CUDA_KERNEL_CUH

#include "parameters.h"

#define INLINE __device__ __forceinline__

/* The host finds a kernel by its plain name. `blocks` of it fit on a multiprocessor. */
#define KERNEL(blocks) extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, blocks)

/* Lets a kernel point into its parameters, with no copy in local memory. */
#define PARAMETER const __grid_constant__

template <class Item, int LENGTH> struct list {
    Item items[LENGTH];
};

/* The type that moves BYTES in one access. */
template <int BYTES> struct word_of;
#define DEFINE_WORD(bytes, name)                                                                   \
    template <> struct word_of<bytes> {                                                            \
        using type = name;                                                                         \
    };
#define WORDS(X) X(1, uint8_t) X(2, uint16_t) X(4, uint32_t) X(8, uint64_t) X(16, uint4)
WORDS(DEFINE_WORD)

/* The first entry whose tiles end after `tile`. */
template <class Entry>
INLINE unsigned find_entry(const Entry *entries, unsigned count, unsigned tile)
{
    unsigned low = 0, high = count - 1;

    while (low < high) {
        unsigned middle = (low + high) / 2;

        if (entries[middle].tiles_end > tile)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

INLINE void fence_gpu()
{
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

INLINE void fence_system()
{
    asm volatile("fence.acq_rel.sys;" ::: "memory");
}

enum verdict { VERDICT_OPEN, VERDICT_PENDING, VERDICT_RUN, VERDICT_VETOED };

/* Only the first block to arrive reads host memory, so all blocks decide alike. */
INLINE bool find_verdict(const completion &completion)
{
    unsigned *shared = &completion.grid->verdict;
    unsigned verdict = atomicCAS(shared, VERDICT_OPEN, VERDICT_PENDING);

    if (verdict == VERDICT_OPEN) {
        verdict = *(const volatile unsigned *)completion.veto ? VERDICT_VETOED : VERDICT_RUN;
        *(volatile unsigned *)shared = verdict;
    }
    while (verdict == VERDICT_PENDING)
        verdict = *(volatile unsigned *)shared;
    return verdict == VERDICT_VETOED;
}

/* Every thread calls it first. */
INLINE bool is_vetoed(const completion &completion)
{
    return completion.veto && __syncthreads_or(threadIdx.x == 0 && find_verdict(completion));
}

/* Every thread calls it last. The barrier, the fences and the counter chain each thread's writes
 * to the store of the flag, so only one block pays for a fence that reaches the whole system.
 * Local writes need only each block's first fence, which sees them into the GPU's L2 cache: whoever
 * reads that GPU's memory does so through it. */
INLINE void signal_completion(const completion &completion)
{
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    if (gridDim.x > 1) {
        fence_gpu();
        if (atomicInc(&completion.grid->blocks_done, gridDim.x - 1) != gridDim.x - 1)
            return;
    }
    if (completion.veto)
        completion.grid->verdict = VERDICT_OPEN;
    if (!completion.local)
        fence_system();
    else if (gridDim.x == 1 || completion.veto)
        fence_gpu();
#pragma unroll 1
    for (unsigned flag = 0; flag <= completion.more_flags; flag++)
        ((volatile unsigned *)completion.done)[flag] = completion.sequence;
}

#endif
