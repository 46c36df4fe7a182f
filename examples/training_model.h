/* The model of training_step.c and graph.c. Each weight is fitted, by least squares, to samples of
 * its own. */
#ifndef TUTTI_EXAMPLES_TRAINING_MODEL_H
#define TUTTI_EXAMPLES_TRAINING_MODEL_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { LAYER_WEIGHTS = 1 << 20, BATCH = 256 };

/* Queues one layer's gradient on the batch that starts at sample `first`. */
cudaError_t queue_backward(const float *weights, float *gradient, int first, cudaStream_t stream);

/* Queues a step of gradient descent on one layer. */
cudaError_t queue_update(float *weights, const float *gradient, float rate, cudaStream_t stream);

/* The value that fits a weight best to samples 0 up to `samples`. */
double best_weight(int index, int samples);

#ifdef __cplusplus
}
#endif

#endif
