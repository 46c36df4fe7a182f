/* Each rank publishes its last calls in its slot, so that any rank can explain a long wait or a
 * mismatch. */
#ifndef TUTTI_SHM_RECORD_H
#define TUTTI_SHM_RECORD_H

#include "base/text.h"
#include "call/call.h"
#include "shm/shm.h"

/* What all ranks must agree on in a collective. */
struct record {
    uint64_t bytes; /* of a block; of all blocks if they vary; 0 if they are private */
    uint64_t
        facts; /* the collective, op, reduced type and root; and the caller, which may differ */
};

enum {
    RECORD_OP_SHIFT = 8,
    RECORD_TYPE_SHIFT = 16,
    RECORD_CALLER_SHIFT = 32,
    RECORD_ROOT_SHIFT = 40
};
enum {
    RECORD_ORDERED = 1 << 24,
    RECORD_IN_PLACE = 1 << 25,
    RECORD_CREATES = 1 << 26,
    RECORD_REPLAYED =
        1 << 27 /* a kernel has finished it, and so has found it equal to its peers' calls */
};

static inline struct record record_of(const struct call *call)
{
    enum collective collective = call->collective;
    struct record record = {call_largest_block(call), collective};

    if (collective_is(collective, FROM_ROOT | TO_ROOT))
        record.facts |= (uint64_t)call->root << RECORD_ROOT_SHIFT;
    if (call->reducer)
        record.facts |= (uint64_t)call->reducer->op << RECORD_OP_SHIFT |
                        (uint64_t)call->reducer->basic << RECORD_TYPE_SHIFT |
                        (call->reducer->commutative ? 0 : RECORD_ORDERED);
    if (call->in_place && collective_is(collective, SPLIT_INPUT) &&
        collective_is(collective, SPLIT_OUTPUT))
        record.facts |= RECORD_IN_PLACE;
    if (collective_is(collective, PRIVATE_SIZES))
        record.bytes = 0;
    else if (collective_is(collective, VARIES))
        record.bytes = (call->reducer ? &call->input : &call->output)->whole.bytes;
    return record;
}

/* Enough of a record to name its call. */
static inline struct record record_called(enum collective collective, unsigned char caller)
{
    return (struct record){0, collective | (uint64_t)caller << RECORD_CALLER_SHIFT};
}

/* Records come from other processes, so no field is trusted to be in range. */
static inline enum collective record_collective(struct record record)
{
    return (enum collective)((record.facts & 0xff) % COLLECTIVE_TABLE_ROWS);
}

static inline int record_root(struct record record)
{
    return (int)(record.facts >> RECORD_ROOT_SHIFT);
}

static inline void record_publish(struct slot *slot, uint64_t sequence, struct record record)
{
    _Atomic uint64_t *entry = slot->history[sequence % HISTORY];

    atomic_store_explicit(&entry[0], record.bytes, memory_order_release);
    atomic_store_explicit(&entry[1], record.facts, memory_order_release);
    atomic_store_explicit(&slot->position, 2 * sequence, memory_order_release);
}

static inline void record_finish(struct slot *slot, uint64_t sequence)
{
    atomic_store_explicit(&slot->position, 2 * sequence + 1, memory_order_release);
}

static inline bool records_equal_but_for_size(struct record a, struct record b)
{
    return ((a.facts ^ b.facts) & ~((uint64_t)0xff << RECORD_CALLER_SHIFT)) == 0;
}

static inline bool records_equal(struct record a, struct record b)
{
    return (a.facts | b.facts) & RECORD_REPLAYED ||
           (a.bytes == b.bytes && records_equal_but_for_size(a, b));
}

/* A snapshot of a slot's calls. Plain data, so that it can travel. */
struct history {
    uint64_t last;   /* 0 if there has been no call */
    uint64_t oldest; /* the first call that `records` still holds */
    uint32_t short_id;
    uint32_t finished; /* whether the last call is over */
    struct record records[HISTORY];
};

void history_read(const struct slot *slot, struct history *history);

static inline bool history_holds(const struct history *history, uint64_t sequence)
{
    return sequence >= history->oldest && sequence <= history->last;
}

static inline struct record history_entry(const struct history *history, uint64_t sequence)
{
    return history->records[sequence % HISTORY];
}

/* "allreduce", and "allreduce(16 B, sum, float32)". */
const char *record_name(struct record record);
struct record_text {
    char text[128];
};
struct record_text record_describe(struct record record);

/* Ends a message with the value of TUTTI_DISABLE that leaves these calls to MPI, besides those that
 * are `disabled` already. It adds nothing for calls of the C API. */
void records_advise(const struct record *records, int count, const char *disabled,
                    struct text *text);

#endif
