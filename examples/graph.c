/* A step of data-parallel training, captured once in a CUDA graph with its allreduces, and then
 * replayed. Each layer's gradient is averaged over the ranks while the next one is computed.
 *
 *     mpirun -n 4 ./graph
 */
#include "gpu_setup.h"
#include "training_model.h"

#include <math.h>

enum { LAYERS = 2, WARM_UP_STEPS = 3, REPLAYS = 50 };

#define LAYER_BYTES (LAYER_WEIGHTS * sizeof(float))

/* It is so small that the weights still show how many steps have run. */
#define RATE 0.01F

/* The same code queues a step on the stream, or adds it to the graph that the stream captures. */
static void queue_step(float *const *weights, tutti_comm *comm, cudaStream_t stream)
{
    void *gradients[LAYERS];
    tutti_work *averaging[LAYERS];

    for (int layer = LAYERS - 1; layer >= 0; layer--) {
        check_tutti(tutti_malloc(&gradients[layer], LAYER_BYTES, stream));
        check_cuda(queue_backward(weights[layer], gradients[layer], tutti_comm_rank(comm) * BATCH,
                                  stream));
        check_tutti(tutti_allreduce(TUTTI_IN_PLACE, gradients[layer], LAYER_WEIGHTS, TUTTI_FLOAT32,
                                    TUTTI_AVG, comm, stream, &averaging[layer]));
    }
    for (int layer = LAYERS - 1; layer >= 0; layer--) {
        check_tutti(tutti_work_join(averaging[layer], stream));
        check_tutti(tutti_work_free(averaging[layer]));
        check_cuda(queue_update(weights[layer], gradients[layer], RATE, stream));

        /* A graph keeps the block until it is destroyed. */
        check_tutti(tutti_free(gradients[layer]));
    }
}

static cudaGraphExec_t capture_step(float *const *weights, tutti_comm *comm, cudaStream_t stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t step;

    check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    queue_step(weights, comm, stream);
    check_cuda(cudaStreamEndCapture(stream, &graph));
    check_cuda(cudaGraphInstantiate(&step, graph, 0));
    check_cuda(cudaGraphDestroy(graph));
    return step;
}

/* Each step covers a share RATE of the way that is left, from 0 to the best fit of all batches. */
static void check_weights(const float *on_gpu, int ranks)
{
    static float weights[LAYER_WEIGHTS];
    double share = 1 - pow(1 - RATE, WARM_UP_STEPS + REPLAYS);

    check_cuda(cudaMemcpy(weights, on_gpu, LAYER_BYTES, cudaMemcpyDeviceToHost));
    for (int index = 0; index < LAYER_WEIGHTS; index++) {
        double wanted = share * best_weight(index, ranks * BATCH);

        if (!(fabs(weights[index] - wanted) < 1e-3 * wanted))
            stop("a weight is WRONG");
    }
}

static void train(tutti_comm *comm, cudaStream_t stream)
{
    float *weights[LAYERS];

    for (int layer = 0; layer < LAYERS; layer++) {
        void *memory;

        check_cuda(cudaMalloc(&memory, LAYER_BYTES));
        check_cuda(cudaMemsetAsync(memory, 0, LAYER_BYTES, stream));
        weights[layer] = memory;
    }

    /* The first calls connect the ranks, so that the graph gets the fastest path. */
    for (int count = 0; count < WARM_UP_STEPS; count++) {
        queue_step(weights, comm, stream);
        check_cuda(cudaStreamSynchronize(stream));
    }
    cudaGraphExec_t step = capture_step(weights, comm, stream);
    for (int count = 0; count < REPLAYS; count++)
        check_cuda(cudaGraphLaunch(step, stream));

    /* A failure lets the stream run on, so the communicator is asked before results are trusted. */
    check_cuda(cudaStreamSynchronize(stream));
    check_tutti(tutti_comm_status(comm));
    check_cuda(cudaGraphExecDestroy(step));
    for (int layer = 0; layer < LAYERS; layer++) {
        check_weights(weights[layer], tutti_comm_size(comm));
        check_cuda(cudaFree(weights[layer]));
    }
}

int main(int argc, char **argv)
{
    tutti_comm *comm;
    cudaStream_t stream;

    MPI_Init(&argc, &argv);
    choose_gpu();
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check_tutti(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm));
    train(comm, stream);
    MPI_Barrier(MPI_COMM_WORLD);
    if (tutti_comm_rank(comm) == 0)
        printf("replayed a step %d times on %d ranks (%s): correct\n", REPLAYS,
               tutti_comm_size(comm), tutti_comm_last_path(comm));
    check_tutti(tutti_comm_destroy(comm));
    check_cuda(cudaStreamDestroy(stream));
    MPI_Finalize();
    return 0;
}
