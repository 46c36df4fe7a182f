/* Reads a tuning file on rank 0, decodes it, and broadcasts it to all ranks. */
#ifndef TUTTI_COMM_TUNING_FILE_H
#define TUTTI_COMM_TUNING_FILE_H

#include "comm/bootstrap.h"
#include "plan/tuning.h"

/* This is collective unless `bootstrap` is NULL. Rank 0 reads the file, and all ranks parse its
 * text. */
tutti_status tuning_load(const char *path, const struct bootstrap *bootstrap,
                         struct tuning **tuning);

#endif
