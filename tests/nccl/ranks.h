/* A program that forks its ranks, and runs scenarios on libnccl.so.2 and the C API with no MPI. */
#ifndef TUTTI_TESTS_NCCL_RANKS_H
#define TUTTI_TESTS_NCCL_RANKS_H

#include "../../nccl/abi.h"
#include "../device/test_memory.h"

#include <stdio.h>
#include <string.h>

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Each ends with a null name. */
extern const struct scenario call_scenarios[], creation_scenarios[], failure_scenarios[];

extern int process, processes;
extern void *stream;

__attribute__((noreturn)) void give_up(const char *file, int line, const char *claim);

#define CHECK(claim) ((claim) ? (void)0 : give_up(__FILE__, __LINE__, #claim))
#define OK(call) CHECK((call) == 0)
#define NCCL_FAILS(call, result, text)                                                             \
    CHECK((call) == (result) && strstr(ncclGetLastError(NULL), text))
#define TUTTI_FAILS(call, status, text)                                                            \
    CHECK((call) == (status) && strstr(tutti_last_error(), text))

#define CONFIG(is_blocking, title)                                                                 \
    (&(struct nccl_config){.size = sizeof(struct nccl_config),                                     \
                           .magic = NCCL_CONFIG_MAGIC,                                             \
                           .version = NCCL_ABI_VERSION,                                            \
                           .blocking = (is_blocking),                                              \
                           .name = (title)})

/* These three are collective over the processes, and the first does not involve Tutti. */
void meet(void);
tutti_unique_id share_id(int maker);
nccl_comm *make_comm(void);

/* Polls until the state is another, and returns that. */
nccl_result state_after(nccl_comm *comm, nccl_result state);

/* Floats on the GPU, of which the one at `index` is `first + step * index`. */
float *floats(size_t count, float first, float step);

/* It waits for the stream first. */
bool floats_are(const float *data, size_t count, float first, float step);

/* Checks an allreduce on the stream. */
void check_sum(nccl_comm *comm, int rank, int size);

#endif
