#include "comm/status_query.h"

#include "comm/failure.h"
#include "comm/freed_comms.h"
#include "p2p/net.h"

#include <inttypes.h>
#include <stdlib.h>

/* The seconds that a rank has to answer, and the seconds without a sign of activity after which a
 * rank in a call counts as stopped. */
#define ANSWER_TIME 0.25
#define STOPPED_TIME 0.2

/* For this many seconds, a rank reports that it has seen the loss of a peer. */
#define RECENT_LOSS_TIME 60.0

enum { DETAILED_RANKS = 3 };

/* This is sent as the answer to a query, so it holds no pointers. */
struct rank_status {
    struct history history;
    uint8_t has_history, destroyed;
    uint16_t saw_loss; /* recently, on any communicator */
    /* The rank's last call on any communicator; the number is 0 if there has been none. */
    uint32_t last_short_id;
    uint64_t last_sequence;
    struct record last_record;
    double unseen_for;
};

enum reply_state { NOT_ASKED, NO_REPLY, ANSWERED, GONE };

struct status_query {
    tutti_comm *comm;
    uint64_t serial;
    double started;
    struct history own;
    int count;
    int *rank_list; /* scratch space for a list of ranks */
    struct queried_rank {
        int rank;
        enum reply_state state;
        struct rank_status status;
    } peers[]; /* in ascending order of rank */
};

static void set_last_call(struct rank_status *status, const struct history *last)
{
    status->has_history = true;
    status->last_short_id = last->short_id;
    status->last_sequence = last->last;
    status->last_record = history_entry(last, last->last);
}

static void read_rank_status(const struct channel *channel, int local, struct rank_status *status)
{
    struct shm *shm = channel->node_rank->shm;
    int node_rank = channel->peers[local].node_rank;
    const struct control_block *control = shm_control_block(shm, node_rank);
    uint32_t last_slot = atomic_load(&control->last_slot);
    struct history last = {0};

    status->destroyed = atomic_load(&channel->peers[local].slot->closed);
    history_read(channel->peers[local].slot, &status->history);
    if (last_slot > 0 && shm_map_slot(shm, (int)last_slot - 1) == TUTTI_OK)
        history_read(shm_slot(shm, node_rank, (int)last_slot - 1), &last);
    set_last_call(status, last.last > 0 ? &last : &status->history);
    status->unseen_for = now() - atomic_load(&control->last_seen);
    double last_loss = atomic_load(&control->last_loss);
    status->saw_loss = last_loss > 0 && now() < last_loss + RECENT_LOSS_TIME;
}

static void answer_for_freed(const struct p2p_key *key, struct link *link,
                             struct rank_status *status)
{
    struct freed_comm freed;

    if (!freed_comms_find(&key->comm, key->to, &freed))
        return;
    status->history = freed.history;
    set_last_call(status, &status->history);
    if (freed.failure != TUTTI_OK)
        failure_send_for_freed(&freed, key->from, link);
}

/* The answer is addressed to the process that asked, since this one may not know the
 * communicator. */
void status_query_answer(const tutti_comm *comm, const struct unexpected_message *message)
{
    const struct p2p_key *key = &message->envelope.key;
    struct envelope envelope = {.key = *key};
    struct rank_status status = {.destroyed = !comm};

    p2p_lock();
    struct link *link = net_link(message->envelope.process, NULL, 0);
    p2p_unlock();
    if (!link)
        return;
    if (comm)
        read_rank_status(comm->channel, comm->channel->rank, &status);
    else
        answer_for_freed(key, link, &status);
    if (comm && channel_failure(comm->channel) != TUTTI_OK && key->from >= 0 &&
        key->from < comm->team.size && comm_local(comm, key->from) < 0)
        failure_send(comm, key->from);
    envelope.key.from = key->to;
    envelope.key.to = key->from;
    envelope.key.kind = P2P_STATUS;
    p2p_send_control(link, &envelope, &status, sizeof status);
}

static struct p2p_key key_of(const struct status_query *query, int from, int to, enum p2p_kind kind)
{
    return (struct p2p_key){
        .comm = query->comm->id, .sequence = query->serial, .from = from, .to = to, .kind = kind};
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
    size_t capacity = (size_t)(remote ? comm->channel->size + count : comm->team.size);
    struct status_query *query =
        calloc(1, sizeof *query + capacity * (sizeof *query->peers + sizeof(int)));

    if (!query)
        return NULL;
    query->comm = comm;
    query->serial = atomic_fetch_add(&last_serial, 1);
    query->started = now();
    query->rank_list = (int *)&query->peers[capacity];
    query->count = list_ranks(comm, remote, count, query->rank_list);
    for (int index = 0; index < query->count; index++) {
        int rank = query->peers[index].rank = query->rank_list[index];
        struct envelope envelope = {.key = key_of(query, comm->team.rank, rank, P2P_QUERY)};

        if (comm_local(comm, rank) >= 0)
            continue;
        query->peers[index].state = NO_REPLY;
        p2p_send_control(comm_peer(comm, rank)->link, &envelope, NULL, 0);
    }
    return query;
}

void status_query_free(struct status_query *query)
{
    free(query);
}

static void receive_reply(const struct status_query *query, struct queried_rank *peer)
{
    const tutti_comm *comm = query->comm;
    struct p2p_key key = key_of(query, peer->rank, comm->team.rank, P2P_STATUS);
    struct unexpected_message *unexpected = p2p_take(&key);

    if (unexpected && unexpected->data && unexpected->bytes == sizeof peer->status) {
        memcpy(&peer->status, unexpected->data, unexpected->bytes);
        peer->state = ANSWERED;
    } else if (net_link_error(comm_peer(comm, peer->rank)->link)) {
        peer->state = GONE;
    }
    if (unexpected)
        p2p_discard(unexpected);
}

bool status_query_poll(struct status_query *query, double time)
{
    const struct channel *channel = query->comm->channel;
    bool complete = true;

    for (int index = 0; index < query->count; index++) {
        if (query->peers[index].state == NO_REPLY)
            receive_reply(query, &query->peers[index]);
        complete &= query->peers[index].state != NO_REPLY;
    }
    if (!complete && time < query->started + ANSWER_TIME)
        return false;

    /* Liveness is checked before the history is read, so that a dead rank's history is its final
     * one. */
    history_read(channel->own, &query->own);
    for (struct queried_rank *peer = query->peers; peer < query->peers + query->count; peer++) {
        int local = comm_local(query->comm, peer->rank);

        if (local < 0)
            continue;
        bool alive = local == channel->rank ||
                     shm_alive(channel->node_rank->shm, channel->peers[local].node_rank);
        peer->state = alive ? ANSWERED : GONE;
        read_rank_status(channel, local, &peer->status);
    }
    return true;
}

static bool has_record(const struct queried_rank *peer, uint64_t sequence)
{
    return peer->status.has_history && history_holds(&peer->status.history, sequence);
}

uint64_t status_query_first_difference(const struct status_query *query)
{
    for (uint64_t sequence = query->own.oldest; sequence <= query->own.last; sequence++)
        for (const struct queried_rank *peer = query->peers; peer < query->peers + query->count;
             peer++)
            if (has_record(peer, sequence) &&
                !records_equal(history_entry(&peer->status.history, sequence),
                               history_entry(&query->own, sequence)))
                return sequence;
    return 0;
}

static void add_listed_ranks(const struct status_query *query, int count, struct text *text)
{
    for (int index = 0; index < count; index++)
        query->rank_list[index] = comm_shown_rank(query->comm, query->rank_list[index]);
    qsort(query->rank_list, (size_t)count, sizeof *query->rank_list, compare_ranks);
    text_add_ranks(text, query->rank_list, count);
}

static bool made_call(const struct queried_rank *peer, uint64_t sequence, struct record record)
{
    return has_record(peer, sequence) &&
           records_equal(history_entry(&peer->status.history, sequence), record);
}

/* Returns whether `peers[first]` is the lowest rank that made its particular call as number
 * `sequence`. */
static bool is_first_with_call(const struct status_query *query, int first, uint64_t sequence)
{
    struct record record = history_entry(&query->peers[first].status.history, sequence);
    int index = 0;

    while (index < first && !made_call(&query->peers[index], sequence, record))
        index++;
    return index == first && has_record(&query->peers[first], sequence);
}

int status_query_list_calls(const struct status_query *query, uint64_t sequence,
                            struct record *records, int limit)
{
    int count = 0;

    for (int first = 0; first < query->count && count < limit; first++)
        if (is_first_with_call(query, first, sequence))
            records[count++] = history_entry(&query->peers[first].status.history, sequence);
    return count;
}

bool status_query_finds_truncation(const struct status_query *query, uint64_t sequence)
{
    struct record own = history_entry(&query->own, sequence);
    enum collective collective = record_collective(own);
    uint64_t most_sent = 0, least_room = UINT64_MAX;

    for (const struct queried_rank *peer = query->peers; peer < query->peers + query->count;
         peer++) {
        struct record record = history_entry(&peer->status.history, sequence);
        bool is_root = peer->rank == record_root(own);

        if (!has_record(peer, sequence))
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

void status_query_describe_difference(const struct status_query *query, uint64_t sequence,
                                      struct text *text)
{
    const char *separator = "";

    for (int first = 0; first < query->count; first++) {
        struct record record = history_entry(&query->peers[first].status.history, sequence);
        int count = 0;

        if (!is_first_with_call(query, first, sequence))
            continue;
        for (int index = first; index < query->count; index++)
            if (made_call(&query->peers[index], sequence, record))
                query->rank_list[count++] = query->peers[index].rank;
        text_add(text, "%s", separator);
        add_listed_ranks(query, count, text);
        text_add(text, " called %s", record_describe(record).text);
        separator = ", ";
    }
}

static void describe(const struct status_query *query, const struct queried_rank *peer,
                     uint64_t sequence, struct text *text)
{
    const struct world_peer *process = comm_peer(query->comm, peer->rank);
    const struct rank_status *status = &peer->status;

    text_add(text, "rank %d (host %s, pid %d), ", comm_shown_rank(query->comm, peer->rank),
             process->host, process->pid);
    if (peer->state == NO_REPLY) {
        text_add(text, "which does not answer: it is stopped, or its host or link is down");
    } else if (peer->state == GONE && process->link) {
        text_add(text, "which has exited or cannot be reached (%s)", net_link_error(process->link));
    } else if (!status->has_history) {
        text_add(text, "which has destroyed the communicator");
    } else {
        if (peer->state == GONE)
            text_add(text, "which has exited, ");
        else if (status->destroyed)
            text_add(text, "which has destroyed the communicator, ");
        else if (sequence > 0 && status->history.last >= sequence)
            text_add(text, "which has stopped inside the call, ");
        if (status->last_sequence == 0)
            text_add(text, "with no call so far");
        else
            text_add(text, "whose last call was %s #%" PRIu64, record_name(status->last_record),
                     status->last_sequence);
        if (status->last_sequence > 0 && status->last_short_id != query->own.short_id)
            text_add(text, " on %08x", status->last_short_id);
    }
}

typedef bool rank_predicate(const struct queried_rank *peer, uint64_t sequence);

static bool has_finished(const struct queried_rank *peer, uint64_t sequence)
{
    const struct history *history = &peer->status.history;

    return sequence > 0 &&
           (history->last > sequence || (history->last == sequence && history->finished));
}

static bool is_lost(const struct queried_rank *peer, uint64_t sequence)
{
    return peer->state == GONE && !has_finished(peer, sequence);
}

static bool never_arrived(const struct queried_rank *peer, uint64_t sequence)
{
    return sequence == 0 || peer->status.history.last < sequence;
}

static bool has_freed(const struct queried_rank *peer, uint64_t sequence)
{
    return peer->status.destroyed && peer->status.has_history && never_arrived(peer, sequence);
}

bool status_query_saw_loss(const struct status_query *query, uint64_t sequence)
{
    for (const struct queried_rank *peer = query->peers; peer < query->peers + query->count; peer++)
        if (peer->status.saw_loss && never_arrived(peer, sequence))
            return true;
    return false;
}

static bool has_stopped(const struct queried_rank *peer, uint64_t sequence)
{
    return !has_finished(peer, sequence) && peer->status.unseen_for > STOPPED_TIME;
}

/* Neighbourhood collectives let ranks drift apart. So a rank that is behind may only be waiting, in
 * an earlier call, for one that is further behind. */
static bool is_absent(const struct queried_rank *peer, uint64_t sequence)
{
    return never_arrived(peer, sequence) &&
           (peer->state != ANSWERED || peer->status.history.finished ||
            peer->status.unseen_for > STOPPED_TIME);
}

static bool describe_ranks(const struct status_query *query, rank_predicate *matches,
                           uint64_t sequence, int only, const char *heading, struct text *text)
{
    const struct queried_rank *detailed[DETAILED_RANKS];
    int count = 0;

    for (const struct queried_rank *peer = query->peers; peer < query->peers + query->count;
         peer++) {
        if ((only != ALL_PEERS && peer->rank != only) || !matches(peer, sequence))
            continue;
        if (count < DETAILED_RANKS)
            detailed[count] = peer;
        query->rank_list[count++] = peer->rank;
    }
    if (count == 0)
        return false;
    text_add(text, "\n  %s: ", heading);
    if (count > 1)
        add_listed_ranks(query, count, text);
    for (int index = 0; index < count && index < DETAILED_RANKS; index++) {
        text_add(text, "%s", count > 1 ? "\n    " : "");
        describe(query, detailed[index], sequence, text);
    }
    return true;
}

bool status_query_describe_lost(const struct status_query *query, uint64_t sequence, int peer,
                                struct text *text)
{
    return describe_ranks(query, is_lost, sequence, peer, "lost", text);
}

bool status_query_describe_freed(const struct status_query *query, uint64_t sequence, int peer,
                                 struct text *text)
{
    return describe_ranks(query, has_freed, sequence, peer, "lost", text);
}

void status_query_describe_missing(const struct status_query *query, uint64_t sequence, int peer,
                                   struct text *text)
{
    if (!describe_ranks(query, is_absent, sequence, peer, "missing", text) &&
        !describe_ranks(query, never_arrived, sequence, peer, "missing", text) &&
        !describe_ranks(query, has_stopped, sequence, peer, "missing", text))
        text_add(text,
                 "\n  missing: none; every rank has made the call, and it is still under way");
}
