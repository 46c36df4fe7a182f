#include "p2p/link.h"

#include "base/basics.h"
#include "base/error.h"
#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_BUCKETS = 1024, UNEXPECTED_BYTES = 256 };

/* All links share TOTAL_ALLOWANCE, within these bounds for each. */
#define TOTAL_ALLOWANCE (8 * MIB)
#define SMALLEST_ALLOWANCE (32 * KIB)
#define LARGEST_ALLOWANCE (2 * MIB)

#define RESPONSIVE_TIME 0.02

static struct {
    struct link **buckets, *credit_due;
    size_t count, bucket_count, allowance;
    struct link *first_buckets[MIN_BUCKETS]; /* a small job needs no others */
} links;

static struct link *find(uint64_t process)
{
    struct link *link = links.buckets ? links.buckets[process & (links.bucket_count - 1)] : NULL;

    while (link && link->process != process)
        link = link->next;
    return link;
}

static void insert(struct link *link)
{
    struct link **bucket = &links.buckets[link->process & (links.bucket_count - 1)];

    link->next = *bucket;
    *bucket = link;
}

/* Moves each link of an old table to the new one, and frees the old one. */
static void rehash(struct link **buckets, size_t count)
{
    for (size_t bucket = 0; bucket < count; bucket++) {
        for (struct link *link = buckets[bucket], *next = NULL; link; link = next) {
            next = link->next;
            insert(link);
        }
    }
    if (buckets != links.first_buckets)
        free((void *)buckets);
}

/* There is a bucket for each link, or set-up would take time in the square of the ranks. */
static bool make_room(void)
{
    struct link **old = links.buckets;
    size_t old_count = links.bucket_count, count = max_size(2 * old_count, MIN_BUCKETS);

    if (links.count < old_count)
        return true;
    struct link **buckets =
        old ? (struct link **)calloc(count, sizeof(struct link *)) : links.first_buckets;
    if (!buckets)
        return false;
    links.buckets = buckets;
    links.bucket_count = count;
    if (old)
        rehash(old, old_count);
    return true;
}

struct link *net_link(uint64_t process, const void *address, size_t bytes)
{
    struct link *link = find(process);

    if (link || !address || !make_room() || !(link = calloc(1, sizeof *link + bytes)))
        return link;
    link->process = process;
    memcpy(link->address, address, bytes);
    insert(link);
    links.allowance =
        min_size(max_size(TOTAL_ALLOWANCE / ++links.count, SMALLEST_ALLOWANCE), LARGEST_ALLOWANCE);
    return link;
}

void links_visit(void (*visit)(struct link *link))
{
    for (size_t bucket = 0; bucket < links.bucket_count; bucket++)
        for (struct link *link = links.buckets[bucket]; link; link = link->next)
            visit(link);
}

static size_t link_charge(size_t bytes)
{
    return bytes + UNEXPECTED_BYTES;
}

bool link_has_room(const struct link *link, size_t bytes)
{
    return link->sent + link_charge(bytes) <= link->freed + links.allowance;
}

bool link_is_responsive(const struct link *link)
{
    return link->established && now() < link->last_arrival + RESPONSIVE_TIME;
}

void link_prepare_send(struct fragment *fragment)
{
    struct link *link = fragment->route.link;

    fragment->envelope.process = *process_id();
    fragment->envelope.taken = link->reported = link->taken;
    if (!fragment->paced && fragment->envelope.key.kind != P2P_CREDIT)
        link->sent += link_charge(fragment->bytes);
}

static bool credit_is_due(const struct link *link)
{
    return link->taken - link->reported > links.allowance / 2;
}

void link_consume(struct link *link, size_t bytes)
{
    link->taken += link_charge(bytes);
    if (link->credit_due || !credit_is_due(link))
        return;
    link->credit_due = true;
    link->next_credit_due = links.credit_due;
    links.credit_due = link;
}

struct link *link_next_credit_due(void)
{
    for (struct link *link = NULL; (link = links.credit_due);) {
        links.credit_due = link->next_credit_due;
        link->credit_due = false;
        if (credit_is_due(link))
            return link;
    }
    return NULL;
}

/* Only data messages, and no control messages, may use rendezvous. The receiver checks the size. */
static bool read_envelope(const struct arrival *arrival, struct envelope *envelope)
{
    if (arrival->header_bytes != sizeof *envelope)
        return false;
    memcpy(envelope, arrival->header, sizeof *envelope);
    return envelope->key.kind < (arrival->data ? P2P_KINDS : P2P_STATUS);
}

/* The sender regards the fragment as delivered, so its receiver would wait for ever. This rank
 * therefore sends itself the control message that aborts their communicator. */
static void report_loss(const struct envelope *lost, size_t bytes)
{
    enum { ROOM = 128 };
    struct envelope envelope = {.key = {.comm = lost->key.comm,
                                        .tag = TUTTI_ERR_NO_MEMORY,
                                        .from = lost->key.to,
                                        .to = lost->key.to,
                                        .kind = P2P_ABORT}};
    struct unexpected_message *unexpected = unexpected_create(&envelope, 0, ROOM);

    if (!unexpected) {
        warn("a message from rank %d is lost: %s", lost->key.from, error_text());
        return;
    }
    char *text = (char *)(unexpected + 1);
    snprintf(text, ROOM, "rank %d has no memory for a message of %zu bytes from rank %d",
             lost->key.to, bytes, lost->key.from);
    unexpected->data = text;
    unexpected->bytes = strlen(text);
    p2p_deliver(unexpected);
}

bool link_receive(const struct arrival *arrival)
{
    struct envelope envelope;

    if (!read_envelope(arrival, &envelope))
        return false;
    struct link *link = find(envelope.process);
    if (link) {
        link->last_arrival = now();
        link->freed = min_size(max_size(link->freed, envelope.taken), link->sent);
    }
    if (envelope.key.kind == P2P_CREDIT)
        return false;
    if (p2p_write_if_posted(&envelope, arrival->data, arrival->bytes)) {
        if (link)
            link_consume(link, arrival->bytes);
        return false;
    }

    size_t copied = arrival->descriptor ? 0 : arrival->bytes;
    struct unexpected_message *unexpected = unexpected_create(&envelope, arrival->bytes, copied);
    if (!unexpected) {
        if (link && arrival->data)
            link_consume(link, arrival->bytes);
        if (envelope.key.kind < P2P_STATUS)
            report_loss(&envelope, arrival->bytes);
        return false;
    }
    unexpected->descriptor = arrival->descriptor;
    unexpected->data =
        arrival->descriptor ? arrival->data : memcpy(unexpected + 1, arrival->data, copied);
    unexpected->charged = arrival->data ? link : NULL;
    p2p_deliver(unexpected);
    return arrival->descriptor != NULL;
}
