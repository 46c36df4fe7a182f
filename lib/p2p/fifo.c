/* Each node rank has a FIFO that all of its peers write to, and that it drains whenever it polls,
 * so no message waits behind another. A small fragment is sent eagerly, in one element. For a large
 * one the sender posts a rendezvous request. The receiver then gets the data with a single copy and
 * says that it is done, or where it cannot, asks for the data through the FIFO. */
#include "p2p/fifo.h"

#include "base/error.h"
#include "data/copy.h"
#include "shm/exposed.h"

#include <errno.h>
#include <string.h>

/* What a fragment does next. Each action that is not a wait is also a kind of FIFO element. */
enum fifo_action { EAGER, RENDEZVOUS, DONE, REQUEST_DATA, DATA, AWAIT_REPLY, AWAIT_DATA };

struct fifo_element {
    enum fifo_action action;
    uint64_t bytes;
    uint64_t token, reply_token; /* of the sender's fragment, and of the one that it answers */
    uint64_t address;
    struct envelope envelope;
    alignas(16) char payload[];
};

#define PAYLOAD_BYTES (FIFO_CELL_BYTES - sizeof(struct fifo_element))

static struct fifo *open_fifos;
static struct fragment *fragments;
static uint64_t last_token;

tutti_status fifo_open(struct fifo *fifo, struct control_block *control)
{
    pthread_mutexattr_t attributes;

    *fifo = (struct fifo){fifo_ring_of(control), open_fifos};
    open_fifos = fifo;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    int error = pthread_mutex_init(&fifo->ring->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return error == 0 ? TUTTI_OK
                      : fail(TUTTI_ERR_SYSTEM, "cannot lock shared memory: %s", strerror(error));
}

void fifo_close(struct fifo *fifo)
{
    struct fifo **link = &open_fifos;

    while (*link != fifo)
        link = &(*link)->next;
    *link = fifo->next;
}

static void end_fragment(struct fragment *fragment, enum fragment_state state)
{
    for (struct fragment **link = &fragments; *link; link = &(*link)->next_in_transport) {
        if (*link == fragment) {
            *link = fragment->next_in_transport;
            break;
        }
    }
    atomic_store(&fragment->state, state);
}

void fifo_cancel(struct fragment *fragment)
{
    if (atomic_load(&fragment->state) == FRAGMENT_ACTIVE)
        end_fragment(fragment, FRAGMENT_FAILED);
}

static void write_element(struct fragment *fragment, struct fifo_element *element)
{
    bool has_payload = fragment->action == EAGER || fragment->action == DATA;
    size_t bytes =
        has_payload ? min_size(fragment->bytes - fragment->moved, PAYLOAD_BYTES) : fragment->bytes;

    *element = (struct fifo_element){
        .action = fragment->action,
        .bytes = bytes,
        .token = fragment->token,
        .reply_token = fragment->peer_token,
        .address = (uintptr_t)fragment->data,
        .envelope = fragment->envelope,
    };
    if (has_payload && bytes > 0) {
        copy_data(element->payload, fragment->data + fragment->moved, bytes);
        fragment->moved += bytes;
    }
}

/* A sender that dies with the lock has published nothing, so the ring stays consistent. */
static bool post_element(struct fragment *fragment)
{
    struct fifo_ring *ring = fifo_ring_of(
        shm_control_block(fragment->route.node_rank->shm, fragment->route.peer_node_rank));
    int error = pthread_mutex_trylock(&ring->lock);

    if (error == EOWNERDEAD)
        error = pthread_mutex_consistent(&ring->lock);
    if (error != 0)
        return false;
    uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
    bool room = tail - atomic_load_explicit(&ring->head, memory_order_acquire) < FIFO_CELLS;
    if (room) {
        write_element(fragment, (struct fifo_element *)ring->cells[tail % FIFO_CELLS]);
        atomic_store_explicit(&ring->tail, tail + 1, memory_order_release);
    }
    pthread_mutex_unlock(&ring->lock);
    return room;
}

static bool advance(struct fragment *fragment)
{
    bool active = false;

    while (fragment->action < AWAIT_REPLY && post_element(fragment)) {
        active = true;
        if (fragment->action == RENDEZVOUS || fragment->action == REQUEST_DATA) {
            fragment->action = fragment->action == RENDEZVOUS ? AWAIT_REPLY : AWAIT_DATA;
        } else if (fragment->action == DONE || fragment->moved == fragment->bytes) {
            end_fragment(fragment, FRAGMENT_DONE);
            break;
        }
    }
    return active;
}

static void start_fragment(struct fragment *fragment, enum fifo_action action)
{
    fragment->action = (int)action;
    fragment->token = ++last_token;
    fragment->next_in_transport = fragments;
    fragments = fragment;
    advance(fragment);
}

void fifo_send(struct fragment *fragment)
{
    start_fragment(fragment,
                   fragment->bytes <= PAYLOAD_BYTES && !fragment->paced ? EAGER : RENDEZVOUS);
}

void fifo_fetch(const struct unexpected_message *unexpected, struct fragment *fragment)
{
    bool got = exposed_get(fragment->route.node_rank, fragment->route.peer_node_rank,
                           fragment->data, unexpected->address, fragment->bytes);

    fragment->peer_token = unexpected->token;
    start_fragment(fragment, got ? DONE : REQUEST_DATA);
}

void fifo_expect(struct fragment *fragment)
{
    start_fragment(fragment, AWAIT_DATA);
}

void fifo_supply(struct fragment *fragment)
{
    start_fragment(fragment, DATA);
}

/* Returns false if there is no memory for it yet. */
static bool hold_as_unexpected(const struct fifo_element *element)
{
    size_t room = element->action == EAGER ? element->bytes : 0;
    struct unexpected_message *unexpected =
        unexpected_create(&element->envelope, element->bytes, room);

    if (!unexpected)
        return false;
    if (element->action == EAGER)
        unexpected->data = memcpy(unexpected + 1, element->payload, room);
    unexpected->address = element->address;
    unexpected->token = element->token;
    p2p_deliver(unexpected);
    return true;
}

/* A reply to a fragment that has been cancelled is dropped. */
static void read_reply(const struct fifo_element *element)
{
    struct fragment *fragment = fragments;

    while (fragment && fragment->token != element->reply_token)
        fragment = fragment->next_in_transport;
    if (!fragment)
        return;
    if (element->action == REQUEST_DATA) {
        fragment->peer_token = element->token;
        fragment->action = DATA;
        return;
    }
    if (element->action == DATA) {
        copy_data(fragment->data + fragment->moved, element->payload, element->bytes);
        fragment->moved += element->bytes;
    }
    if (element->action == DONE || fragment->moved == fragment->bytes)
        end_fragment(fragment, FRAGMENT_DONE);
}

static bool read_elements(struct fifo_ring *ring)
{
    uint64_t first = atomic_load_explicit(&ring->head, memory_order_relaxed), head = first;
    uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_acquire);

    for (; head != tail; atomic_store_explicit(&ring->head, ++head, memory_order_release)) {
        const struct fifo_element *element =
            (const struct fifo_element *)ring->cells[head % FIFO_CELLS];

        if (element->action != EAGER && element->action != RENDEZVOUS)
            read_reply(element);
        else if (!hold_as_unexpected(element))
            break;
    }
    return head != first;
}

bool fifo_progress(void)
{
    bool active = false;

    for (const struct fifo *fifo = open_fifos; fifo; fifo = fifo->next)
        active |= read_elements(fifo->ring);
    for (struct fragment *fragment = fragments, *next = NULL; fragment; fragment = next) {
        next = fragment->next_in_transport;
        active |= advance(fragment);
    }
    return active;
}
