#include "ipc/gpu_maps.h"

#include "base/planted.h"
#include "base/progress.h"
#include "device/quiescence.h"

#include <stdlib.h>

enum { EXPORTS = 256, USES_BETWEEN_RECHECKS = 4096 };

/* What a rank publishes to its peers, in its control block. */
struct export_table {
    /* The IDs of the allocations that it exports. `export_epoch` rises when one is withdrawn. */
    _Atomic uint64_t export_epoch, exported[EXPORTS];
    /* How often peers have asked it to close what they withdrew, and how often it has. */
    _Atomic uint64_t close_requests, close_replies;
    atomic_bool maps_peers;
};
_Static_assert(sizeof(struct export_table) <= IPC_AREA_BYTES, "the table must fit its area");

static struct export_table *table_of(const struct node_rank *node_rank, int owner)
{
    return (struct export_table *)shm_control_block(node_rank->shm, owner)->ipc_area;
}

struct gpu_import {
    uint64_t id; /* 0 if closed */
    void *start;
    int device;
    atomic_int users;
};

/* The mappings of one owner's allocations, with the same indices as its export table. */
struct imports {
    uint64_t epoch; /* the owner's epoch when no withdrawn allocation was last left mapped */
    struct gpu_import of[EXPORTS];
};

struct gpu_maps {
    pthread_mutex_t lock;
    struct node_rank *node_rank;
    struct export_table *table; /* that rank's own */
    struct gpu_maps *next;
    bool has_evicted; /* peers may map a live allocation that is not in the table */
    uint64_t uses;
    uint64_t epoch_asked; /* its own epoch when it last asked peers to close */
    int export_count;     /* entries that were ever filled */
    struct {
        struct gpu_export exported; /* its ID is 0 if the entry is free */
        uint64_t last_use;
    } exports[EXPORTS];
    struct imports *imports[]; /* by node rank */
};

/* The maps of all node ranks of the process. This lock is taken before any of theirs. */
static struct {
    pthread_mutex_t lock;
    struct gpu_maps *first;
} all = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct gpu_maps *create_maps(struct node_rank *node_rank)
{
    pthread_mutex_lock(&all.lock);
    struct gpu_maps *maps = atomic_load(&node_rank->ipc_state);
    if (!maps && (maps = calloc(1, sizeof *maps + node_rank->shm->node_ranks * sizeof(void *)))) {
        pthread_mutex_init(&maps->lock, NULL);
        maps->node_rank = node_rank;
        maps->table = table_of(node_rank, node_rank->index);
        maps->next = all.first;
        all.first = maps;
        atomic_store(&node_rank->ipc_state, maps);
    }
    pthread_mutex_unlock(&all.lock);
    return maps;
}

static struct gpu_maps *lock_maps(struct node_rank *node_rank)
{
    struct gpu_maps *maps = atomic_load(&node_rank->ipc_state);

    if (!maps && !(maps = create_maps(node_rank)))
        return NULL;
    pthread_mutex_lock(&maps->lock);
    return maps;
}

static void withdraw(struct gpu_maps *maps, int index)
{
    maps->exports[index].exported.id = 0;
    maps->exports[index].last_use = 0;
    atomic_store(&maps->table->exported[index], 0);
    atomic_fetch_add(&maps->table->export_epoch, 1);
}

static void recheck(struct gpu_maps *maps)
{
    for (int index = 0; index < maps->export_count; index++) {
        const struct gpu_export *exported = &maps->exports[index].exported;
        struct memory memory;

        if (exported->id == 0)
            continue;
        device_classify((const void *)(uintptr_t)exported->start, &memory);
        if (!memory.on_device || memory.id != exported->id)
            withdraw(maps, index);
    }
}

/* Takes a free entry, or else the one that has been unused for longest. */
static int add_export(struct gpu_maps *maps, int device, uint64_t id, const void *pointer)
{
    struct gpu_export exported = {.id = id};
    void *start = NULL;

    recheck(maps);
    if (device_export(device, pointer, &exported.handle, &start) != TUTTI_OK)
        return -1;
    exported.start = (uintptr_t)start;
    for (int index = 1; index < EXPORTS; index++)
        if (maps->exports[index].last_use < maps->exports[exported.index].last_use)
            exported.index = index;
    if (maps->exports[exported.index].exported.id != 0) {
        maps->has_evicted = true;
        withdraw(maps, exported.index);
    }
    if (exported.index == maps->export_count)
        maps->export_count++;
    maps->exports[exported.index].exported = exported;
    atomic_store(&maps->table->exported[exported.index], id);
    return exported.index;
}

bool gpu_maps_export(struct node_rank *node_rank, int device, uint64_t id, const void *pointer,
                     struct gpu_export *exported)
{
    struct gpu_maps *maps = lock_maps(node_rank);
    int index = 0;

    if (!maps)
        return false;
    if (++maps->uses % USES_BETWEEN_RECHECKS == 0)
        recheck(maps);
    while (index < maps->export_count && maps->exports[index].exported.id != id)
        index++;
    if (index == maps->export_count)
        index = add_export(maps, device, id, pointer);
    if (index >= 0) {
        maps->exports[index].last_use = maps->uses;
        *exported = maps->exports[index].exported;
    }
    pthread_mutex_unlock(&maps->lock);
    return index >= 0;
}

static void close_now(void *context)
{
    struct gpu_import *import = context;

    device_close(import->device, import->start);
    free(import);
}

/* A kernel that is queued behind a blocked stream does not count as a user, so the mapping is
 * closed only in quiescence. */
static bool close_unless_used(struct gpu_import *import)
{
    if (atomic_load(&import->users) > 0)
        return false;
    if (import->id == 0)
        return true;
    struct gpu_import *closing = calloc(1, sizeof *closing);
    if (!closing)
        return false;
    closing->device = import->device;
    closing->start = import->start;
    quiescence_defer(close_now, closing);
    import->id = 0;
    return true;
}

static bool sweep_owner(struct node_rank *node_rank, struct imports *imports, int owner)
{
    struct export_table *table = table_of(node_rank, owner);
    uint64_t epoch = atomic_load(&table->export_epoch);
    bool clean = true;

    if (likely(epoch == imports->epoch))
        return true;
    for (int index = 0; index < EXPORTS; index++)
        if (imports->of[index].id != atomic_load(&table->exported[index]))
            clean &= close_unless_used(&imports->of[index]);
    if (clean)
        imports->epoch = epoch;
    return clean;
}

static bool sweep_locked(struct gpu_maps *maps)
{
    bool clean = true;

    for (int owner = 0; owner < maps->node_rank->shm->node_ranks; owner++)
        if (maps->imports[owner])
            clean &= sweep_owner(maps->node_rank, maps->imports[owner], owner);
    return clean;
}

void gpu_maps_sweep(struct node_rank *node_rank)
{
    struct gpu_maps *maps = atomic_load(&node_rank->ipc_state) ? lock_maps(node_rank) : NULL;

    if (!maps)
        return;
    sweep_locked(maps);
    pthread_mutex_unlock(&maps->lock);
}

static struct gpu_import *find_or_open(struct imports *imports, const struct gpu_export *exported,
                                       int device)
{
    struct gpu_import *import = &imports->of[exported->index];

    if (import->id != exported->id || import->device != device) {
        if (!close_unless_used(import) ||
            device_import(device, &exported->handle, &import->start) != TUTTI_OK)
            return NULL;
        import->id = exported->id;
        import->device = device;
    }
    atomic_fetch_add(&import->users, 1);
    return import;
}

struct gpu_import *gpu_maps_use(struct node_rank *node_rank, int owner,
                                const struct gpu_export *exported, int device, char **start)
{
    struct gpu_maps *maps = PLANTED(node_rank->import_fault) ? NULL : lock_maps(node_rank);
    struct gpu_import *import = NULL;

    if (!maps)
        return NULL;
    /* The progress thread answers an owner that wants its memory back. */
    if (!maps->imports[owner] && progress.start_thread() == TUTTI_OK) {
        maps->imports[owner] = calloc(1, sizeof(struct imports));
        atomic_store(&maps->table->maps_peers, true);
    }
    if (maps->imports[owner])
        import = find_or_open(maps->imports[owner], exported, device);
    if (import)
        *start = import->start;
    pthread_mutex_unlock(&maps->lock);
    return import;
}

void gpu_maps_unuse(struct gpu_import *import)
{
    atomic_fetch_sub(&import->users, 1);
}

void gpu_maps_release(struct node_rank *node_rank)
{
    struct gpu_maps *maps = atomic_exchange(&node_rank->ipc_state, NULL);

    if (!maps)
        return;
    pthread_mutex_lock(&all.lock);
    struct gpu_maps **link = &all.first;
    while (*link != maps)
        link = &(*link)->next;
    *link = maps->next;
    pthread_mutex_unlock(&all.lock);
    for (int index = 0; index < maps->export_count; index++)
        withdraw(maps, index);
    for (int owner = 0; owner < node_rank->shm->node_ranks; owner++) {
        for (int index = 0; maps->imports[owner] && index < EXPORTS; index++)
            close_unless_used(&maps->imports[owner]->of[index]);
        free(maps->imports[owner]);
    }
    atomic_store(&maps->table->maps_peers, false);
    pthread_mutex_destroy(&maps->lock);
    free(maps);
}

/* ---- Taking memory back ---- */

/* Calls `test` on the maps of every node rank, each under its lock, and returns whether any call
 * gave true. */
static bool for_any_maps(bool (*test)(struct gpu_maps *maps, const void *context),
                         const void *context)
{
    bool any = false;

    pthread_mutex_lock(&all.lock);
    for (struct gpu_maps *maps = all.first; maps; maps = maps->next) {
        pthread_mutex_lock(&maps->lock);
        any |= test(maps, context);
        pthread_mutex_unlock(&maps->lock);
    }
    pthread_mutex_unlock(&all.lock);
    return any;
}

static bool withdraw_allocation(struct gpu_maps *maps, const void *start)
{
    bool shared = maps->has_evicted;

    for (int index = 0; index < maps->export_count; index++) {
        const struct gpu_export *exported = &maps->exports[index].exported;

        if (exported->id != 0 && exported->start == (uintptr_t)start) {
            withdraw(maps, index);
            shared = true;
        }
    }
    return shared;
}

bool gpu_maps_withdraw(const void *start)
{
    return for_any_maps(withdraw_allocation, start);
}

static bool withdraw_freed(struct gpu_maps *maps, const void *unused)
{
    (void)unused;
    recheck(maps);
    return atomic_load(&maps->table->export_epoch) != maps->epoch_asked;
}

bool gpu_maps_withdraw_freed(void)
{
    return for_any_maps(withdraw_freed, NULL);
}

static bool ask_peers(struct gpu_maps *maps, const void *unused)
{
    const struct shm *shm = maps->node_rank->shm;

    (void)unused;
    maps->epoch_asked = atomic_load(&maps->table->export_epoch);
    for (int peer = 0; peer < shm->node_ranks; peer++)
        if (peer != maps->node_rank->index)
            atomic_fetch_add(&table_of(maps->node_rank, peer)->close_requests, 1);
    return true;
}

void gpu_maps_ask_peers(void)
{
    for_any_maps(ask_peers, NULL);
}

static bool has_close_request(const struct export_table *table)
{
    return atomic_load(&table->close_replies) != atomic_load(&table->close_requests) &&
           atomic_load(&table->maps_peers);
}

static bool awaits_a_peer(struct gpu_maps *maps, const void *unused)
{
    const struct shm *shm = maps->node_rank->shm;

    (void)unused;
    for (int peer = 0; peer < shm->node_ranks; peer++)
        if (peer != maps->node_rank->index && has_close_request(table_of(maps->node_rank, peer)) &&
            shm_alive(shm, peer))
            return true;
    return false;
}

bool gpu_maps_peers_have_closed(void)
{
    return !for_any_maps(awaits_a_peer, NULL);
}

/* It never waits for a lock, since the holder may be in a CUDA call that waits for this thread. */
void gpu_maps_answer_peers(void)
{
    if (pthread_mutex_trylock(&all.lock) != 0)
        return;
    for (struct gpu_maps *maps = all.first; maps; maps = maps->next) {
        uint64_t asked = atomic_load(&maps->table->close_requests);

        if (!has_close_request(maps->table) || pthread_mutex_trylock(&maps->lock) != 0)
            continue;
        if (sweep_locked(maps) && quiescence_nothing_deferred())
            atomic_store(&maps->table->close_replies, asked);
        pthread_mutex_unlock(&maps->lock);
    }
    pthread_mutex_unlock(&all.lock);
}
