#include "comm/agree.h"

#include "base/basics.h"
#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Agreement must work on a rank that is out of memory, so it uses the stack while it can. */
enum { STACK_BYTES = 1024, TEXT_BYTES = 448 };

/* Gives every rank the error text of `failed_rank`, in as many allgathers as the size of `buffer`
 * requires. */
static tutti_status share_text(const struct bootstrap *bootstrap, int failed_rank, char *buffer,
                               size_t buffer_bytes, char text[TEXT_BYTES])
{
    size_t piece = min_size(buffer_bytes / (size_t)bootstrap->size, TEXT_BYTES);
    tutti_status status = TUTTI_OK;

    for (size_t done = 0; done < TEXT_BYTES && status == TUTTI_OK; done += piece) {
        size_t bytes = piece_length(TEXT_BYTES, done, piece);

        status = bootstrap->allgather(bootstrap->context, text + done, buffer, bytes);
        memcpy(text + done, buffer + failed_rank * bytes, bytes);
    }
    return status;
}

static tutti_status agree_with_buffer(const struct bootstrap *bootstrap, tutti_status own,
                                      char *buffer, size_t buffer_bytes)
{
    char text[TEXT_BYTES] = {0}, mine = (char)own;
    int failed_rank = 0, failures = 0;

    if (own != TUTTI_OK)
        snprintf(text, sizeof text, "%s", error_text());
    tutti_status status = bootstrap->allgather(bootstrap->context, &mine, buffer, 1);
    for (int rank = bootstrap->size - 1; rank >= 0 && status == TUTTI_OK; rank--) {
        if (buffer[rank] != TUTTI_OK) {
            failed_rank = rank;
            failures++;
        }
    }
    if (failures == 0)
        return status;
    tutti_status agreed = (tutti_status)buffer[failed_rank];
    status = share_text(bootstrap, failed_rank, buffer, buffer_bytes, text);
    if (status != TUTTI_OK)
        return status;
    if (failures == bootstrap->size)
        return fail(agreed, "%s", text);
    return fail(agreed, "set-up failed on rank %d: %s",
                bootstrap->job_ranks ? bootstrap->job_ranks[failed_rank] : failed_rank, text);
}

tutti_status agree(const struct bootstrap *bootstrap, tutti_status own)
{
    char stack[STACK_BYTES];
    size_t bytes = max_size(sizeof stack, (size_t)bootstrap->size);
    char *buffer = bytes > sizeof stack ? malloc(bytes) : stack;

    if (!buffer)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory to hear from %d ranks", bootstrap->size);
    tutti_status status = agree_with_buffer(bootstrap, own, buffer, bytes);
    if (buffer != stack)
        free(buffer);
    return status == TUTTI_OK ? own : status;
}

static tutti_status allocate(tutti_status status, size_t count, size_t bytes, void **memory)
{
    *memory = status == TUTTI_OK ? calloc(count, max_size(bytes, 1)) : NULL;
    if (status == TUTTI_OK && !*memory)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for %zu bytes of set-up data", count * bytes);
    return status;
}

tutti_status agree_and_gather(const struct bootstrap *bootstrap, tutti_status status,
                              const void *mine, size_t bytes, void **all)
{
    status = agree(bootstrap, allocate(status, (size_t)bootstrap->size, bytes, all));
    if (status == TUTTI_OK && bytes > 0)
        status = bootstrap->allgather(bootstrap->context, mine, *all, bytes);
    if (status != TUTTI_OK) {
        free(*all);
        *all = NULL;
    }
    return status;
}

tutti_status agree_and_gather_uneven(const struct bootstrap *bootstrap, tutti_status status,
                                     const void *mine, size_t bytes, void **all, size_t *stride)
{
    void *sizes = NULL, *padded = NULL;

    *all = NULL;
    *stride = 0;
    status = agree_and_gather(bootstrap, status, &bytes, sizeof bytes, &sizes);
    if (status != TUTTI_OK)
        return status;
    for (int rank = 0; rank < bootstrap->size; rank++)
        *stride = max_size(*stride, ((const size_t *)sizes)[rank]);
    free(sizes);

    status = allocate(TUTTI_OK, 1, *stride, &padded);
    if (padded && bytes > 0)
        memcpy(padded, mine, bytes);
    status = agree_and_gather(bootstrap, status, padded, *stride, all);
    free(padded);
    return status;
}
