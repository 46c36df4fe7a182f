#include "api/creation.h"

#include "base/error.h"
#include "base/planted.h"
#include "base/random.h"
#include "comm/agree.h"
#include "comm/failure.h"
#include "comm/tuned.h"

#include <stdlib.h>
#include <string.h>

static bool fault_fires(int job_rank)
{
    static atomic_bool fired;

    return FAULT_AT("create", job_rank) ||
           (FAULT_AT("create_once", job_rank) && !atomic_exchange(&fired, true));
}

void creation_begin(struct creation *creation, tutti_status status, tutti_comm *comm,
                    struct world *world, int world_rank, int rank, int color, int key)
{
    struct creation_record *own = &creation->own;
    uint64_t id[2] = {random_word(), random_word()};

    *creation = (struct creation){.comm = comm, .world = world};
    *own = (struct creation_record){
        .world_rank = world_rank, .color = color, .key = key, .rank = rank};
    memcpy(own->id.bytes, id, sizeof id);
    if (world) {
        own->world = world->id;
        if (status == TUTTI_OK && PLANTED(fault_fires(world->peers[world_rank].job_rank)))
            status =
                fail(TUTTI_ERR_NO_MEMORY, "a planted fault fails this rank's new communicator");
        if (status == TUTTI_OK && comm) {
            status = node_rank_take_slot(world_node_rank(world, world_rank), &own->slot);
            creation->has_slot = status == TUTTI_OK;
        }
    }
    own->status = status;
}

static int compare_records(const void *left, const void *right)
{
    const struct creation_record *a = left, *b = right;

    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->rank - b->rank;
}

static tutti_status build_team(const struct creation *creation,
                               const struct creation_record *members, int size, int rank)
{
    const struct world *world = creation->world;
    tutti_comm *comm = creation->comm;

    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): this rank is a member */
    comm->members = malloc((size_t)size * sizeof *comm->members);
    if (!comm->members)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for a communicator of %d ranks", size);
    for (int index = 0; index < size; index++)
        comm->members[index] = world->peers[members[index].world_rank].node;
    tutti_status status = team_init(&comm->team, size, rank, comm->members, world->size);
    for (int index = 0; index < size; index++)
        comm->members[index] = members[index].world_rank;
    comm->team.scale = world_scale(world);
    if (status != TUTTI_OK || comm->team.nodes == 1)
        return status;
    if (creation->interposed && world->left_to_mpi)
        return fail(TUTTI_ERR_UNSUPPORTED, "%s", world->left_to_mpi);
    if (world->no_network)
        return fail(TUTTI_ERR_UNSUPPORTED, "a communicator that spans %d nodes needs UCX: %s",
                    comm->team.nodes, world->no_network);
    return TUTTI_OK;
}

static tutti_status build_channel(struct creation *creation, const struct creation_record *members)
{
    tutti_comm *comm = creation->comm;
    const struct team *team = &comm->team;
    int node = team->node_of[team->rank];
    struct channel *channel =
        channel_create(world_node_rank(creation->world, creation->own.world_rank),
                       team_node_size(team, node), team->local_of[team->rank], creation->own.slot);

    if (!channel)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for a communicator of %d ranks", team->size);
    for (int local = 0; local < channel->size; local++) {
        int rank = team_member(team, node, local);
        tutti_status status = channel_set_peer(
            channel, local, rank, creation->world->peers[members[rank].world_rank].node_rank,
            members[rank].slot);

        if (status != TUTTI_OK) {
            free(channel);
            return status;
        }
    }
    comm->channel = channel;
    return TUTTI_OK;
}

tutti_status creation_build(struct creation *creation, struct creation_record *records, int count)
{
    tutti_comm *comm = creation->comm;
    int size = 0, rank = 0;

    if (creation->own.status != TUTTI_OK || !comm)
        return creation->own.status;
    for (int index = 0; index < count; index++) {
        if (records[index].status != TUTTI_OK)
            return TUTTI_OK; /* that rank reports it */
        if (records[index].color == creation->own.color)
            records[size++] = records[index];
    }
    qsort(records, (size_t)size, sizeof *records, compare_records);
    while (records[rank].rank != creation->own.rank)
        rank++;

    tutti_status status = build_team(creation, records, size, rank);
    if (status == TUTTI_OK)
        status = build_channel(creation, records);
    if (status != TUTTI_OK)
        return status;
    comm->id = records[0].id;
    comm->world = creation->world;
    world_retain(comm->world);
    if (comm->timeout == 0)
        comm->timeout = comm->world->settings.timeout;
    atomic_store(&comm->channel->own->short_id, comm_short_id(comm));
    comm_register(comm);
    return TUTTI_OK;
}

tutti_status creation_first_failure(const char *results, int count, int rank, const char *own_text)
{
    for (int index = 0; index < count; index++) {
        tutti_status status = (tutti_status)results[index];

        if (status != TUTTI_OK && results[rank] == results[index])
            return fail(status, "%s", own_text);
        if (status != TUTTI_OK)
            return fail(status, "set-up failed on rank %d with %s", index,
                        tutti_status_name(status));
    }
    return TUTTI_OK;
}

/* Releases the slot that creation_begin() took, and does not change the communicator. */
static void give_slot_back(struct creation *creation)
{
    if (creation->world && creation->has_slot)
        node_rank_give_slot(world_node_rank(creation->world, creation->own.world_rank),
                            creation->own.slot);
    creation->has_slot = false;
}

void creation_interrupt(struct creation *creation, tutti_status status)
{
    tutti_comm *comm = creation->comm;

    if (comm && comm->channel) {
        failure_raise(comm, status, error_text());
        creation_end(creation, TUTTI_OK);
    } else {
        creation->has_slot = false; /* a peer that has built it may still write to the slot */
        creation_end(creation, status);
    }
}

void creation_end(struct creation *creation, tutti_status agreed)
{
    tutti_comm *comm = creation->comm;

    if (!comm)
        return;
    if (agreed != TUTTI_OK) {
        /* Where all ranks have agreed that it failed, none has touched another's slot. */
        if (comm->channel) {
            comm_unregister(comm);
            free(comm->channel);
            comm->channel = NULL;
        }
        give_slot_back(creation);
        comm->creation_status = agreed;
        comm->creation_text = strdup(error_text());
    }
    atomic_store(&comm->state, agreed == TUTTI_OK ? COMM_READY : COMM_CREATION_FAILED);
}

/* A rank that is out of memory must still receive the others' records. Up to this many ranks it can
 * use a static array and needs no agreement first, which saves every new communicator an
 * exchange. */
enum { RESERVED_RECORDS = 256 };
static struct {
    pthread_mutex_t lock;
    struct creation_record records[RESERVED_RECORDS];
} reserve = {.lock = PTHREAD_MUTEX_INITIALIZER};

static tutti_status gather_records(const struct creation *creation,
                                   const struct bootstrap *bootstrap, void **records)
{
    if (bootstrap->size > RESERVED_RECORDS)
        return agree_and_gather(bootstrap, TUTTI_OK, &creation->own, sizeof creation->own, records);
    *records = calloc((size_t)bootstrap->size, sizeof creation->own);
    if (!*records) {
        pthread_mutex_lock(&reserve.lock);
        *records = reserve.records;
    }
    return bootstrap->allgather(bootstrap->context, &creation->own, *records, sizeof creation->own);
}

tutti_status creation_run(struct creation *creation, const struct bootstrap *bootstrap,
                          bool *mixed_worlds)
{
    void *records = NULL;
    tutti_status status = gather_records(creation, bootstrap, &records);

    creation->interposed = bootstrap->interposed;
    *mixed_worlds = false;
    for (int rank = 0; rank < bootstrap->size && status == TUTTI_OK; rank++)
        *mixed_worlds |= !creation->world ||
                         ((struct creation_record *)records)[rank].world != creation->own.world;

    if (*mixed_worlds) {
        give_slot_back(creation);
    } else {
        if (status == TUTTI_OK)
            status = agree(bootstrap, creation_build(creation, records, bootstrap->size));
        creation_end(creation, status);
    }
    if (records == reserve.records)
        pthread_mutex_unlock(&reserve.lock);
    else
        free(records);
    return status;
}
