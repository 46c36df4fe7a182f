/* The binary interface of NCCL 2.28, as far as libnccl.so.2 has it. Programs are built with NCCL's
 * own header, so this one is not installed. Every enum of NCCL's is an int here. */
#ifndef TUTTI_NCCL_ABI_H
#define TUTTI_NCCL_ABI_H

#include "tutti.h"

#include <limits.h>

enum { NCCL_ABI_VERSION = 22809 };

typedef int nccl_result;
enum {
    NCCL_OK,
    NCCL_CUDA_ERROR,
    NCCL_SYSTEM_ERROR,
    NCCL_INTERNAL_ERROR,
    NCCL_INVALID_ARGUMENT,
    NCCL_INVALID_USAGE,
    NCCL_REMOTE_ERROR,
    NCCL_IN_PROGRESS
};

/* X(NAME, bytes), in the order of their numbers. Tutti's type is TUTTI_NAME. */
/* clang-format off */
#define NCCL_TYPES(X) \
    X(INT8, 1) X(UINT8, 1) X(INT32, 4) X(UINT32, 4) X(INT64, 8) X(UINT64, 8) X(FLOAT16, 2) \
    X(FLOAT32, 4) X(FLOAT64, 8) X(BFLOAT16, 2) X(FLOAT8_E4M3, 1) X(FLOAT8_E5M2, 1)
#define AS_NUMBER(name, bytes) NCCL_##name,
enum { NCCL_TYPES(AS_NUMBER) NCCL_TYPE_COUNT };
#undef AS_NUMBER
/* clang-format on */

/* The ops that a program makes have the numbers from NCCL_OP_COUNT up. */
enum { NCCL_SUM, NCCL_PROD, NCCL_MAX, NCCL_MIN, NCCL_AVG, NCCL_OP_COUNT };

enum { NCCL_SCALAR_ON_GPU, NCCL_SCALAR_ON_HOST };
enum { NCCL_SHRINK_ABORTS = 1 };

/* The start of a configuration, which later releases extend. An earlier one may end before `name`.
 */
struct nccl_config {
    size_t size;
    unsigned magic, version;
    int blocking;
    int launch_limits[3];
    const char *network;
    int resource_hints[2];
    const char *name;
};
#define NCCL_CONFIG_MAGIC 0xcafebeefU
#define NCCL_UNSET INT_MIN

typedef struct nccl_comm nccl_comm;
typedef struct nccl_registration nccl_registration;

nccl_result ncclGetVersion(int *version);
const char *ncclGetErrorString(nccl_result result);
const char *ncclGetLastError(nccl_comm *comm);

nccl_result ncclGetUniqueId(tutti_unique_id *id);
nccl_result ncclCommInitRank(nccl_comm **comm, int size, tutti_unique_id id, int rank);
nccl_result ncclCommInitRankConfig(nccl_comm **comm, int size, tutti_unique_id id, int rank,
                                   const struct nccl_config *config);
nccl_result ncclCommInitRankScalable(nccl_comm **comm, int size, int rank, int id_count,
                                     const tutti_unique_id *ids, const struct nccl_config *config);
nccl_result ncclCommInitAll(nccl_comm **comms, int size, const int *gpus);
nccl_result ncclCommSplit(nccl_comm *parent, int color, int key, nccl_comm **comm,
                          const struct nccl_config *config);
nccl_result ncclCommShrink(nccl_comm *parent, const int *excluded, int count, nccl_comm **comm,
                           const struct nccl_config *config, int flags);

nccl_result ncclCommCount(nccl_comm *comm, int *size);
nccl_result ncclCommUserRank(nccl_comm *comm, int *rank);
nccl_result ncclCommCuDevice(nccl_comm *comm, int *gpu);
nccl_result ncclCommGetAsyncError(nccl_comm *comm, nccl_result *state);
nccl_result ncclCommFinalize(nccl_comm *comm);
nccl_result ncclCommDestroy(nccl_comm *comm);
nccl_result ncclCommAbort(nccl_comm *comm);

nccl_result ncclGroupStart(void);
nccl_result ncclGroupEnd(void);

nccl_result ncclAllReduce(const void *send, void *recv, size_t count, int type, int op,
                          nccl_comm *comm, tutti_stream stream);
nccl_result ncclReduce(const void *send, void *recv, size_t count, int type, int op, int root,
                       nccl_comm *comm, tutti_stream stream);
nccl_result ncclReduceScatter(const void *send, void *recv, size_t count, int type, int op,
                              nccl_comm *comm, tutti_stream stream);
nccl_result ncclBroadcast(const void *send, void *recv, size_t count, int type, int root,
                          nccl_comm *comm, tutti_stream stream);
nccl_result ncclBcast(void *buffer, size_t count, int type, int root, nccl_comm *comm,
                      tutti_stream stream);
nccl_result ncclAllGather(const void *send, void *recv, size_t count, int type, nccl_comm *comm,
                          tutti_stream stream);
nccl_result ncclAlltoAll(const void *send, void *recv, size_t count, int type, nccl_comm *comm,
                         tutti_stream stream);
nccl_result ncclGather(const void *send, void *recv, size_t count, int type, int root,
                       nccl_comm *comm, tutti_stream stream);
nccl_result ncclScatter(const void *send, void *recv, size_t count, int type, int root,
                        nccl_comm *comm, tutti_stream stream);
nccl_result ncclSend(const void *send, size_t count, int type, int peer, nccl_comm *comm,
                     tutti_stream stream);
nccl_result ncclRecv(void *recv, size_t count, int type, int peer, nccl_comm *comm,
                     tutti_stream stream);

nccl_result ncclRedOpCreatePreMulSum(int *op, const void *scalar, int type, int residence,
                                     nccl_comm *comm);
nccl_result ncclRedOpDestroy(int op, nccl_comm *comm);

nccl_result ncclMemAlloc(void **pointer, size_t bytes);
nccl_result ncclMemFree(void *pointer);
nccl_result ncclCommRegister(nccl_comm *comm, void *buffer, size_t bytes,
                             nccl_registration **handle);
nccl_result ncclCommDeregister(nccl_comm *comm, nccl_registration *handle);
nccl_result ncclCommWindowRegister(nccl_comm *comm, void *buffer, size_t bytes,
                                   nccl_registration **window, int flags);
nccl_result ncclCommWindowDeregister(nccl_comm *comm, nccl_registration *window);

/* Programs import these three, and Tutti refuses them. */
nccl_result ncclGroupSimulateEnd(void *estimate);
nccl_result ncclDevCommCreate(nccl_comm *comm, const void *requirements, void *device_comm);
nccl_result ncclDevCommDestroy(nccl_comm *comm, const void *device_comm);

#endif
