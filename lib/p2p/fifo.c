/* Each seat has a ring that all of its peers write to, and that it empties whenever it polls, so no
 * message waits behind another. A small piece travels in the ring. For a large one the sender says
 * that it is ready; the receiver pulls it and says that it is done, or where it may not pull, asks
 * for it in fragments. */
#include "p2p/fifo.h"

#include "base/error.h"

#include <errno.h>
#include <string.h>

/* What a flight does next. Each of those that is not a wait is also a kind of letter. */
enum action { WHOLE, READY, DONE, ASK, FRAGMENT, AWAIT_REPLY, AWAIT_FRAGMENTS };

struct letter {
    enum action action;
    uint64_t bytes;
    uint64_t token, reply_token; /* the sender's flight, and the one that it answers */
    uint64_t address;
    struct envelope envelope;
    alignas(16) char payload[];
};

#define PAYLOAD_BYTES (INBOX_CELL_BYTES - sizeof(struct letter))

static struct inbox *open_inboxes;
static struct flight *flights;
static uint64_t last_token;

tutti_status inbox_open(struct inbox *inbox, struct desk *desk)
{
    pthread_mutexattr_t attributes;

    *inbox = (struct inbox){inbox_ring_of(desk), open_inboxes};
    open_inboxes = inbox;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    int error = pthread_mutex_init(&inbox->ring->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return error == 0 ? TUTTI_OK
                      : fail(TUTTI_ERR_SYSTEM, "cannot lock shared memory: %s", strerror(error));
}

void inbox_close(struct inbox *inbox)
{
    struct inbox **link = &open_inboxes;

    while (*link != inbox)
        link = &(*link)->next;
    *link = inbox->next;
}

static void end_flight(struct flight *flight, enum flight_state state)
{
    for (struct flight **link = &flights; *link; link = &(*link)->next_in_carrier) {
        if (*link == flight) {
            *link = flight->next_in_carrier;
            break;
        }
    }
    atomic_store(&flight->state, state);
}

void inbox_cancel(struct flight *flight)
{
    if (atomic_load(&flight->state) == FLYING)
        end_flight(flight, CRASHED);
}

static void write_letter(struct flight *flight, struct letter *letter)
{
    bool carries = flight->action == WHOLE || flight->action == FRAGMENT;
    size_t bytes = carries ? min_size(flight->bytes - flight->moved, PAYLOAD_BYTES) : flight->bytes;

    *letter = (struct letter){
        .action = flight->action,
        .bytes = bytes,
        .token = flight->token,
        .reply_token = flight->peer_token,
        .address = (uintptr_t)flight->data,
        .envelope = flight->envelope,
    };
    if (carries && bytes > 0) {
        memcpy(letter->payload, flight->data + flight->moved, bytes);
        flight->moved += bytes;
    }
}

/* A sender that dies with the lock has published nothing, so the ring is whole. */
static bool post_letter(struct flight *flight)
{
    struct inbox_ring *ring =
        inbox_ring_of(segment_desk(flight->route.seat->segment, flight->route.peer_seat));
    int error = pthread_mutex_trylock(&ring->lock);

    if (error == EOWNERDEAD)
        error = pthread_mutex_consistent(&ring->lock);
    if (error != 0)
        return false;
    uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
    bool room = tail - atomic_load_explicit(&ring->head, memory_order_acquire) < INBOX_CELLS;
    if (room) {
        write_letter(flight, (struct letter *)ring->cells[tail % INBOX_CELLS]);
        atomic_store_explicit(&ring->tail, tail + 1, memory_order_release);
    }
    pthread_mutex_unlock(&ring->lock);
    return room;
}

static bool advance(struct flight *flight)
{
    bool active = false;

    while (flight->action < AWAIT_REPLY && post_letter(flight)) {
        active = true;
        if (flight->action == READY || flight->action == ASK) {
            flight->action = flight->action == READY ? AWAIT_REPLY : AWAIT_FRAGMENTS;
        } else if (flight->action == DONE || flight->moved == flight->bytes) {
            end_flight(flight, LANDED);
            break;
        }
    }
    return active;
}

static void start_flight(struct flight *flight, enum action action)
{
    flight->action = (int)action;
    flight->token = ++last_token;
    flight->next_in_carrier = flights;
    flights = flight;
    advance(flight);
}

void inbox_send(struct flight *flight)
{
    start_flight(flight, flight->bytes <= PAYLOAD_BYTES && !flight->paced ? WHOLE : READY);
}

void inbox_fetch(const struct parcel *parcel, struct flight *flight)
{
    const struct seat *seat = flight->route.seat;
    bool pulled = seat->tuning.single_copy != SWITCH_OFF &&
                  segment_pull(seat->segment, flight->route.peer_seat, flight->data,
                               parcel->address, flight->bytes);

    flight->peer_token = parcel->token;
    start_flight(flight, pulled ? DONE : ASK);
}

void inbox_expect(struct flight *flight)
{
    start_flight(flight, AWAIT_FRAGMENTS);
}

void inbox_supply(struct flight *flight)
{
    start_flight(flight, FRAGMENT);
}

/* False if there is no memory for it yet. */
static bool hold_as_parcel(const struct letter *letter)
{
    size_t room = letter->action == WHOLE ? letter->bytes : 0;
    struct parcel *parcel = parcel_create(&letter->envelope, letter->bytes, room);

    if (!parcel)
        return false;
    if (letter->action == WHOLE)
        parcel->data = memcpy(parcel + 1, letter->payload, room);
    parcel->address = letter->address;
    parcel->token = letter->token;
    mail_deliver(parcel);
    return true;
}

/* A reply to a flight that has been cancelled finds none. */
static void read_reply(const struct letter *letter)
{
    struct flight *flight = flights;

    while (flight && flight->token != letter->reply_token)
        flight = flight->next_in_carrier;
    if (!flight)
        return;
    if (letter->action == ASK) {
        flight->peer_token = letter->token;
        flight->action = FRAGMENT;
        return;
    }
    if (letter->action == FRAGMENT) {
        memcpy(flight->data + flight->moved, letter->payload, letter->bytes);
        flight->moved += letter->bytes;
    }
    if (letter->action == DONE || flight->moved == flight->bytes)
        end_flight(flight, LANDED);
}

static bool read_letters(struct inbox_ring *ring)
{
    uint64_t first = atomic_load_explicit(&ring->head, memory_order_relaxed), head = first;
    uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_acquire);

    for (; head != tail; atomic_store_explicit(&ring->head, ++head, memory_order_release)) {
        const struct letter *letter = (const struct letter *)ring->cells[head % INBOX_CELLS];

        if (letter->action != WHOLE && letter->action != READY)
            read_reply(letter);
        else if (!hold_as_parcel(letter))
            break;
    }
    return head != first;
}

bool inbox_progress(void)
{
    bool active = false;

    for (const struct inbox *inbox = open_inboxes; inbox; inbox = inbox->next)
        active |= read_letters(inbox->ring);
    for (struct flight *flight = flights, *next = NULL; flight; flight = next) {
        next = flight->next_in_carrier;
        active |= advance(flight);
    }
    return active;
}
