#include "p2p/p2p.h"

#include "base/random.h"
#include "data/copy.h"
#include "data/reduce.h"
#include "p2p/fifo.h"
#include "p2p/net.h"

#include <string.h>

enum { BUCKETS = 1024 };

struct unexpected_list {
    struct unexpected_message *first, *last;
    struct fragment *posted;
};

static struct {
    pthread_mutex_t lock;
    struct unexpected_list buckets[BUCKETS], requests;
    atomic_size_t unexpected_count, request_count;
    atomic_uint polls;
    struct fragment *detached;
} p2p = {.lock = PTHREAD_MUTEX_INITIALIZER};

void p2p_lock(void)
{
    pthread_mutex_lock(&p2p.lock);
}

bool p2p_try_lock(void)
{
    return pthread_mutex_trylock(&p2p.lock) == 0;
}

void p2p_unlock(void)
{
    pthread_mutex_unlock(&p2p.lock);
}

struct fragment *fragment_create(const struct route *route, size_t room)
{
    struct scratch *memory = scratch_take(sizeof(struct fragment) + room);

    if (!memory)
        return NULL;
    struct fragment *fragment = (struct fragment *)memory->data;
    *fragment = (struct fragment){.state = FRAGMENT_ACTIVE, .route = *route, .memory = memory};
    return fragment;
}

void fragment_destroy(struct fragment *fragment)
{
    scratch_give(fragment->bounce);
    scratch_give(fragment->memory);
}

struct unexpected_message *unexpected_create(const struct envelope *envelope, size_t bytes,
                                             size_t room)
{
    struct scratch *memory = scratch_take(sizeof(struct unexpected_message) + room);

    if (!memory)
        return NULL;
    struct unexpected_message *unexpected = (struct unexpected_message *)memory->data;
    *unexpected =
        (struct unexpected_message){.envelope = *envelope, .bytes = bytes, .memory = memory};
    return unexpected;
}

static struct unexpected_list *bucket_of(const struct p2p_key *key)
{
    uint64_t words[sizeof *key / sizeof(uint64_t)], hash = 0;

    memcpy(words, key, sizeof words);
    for (size_t index = 0; index < LENGTH_OF(words); index++)
        hash = hash_step(hash, words[index]);
    return &p2p.buckets[hash % BUCKETS];
}

void p2p_deliver(struct unexpected_message *unexpected)
{
    bool request = unexpected->envelope.key.kind >= P2P_QUERY;
    struct unexpected_list *list = request ? &p2p.requests : bucket_of(&unexpected->envelope.key);

    *(list->first ? &list->last->next : &list->first) = unexpected;
    list->last = unexpected;
    atomic_fetch_add(request ? &p2p.request_count : &p2p.unexpected_count, 1);
}

static void unlink_unexpected(struct unexpected_list *list, struct unexpected_message *previous,
                              struct unexpected_message *unexpected)
{
    *(previous ? &previous->next : &list->first) = unexpected->next;
    if (list->last == unexpected)
        list->last = previous;
    atomic_fetch_sub(list == &p2p.requests ? &p2p.request_count : &p2p.unexpected_count, 1);
}

static bool holds_unexpected(void)
{
    return atomic_load_explicit(&p2p.unexpected_count, memory_order_relaxed) > 0;
}

static bool keys_equal(const struct p2p_key *a, const struct p2p_key *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

struct unexpected_message *p2p_take_at(const struct p2p_key *key, uint64_t offset)
{
    if (!holds_unexpected())
        return NULL;
    struct unexpected_list *list = bucket_of(key);
    struct unexpected_message *previous = NULL;

    p2p_lock();
    struct unexpected_message *unexpected = list->first;
    while (unexpected &&
           (unexpected->envelope.offset != offset || !keys_equal(&unexpected->envelope.key, key))) {
        previous = unexpected;
        unexpected = unexpected->next;
    }
    if (unexpected)
        unlink_unexpected(list, previous, unexpected);
    p2p_unlock();
    return unexpected;
}

struct unexpected_message *p2p_take_request(void)
{
    if (likely(atomic_load_explicit(&p2p.request_count, memory_order_relaxed) == 0))
        return NULL;
    p2p_lock();
    struct unexpected_message *unexpected = p2p.requests.first;
    if (unexpected)
        unlink_unexpected(&p2p.requests, NULL, unexpected);
    p2p_unlock();
    return unexpected;
}

void p2p_post(struct fragment *fragment)
{
    struct unexpected_list *list = bucket_of(&fragment->envelope.key);

    p2p_lock();
    const struct unexpected_message *unexpected = list->first;
    while (unexpected && !keys_equal(&unexpected->envelope.key, &fragment->envelope.key))
        unexpected = unexpected->next;
    fragment->posted = true;
    if (unexpected) {
        atomic_store(&fragment->state, FRAGMENT_DONE);
    } else {
        fragment->next_in_transport = list->posted;
        list->posted = fragment;
    }
    p2p_unlock();
}

static struct fragment **find_posted(const struct p2p_key *key)
{
    struct fragment **place = &bucket_of(key)->posted;

    while (*place && !keys_equal(&(*place)->envelope.key, key))
        place = &(*place)->next_in_transport;
    return place;
}

static void end_posted(struct fragment **place, enum fragment_state state)
{
    struct fragment *fragment = *place;

    *place = fragment->next_in_transport;
    atomic_store(&fragment->state, state);
}

bool p2p_write_if_posted(const struct envelope *envelope, const void *data, size_t bytes)
{
    struct fragment **place = find_posted(&envelope->key), *fragment = *place;

    if (!fragment)
        return false;
    bool fits = data && bytes > 0 && bytes <= fragment->bytes - fragment->moved &&
                envelope->signature == fragment->envelope.signature &&
                envelope->total == fragment->envelope.total &&
                envelope->offset == fragment->envelope.offset + fragment->moved;
    if (fits) {
        if (fragment->bypass)
            copy_bypassing_cache(fragment->data + fragment->moved, data, bytes);
        else
            copy_data(fragment->data + fragment->moved, data, bytes);
        fragment->moved += bytes;
    }
    if (!fits || fragment->moved == fragment->bytes)
        end_posted(place, FRAGMENT_DONE);
    return fits;
}

static void discard_locked(struct unexpected_message *unexpected)
{
    if (unexpected->charged)
        link_consume(unexpected->charged, unexpected->bytes);
    if (unexpected->descriptor)
        net_release(unexpected->descriptor);
    scratch_give(unexpected->memory);
}

void p2p_discard(struct unexpected_message *unexpected)
{
    p2p_lock();
    discard_locked(unexpected);
    p2p_unlock();
}

void p2p_sweep(bool (*unwanted)(struct unexpected_message *unexpected, const void *context),
               const void *context)
{
    if (!holds_unexpected())
        return;
    p2p_lock();
    for (struct unexpected_list *list = p2p.buckets; list < p2p.buckets + BUCKETS; list++) {
        struct unexpected_message *previous = NULL, *next = NULL;

        for (struct unexpected_message *unexpected = list->first; unexpected; unexpected = next) {
            next = unexpected->next;
            if (unwanted(unexpected, context)) {
                unlink_unexpected(list, previous, unexpected);
                discard_locked(unexpected);
            } else {
                previous = unexpected;
            }
        }
    }
    p2p_unlock();
}

void p2p_send(struct fragment *fragment)
{
    p2p_lock();
    if (fragment->route.link)
        net_send(fragment);
    else
        fifo_send(fragment);
    p2p_unlock();
}

void p2p_fetch(struct unexpected_message *unexpected, struct fragment *fragment)
{
    fragment->envelope = unexpected->envelope;
    p2p_lock();
    if (unexpected->descriptor)
        net_fetch(unexpected->descriptor, fragment);
    else
        fifo_fetch(unexpected, fragment);
    p2p_unlock();
    scratch_give(unexpected->memory);
}

void p2p_cancel(struct fragment *fragment)
{
    p2p_lock();
    struct fragment **place = fragment->posted ? find_posted(&fragment->envelope.key) : NULL;

    if (!fragment->route.link)
        fifo_cancel(fragment);
    else if (place && *place == fragment)
        end_posted(place, FRAGMENT_FAILED);
    p2p_unlock();
}

static void detach_locked(struct fragment *fragment)
{
    fragment->next = p2p.detached;
    p2p.detached = fragment;
}

void p2p_detach(struct fragment *fragment)
{
    p2p_lock();
    detach_locked(fragment);
    p2p_unlock();
}

static void send_control_locked(struct link *link, const struct envelope *envelope,
                                const void *data, size_t bytes)
{
    struct fragment *fragment = fragment_create(&(struct route){.link = link}, bytes);

    if (!fragment)
        return; /* whoever waits for a control message allows for its loss */
    fragment->envelope = *envelope;
    fragment->envelope.total = fragment->bytes = bytes;
    fragment->data = (char *)(fragment + 1);
    if (bytes > 0)
        copy_data(fragment->data, data, bytes);
    net_send(fragment);
    detach_locked(fragment);
}

void p2p_send_control(struct link *link, const struct envelope *envelope, const void *data,
                      size_t bytes)
{
    p2p_lock();
    send_control_locked(link, envelope, data, bytes);
    p2p_unlock();
}

static void reap_detached(void)
{
    for (struct fragment **link = &p2p.detached; *link;) {
        struct fragment *fragment = *link;

        if (atomic_load(&fragment->state) == FRAGMENT_ACTIVE) {
            link = &fragment->next;
        } else {
            *link = fragment->next;
            fragment_destroy(fragment);
        }
    }
}

bool p2p_progress(void)
{
    if (!p2p_try_lock())
        return false;
    atomic_store_explicit(&p2p.polls, p2p_polls() + 1, memory_order_relaxed);
    for (struct link *link = NULL; (link = link_next_credit_due());)
        send_control_locked(link, &(struct envelope){.key.kind = P2P_CREDIT}, NULL, 0);
    bool active = fifo_progress();
    active |= net_progress();
    reap_detached();
    p2p_unlock();
    return active;
}

unsigned p2p_polls(void)
{
    return atomic_load_explicit(&p2p.polls, memory_order_relaxed);
}
