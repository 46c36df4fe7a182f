/* Tests how valid and malformed messages over a link are handled. The process sends to itself,
 * through UCX on loopback. */
#include "../data/seeded.h"
#include "base/random.h"
#include "comm/world.h"
#include "engine/engine.h"
#include "p2p/net.h"
#include "p2p/transfer.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { UNTOUCHED = 0xAA, PAYLOAD = 0x55, GUARD = 64, SIGNATURE = 77 };

#define LARGEST MIB
#define TIMEOUT_SECONDS 20.0

static struct link *self;
static struct node_rank node_rank;
static unsigned char payload[LARGEST + 1], memory[GUARD + LARGEST + GUARD];

static void connect_to_self(void)
{
    const struct net_options options = {.over_tcp = true, .ranks = 1, .largest_node = 1};
    const char *link = getenv("LAUNCH_LINK");
    const void *address = NULL;
    size_t bytes = 0;

    setenv("UCX_TLS", "tcp", 1);
    setenv("UCX_NET_DEVICES", link ? link : "lo", 1);
    cr_assert_eq(net_start(&options, &address, &bytes), TUTTI_OK, "%s", tutti_last_error());
    self = net_link(*process_id(), address, bytes);
    memset(payload, PAYLOAD, sizeof payload);
}

TestSuite(p2p, .init = connect_to_self, .fini = net_stop, .timeout = 120);

static struct transfer transfer_of(uint64_t sequence, size_t bytes, bool sending)
{
    if (!sending)
        memset(memory, UNTOUCHED, GUARD + bytes + GUARD);
    return (struct transfer){
        .route = {.link = self, .node_rank = &node_rank},
        .key = {.comm = {{1}}, .sequence = sequence, .from = 1, .to = 2},
        .signature = SIGNATURE,
        .view = host_view(sending ? payload : memory + GUARD, bytes),
        .sending = sending,
    };
}

/* Returns how many bytes of a receive's buffer have been written, and checks that no others
 * have. */
static size_t written(const struct transfer *transfer)
{
    size_t count = 0;

    while (count < transfer->view.bytes && memory[GUARD + count] == PAYLOAD)
        count++;
    for (size_t index = 0; index < GUARD + transfer->view.bytes + GUARD; index++)
        if ((index < GUARD || index >= GUARD + count) && memory[index] != UNTOUCHED)
            cr_assert_fail("byte %td was written", (ptrdiff_t)index - GUARD);
    return count;
}

static bool any_unexpected(struct unexpected_message *unexpected, const void *context)
{
    (void)unexpected, (void)context;
    return true;
}

static bool count_unexpected(struct unexpected_message *unexpected, const void *bytes)
{
    *(size_t *)bytes += unexpected->data ? unexpected->bytes : 0;
    return false;
}

/* Returns once all that has been sent so far has arrived. */
static void flush(void)
{
    struct envelope marker = {.key.kind = P2P_STATUS};
    struct unexpected_message *unexpected = NULL;

    p2p_send_control(self, &marker, NULL, 0);
    for (double start = now(); !(unexpected = p2p_take(&marker.key)); p2p_progress())
        if (now() > start + TIMEOUT_SECONDS)
            cr_assert_fail("a control message is lost");
    p2p_discard(unexpected);
}

/* clang-format off */
#define FLAWS(X)                                                                                   \
    X(NO_FLAW, TUTTI_OK, (void)0)                                                                  \
    X(OTHER_ID, TUTTI_OK, envelope->key.comm.bytes[15] ^= 1)                                       \
    X(OTHER_SEQUENCE, TUTTI_OK, envelope->key.sequence += 1ULL << 32)                              \
    X(OTHER_SEGMENT, TUTTI_OK, envelope->key.segment++)                                            \
    X(OTHER_SENDER, TUTTI_OK, envelope->key.from++)                                                \
    X(OTHER_KIND, TUTTI_OK, envelope->key.kind = P2P_EXCHANGE)                                     \
    X(OTHER_OFFSET, TUTTI_OK, envelope->offset = 1)                                                \
    X(OTHER_CALL, TUTTI_ERR_MISMATCH, envelope->signature++)                                       \
    X(LONGER, TUTTI_ERR_MISMATCH, envelope->total = ++fragment->bytes)                             \
    X(SHORTER, TUTTI_ERR_MISMATCH, envelope->total = --fragment->bytes)                            \
    X(LONGER_THAN_IT_SAYS, TUTTI_ERR_SYSTEM, fragment->bytes++)
/* clang-format on */

#define AS_NAME(name, status, change) name,
enum flaw { FLAWS(AS_NAME) FLAW_COUNT };

/* Applies the flaw, and returns the status that the receiver must give. */
static tutti_status apply_flaw(struct fragment *fragment, enum flaw flaw)
{
    struct envelope *envelope = &fragment->envelope;

#define AS_CASE(name, status, change)                                                              \
    case name:                                                                                     \
        change;                                                                                    \
        return status;
    switch (flaw) {
        FLAWS(AS_CASE)
    default:
        return TUTTI_OK;
    }
}

static void try_flaw(enum flaw flaw, size_t bytes, bool rendezvous, bool receiver_first)
{
    struct transfer receive = transfer_of(5, bytes, false);
    struct fragment *fragment = fragment_create(&receive.route, 0);

    fragment->envelope =
        (struct envelope){.key = receive.key, .signature = SIGNATURE, .total = bytes};
    fragment->data = (char *)payload;
    fragment->bytes = bytes;
    fragment->paced = rendezvous;

    tutti_status wanted = apply_flaw(fragment, flaw);
    if (receiver_first)
        cr_assert_eq(transfer_advance(&receive), TUTTI_OK);
    p2p_send(fragment);
    flush();

    tutti_status status = transfer_advance(&receive);
    for (double start = now();
         flaw == NO_FLAW && !receive.done && now() < start + TIMEOUT_SECONDS;) {
        p2p_progress();
        status = transfer_advance(&receive);
    }
    cr_expect(status == wanted && receive.done == (flaw == NO_FLAW), "flaw %d in %zu B gave %s",
              flaw, bytes, tutti_status_name(status));
    cr_assert(transfer_abandon(&receive, false));
    while (atomic_load(&fragment->state) == FRAGMENT_ACTIVE) {
        p2p_sweep(any_unexpected, NULL);
        p2p_progress();
    }
    cr_expect_eq(written(&receive), flaw == NO_FLAW ? bytes : 0, "flaw %d in %zu B", flaw, bytes);
    p2p_sweep(any_unexpected, NULL);
    fragment_destroy(fragment);
}

Test(p2p, with_a_wrong_id_sequence_or_length_is_never_written)
{
    static const size_t sizes[] = {8, 3000, 50000, 250000};

    for (enum flaw flaw = 0; flaw < FLAW_COUNT; flaw++)
        for (size_t index = 0; index < LENGTH_OF(sizes); index++)
            for (int path = 0; path < 4; path++)
                try_flaw(flaw, sizes[index], path & 1, path & 2);
}

Test(p2p, is_not_written_once_its_receiver_has_given_up)
{
    struct transfer send = transfer_of(1, 50000, true), receive = transfer_of(1, 50000, false);

    cr_assert_eq(transfer_advance(&receive), TUTTI_OK);
    cr_assert(transfer_abandon(&receive, false));
    cr_assert_eq(transfer_advance(&send), TUTTI_OK);
    flush();
    cr_expect_eq(written(&receive), 0);
    cr_expect(transfer_abandon(&send, false));
}

/* Nothing calls p2p_progress() meanwhile, so the link does not even connect. */
Test(p2p, that_nobody_has_asked_for_is_given_up_at_once)
{
    for (size_t bytes = 1; bytes <= LARGEST; bytes *= 4) {
        struct transfer send = transfer_of(bytes, bytes, true);

        cr_assert_eq(transfer_advance(&send), TUTTI_OK);
        cr_expect(transfer_abandon(&send, false), "%zu B", bytes);
    }
    flush();
    cr_expect_null(net_link_error(self));
}

Test(p2p, that_waits_for_its_receiver_is_bounded_and_all_arrives)
{
    enum { MESSAGES = 200, BYTES = 100000 };
    static struct transfer sends[MESSAGES];
    size_t held = 0;

    for (int index = 0; index < MESSAGES; index++) {
        sends[index] = transfer_of((uint64_t)index, BYTES, true);
        cr_assert_eq(transfer_advance(&sends[index]), TUTTI_OK);
    }
    flush();
    p2p_sweep(count_unexpected, &held);
    cr_expect(held > MIB && held <= 2 * MIB, "%zu B are held", held);
    for (int index = 0; index < MESSAGES; index++) {
        struct transfer receive = transfer_of((uint64_t)index, BYTES, false);

        for (; !receive.done || !sends[index].done; p2p_progress())
            if (transfer_advance(&receive) != TUTTI_OK ||
                transfer_advance(&sends[index]) != TUTTI_OK)
                cr_assert_fail("%s", tutti_last_error());
        cr_assert_eq(written(&receive), BYTES);
    }
    flush();
    cr_expect(link_has_room(self, MIB), "the allowance has not come back");
}

Test(p2p, finds_each_link_of_a_large_job)
{
    enum { LINKS = 65536 };
    static struct link *made[LINKS];
    int found = 0;

    for (uint64_t index = 0; index < LINKS; index++)
        made[index] = net_link(hash_step(index, 1), &index, sizeof index);
    for (uint64_t index = 0; index < LINKS; index++)
        found += made[index] && net_link(hash_step(index, 1), NULL, 0) == made[index] &&
                 memcmp(made[index]->address, &index, sizeof index) == 0;
    cr_expect_eq(found, LINKS);
    cr_expect_eq(net_link(*process_id(), NULL, 0), self);
}

/* Flips bits, or sets words to values at the edges, up to three times. */
static void mutate(unsigned char *header, uint64_t *state)
{
    static const uint64_t edges[] = {0,          1,         P2P_QUERY, P2P_ABORT,
                                     P2P_CREDIT, P2P_KINDS, INT64_MAX, UINT64_MAX};

    for (uint64_t count = random_below(state, 4); count > 0; count--) {
        size_t place = random_below(state, sizeof(struct envelope));

        if (random_below(state, 2))
            header[place] ^= (unsigned char)(1 << random_below(state, 8));
        else
            memcpy(header + place / 8 * 8, &edges[random_below(state, LENGTH_OF(edges))], 8);
    }
}

/* A fragment is written if and only if its header still says what the receiver expects. */
Test(p2p, survives_random_headers)
{
    uint64_t state = 2024;
    int accepted = 0;

    for (int round = 0; round < 30000; round++) {
        size_t total = 1 + random_below(&state, round % 2 ? 6000 : 100),
               bytes = 1 + random_below(&state, total + 9);
        struct transfer receive = transfer_of(3, total, false);
        struct envelope valid = {receive.key, SIGNATURE, total, 0, *process_id(), 0};
        unsigned char header[sizeof valid + 8] = {0};
        size_t header_bytes =
            random_below(&state, 8) ? sizeof valid : random_below(&state, sizeof header);

        memcpy(header, &valid, sizeof valid);
        mutate(header, &state);
        if (random_below(&state, 2))
            transfer_advance(&receive);
        link_receive(&(struct arrival){header, header_bytes, payload, bytes, NULL});
        transfer_advance(&receive);
        transfer_abandon(&receive, false);
        engine_serve();
        p2p_sweep(any_unexpected, NULL);

        bool is_valid = header_bytes == sizeof valid && bytes <= total &&
                        memcmp(header, &valid, offsetof(struct envelope, process)) == 0;
        if (written(&receive) != (is_valid ? bytes : 0))
            cr_assert_fail("round %d wrote %zu B", round, written(&receive));
        accepted += is_valid;
    }
    cr_expect(accepted > 5000 && accepted < 15000, "%d were valid", accepted);
}

/* UCX's thread would otherwise stay, and keep the process alive. */
Test(p2p, stopping_ends_a_send_that_nobody_takes)
{
    struct fragment *fragment = fragment_create(&(struct route){.link = self}, 0);
    struct unexpected_message *request = NULL;

    cr_assert(fragment);
    fragment->data = (char *)payload;
    fragment->envelope.total = fragment->bytes = LARGEST;
    fragment->paced = true;
    p2p_send(fragment);
    while (!(request = p2p_take(&fragment->envelope.key)))
        p2p_progress();
    cr_assert_eq(atomic_load(&fragment->state), FRAGMENT_ACTIVE);
    net_stop();
    cr_expect_eq(atomic_load(&fragment->state), FRAGMENT_FAILED);
    p2p_discard(request);
    fragment_destroy(fragment);
}
