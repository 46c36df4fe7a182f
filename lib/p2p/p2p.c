#include "p2p/p2p.h"

#include "base/random.h"
#include "data/reduce.h"
#include "p2p/net.h"
#include "p2p/fifo.h"

#include <string.h>

enum { BUCKETS = 1024 };

struct parcel_list {
    struct parcel *first, *last;
    struct flight *posted;
};

static struct {
    pthread_mutex_t lock;
    struct parcel_list buckets[BUCKETS], requests;
    atomic_size_t parcel_count, request_count;
    atomic_uint polls;
    struct flight *adopted;
} mail = {.lock = PTHREAD_MUTEX_INITIALIZER};

void mail_lock(void)
{
    pthread_mutex_lock(&mail.lock);
}

bool mail_try_lock(void)
{
    return pthread_mutex_trylock(&mail.lock) == 0;
}

void mail_unlock(void)
{
    pthread_mutex_unlock(&mail.lock);
}

struct flight *flight_create(const struct route *route, size_t room)
{
    struct scratch *memory = scratch_take(sizeof(struct flight) + room);

    if (!memory)
        return NULL;
    struct flight *flight = (struct flight *)memory->data;
    *flight = (struct flight){.state = FLYING, .route = *route, .memory = memory};
    return flight;
}

void flight_destroy(struct flight *flight)
{
    scratch_give(flight->bounce);
    scratch_give(flight->memory);
}

struct parcel *parcel_create(const struct envelope *envelope, size_t bytes, size_t room)
{
    struct scratch *memory = scratch_take(sizeof(struct parcel) + room);

    if (!memory)
        return NULL;
    struct parcel *parcel = (struct parcel *)memory->data;
    *parcel = (struct parcel){.envelope = *envelope, .bytes = bytes, .memory = memory};
    return parcel;
}

static struct parcel_list *bucket_of(const struct mail_key *key)
{
    uint64_t words[sizeof *key / sizeof(uint64_t)], hash = 0;

    memcpy(words, key, sizeof words);
    for (size_t index = 0; index < LENGTH_OF(words); index++)
        hash = hash_step(hash, words[index]);
    return &mail.buckets[hash % BUCKETS];
}

void mail_deliver(struct parcel *parcel)
{
    bool request = parcel->envelope.key.channel >= MAIL_QUERY;
    struct parcel_list *list = request ? &mail.requests : bucket_of(&parcel->envelope.key);

    *(list->first ? &list->last->next : &list->first) = parcel;
    list->last = parcel;
    atomic_fetch_add(request ? &mail.request_count : &mail.parcel_count, 1);
}

static void unlink_parcel(struct parcel_list *list, struct parcel *previous, struct parcel *parcel)
{
    *(previous ? &previous->next : &list->first) = parcel->next;
    if (list->last == parcel)
        list->last = previous;
    atomic_fetch_sub(list == &mail.requests ? &mail.request_count : &mail.parcel_count, 1);
}

static bool holds_parcels(void)
{
    return atomic_load_explicit(&mail.parcel_count, memory_order_relaxed) > 0;
}

static bool keys_equal(const struct mail_key *a, const struct mail_key *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

struct parcel *mail_take_at(const struct mail_key *key, uint64_t offset)
{
    if (!holds_parcels())
        return NULL;
    struct parcel_list *list = bucket_of(key);
    struct parcel *previous = NULL;

    mail_lock();
    struct parcel *parcel = list->first;
    while (parcel &&
           (parcel->envelope.offset != offset || !keys_equal(&parcel->envelope.key, key))) {
        previous = parcel;
        parcel = parcel->next;
    }
    if (parcel)
        unlink_parcel(list, previous, parcel);
    mail_unlock();
    return parcel;
}

struct parcel *mail_take_request(void)
{
    if (likely(atomic_load_explicit(&mail.request_count, memory_order_relaxed) == 0))
        return NULL;
    mail_lock();
    struct parcel *parcel = mail.requests.first;
    if (parcel)
        unlink_parcel(&mail.requests, NULL, parcel);
    mail_unlock();
    return parcel;
}

void mail_post(struct flight *flight)
{
    struct parcel_list *list = bucket_of(&flight->envelope.key);

    mail_lock();
    const struct parcel *parcel = list->first;
    while (parcel && !keys_equal(&parcel->envelope.key, &flight->envelope.key))
        parcel = parcel->next;
    flight->posted = true;
    if (parcel) {
        atomic_store(&flight->state, LANDED);
    } else {
        flight->next_in_carrier = list->posted;
        list->posted = flight;
    }
    mail_unlock();
}

static struct flight **find_posted(const struct mail_key *key)
{
    struct flight **place = &bucket_of(key)->posted;

    while (*place && !keys_equal(&(*place)->envelope.key, key))
        place = &(*place)->next_in_carrier;
    return place;
}

static void end_posted(struct flight **place, enum flight_state state)
{
    struct flight *flight = *place;

    *place = flight->next_in_carrier;
    atomic_store(&flight->state, state);
}

bool mail_land(const struct envelope *envelope, const void *data, size_t bytes)
{
    struct flight **place = find_posted(&envelope->key), *flight = *place;

    if (!flight)
        return false;
    bool fits = data && bytes > 0 && bytes <= flight->bytes - flight->moved &&
                envelope->signature == flight->envelope.signature &&
                envelope->total == flight->envelope.total &&
                envelope->offset == flight->envelope.offset + flight->moved;
    if (fits) {
        if (flight->bypass)
            copy_bypassing_cache(flight->data + flight->moved, data, bytes);
        else
            memcpy(flight->data + flight->moved, data, bytes);
        flight->moved += bytes;
    }
    if (!fits || flight->moved == flight->bytes)
        end_posted(place, LANDED);
    return fits;
}

static void discard_locked(struct parcel *parcel)
{
    if (parcel->charged)
        link_take(parcel->charged, parcel->bytes);
    if (parcel->descriptor)
        net_release(parcel->descriptor);
    scratch_give(parcel->memory);
}

void mail_discard(struct parcel *parcel)
{
    mail_lock();
    discard_locked(parcel);
    mail_unlock();
}

void mail_sweep(bool (*unwanted)(struct parcel *parcel, const void *context), const void *context)
{
    if (!holds_parcels())
        return;
    mail_lock();
    for (struct parcel_list *list = mail.buckets; list < mail.buckets + BUCKETS; list++) {
        struct parcel *previous = NULL, *next = NULL;

        for (struct parcel *parcel = list->first; parcel; parcel = next) {
            next = parcel->next;
            if (unwanted(parcel, context)) {
                unlink_parcel(list, previous, parcel);
                discard_locked(parcel);
            } else {
                previous = parcel;
            }
        }
    }
    mail_unlock();
}

void mail_send(struct flight *flight)
{
    mail_lock();
    if (flight->route.link)
        net_send(flight);
    else
        inbox_send(flight);
    mail_unlock();
}

void mail_fetch(struct parcel *parcel, struct flight *flight)
{
    flight->envelope = parcel->envelope;
    mail_lock();
    if (parcel->descriptor)
        net_fetch(parcel->descriptor, flight);
    else
        inbox_fetch(parcel, flight);
    mail_unlock();
    scratch_give(parcel->memory);
}

void mail_cancel(struct flight *flight)
{
    mail_lock();
    struct flight **place = flight->posted ? find_posted(&flight->envelope.key) : NULL;

    if (!flight->route.link)
        inbox_cancel(flight);
    else if (place && *place == flight)
        end_posted(place, CRASHED);
    mail_unlock();
}

static void adopt_locked(struct flight *flight)
{
    flight->next = mail.adopted;
    mail.adopted = flight;
}

void mail_adopt(struct flight *flight)
{
    mail_lock();
    adopt_locked(flight);
    mail_unlock();
}

static void send_note_locked(struct link *link, const struct envelope *envelope, const void *data,
                             size_t bytes)
{
    struct flight *flight = flight_create(&(struct route){.link = link}, bytes);

    if (!flight)
        return; /* as if the note were lost, which whoever waits for it allows for */
    flight->envelope = *envelope;
    flight->envelope.total = flight->bytes = bytes;
    flight->data = (char *)(flight + 1);
    if (bytes > 0)
        memcpy(flight->data, data, bytes);
    net_send(flight);
    adopt_locked(flight);
}

void mail_send_note(struct link *link, const struct envelope *envelope, const void *data,
                    size_t bytes)
{
    mail_lock();
    send_note_locked(link, envelope, data, bytes);
    mail_unlock();
}

static void reap_adopted(void)
{
    for (struct flight **link = &mail.adopted; *link;) {
        struct flight *flight = *link;

        if (atomic_load(&flight->state) == FLYING) {
            link = &flight->next;
        } else {
            *link = flight->next;
            flight_destroy(flight);
        }
    }
}

bool mail_progress(void)
{
    if (!mail_try_lock())
        return false;
    atomic_store_explicit(&mail.polls, mail_polls() + 1, memory_order_relaxed);
    for (struct link *link = NULL; (link = link_next_owed());)
        send_note_locked(link, &(struct envelope){.key.channel = MAIL_CREDIT}, NULL, 0);
    bool active = inbox_progress();
    active |= net_progress();
    reap_adopted();
    mail_unlock();
    return active;
}

unsigned mail_polls(void)
{
    return atomic_load_explicit(&mail.polls, memory_order_relaxed);
}
