#include "comm/failure.h"

#include "base/error.h"
#include "base/output_file.h"
#include "base/progress.h"
#include "shm/record.h"
#include "tutti_private.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* A rank that is notified of a failure fails the communicator in its whole node, unless it is
 * stopped or has freed the communicator. So several ranks of each node are notified, as many as is
 * cheap. A node that is still missed learns of the failure through a status query. */
enum { MIN_NOTIFIED_PER_NODE = 2, EXTRA_NOTIFIED_IN_ALL = 64 };

/* Fails the communicator in this node, and returns true if this was its first failure. Calls up to
 * number `spared` may still finish. */
static bool fail_node(tutti_comm *comm, tutti_status status, uint64_t spared, const char *text)
{
    spin_lock(&comm->lock);
    bool first = channel_failure(comm->channel) == TUTTI_OK;
    channel_fail(comm->channel, status, spared, text);
    spin_unlock(&comm->lock);
    return first;
}

static void send_abort(struct link *link, struct p2p_key key, tutti_status status, uint64_t spared,
                       const char *text)
{
    key.sequence = spared;
    key.tag = status;
    key.kind = P2P_ABORT;
    p2p_send_control(link, &(struct envelope){.key = key}, text, strlen(text));
}

void failure_send(const tutti_comm *comm, int rank)
{
    const struct slot *origin = channel_failure_origin(comm->channel);
    struct p2p_key key = {.comm = comm->id, .from = comm->team.rank, .to = rank};

    send_abort(comm_peer(comm, rank)->link, key, channel_failure(comm->channel),
               atomic_load(&origin->spared), origin->failure_text);
}

void failure_send_for_freed(const struct freed_comm *freed, int rank, struct link *link)
{
    struct p2p_key key = {.comm = freed->id, .from = freed->rank, .to = rank};

    send_abort(link, key, freed->failure, freed->spared, freed->failure_text);
}

void failure_raise(tutti_comm *comm, tutti_status status, const char *text)
{
    const struct team *team = &comm->team;
    /* Peers may finish the calls that this rank has finished. */
    uint64_t spared = (atomic_load(&comm->channel->own->position) - 1) / 2;

    if (!fail_node(comm, status, spared, text) || team->nodes == 1)
        return;
    int notified = MIN_NOTIFIED_PER_NODE + EXTRA_NOTIFIED_IN_ALL / (team->nodes - 1);
    for (int node = 0; node < team->nodes; node++)
        for (int local = 0; local < team_node_size(team, node) && local < notified; local++)
            if (node != team->node_of[team->rank])
                failure_send(comm, team_member(team, node, local));
    progress.wake_thread();
}

void tutti_private_time_out(tutti_comm *comm, const char *text)
{
    failure_raise(comm, TUTTI_ERR_TIMEOUT, text);
}

void failure_receive(tutti_comm *comm, const struct unexpected_message *unexpected)
{
    const struct p2p_key *key = &unexpected->envelope.key;
    char text[FAILURE_BYTES] = {0};

    if (!unexpected->data || key->tag == TUTTI_OK || key->tag > TUTTI_ERR_SYSTEM)
        return;
    memcpy(text, unexpected->data, min_size(unexpected->bytes, sizeof text - 1));
    if (key->from == comm->team.rank) /* raised by this rank's p2p, so no other rank knows */
        failure_raise(comm, (tutti_status)key->tag, text);
    else
        fail_node(comm, (tutti_status)key->tag, key->sequence, text);
    failure_notice(comm);
}

static void write_history(const tutti_comm *comm, int local, FILE *file)
{
    const struct channel_peer *peer = &comm->channel->peers[local];
    struct history history;

    history_read(peer->slot, &history);
    if (history.last == 0)
        return;
    fprintf(file, "\ncommunicator %08x, rank %d of %d\n", history.short_id, peer->comm_rank,
            comm->team.size);
    for (uint64_t sequence = history.oldest; sequence <= history.last; sequence++)
        fprintf(file, "  #%" PRIu64 " %s%s\n", sequence,
                record_describe(history_entry(&history, sequence)).text,
                sequence == history.last && !history.finished ? ", not finished" : "");
}

static void write_own_history(const tutti_comm *comm, void *file)
{
    write_history(comm, comm->channel->rank, file);
}

/* Writes the histories of the local ranks that are behind this one. They may be busy elsewhere or
 * dead, and then write no flight record of their own. */
static void write_absent_histories(const tutti_comm *comm, FILE *file)
{
    const struct channel *channel = comm->channel;
    uint64_t position = atomic_load(&channel->own->position);

    for (int local = 0; local < channel->size; local++)
        if (atomic_load(&channel->peers[local].slot->position) < position)
            write_history(comm, local, file);
}

/* Returns NULL if there is no memory. */
static char *record_path(const tutti_comm *comm)
{
    char *path = NULL;

    return asprintf(&path, "%s/tutti-%08x-rank%d.txt", comm->world->settings.flight_recorder,
                    comm_short_id(comm), comm->team.rank) < 0
               ? NULL
               : path;
}

void failure_remove_record(const tutti_comm *comm)
{
    char *path = record_path(comm);

    if (path)
        remove(path);
    free(path);
}

void failure_write_record(tutti_comm *comm, const char *text)
{
    const struct world_peer *self = comm_peer(comm, comm->team.rank);
    char *path = record_path(comm);

    if (!path) {
        warn("no memory for the flight record");
        return;
    }
    FILE *file = fopen(path, "we");
    if (file) {
        fprintf(file, "Tutti flight record, version 1\nhost %s, pid %d\n%s\n", self->host,
                self->pid, text);
        comm_visit_all(write_own_history, file);
        write_absent_histories(comm, file);
    }
    if (!file || !close_output(file))
        warn("cannot write %s (TUTTI_FLIGHT_RECORDER): %s", path, strerror(errno));
    free(path);
}

void failure_notice(tutti_comm *comm)
{
    const char *folder = comm->world->settings.flight_recorder;

    if (channel_failure(comm->channel) == TUTTI_ERR_PEER_LOST)
        atomic_store(&comm->channel->node_rank->control->last_loss, now());
    if (channel_failure(comm->channel) == TUTTI_OK || !folder[0])
        return;
    spin_lock(&comm->lock);
    bool noticed = comm->failure_noticed;
    comm->failure_noticed = true;
    spin_unlock(&comm->lock);
    if (!noticed)
        failure_write_record(comm, channel_failure_origin(comm->channel)->failure_text);
}

tutti_status failure_report(tutti_comm *comm)
{
    tutti_status status = channel_failure(comm->channel);

    if (status == TUTTI_OK)
        return TUTTI_OK;
    failure_notice(comm);
    return fail(status, "%s", channel_failure_origin(comm->channel)->failure_text);
}

/* Marks `comm` as aborted if it is still being created. Returns a new reference to its parent if a
 * split does that, and otherwise NULL. */
static tutti_comm *abort_pending(tutti_comm *comm)
{
    spin_lock(&comm->lock);
    bool pending = atomic_load(&comm->state) == COMM_PENDING;
    tutti_comm *parent = pending ? comm->parent : NULL;
    comm->aborted_while_pending |= pending;
    if (parent)
        comm_retain(parent);
    spin_unlock(&comm->lock);
    return parent;
}

bool failure_is_aborted_early(tutti_comm *comm)
{
    spin_lock(&comm->lock);
    bool aborted = comm->aborted_while_pending;
    spin_unlock(&comm->lock);
    return aborted;
}

void failure_end_creation(tutti_comm *comm)
{
    spin_lock(&comm->lock);
    comm->parent = NULL;
    spin_unlock(&comm->lock);
    if (failure_is_aborted_early(comm))
        tutti_comm_abort(comm);
}

tutti_status tutti_comm_abort(tutti_comm *comm)
{
    char text[FAILURE_BYTES];

    if (!comm)
        return comm_check(comm, "tutti_comm_abort");
    tutti_comm *parent = abort_pending(comm);
    if (parent) {
        tutti_comm_abort(parent);
        comm_release(parent);
    }
    if (atomic_load(&comm->state) != COMM_READY)
        return TUTTI_OK;
    comm->aborts++;
    const struct world_peer *self = comm_peer(comm, comm->team.rank);
    snprintf(text, sizeof text, "%s was aborted by rank %d (host %s, pid %d)",
             comm_title(comm).text, comm_shown_rank(comm, comm->team.rank), self->host, self->pid);
    failure_raise(comm, TUTTI_ERR_ABORTED, text);
    return TUTTI_OK;
}
