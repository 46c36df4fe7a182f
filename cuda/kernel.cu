/* The entry of Tutti's one kernel. Its body is in lib/device/kernel. */
#include "device/kernel/kernel.h"

/* One block fills a multiprocessor's registers, so a launch takes as many as it has blocks. */
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1)
    tutti_kernel(const __grid_constant__ launch launch)
{
    __shared__ thread_block block;

    run_block(&block, &launch, blockIdx.x, gridDim.x);
}
