/* Checks all ranks' plans for one call, without running them: each plan against the rules of
 * plan.h, and then all of them together on symbols in place of data. */
#ifndef TESTS_PLAN_VERIFIER_H
#define TESTS_PLAN_VERIFIER_H

#include "base/basics.h"
#include "plan/plan.h"

enum fault {
    FAULT_NONE,
    FAULT_DATA,      /* an output holds the wrong bytes or operands */
    FAULT_ORDER,     /* the right operands in the wrong tree */
    FAULT_EARLY,     /* a rank may leave a barrier before another has come */
    FAULT_DEADLOCK,  /* with sends that wait for their receives, and node steps for all ranks */
    FAULT_SIZE,      /* two sides of a step or message differ in size */
    FAULT_PEER,      /* a wrong peer or tag */
    FAULT_RACE,      /* a region is touched while a message may be using it */
    FAULT_ALIAS,     /* regions of one step overlap */
    FAULT_BOUNDS,    /* a region leaves its block, its buffer or the scratch */
    FAULT_ACCESS,    /* a buffer that the rank lacks, or a write to one that it may only read */
    FAULT_UNWRITTEN, /* bytes are read that nothing has written */
    FAULT_CUT,       /* a reduction is cut within a unit */
    FAULT_NODE,      /* a node step is malformed, misplaced, or not taken alike by all */
    FAULT_WINDOW,    /* too many large messages between two fences */
    FAULT_MEMORY     /* more scratch than promised */
};

struct job {
    struct team team;
    const struct algorithm *algorithm;
    bool flat;
    struct shape *shapes; /* by rank */
    struct plan *plans;   /* by rank */
    size_t *sizes;        /* what the shapes' lists point into */
    size_t **node_counts; /* by node: what the shapes' `node_counts` point into */
    enum fault fault;     /* the first one found */
    char text[256];
};

enum fault verify(struct job *job);

/* The verifier's parts. */

__attribute__((format(printf, 4, 5))) void report(struct job *job, enum fault fault, int rank,
                                                  const char *format, ...);
void check_rules(struct job *job, int rank);
void play(struct job *job);

/* Whether the call gives `rank` that buffer, and whether its two are the same memory. */
bool has_buffer(const struct job *job, int rank, enum area area);
bool buffers_alias(const struct job *job, int rank);

/* The bytes of a buffer that are for, or from, `peer`: all of them unless it is split. */
struct region buffer_block(const struct job *job, int rank, enum area area, int peer);

/* Of a collective, or of a node step: whether a member has input or output. */
static inline bool gives(enum collective collective, bool is_root)
{
    return collective != BARRIER && (is_root || !collective_is(collective, FROM_ROOT));
}

static inline bool takes(enum collective collective, bool is_root, bool is_first)
{
    return collective != BARRIER && (is_root || !collective_is(collective, TO_ROOT)) &&
           !(collective == BROADCAST && is_root) && !(collective == EXSCAN && is_first);
}

/* These return what a node step reads for, and writes from, the local rank `peer`. */
static inline struct region node_input(const struct plan *plan, const struct step *step, int peer)
{
    if (collective_is(step->collective, SPLIT_INPUT))
        return plan->regions[step->first + peer];
    return step->collective == BROADCAST ? step->to : step->from;
}

static inline struct region node_output(const struct plan *plan, const struct step *step, int peer,
                                        int locals)
{
    if (collective_is(step->collective, SPLIT_OUTPUT))
        return plan->regions[step->first + step->count - locals + peer];
    return step->to;
}

/* One address space for all of a rank's memory. */
uint64_t address_of(const struct job *job, int rank, struct region region);

/* These end the program if there is no memory. The first gives zeroes. */
void *allocate(size_t count, size_t element_bytes);
void *reallocate(void *memory, size_t count, size_t element_bytes);

#endif
