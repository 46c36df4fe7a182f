/* A wait for the GPU in the middle of an operation. It is usually over in microseconds. But CUDA
 * may hold the work back behind a stream that only this thread can release. */
#ifndef TUTTI_DEVICE_GPU_WAIT_H
#define TUTTI_DEVICE_GPU_WAIT_H

/* Zeroed at first. */
struct gpu_wait {
    unsigned polls;
    double start;
};

/* Between two looks at the GPU; the caller holds no lock. Returns the seconds waited so far. */
double gpu_wait_pause(struct gpu_wait *wait);

/* As sched_yield(), for a thread that streams may be waiting for. */
void gpu_wait_yield(void);

#endif
