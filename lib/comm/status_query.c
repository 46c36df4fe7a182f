#include "comm/status_query.h"

#include "comm/failure.h"
#include "comm/freed_comms.h"
#include "p2p/net.h"

#include <inttypes.h>
#include <stdlib.h>

/* How long a rank has to answer, and how long one that waits may go without showing life. */
#define ANSWER_TIME 0.25
#define STOPPED_TIME 0.2

#define LOSS_MEMORY 60.0

enum { DETAILED_RANKS = 3 };

/* Plain data: it is the answer to a query. */
struct rank_status {
    struct history here;
    uint8_t has_history, destroyed;
    uint16_t saw_loss; /* lately, on any communicator */
    /* The rank's last call on any communicator; the number is 0 if there has been none. */
    uint32_t last_short_id;
    uint64_t last_sequence;
    struct record last_record;
    double unseen_for;
};

enum presence { UNASKED, SILENT, ANSWERED, GONE };

struct status_query {
    tutti_comm *comm;
    uint64_t serial;
    double started;
    struct history own;
    int count;
    int *named; /* room for a list of ranks */
    struct respondent {
        int rank;
        enum presence presence;
        struct rank_status rank_status;
    } of[]; /* by rising rank */
};

static void note_last_call(struct rank_status *rank_status, const struct history *last)
{
    rank_status->has_history = true;
    rank_status->last_short_id = last->short_id;
    rank_status->last_sequence = last->last;
    rank_status->last_record = history_entry(last, last->last);
}

static void read_rank_status(const struct channel *channel, int local,
                             struct rank_status *rank_status)
{
    struct shm *shm = channel->node_rank->shm;
    int node_rank = channel->peers[local].node_rank;
    const struct control_block *control = shm_control_block(shm, node_rank);
    uint32_t last_slot = atomic_load(&control->last_slot);
    struct history last = {0};

    rank_status->destroyed = atomic_load(&channel->peers[local].slot->closed);
    history_read(channel->peers[local].slot, &rank_status->here);
    if (last_slot > 0 && shm_map_slot(shm, (int)last_slot - 1) == TUTTI_OK)
        history_read(shm_slot(shm, node_rank, (int)last_slot - 1), &last);
    note_last_call(rank_status, last.last > 0 ? &last : &rank_status->here);
    rank_status->unseen_for = now() - atomic_load(&control->last_seen);
    double last_loss = atomic_load(&control->last_loss);
    rank_status->saw_loss = last_loss > 0 && now() < last_loss + LOSS_MEMORY;
}

static void answer_as_departed(const struct p2p_key *query, struct link *link,
                               struct rank_status *rank_status)
{
    struct freed_comm freed;

    if (!freed_comms_find(&query->comm, query->to, &freed))
        return;
    rank_status->here = freed.history;
    note_last_call(rank_status, &rank_status->here);
    if (freed.failure != TUTTI_OK)
        failure_send_for_freed(&freed, query->from, link);
}

/* The answer goes to the asker's process, since it may be that the communicator is unknown. */
void status_query_answer(const tutti_comm *comm, const struct unexpected_message *query)
{
    const struct p2p_key *key = &query->envelope.key;
    struct envelope envelope = {.key = *key};
    struct rank_status rank_status = {.destroyed = !comm};

    p2p_lock();
    struct link *link = net_link(query->envelope.process, NULL, 0);
    p2p_unlock();
    if (!link)
        return;
    if (comm)
        read_rank_status(comm->channel, comm->channel->rank, &rank_status);
    else
        answer_as_departed(key, link, &rank_status);
    if (comm && channel_failure(comm->channel) != TUTTI_OK && key->from >= 0 &&
        key->from < comm->team.size && comm_local(comm, key->from) < 0)
        failure_send(comm, key->from);
    envelope.key.from = key->to;
    envelope.key.to = key->from;
    envelope.key.kind = P2P_STATUS;
    p2p_send_control(link, &envelope, &rank_status, sizeof rank_status);
}

static struct p2p_key key_of(const struct status_query *status_query, int from, int to,
                             enum p2p_kind channel)
{
    return (struct p2p_key){.comm = status_query->comm->id,
                            .sequence = status_query->serial,
                            .from = from,
                            .to = to,
                            .kind = channel};
}

static int compare_ranks(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static int list_ranks(const tutti_comm *comm, const int *remote, int count, int *ranks)
{
    int listed = 0, kept = 0;

    for (int rank = 0; !remote && rank < comm->team.size; rank++)
        ranks[listed++] = rank;
    for (int local = 0; remote && local < comm->channel->size; local++)
        ranks[listed++] = comm->channel->peers[local].comm_rank;
    for (int index = 0; remote && index < count; index++)
        ranks[listed++] = remote[index];
    qsort(ranks, (size_t)listed, sizeof *ranks, compare_ranks);
    for (int index = 0; index < listed; index++)
        if (kept == 0 || ranks[index] != ranks[kept - 1])
            ranks[kept++] = ranks[index];
    return kept;
}

struct status_query *status_query_start(tutti_comm *comm, const int *remote, int count)
{
    static _Atomic uint64_t last_serial;
    size_t room = (size_t)(remote ? comm->channel->size + count : comm->team.size);
    struct status_query *status_query =
        calloc(1, sizeof *status_query + room * (sizeof *status_query->of + sizeof(int)));

    if (!status_query)
        return NULL;
    status_query->comm = comm;
    status_query->serial = atomic_fetch_add(&last_serial, 1);
    status_query->started = now();
    status_query->named = (int *)&status_query->of[room];
    status_query->count = list_ranks(comm, remote, count, status_query->named);
    for (int index = 0; index < status_query->count; index++) {
        int rank = status_query->of[index].rank = status_query->named[index];
        struct envelope query = {.key = key_of(status_query, comm->team.rank, rank, P2P_QUERY)};

        if (comm_local(comm, rank) >= 0)
            continue;
        status_query->of[index].presence = SILENT;
        p2p_send_control(comm_peer(comm, rank)->link, &query, NULL, 0);
    }
    return status_query;
}

void status_query_free(struct status_query *status_query)
{
    free(status_query);
}

static void hear(const struct status_query *status_query, struct respondent *respondent)
{
    const tutti_comm *comm = status_query->comm;
    struct p2p_key key = key_of(status_query, respondent->rank, comm->team.rank, P2P_STATUS);
    struct unexpected_message *unexpected = p2p_take(&key);

    if (unexpected && unexpected->data && unexpected->bytes == sizeof respondent->rank_status) {
        memcpy(&respondent->rank_status, unexpected->data, unexpected->bytes);
        respondent->presence = ANSWERED;
    } else if (net_link_error(comm_peer(comm, respondent->rank)->link)) {
        respondent->presence = GONE;
    }
    if (unexpected)
        p2p_discard(unexpected);
}

bool status_query_poll(struct status_query *status_query, double time)
{
    const struct channel *channel = status_query->comm->channel;
    bool complete = true;

    for (int index = 0; index < status_query->count; index++) {
        if (status_query->of[index].presence == SILENT)
            hear(status_query, &status_query->of[index]);
        complete &= status_query->of[index].presence != SILENT;
    }
    if (!complete && time < status_query->started + ANSWER_TIME)
        return false;

    /* Life is checked first, so that a dead rank's history is its final one. */
    history_read(channel->own, &status_query->own);
    for (struct respondent *peer = status_query->of; peer < status_query->of + status_query->count;
         peer++) {
        int local = comm_local(status_query->comm, peer->rank);

        if (local < 0)
            continue;
        bool alive = local == channel->rank ||
                     shm_alive(channel->node_rank->shm, channel->peers[local].node_rank);
        peer->presence = alive ? ANSWERED : GONE;
        read_rank_status(channel, local, &peer->rank_status);
    }
    return true;
}

static bool knows(const struct respondent *peer, uint64_t sequence)
{
    return peer->rank_status.has_history && history_holds(&peer->rank_status.here, sequence);
}

uint64_t status_query_first_difference(const struct status_query *status_query)
{
    for (uint64_t sequence = status_query->own.oldest; sequence <= status_query->own.last;
         sequence++)
        for (const struct respondent *peer = status_query->of;
             peer < status_query->of + status_query->count; peer++)
            if (knows(peer, sequence) &&
                !records_equal(history_entry(&peer->rank_status.here, sequence),
                               history_entry(&status_query->own, sequence)))
                return sequence;
    return 0;
}

static bool made(const struct respondent *peer, uint64_t sequence, struct record record)
{
    return knows(peer, sequence) &&
           records_equal(history_entry(&peer->rank_status.here, sequence), record);
}

/* Whether no lower rank made the call that the respondent at `first` made. */
static bool is_first_with_call(const struct status_query *status_query, int first,
                               uint64_t sequence)
{
    struct record record = history_entry(&status_query->of[first].rank_status.here, sequence);
    int index = 0;

    while (index < first && !made(&status_query->of[index], sequence, record))
        index++;
    return index == first && knows(&status_query->of[first], sequence);
}

int status_query_list_calls(const struct status_query *status_query, uint64_t sequence,
                            struct record *records, int limit)
{
    int count = 0;

    for (int first = 0; first < status_query->count && count < limit; first++)
        if (is_first_with_call(status_query, first, sequence))
            records[count++] = history_entry(&status_query->of[first].rank_status.here, sequence);
    return count;
}

bool status_query_finds_truncation(const struct status_query *status_query, uint64_t sequence)
{
    struct record own = history_entry(&status_query->own, sequence);
    enum collective collective = record_collective(own);
    uint64_t most_sent = 0, least_room = UINT64_MAX;

    for (const struct respondent *peer = status_query->of;
         peer < status_query->of + status_query->count; peer++) {
        struct record record = history_entry(&peer->rank_status.here, sequence);
        bool is_root = peer->rank == record_root(own);

        if (!knows(peer, sequence))
            continue;
        if (!records_equal_but_for_size(record, own))
            return false;
        if (is_root || !collective_is(collective, FROM_ROOT))
            most_sent = max_size(most_sent, record.bytes);
        if (is_root || !collective_is(collective, TO_ROOT))
            least_room = min_size(least_room, record.bytes);
    }
    return !collective_is(collective, REDUCES) && most_sent > least_room;
}

void status_query_describe_difference(const struct status_query *status_query, uint64_t sequence,
                                      struct text *text)
{
    const char *separator = "";

    for (int first = 0; first < status_query->count; first++) {
        struct record record = history_entry(&status_query->of[first].rank_status.here, sequence);
        int count = 0;

        if (!is_first_with_call(status_query, first, sequence))
            continue;
        for (int index = first; index < status_query->count; index++)
            if (made(&status_query->of[index], sequence, record))
                status_query->named[count++] = status_query->of[index].rank;
        text_add(text, "%s", separator);
        text_add_ranks(text, status_query->named, count);
        text_add(text, " called %s", record_describe(record).text);
        separator = ", ";
    }
}

static void describe(const struct status_query *status_query, const struct respondent *peer,
                     uint64_t sequence, struct text *text)
{
    const struct world_peer *process = comm_peer(status_query->comm, peer->rank);
    const struct rank_status *rank_status = &peer->rank_status;

    text_add(text, "rank %d (host %s, pid %d), ", peer->rank, process->host, process->pid);
    if (peer->presence == SILENT) {
        text_add(text, "which does not answer: it is stopped, or its host or link is down");
    } else if (peer->presence == GONE && process->link) {
        text_add(text, "which has exited or cannot be reached (%s)", net_link_error(process->link));
    } else if (!rank_status->has_history) {
        text_add(text, "which has destroyed the communicator");
    } else {
        if (peer->presence == GONE)
            text_add(text, "which has exited, ");
        else if (rank_status->destroyed)
            text_add(text, "which has destroyed the communicator, ");
        else if (sequence > 0 && rank_status->here.last >= sequence)
            text_add(text, "which has stopped inside the call, ");
        if (rank_status->last_sequence == 0)
            text_add(text, "with no call so far");
        else
            text_add(text, "whose last call was %s #%" PRIu64,
                     record_name(rank_status->last_record), rank_status->last_sequence);
        if (rank_status->last_sequence > 0 &&
            rank_status->last_short_id != status_query->own.short_id)
            text_add(text, " on %08x", rank_status->last_short_id);
    }
}

typedef bool suspicion(const struct respondent *peer, uint64_t sequence);

static bool has_finished(const struct respondent *peer, uint64_t sequence)
{
    const struct history *history = &peer->rank_status.here;

    return sequence > 0 &&
           (history->last > sequence || (history->last == sequence && history->finished));
}

static bool is_lost(const struct respondent *peer, uint64_t sequence)
{
    return peer->presence == GONE && !has_finished(peer, sequence);
}

static bool never_arrived(const struct respondent *peer, uint64_t sequence)
{
    return sequence == 0 || peer->rank_status.here.last < sequence;
}

static bool has_freed(const struct respondent *peer, uint64_t sequence)
{
    return peer->rank_status.destroyed && peer->rank_status.has_history &&
           never_arrived(peer, sequence);
}

bool status_query_hints_at_loss(const struct status_query *status_query, uint64_t sequence)
{
    for (const struct respondent *peer = status_query->of;
         peer < status_query->of + status_query->count; peer++)
        if (peer->rank_status.saw_loss && never_arrived(peer, sequence))
            return true;
    return false;
}

static bool has_stopped(const struct respondent *peer, uint64_t sequence)
{
    return !has_finished(peer, sequence) && peer->rank_status.unseen_for > STOPPED_TIME;
}

static bool word_suspects(const struct status_query *status_query, suspicion *suspect,
                          uint64_t sequence, int only, const char *heading, struct text *text)
{
    const struct respondent *detailed[DETAILED_RANKS];
    int count = 0;

    for (const struct respondent *peer = status_query->of;
         peer < status_query->of + status_query->count; peer++) {
        if ((only != ALL_PEERS && peer->rank != only) || !suspect(peer, sequence))
            continue;
        if (count < DETAILED_RANKS)
            detailed[count] = peer;
        status_query->named[count++] = peer->rank;
    }
    if (count == 0)
        return false;
    text_add(text, "\n  %s: ", heading);
    if (count > 1)
        text_add_ranks(text, status_query->named, count);
    for (int index = 0; index < count && index < DETAILED_RANKS; index++) {
        text_add(text, "%s", count > 1 ? "\n    " : "");
        describe(status_query, detailed[index], sequence, text);
    }
    return true;
}

bool status_query_describe_lost(const struct status_query *status_query, uint64_t sequence,
                                int peer, struct text *text)
{
    return word_suspects(status_query, is_lost, sequence, peer, "lost", text);
}

bool status_query_describe_freed(const struct status_query *status_query, uint64_t sequence,
                                 int peer, struct text *text)
{
    return word_suspects(status_query, has_freed, sequence, peer, "lost", text);
}

void status_query_describe_missing(const struct status_query *status_query, uint64_t sequence,
                                   int peer, struct text *text)
{
    if (!word_suspects(status_query, never_arrived, sequence, peer, "missing", text) &&
        !word_suspects(status_query, has_stopped, sequence, peer, "missing", text))
        text_add(text,
                 "\n  missing: none; every rank has made the call, and it is still under way");
}
