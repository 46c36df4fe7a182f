#include "result.h"

#include "base/basics.h"
#include "base/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { TEXT_BYTES = sizeof "tutti: " + ERROR_BYTES };

/* NCCL has one last error for all threads. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char last_error[TEXT_BYTES];

static bool prints_all_errors(void)
{
    const char *level = getenv("NCCL_DEBUG");

    return level && *level && strcasecmp(level, "NONE") != 0 && strcasecmp(level, "VERSION") != 0;
}

static void print(void)
{
    tutti_private_warn("%s", tutti_private_error_text());
}

void print_last_error(void)
{
    if (!prints_all_errors())
        print();
}

nccl_result result_of(tutti_status status)
{
    static const nccl_result results[] = {
        [TUTTI_ERR_INVALID] = NCCL_INVALID_ARGUMENT, [TUTTI_ERR_UNSUPPORTED] = NCCL_INVALID_USAGE,
        [TUTTI_ERR_NO_MEMORY] = NCCL_SYSTEM_ERROR,   [TUTTI_ERR_MISMATCH] = NCCL_INVALID_USAGE,
        [TUTTI_ERR_TIMEOUT] = NCCL_REMOTE_ERROR,     [TUTTI_ERR_ABORTED] = NCCL_REMOTE_ERROR,
        [TUTTI_ERR_PEER_LOST] = NCCL_REMOTE_ERROR,   [TUTTI_ERR_SYSTEM] = NCCL_SYSTEM_ERROR};

    if (likely(status == TUTTI_OK))
        return NCCL_OK;
    pthread_mutex_lock(&lock);
    bool is_new = strcmp(last_error, tutti_last_error()) != 0;
    snprintf(last_error, sizeof last_error, "%s", tutti_last_error());
    pthread_mutex_unlock(&lock);
    if (is_new && prints_all_errors())
        print();
    return results[status];
}

const char *last_error_of_process(void)
{
    static _Thread_local char copy[TEXT_BYTES];

    pthread_mutex_lock(&lock);
    memcpy(copy, last_error, sizeof copy);
    pthread_mutex_unlock(&lock);
    return copy;
}

const char *ncclGetErrorString(nccl_result result)
{
#define MORE " (Tutti has the cause in ncclGetLastError, and prints it with NCCL_DEBUG=WARN)"
    static const char *const texts[] = {[NCCL_OK] = "no error",
                                        [NCCL_CUDA_ERROR] = "CUDA error" MORE,
                                        [NCCL_SYSTEM_ERROR] = "system error" MORE,
                                        [NCCL_INTERNAL_ERROR] = "internal error" MORE,
                                        [NCCL_INVALID_ARGUMENT] = "invalid argument" MORE,
                                        [NCCL_INVALID_USAGE] = "invalid usage" MORE,
                                        [NCCL_REMOTE_ERROR] =
                                            "a rank is late, has aborted or has exited" MORE,
                                        [NCCL_IN_PROGRESS] = "still in progress"};
#undef MORE

    return (size_t)result < LENGTH_OF(texts) ? texts[result] : "unknown result";
}

nccl_result ncclGetVersion(int *version)
{
    if (!version)
        return refuse("ncclGetVersion: the result is NULL");
    *version = NCCL_ABI_VERSION;
    return NCCL_OK;
}
