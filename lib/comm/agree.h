/* Collective steps of set-up that succeed on all ranks or fail on all ranks. Each takes this rank's
 * status so far and returns the status of the lowest rank that has failed. The last error is then
 * that rank's, with its number unless all ranks have failed. */
#ifndef TUTTI_COMM_AGREE_H
#define TUTTI_COMM_AGREE_H

#include "comm/bootstrap.h"

tutti_status agree(const struct bootstrap *bootstrap, tutti_status own);

/* On success, `all` is a new array of every rank's `bytes`. */
tutti_status agree_and_gather(const struct bootstrap *bootstrap, tutti_status status,
                              const void *mine, size_t bytes, void **all);

/* Like agree_and_gather(), but `bytes` may differ between ranks. Each rank's part is padded with
 * zeros to `stride`. */
tutti_status agree_and_gather_uneven(const struct bootstrap *bootstrap, tutti_status status,
                                     const void *mine, size_t bytes, void **all, size_t *stride);

#endif
