#include "comm/status_query.h"

#include "comm/freed_comms.h"
#include "comm/failure.h"
#include "p2p/net.h"

#include <inttypes.h>
#include <stdlib.h>

/* How long a rank has to answer, and how long one that waits may go without showing life. */
#define ANSWER_TIME 0.25
#define STOPPED_TIME 0.2

#define LOSS_MEMORY 60.0

enum { DETAILED_RANKS = 3 };

/* Plain data: it is the answer to a query. */
struct standing {
    struct history here;
    uint8_t has_history, destroyed;
    uint16_t saw_loss; /* lately, on any communicator */
    /* The rank's last call on any communicator; the number is 0 if there has been none. */
    uint32_t last_label;
    uint64_t last_sequence;
    struct record last_record;
    double unseen_for;
};

enum presence { UNASKED, SILENT, ANSWERED, GONE };

struct census {
    tutti_comm *comm;
    uint64_t serial;
    double started;
    struct history own;
    int count;
    int *named; /* room for a list of ranks */
    struct respondent {
        int rank;
        enum presence presence;
        struct standing standing;
    } of[]; /* by rising rank */
};

static void note_last_call(struct standing *standing, const struct history *last)
{
    standing->has_history = true;
    standing->last_label = last->label;
    standing->last_sequence = last->last;
    standing->last_record = history_entry(last, last->last);
}

static void read_standing(const struct channel *channel, int local, struct standing *standing)
{
    struct segment *segment = channel->seat->segment;
    int seat = channel->peers[local].seat;
    const struct desk *desk = segment_desk(segment, seat);
    uint32_t last_slot = atomic_load(&desk->last_slot);
    struct history last = {0};

    standing->destroyed = atomic_load(&channel->peers[local].slot->closed);
    history_read(channel->peers[local].slot, &standing->here);
    if (last_slot > 0 && segment_map_slot(segment, (int)last_slot - 1) == TUTTI_OK)
        history_read(segment_slot(segment, seat, (int)last_slot - 1), &last);
    note_last_call(standing, last.last > 0 ? &last : &standing->here);
    standing->unseen_for = now() - atomic_load(&desk->last_seen);
    double last_loss = atomic_load(&desk->last_loss);
    standing->saw_loss = last_loss > 0 && now() < last_loss + LOSS_MEMORY;
}

static void answer_as_departed(const struct mail_key *query, struct link *link,
                               struct standing *standing)
{
    struct departure departure;

    if (!departed_recall(&query->comm, query->to, &departure))
        return;
    standing->here = departure.history;
    note_last_call(standing, &standing->here);
    if (departure.failure != TUTTI_OK)
        failure_tell_departed(&departure, query->from, link);
}

/* The answer goes to the asker's process, since it may be that the communicator is unknown. */
void census_answer(const tutti_comm *comm, const struct parcel *query)
{
    const struct mail_key *key = &query->envelope.key;
    struct envelope envelope = {.key = *key};
    struct standing standing = {.destroyed = !comm};

    mail_lock();
    struct link *link = net_link(query->envelope.process, NULL, 0);
    mail_unlock();
    if (!link)
        return;
    if (comm)
        read_standing(comm->channel, comm->channel->rank, &standing);
    else
        answer_as_departed(key, link, &standing);
    if (comm && channel_failure(comm->channel) != TUTTI_OK && key->from >= 0 &&
        key->from < comm->team.size && comm_local(comm, key->from) < 0)
        failure_tell(comm, key->from);
    envelope.key.from = key->to;
    envelope.key.to = key->from;
    envelope.key.channel = MAIL_STATUS;
    mail_send_note(link, &envelope, &standing, sizeof standing);
}

static struct mail_key key_of(const struct census *census, int from, int to,
                              enum mail_channel channel)
{
    return (struct mail_key){.comm = census->comm->id,
                             .sequence = census->serial,
                             .from = from,
                             .to = to,
                             .channel = channel};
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

struct census *census_start(tutti_comm *comm, const int *remote, int count)
{
    static _Atomic uint64_t last_serial;
    size_t room = (size_t)(remote ? comm->channel->size + count : comm->team.size);
    struct census *census = calloc(1, sizeof *census + room * (sizeof *census->of + sizeof(int)));

    if (!census)
        return NULL;
    census->comm = comm;
    census->serial = atomic_fetch_add(&last_serial, 1);
    census->started = now();
    census->named = (int *)&census->of[room];
    census->count = list_ranks(comm, remote, count, census->named);
    for (int index = 0; index < census->count; index++) {
        int rank = census->of[index].rank = census->named[index];
        struct envelope query = {.key = key_of(census, comm->team.rank, rank, MAIL_QUERY)};

        if (comm_local(comm, rank) >= 0)
            continue;
        census->of[index].presence = SILENT;
        mail_send_note(comm_peer(comm, rank)->link, &query, NULL, 0);
    }
    return census;
}

void census_free(struct census *census)
{
    free(census);
}

static void hear(const struct census *census, struct respondent *respondent)
{
    const tutti_comm *comm = census->comm;
    struct mail_key key = key_of(census, respondent->rank, comm->team.rank, MAIL_STATUS);
    struct parcel *parcel = mail_take(&key);

    if (parcel && parcel->data && parcel->bytes == sizeof respondent->standing) {
        memcpy(&respondent->standing, parcel->data, parcel->bytes);
        respondent->presence = ANSWERED;
    } else if (net_link_trouble(comm_peer(comm, respondent->rank)->link)) {
        respondent->presence = GONE;
    }
    if (parcel)
        mail_discard(parcel);
}

bool census_poll(struct census *census, double time)
{
    const struct channel *channel = census->comm->channel;
    bool complete = true;

    for (int index = 0; index < census->count; index++) {
        if (census->of[index].presence == SILENT)
            hear(census, &census->of[index]);
        complete &= census->of[index].presence != SILENT;
    }
    if (!complete && time < census->started + ANSWER_TIME)
        return false;

    /* Life is checked first, so that a dead rank's history is its final one. */
    history_read(channel->own, &census->own);
    for (struct respondent *peer = census->of; peer < census->of + census->count; peer++) {
        int local = comm_local(census->comm, peer->rank);

        if (local < 0)
            continue;
        bool alive = local == channel->rank ||
                     segment_alive(channel->seat->segment, channel->peers[local].seat);
        peer->presence = alive ? ANSWERED : GONE;
        read_standing(channel, local, &peer->standing);
    }
    return true;
}

static bool knows(const struct respondent *peer, uint64_t sequence)
{
    return peer->standing.has_history && history_holds(&peer->standing.here, sequence);
}

uint64_t census_first_difference(const struct census *census)
{
    for (uint64_t sequence = census->own.oldest; sequence <= census->own.last; sequence++)
        for (const struct respondent *peer = census->of; peer < census->of + census->count; peer++)
            if (knows(peer, sequence) &&
                !records_equal(history_entry(&peer->standing.here, sequence),
                               history_entry(&census->own, sequence)))
                return sequence;
    return 0;
}

static bool made(const struct respondent *peer, uint64_t sequence, struct record record)
{
    return knows(peer, sequence) &&
           records_equal(history_entry(&peer->standing.here, sequence), record);
}

/* Whether no lower rank made the call that the respondent at `first` made. */
static bool is_first_with_call(const struct census *census, int first, uint64_t sequence)
{
    struct record record = history_entry(&census->of[first].standing.here, sequence);
    int index = 0;

    while (index < first && !made(&census->of[index], sequence, record))
        index++;
    return index == first && knows(&census->of[first], sequence);
}

int census_list_calls(const struct census *census, uint64_t sequence, struct record *records,
                      int limit)
{
    int count = 0;

    for (int first = 0; first < census->count && count < limit; first++)
        if (is_first_with_call(census, first, sequence))
            records[count++] = history_entry(&census->of[first].standing.here, sequence);
    return count;
}

bool census_finds_truncation(const struct census *census, uint64_t sequence)
{
    struct record own = history_entry(&census->own, sequence);
    enum collective collective = record_collective(own);
    uint64_t most_sent = 0, least_room = UINT64_MAX;

    for (const struct respondent *peer = census->of; peer < census->of + census->count; peer++) {
        struct record record = history_entry(&peer->standing.here, sequence);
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

void census_word_difference(const struct census *census, uint64_t sequence, struct text *text)
{
    const char *separator = "";

    for (int first = 0; first < census->count; first++) {
        struct record record = history_entry(&census->of[first].standing.here, sequence);
        int count = 0;

        if (!is_first_with_call(census, first, sequence))
            continue;
        for (int index = first; index < census->count; index++)
            if (made(&census->of[index], sequence, record))
                census->named[count++] = census->of[index].rank;
        text_add(text, "%s", separator);
        text_add_ranks(text, census->named, count);
        text_add(text, " called %s", record_describe(record).text);
        separator = ", ";
    }
}

static void describe(const struct census *census, const struct respondent *peer, uint64_t sequence,
                     struct text *text)
{
    const struct world_peer *process = comm_peer(census->comm, peer->rank);
    const struct standing *standing = &peer->standing;

    text_add(text, "rank %d (host %s, pid %d), ", peer->rank, process->host, process->pid);
    if (peer->presence == SILENT) {
        text_add(text, "which does not answer: it is stopped, or its host or link is down");
    } else if (peer->presence == GONE && process->link) {
        text_add(text, "which has exited or cannot be reached (%s)",
                 net_link_trouble(process->link));
    } else if (!standing->has_history) {
        text_add(text, "which has destroyed the communicator");
    } else {
        if (peer->presence == GONE)
            text_add(text, "which has exited, ");
        else if (standing->destroyed)
            text_add(text, "which has destroyed the communicator, ");
        else if (sequence > 0 && standing->here.last >= sequence)
            text_add(text, "which has stopped inside the call, ");
        if (standing->last_sequence == 0)
            text_add(text, "with no call so far");
        else
            text_add(text, "whose last call was %s #%" PRIu64, record_name(standing->last_record),
                     standing->last_sequence);
        if (standing->last_sequence > 0 && standing->last_label != census->own.label)
            text_add(text, " on %08x", standing->last_label);
    }
}

typedef bool suspicion(const struct respondent *peer, uint64_t sequence);

static bool has_finished(const struct respondent *peer, uint64_t sequence)
{
    const struct history *history = &peer->standing.here;

    return sequence > 0 &&
           (history->last > sequence || (history->last == sequence && history->finished));
}

static bool is_lost(const struct respondent *peer, uint64_t sequence)
{
    return peer->presence == GONE && !has_finished(peer, sequence);
}

static bool never_arrived(const struct respondent *peer, uint64_t sequence)
{
    return sequence == 0 || peer->standing.here.last < sequence;
}

static bool has_deserted(const struct respondent *peer, uint64_t sequence)
{
    return peer->standing.destroyed && peer->standing.has_history && never_arrived(peer, sequence);
}

bool census_hints_at_loss(const struct census *census, uint64_t sequence)
{
    for (const struct respondent *peer = census->of; peer < census->of + census->count; peer++)
        if (peer->standing.saw_loss && never_arrived(peer, sequence))
            return true;
    return false;
}

static bool has_stopped(const struct respondent *peer, uint64_t sequence)
{
    return !has_finished(peer, sequence) && peer->standing.unseen_for > STOPPED_TIME;
}

static bool word_suspects(const struct census *census, suspicion *suspect, uint64_t sequence,
                          int only, const char *heading, struct text *text)
{
    const struct respondent *detailed[DETAILED_RANKS];
    int count = 0;

    for (const struct respondent *peer = census->of; peer < census->of + census->count; peer++) {
        if ((only != ALL_PEERS && peer->rank != only) || !suspect(peer, sequence))
            continue;
        if (count < DETAILED_RANKS)
            detailed[count] = peer;
        census->named[count++] = peer->rank;
    }
    if (count == 0)
        return false;
    text_add(text, "\n  %s: ", heading);
    if (count > 1)
        text_add_ranks(text, census->named, count);
    for (int index = 0; index < count && index < DETAILED_RANKS; index++) {
        text_add(text, "%s", count > 1 ? "\n    " : "");
        describe(census, detailed[index], sequence, text);
    }
    return true;
}

bool census_word_lost(const struct census *census, uint64_t sequence, int peer, struct text *text)
{
    return word_suspects(census, is_lost, sequence, peer, "lost", text);
}

bool census_word_deserters(const struct census *census, uint64_t sequence, int peer,
                           struct text *text)
{
    return word_suspects(census, has_deserted, sequence, peer, "lost", text);
}

void census_word_missing(const struct census *census, uint64_t sequence, int peer,
                         struct text *text)
{
    if (!word_suspects(census, never_arrived, sequence, peer, "missing", text) &&
        !word_suspects(census, has_stopped, sequence, peer, "missing", text))
        text_add(text,
                 "\n  missing: none; every rank has made the call, and it is still under way");
}
