#include "comm/comm.h"

#include "base/error.h"
#include "base/plain_text.h"
#include "comm/failure.h"
#include "comm/freed_comms.h"
#include "p2p/transfer.h"
#include "tutti_private.h"

#include <stdlib.h>

enum { REGISTRY_BUCKETS = 256 };

static struct {
    pthread_mutex_t lock;
    tutti_comm *buckets[REGISTRY_BUCKETS];
    struct tutti_private_traffic past; /* of communicators that have been freed */
} registry = {.lock = PTHREAD_MUTEX_INITIALIZER};

tutti_comm *comm_allocate(size_t bytes, void (*destructor)(tutti_comm *comm), double timeout,
                          const char *name)
{
    tutti_comm *comm = calloc(1, bytes);

    if (!comm) {
        error_set("no memory for a communicator");
        return NULL;
    }
    comm->state = COMM_PENDING;
    comm->references = 1;
    comm->destructor = destructor;
    comm->timeout = timeout;
    comm->last_path = "none";
    comm->late_rank = -1;
    comm->gpu = -1;
    tutti_private_set_name(comm, name);
    return comm;
}

void comm_retain(tutti_comm *comm)
{
    atomic_fetch_add(&comm->references, 1);
}

static void add_traffic(const tutti_comm *comm, void *context)
{
    struct tutti_private_traffic *traffic = context;

    traffic->shm += atomic_load(&comm->channel->shm_bytes);
    traffic->cuda +=
        atomic_load(&comm->channel->cuda_bytes) + atomic_load(&comm->channel->exchanged_on_gpu);
}

void comm_register(tutti_comm *comm)
{
    tutti_comm **bucket = &registry.buckets[comm->id.bytes[0]];

    pthread_mutex_lock(&registry.lock);
    comm->next_registered = *bucket;
    *bucket = comm;
    pthread_mutex_unlock(&registry.lock);
}

void comm_unregister(tutti_comm *comm)
{
    tutti_comm **link = &registry.buckets[comm->id.bytes[0]];

    pthread_mutex_lock(&registry.lock);
    while (*link != comm)
        link = &(*link)->next_registered;
    *link = comm->next_registered;
    add_traffic(comm, &registry.past);
    pthread_mutex_unlock(&registry.lock);
}

void comm_release(tutti_comm *comm)
{
    if (atomic_fetch_sub(&comm->references, 1) != 1)
        return;
    if (comm->channel) {
        failure_notice(comm);
        freed_comms_add(comm);
        comm_unregister(comm);
        node_rank_retire(comm->channel->node_rank, comm->channel);
    }
    comm->destructor(comm);
    team_release(&comm->team);
    world_release(comm->world);
    free(comm->members);
    free(comm->creation_text);
    free(comm);
}

static tutti_comm *find_locked(const tutti_id *id, int rank)
{
    tutti_comm *comm = registry.buckets[id->bytes[0]];

    while (comm && (comm->team.rank != rank || memcmp(&comm->id, id, sizeof *id) != 0))
        comm = comm->next_registered;
    return comm;
}

tutti_comm *comm_find(const tutti_id *id, int rank)
{
    pthread_mutex_lock(&registry.lock);
    tutti_comm *comm = find_locked(id, rank);
    int references = comm ? atomic_load(&comm->references) : 0;
    while (references > 0 &&
           !atomic_compare_exchange_weak(&comm->references, &references, references + 1))
        ;
    pthread_mutex_unlock(&registry.lock);
    return references > 0 ? comm : NULL;
}

bool comm_exists(const tutti_id *id, int rank, bool *failed)
{
    pthread_mutex_lock(&registry.lock);
    const tutti_comm *comm = find_locked(id, rank);
    *failed = comm && channel_failure(comm->channel) != TUTTI_OK;
    pthread_mutex_unlock(&registry.lock);
    return comm != NULL;
}

static void visit_locked(void (*visit)(const tutti_comm *comm, void *context), void *context)
{
    for (int bucket = 0; bucket < REGISTRY_BUCKETS; bucket++)
        for (const tutti_comm *comm = registry.buckets[bucket]; comm; comm = comm->next_registered)
            visit(comm, context);
}

void comm_visit_all(void (*visit)(const tutti_comm *comm, void *context), void *context)
{
    pthread_mutex_lock(&registry.lock);
    visit_locked(visit, context);
    pthread_mutex_unlock(&registry.lock);
}

struct tutti_private_traffic tutti_private_traffic(void)
{
    pthread_mutex_lock(&registry.lock);
    struct tutti_private_traffic traffic = registry.past;
    visit_locked(add_traffic, &traffic);
    pthread_mutex_unlock(&registry.lock);
    transfer_add_traffic(&traffic);
    return traffic;
}

struct route comm_route(const tutti_comm *comm, int rank)
{
    const struct world_peer *peer = comm_peer(comm, rank);

    return (struct route){.link = peer->link,
                          .node_rank = comm->channel->node_rank,
                          .peer_node_rank = peer->node_rank};
}

uint32_t comm_short_id(const tutti_comm *comm)
{
    const unsigned char *bytes = comm->id.bytes;

    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

struct comm_title comm_title(tutti_comm *comm)
{
    struct comm_title title;

    spin_lock(&comm->lock);
    snprintf(title.text, sizeof title.text, comm->name[0] ? "%08x (%s)" : "%08x",
             comm_short_id(comm), comm->name);
    spin_unlock(&comm->lock);
    make_plain(title.text);
    return title;
}

static bool is_ready(const tutti_comm *comm)
{
    return comm && atomic_load(&comm->state) == COMM_READY;
}

tutti_status comm_check(const tutti_comm *comm, const char *caller)
{
    if (!comm)
        return fail(TUTTI_ERR_INVALID, "%s: the communicator is NULL", caller);
    enum comm_state state = atomic_load(&comm->state);
    if (state == COMM_PENDING)
        return fail(TUTTI_ERR_INVALID, "%s: the communicator is not made until its group is done",
                    caller);
    if (state == COMM_CREATION_FAILED)
        return fail(comm->creation_status, "%s",
                    comm->creation_text ? comm->creation_text
                                        : "the communicator could not be made");
    return failure_report((tutti_comm *)comm);
}

tutti_status tutti_comm_status(const tutti_comm *comm)
{
    return comm_check(comm, "tutti_comm_status");
}

tutti_status tutti_comm_destroy(tutti_comm *comm)
{
    if (!comm)
        return fail(TUTTI_ERR_INVALID, "tutti_comm_destroy: the communicator is NULL");
    comm_release(comm);
    return TUTTI_OK;
}

tutti_id tutti_comm_id(const tutti_comm *comm)
{
    return is_ready(comm) ? comm->id : (tutti_id){{0}};
}

int tutti_comm_rank(const tutti_comm *comm)
{
    return is_ready(comm) ? comm->team.rank : -1;
}

int tutti_comm_size(const tutti_comm *comm)
{
    return is_ready(comm) ? comm->team.size : -1;
}

int tutti_comm_node(const tutti_comm *comm, int rank)
{
    return rank >= 0 && rank < tutti_comm_size(comm) ? comm->team.node_of[rank] : -1;
}

const char *tutti_comm_last_path(const tutti_comm *comm)
{
    return comm ? atomic_load_explicit(&comm->last_path, memory_order_relaxed) : "none";
}

double tutti_private_take_lateness(tutti_comm *comm, int *rank)
{
    spin_lock(&comm->lock);
    double seconds = comm->lateness;
    *rank = comm->late_rank;
    comm->lateness = 0;
    comm->late_rank = -1;
    spin_unlock(&comm->lock);
    return seconds;
}

void tutti_private_set_watched(tutti_comm *comm, double grace)
{
    comm->is_watched = true;
    comm->timeout = comm->world->settings.timeout + grace;
}

const char *tutti_private_setting(const tutti_comm *comm, const char *name)
{
    return is_ready(comm) ? settings_given(&comm->world->settings, name) : NULL;
}

void tutti_private_set_caller(tutti_comm *comm, unsigned char caller)
{
    comm->caller = caller;
}

void tutti_private_set_name(tutti_comm *comm, const char *name)
{
    spin_lock(&comm->lock);
    snprintf(comm->name, sizeof comm->name, "%s", name ? name : "");
    spin_unlock(&comm->lock);
}
