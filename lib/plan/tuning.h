/* The parsed contents of a tuning file. docs/tuning.md gives its format. */
#ifndef TUTTI_PLAN_TUNING_H
#define TUTTI_PLAN_TUNING_H

#include "base/basics.h"
#include "plan/plan.h"

#include <stdio.h>

enum { TUNING_VERSION = 1, TUNING_ROW_LIMIT = 1000 };

/* X(field, least, most): the fields of struct node_tuning that a file may set, by their names. */
#define NODE_KNOBS(X)                                                                              \
    X(fan_in, 2, KIB)                                                                              \
    X(whole_allreduce_bytes, 1, SIZE_MAX)                                                          \
    X(whole_reduce_bytes, 1, SIZE_MAX)                                                             \
    X(pull_move_bytes, 1, SIZE_MAX)                                                                \
    X(pull_reduction_bytes, 1, SIZE_MAX)                                                           \
    X(bypass_bytes, 1, SIZE_MAX)

/* The keys that override struct scale. `bundle_bytes` is the file's name for `aggregate_bytes`. */
#define SCALE_KNOBS(X) X(message_bytes, KIB, MIB) X(bundle_bytes, 16, 256 * KIB)

#define KNOBS(X) X(eager_bytes, 1, 2 * MIB) SCALE_KNOBS(X) NODE_KNOBS(X)

struct tuning {
#define AS_FIELD(field, least, most) size_t field; /* 0 if the file does not set it */
    KNOBS(AS_FIELD)
#undef AS_FIELD
    struct algorithm *rows; /* they come before the built-in ones */
    int row_count;
    struct tuning *earlier; /* one that this has replaced, whose rows may still be pointed to */
};

/* `text` need not end in a zero. A failure names `origin` and the line. */
tutti_status tuning_parse(const char *text, size_t bytes, const char *origin,
                          struct tuning **tuning);

/* Frees the earlier ones too. */
void tuning_free(struct tuning *tuning);

/* Prints the tuning in the format of the file. */
void tuning_print(const struct tuning *tuning, FILE *out);

#endif
