/* A cargo is the sides of one operation that go by a ferry. The engine gets them as proxies, and so
 * runs its host algorithms on them as it would on any derived type. */
#ifndef TUTTI_ENGINE_STREAM_CARGO_H
#define TUTTI_ENGINE_STREAM_CARGO_H

#include "comm/comm.h"
#include "engine/stream/ferry.h"

/* Items of one type at one address. All that has no type is one lot, whose offsets are addresses.
 * So views that were the same stay the same, which a call in place counts on. */
struct lot {
    struct proxy proxy;
    struct cargo *cargo;
    char *base;
    const struct type *type;
    int layout; /* among the ferry's */
};

struct cargo {
    struct scratch *memory; /* holds this struct and its arrays */
    struct ferry *ferry;
    const struct channel *channel;
    struct view ahead; /* an input that is read from start to end; or empty */
    size_t bytes;
    int lot_count;

    /* Under the ferries' lock. */
    uint32_t pieces_end; /* the ferry's pieces up to its last */
    bool has_failed;     /* its slots may lack their bytes */
    bool has_left, left_last;

    struct lot lots[];
};

/* Notes the chosen sides, the input's and the output's, which are on a GPU. NULL, with the error
 * worded, if there is no memory. */
struct cargo *cargo_create(const struct call *call, const bool sides[2], const tutti_comm *comm);

/* Once it has a ferry: makes those sides of the call proxies. */
void cargo_stand_in(struct cargo *cargo, struct call *call, const bool sides[2], int ranks);

/* Takes NULL too. It calls no device function. */
void cargo_destroy(struct cargo *cargo);

#endif
