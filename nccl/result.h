/* NCCL's results, and the process's last error. */
#ifndef TUTTI_NCCL_RESULT_H
#define TUTTI_NCCL_RESULT_H

#include "abi.h"
#include "tutti_private.h"

/* Translates a status. After a failure, this thread's last error becomes the process's. */
nccl_result result_of(tutti_status status);

#define refuse(...) result_of(tutti_private_fail(TUTTI_ERR_INVALID, __VA_ARGS__))
#define refuse_usage(...) result_of(tutti_private_fail(TUTTI_ERR_UNSUPPORTED, __VA_ARGS__))
#define fail_for_memory(caller)                                                                    \
    result_of(tutti_private_fail(TUTTI_ERR_NO_MEMORY, "%s: no memory", caller))

/* Prints this thread's last error, unless result_of() has done so for NCCL_DEBUG. */
void print_last_error(void);

/* The text is valid until this thread asks again. */
const char *last_error_of_process(void);

#endif
