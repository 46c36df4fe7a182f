/* The figures of the report that TUTTI_REPORT asks for, and the functions that write it. */
#ifndef TUTTI_PMPI_SUMMARY_H
#define TUTTI_PMPI_SUMMARY_H

#include "watch/calls.h"
#include "watch/site.h"

#include <stdint.h>
#include <stdio.h>

/* Why a call went to MPI: X(ID, key in the JSON, text in the table). */
#define REASONS(X)                                                                                 \
    X(DISABLED, "disabled", "TUTTI_DISABLE names it")                                              \
    X(INTERCOMMUNICATOR, "intercommunicator", "on an intercommunicator")                           \
    X(UNSEEN_COMMUNICATOR, "unseen_communicator",                                                  \
      "on a communicator from another tool, or with spawned ranks")                                \
    X(SETUP_FAILED, "setup_failed", "Tutti could not set the communicator up")                     \
    X(USER_OP, "user_op", "not blocking, and with a user's op")                                    \
    X(MPI_ARITHMETIC, "mpi_arithmetic", "not blocking, and on a type that only MPI can reduce")    \
    X(OTHER_TOOL, "other_tool", "not blocking, and another tool takes MPI's wait calls first")

#define AS_REASON(id, key, text) id,
enum reason { REASONS(AS_REASON) REASON_COUNT, HANDLED = REASON_COUNT };
#undef AS_REASON

static inline const char *reason_text(enum reason reason)
{
#define AS_TEXT(id, key, text) text,
    static const char *const texts[] = {REASONS(AS_TEXT)};
#undef AS_TEXT

    return texts[reason];
}

/* The calls on one communicator, or on all that had one name. */
struct usage {
    char name[MPI_MAX_OBJECT_NAME];
    uint64_t handled, passed, bytes;
    double seconds, late_seconds;
};

enum {
    SIZE_CLASSES = 64, /* class 0 is for empty calls, and class c for those up to 2^(c-1) bytes */
    MOST_NAMES = 256,  /* communicators with further names count as having none */
    MOST_SITES = 32,
};

/* Each of these two holds one type only, so that MPI can sum it as an array. */
struct counts {
    struct row_counts {
        uint64_t handled, passed, bytes, reasons[REASON_COUNT], sizes[SIZE_CLASSES];
    } rows[ROW_COUNT][FORM_COUNT];
    uint64_t calls[CALL_COUNT]; /* of those that are no collective */
    uint64_t shm, ucx, cuda;
};

struct times {
    struct row_times {
        double handled, late, passed, passed_late;
    } rows[ROW_COUNT][FORM_COUNT];
    double calls[CALL_COUNT];
    double run; /* from MPI_Init to MPI_Finalize */
};

struct call_site {
    const char *function; /* MPI's */
    struct source_line source;
    char comm[384]; /* its communicator, file or window, as plain text; or "" */
    uint64_t calls;
    double seconds;
};

/* One rank's figures, and at the end, on world rank 0, the sums over all ranks. */
struct summary {
    struct counts counts;
    struct times times;
    int ranks;
    double *waited_for; /* the seconds spent waiting for each world rank */
    int name_count;
    struct usage names[MOST_NAMES + 1];
    int site_count;
    struct call_site sites[MOST_SITES]; /* the costliest first */
    char setup_failure[1024];           /* the first, or "" */
};

static inline uint64_t size_class_limit(int size_class)
{
    return size_class ? (uint64_t)1 << (size_class - 1) : 0;
}

/* The seconds of all ranks: in collectives that Tutti and MPI ran, the part of both that was spent
 * waiting for late ranks, and in other calls. */
struct totals {
    double handled, passed, late, other;
};

static inline struct totals summary_totals(const struct summary *summary)
{
    struct totals totals = {0};

    for (enum table_row row = 0; row < ROW_COUNT; row++)
        for (enum form form = 0; form < FORM_COUNT; form++) {
            const struct row_times *times = &summary->times.rows[row][form];

            totals.handled += times->handled;
            totals.passed += times->passed;
            totals.late += times->late + times->passed_late;
        }
    for (int call = 0; call < CALL_COUNT; call++)
        totals.other += summary->times.calls[call];
    return totals;
}

void summary_write_json(const struct summary *summary, FILE *out);
void summary_write_table(const struct summary *summary, FILE *out);

#endif
