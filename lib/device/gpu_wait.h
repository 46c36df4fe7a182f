/* Waits for the GPU in the middle of an operation. That usually takes microseconds, but CUDA may
 * queue the work behind a blocked stream that only this thread can release. */
#ifndef TUTTI_DEVICE_GPU_WAIT_H
#define TUTTI_DEVICE_GPU_WAIT_H

/* The caller zeroes it before the first pause. */
struct gpu_wait {
    unsigned polls;
    double start;
};

/* Call it between two polls of the GPU, with no lock held. Returns the seconds waited so far. */
double gpu_wait_pause(struct gpu_wait *wait);

/* Replaces sched_yield() on a thread that streams may be waiting for. */
void gpu_wait_yield(void);

#endif
