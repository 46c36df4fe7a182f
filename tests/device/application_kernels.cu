/* The kernels behind test_memory.h. */
#include "test_memory.h"

#define FOR_EACH_WORD(i, words)                                                                    \
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < (words).count;                      \
         i += gridDim.x * blockDim.x)

static __device__ uint64_t nanoseconds()
{
    uint64_t time;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

static __device__ void spin(uint64_t delay)
{
    for (uint64_t start = nanoseconds(); nanoseconds() - start < delay;)
        __nanosleep(1000);
}

extern "C" __global__ void fault(uint64_t delay)
{
    spin(delay);
    __trap();
}

extern "C" __global__ void fill(test_words words, uint64_t delay)
{
    spin(delay);
    FOR_EACH_WORD(i, words)
    ((uint32_t *)words.data)[i] = words.first + (uint32_t)i * words.step;
}

extern "C" __global__ void add(test_words words)
{
    FOR_EACH_WORD(i, words)
    ((uint32_t *)words.data)[i] += words.first;
}

extern "C" __global__ void check(test_words words, volatile unsigned *mismatches)
{
    unsigned wrong = 0;

    FOR_EACH_WORD(i, words)
    wrong += ((const uint32_t *)words.data)[i] != words.first + (uint32_t)i * words.step;
    if (wrong > 0)
        mismatches[blockIdx.x * blockDim.x + threadIdx.x] += wrong;
}

extern "C" __global__ void unused()
{
}
