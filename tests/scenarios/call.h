/* One call of any operation: its buffers, its arguments, and the check of its result. */
#ifndef TUTTI_TESTS_SCENARIOS_CALL_H
#define TUTTI_TESTS_SCENARIOS_CALL_H

#include "base/collective.h"
#include "harness.h"
#include "oracle.h"
#include "shape.h"

enum shaping {
    ALL_PLAIN,
    SHAPED_BY_RANK,  /* plain, contiguous, strided, and round again */
    SHAPED_AT_RANDOM /* each buffer, and each block of an alltoallw, has its own shape */
};

/* What all ranks agree to do. Zero is a good value for every field. The data and the alignments
 * follow from these fields and --seed, so a failure repeats. */
struct trial {
    enum collective collective;
    size_t count;          /* of grains in a block; where blocks vary, they vary around it */
    size_t grain;          /* elements; 0 means 1 */
    int root;              /* or the peer */
    const char *type, *op; /* by name; "float32" and "sum" if NULL */
    bool in_place;         /* where the collective allows it */
    bool aligned, nonblocking;
    enum shaping shaping;
    enum memory_kind memory;
    enum streaming streams;
    uint64_t salt;                      /* gives other data */
    size_t (*counts)(int from, int to); /* if set, the counts of blocks that vary */
};

/* For `counts`. */
size_t four_each(int from, int to);

/* One buffer's arguments. */
struct side {
    void *pointer;
    size_t count, counts[MAX_RANKS];
    ptrdiff_t displacements[MAX_RANKS];
    tutti_type type, types[MAX_RANKS];
    bool no_arrays; /* pass NULL for the three arrays */

    struct buffer buffer;
    int blocks;
    size_t offsets[MAX_RANKS]; /* in the buffer */
    struct shape shapes[MAX_RANKS];
};

/* A scenario may change the arguments between call_prepare() and call_start(). */
struct call {
    struct side send, recv; /* a broadcast has `recv` alone */
    tutti_op op;
    int root;
    tutti_comm *comm;
    tutti_stream stream;

    struct trial trial;
    const struct element *element;
    const struct operation *operation;
    int rank, size, nodes[MAX_RANKS];
    uint64_t seed, renewals;
    char description[200];
};

struct call *call_prepare(struct trial trial, tutti_comm *comm);
tutti_status call_start(const struct call *call, tutti_work **work);

/* Frees the call's derived types, as a program may once the call has started. */
void call_free_types(struct call *call);

/* Expects both buffers, with their gaps and guards, to be as call_prepare() left them. */
void call_expect_untouched(const struct call *call);

/* Waits for the call's stream, if it has one, and notes what that finds in the buffers. */
void call_await_stream(const struct call *call);

/* Does that, and expects the oracle's result, bit for bit, and nothing else changed. */
void call_check(struct call *call);

/* Gives a call on a stream other data in the same buffers, for the next replay of its graph. */
void call_renew(struct call *call);

/* Checks the call, and releases it. */
void call_finish(struct call *call);
void call_release(struct call *call);

/* The trial's own random number, equal on all ranks. */
uint64_t trial_seed(const struct trial *trial, const tutti_comm *comm);

/* The two halves of a trial with a work handle. */
struct pending {
    struct call *call;
    tutti_work *work;
};
struct pending start_trial(struct trial trial, tutti_comm *comm);
void finish_trial(struct pending pending);
void finish_if_any(struct pending *pending); /* and leaves it empty */

/* Prepares and makes a call with no work handle, which an open group only records. */
struct call *record_trial(struct trial trial, tutti_comm *comm);

/* Prepares, runs and checks one call. */
void run_trial(struct trial trial, tutti_comm *comm);

/* As run_trial(), for the one trial in --sample that chance picks. */
void sample_trial(struct trial trial, tutti_comm *comm);

/* The trial with its root, its blocking and its being in place left to chance. */
struct trial vary(struct trial trial, const tutti_comm *comm);

/* Any collective, type, size and shape. */
struct trial random_trial(uint64_t *chance, const tutti_comm *comm);

/* Runs and checks a random trial, which may fail. Only then is `failed` left to the caller. */
tutti_status attempt_random_trial(uint64_t *chance, tutti_comm *comm, struct call **failed);

/* Shows that the communicator works, with a small and a large allreduce. */
void expect_usable(tutti_comm *comm);

#define FOR_EACH_COLLECTIVE(name)                                                                  \
    for (enum collective name = BARRIER; (name) < (enum collective)COLLECTIVE_COUNT; (name)++)

#endif
