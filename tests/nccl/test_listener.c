/* Sends an ID's listener what no rank would, over loopback. SEED changes the random choices. */
#include "../data/seeded.h"
#include "base/basics.h"
#include "base/random.h"
#include "bootstrap/unique_id.h"
#include "tutti_private.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LIMIT = 100 };

static uint64_t seed;

static void set_up(void)
{
    const char *given = getenv("SEED");

    seed = given ? strtoull(given, NULL, 10) : 20;
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("TUTTI_TIMEOUT", "30", 1);
}

TestSuite(listener, .init = set_up, .timeout = 100);

static size_t below(size_t bound)
{
    return random_below(&seed, bound);
}

struct wire_frame {
    struct frame_header header;
    char payload[2 * LIMIT];
};

/* Most are well formed, and the kinds and sizes of the others lie near the bounds or anywhere. */
static struct wire_frame random_frame(void)
{
    struct wire_frame frame;

    random_fill(&seed, &frame, sizeof frame);
    if (below(20) > 0)
        frame.header.kind = FRAME_HELLO - 1 + below(FRAME_FAILURE - FRAME_HELLO + 3);
    if (below(20) > 0)
        frame.header.bytes = below(4) > 0 ? below(LIMIT + 3) : LIMIT + below(2);
    return frame;
}

static size_t length_of(const struct wire_frame *frame)
{
    return sizeof frame->header + min_size(frame->header.bytes, sizeof frame->payload);
}

/* Returns whether the connection can go on. */
static bool parse_in_pieces(const int sockets[2], const struct wire_frame *sent)
{
    const struct frame_header *header = &sent->header;
    bool is_good =
        header->kind >= FRAME_HELLO && header->kind <= FRAME_FAILURE && header->bytes <= LIMIT;
    size_t end = is_good ? length_of(sent) : sizeof *header;
    size_t cut = below(10) == 0 ? below(end) : end;
    struct frame frame = {0};

    for (size_t done = 0, piece = 0; done < cut; done += piece) {
        cr_assert_eq(frame_receive(&frame, sockets[1], LIMIT), FRAME_PARTIAL);
        piece = 1 + below(cut - done);
        cr_assert_eq(write(sockets[0], (const char *)sent + done, piece), (ssize_t)piece);
    }
    if (cut < end)
        shutdown(sockets[0], SHUT_WR);
    enum frame_state state = frame_receive(&frame, sockets[1], LIMIT);
    cr_assert_eq(state, cut < end ? FRAME_CLOSED : is_good ? FRAME_WHOLE : FRAME_BAD);
    if (state == FRAME_WHOLE)
        cr_assert(memcmp(&frame.header, header, sizeof *header) == 0 &&
                  memcmp(frame.payload, sent->payload, header->bytes) == 0 &&
                  frame.payload[header->bytes] == '\0');
    frame_clear(&frame);
    return state == FRAME_WHOLE;
}

Test(listener, the_parser_follows_random_frames_in_random_pieces)
{
    for (int trial = 0; trial < 2000; trial++) {
        struct wire_frame frame;
        int sockets[2];

        cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
        do
            frame = random_frame();
        while (parse_in_pieces(sockets, &frame));
        close(sockets[0]);
        close(sockets[1]);
    }
}

static struct unique_id make_id(tutti_unique_id *given)
{
    struct unique_id id;

    cr_assert_eq(tutti_get_unique_id(given), TUTTI_OK, "%s", tutti_last_error());
    cr_assert_eq(unique_id_read(given, &id), TUTTI_OK);
    cr_assert_eq(id.address.ipv4.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
    return id;
}

/* Returns -1 if nothing listens there. */
static int connect_to(const struct unique_id *id)
{
    int own = socket(AF_INET, SOCK_STREAM, 0);

    if (connect(own, &id->address.any, sizeof id->address) == 0)
        return own;
    cr_assert(errno == ECONNREFUSED || errno == ECONNRESET);
    close(own);
    return -1;
}

/* Returns how many bytes came before the listener closed. */
static size_t hang_up(int own)
{
    char buffer[256];
    size_t total = 0;

    shutdown(own, SHUT_WR);
    for (ssize_t got = 0; (got = read(own, buffer, sizeof buffer)) > 0;)
        total += (size_t)got;
    close(own);
    return total;
}

static struct wire_frame hello_for(const struct unique_id *id)
{
    struct wire_frame frame = {.header = {FRAME_HELLO, 1, sizeof(struct hello)}};

    memcpy(frame.payload, id->client_secret, SECRET_BYTES);
    return frame;
}

static void send_frame(int own, const struct wire_frame *frame)
{
    send(own, frame, length_of(frame), MSG_NOSIGNAL); /* the listener may have closed */
}

static void join_two_ranks(const tutti_unique_id *id)
{
    tutti_comm *comms[2];

    tutti_group_start();
    for (int rank = 0; rank < 2; rank++)
        cr_assert_eq(tutti_comm_init_rank(2, id, rank, NULL, &comms[rank]), TUTTI_OK);
    cr_assert_eq(tutti_group_end(NULL), TUTTI_OK, "%s", tutti_last_error());
    for (int rank = 0; rank < 2; rank++) {
        cr_assert_eq(tutti_comm_rank(comms[rank]), rank);
        tutti_comm_destroy(comms[rank]);
    }
}

Test(listener, it_tells_nothing_to_those_without_the_secret)
{
    tutti_unique_id given;
    struct unique_id id = make_id(&given);
    struct wire_frame hello = hello_for(&id);

    for (int trial = 0; trial < 500; trial++) {
        struct wire_frame frame = trial < 8 * SECRET_BYTES ? hello : random_frame();
        int own = connect_to(&id);

        if (trial < 8 * SECRET_BYTES)
            frame.payload[trial / 8] = (char)(frame.payload[trial / 8] ^ 1 << trial % 8);
        send_frame(own, &frame);
        send_frame(own, &hello); /* there is no second try on one connection */
        cr_assert_eq(hang_up(own), 0, "trial %d", trial);
    }
    int own = connect_to(&id);
    send_frame(own, &hello);
    cr_assert_eq(hang_up(own), sizeof hello.header + SECRET_BYTES);
    join_two_ranks(&given);
}

Test(listener, silent_connections_keep_no_rank_out_and_it_closes_once_all_have_come)
{
    tutti_unique_id given;
    struct unique_id id = make_id(&given);
    struct wire_frame hello = hello_for(&id);
    int silent[200];
    char byte = 0;

    for (size_t index = 0; index < LENGTH_OF(silent); index++) {
        cr_assert_geq(silent[index] = connect_to(&id), 0);
        send(silent[index], &hello, index % length_of(&hello), MSG_NOSIGNAL);
    }
    cr_assert_leq(read(silent[0], &byte, 1), 0); /* it keeps only so many */
    join_two_ranks(&given);
    cr_assert_eq(connect_to(&id), -1);
    for (size_t index = 0; index < LENGTH_OF(silent); index++)
        cr_assert_leq(read(silent[index], &byte, 1), 0);
}

static void await_frame(int own, enum frame_kind kind)
{
    struct frame frame = {0};

    while (frame_receive(&frame, own, LIMIT) == FRAME_PARTIAL)
        poll(&(struct pollfd){own, POLLIN, 0}, 1, -1);
    cr_assert_eq(frame.header.kind, kind);
    frame_clear(&frame);
}

/* Connects as one of two ranks, from a process that has the pid of this one. */
static int announce_rank(const struct unique_id *id, int rank, uint64_t process)
{
    struct hello hello = {.process = process};
    int own = connect_to(id);

    memcpy(hello.secret, id->client_secret, SECRET_BYTES);
    cr_assert(frame_send(own, FRAME_HELLO, getpid(), &hello, sizeof hello));
    await_frame(own, FRAME_WELCOME);
    cr_assert(frame_send(own, FRAME_RANK, rank, &(int){2}, sizeof(int)));
    return own;
}

/* The answer is more than a socket holds, so the listener stays with its first receiver. */
Test(listener, its_own_process_is_answered_last_though_another_has_the_same_pid)
{
    static char part[16 * MIB];
    tutti_unique_id given;
    struct unique_id id = make_id(&given);
    struct pollfd ranks[2];

    for (int rank = 0; rank < 2; rank++)
        ranks[rank] = (struct pollfd){announce_rank(&id, rank, *process_id() + rank), POLLIN, 0};
    for (int rank = 0; rank < 2; rank++) {
        await_frame(ranks[rank].fd, FRAME_ROSTER);
        cr_assert(frame_send(ranks[rank].fd, FRAME_PART, 0, part, sizeof part));
    }
    cr_assert_eq(poll(ranks, 2, -1), 1);
    cr_assert(ranks[1].revents, "the listener's own process was answered first");
}

static int count_sockets(void)
{
    struct stat file;
    int count = 0;

    for (int descriptor = 0; descriptor < 256; descriptor++)
        count += fstat(descriptor, &file) == 0 && S_ISSOCK(file.st_mode);
    return count;
}

static int sockets_of_a_child(void)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0)
        _exit(count_sockets());
    cr_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

/* With them, a child would hide its parent's death from the ranks that wait. */
Test(listener, a_forked_child_has_no_socket_of_the_listener_or_of_a_rank)
{
    int before = count_sockets();
    tutti_unique_id given;
    struct unique_id id = make_id(&given);
    tutti_comm *comm = NULL;
    tutti_work *work = NULL;

    cr_expect_eq(sockets_of_a_child(), before);
    tutti_group_start();
    cr_assert_eq(tutti_comm_init_rank(2, &given, 0, NULL, &comm), TUTTI_OK);
    cr_assert_eq(tutti_group_end(&work), TUTTI_OK);

    int peer = announce_rank(&id, 1, 0);

    await_frame(peer, FRAME_ROSTER);
    cr_expect_eq(sockets_of_a_child(), before + 1); /* it has `peer` */
    close(peer);
    cr_expect_eq(tutti_work_wait(work, TUTTI_KEEP_TIMEOUT), TUTTI_ERR_PEER_LOST);
    tutti_work_free(work);
    tutti_comm_destroy(comm);
}

/* Such clients may fail their own communicator. The listener must then end, and harm no other. */
Test(listener, it_survives_random_frames_from_holders_of_the_id)
{
    tutti_unique_id given;

    for (int trial = 0; trial < 200; trial++) {
        struct unique_id id = make_id(&given);
        struct wire_frame frame = hello_for(&id);
        int clients[] = {connect_to(&id), connect_to(&id), connect_to(&id)};

        for (size_t index = 0; index < LENGTH_OF(clients); index++)
            send_frame(clients[index], &frame);
        for (int step = 0; step < 10; step++) {
            frame = random_frame();
            frame.header.value = (int)below(4) - 1;
            if (below(4) > 0)
                frame.header.kind = step < 3 ? FRAME_RANK : FRAME_PART;
            if (frame.header.kind == FRAME_RANK && below(8) > 0) {
                frame.header.bytes = sizeof(int);
                memcpy(frame.payload, &(int){below(8) > 0 ? 2 : (int)below(5) - 1}, sizeof(int));
            }
            send_frame(clients[below(LENGTH_OF(clients))], &frame);
        }
        for (size_t index = 0; index < LENGTH_OF(clients); index++)
            hang_up(clients[index]);
        tutti_private_drop_unique_id(&given);
        cr_assert_eq(connect_to(&id), -1, "trial %d", trial);
    }
    make_id(&given);
    join_two_ranks(&given);
}

Test(listener, a_rank_needs_both_secrets)
{
    static const size_t offsets[] = {offsetof(struct unique_id, client_secret),
                                     offsetof(struct unique_id, listener_secret)};
    tutti_unique_id given;
    tutti_comm *comm = NULL;

    make_id(&given);
    for (size_t index = 0; index < LENGTH_OF(offsets); index++) {
        tutti_unique_id damaged = given;

        damaged.bytes[offsets[index]] ^= 1;
        cr_assert_eq(tutti_comm_init_rank(2, &damaged, 0, NULL, &comm), TUTTI_ERR_INVALID);
        cr_assert(strstr(tutti_last_error(), "the ID is damaged"), "%s", tutti_last_error());
    }
    join_two_ranks(&given);
}

Test(listener, one_that_does_not_answer_is_named_at_the_timeout)
{
    tutti_options options = TUTTI_OPTIONS_INIT;
    tutti_unique_id given;
    struct unique_id id = make_id(&given);
    socklen_t length = sizeof id.address;
    int silent = socket(AF_INET, SOCK_STREAM, 0);
    tutti_comm *comm = NULL;

    id.address.ipv4.sin_port = 0;
    cr_assert(bind(silent, &id.address.any, length) == 0 && listen(silent, 1) == 0 &&
              getsockname(silent, &id.address.any, &length) == 0);
    memcpy(&given, &id, sizeof id);
    options.timeout = 0.1;
    cr_assert_eq(tutti_comm_init_rank(2, &given, 0, &options, &comm), TUTTI_ERR_TIMEOUT);
    cr_assert(
        strstr(tutti_last_error(), "missing: the process that made the unique ID, at 127.0.0.1"),
        "%s", tutti_last_error());
}

/* The ranks have not agreed on settings yet, so each reads its own. */
Test(listener, spaces_around_the_timeout_do_not_remove_it)
{
    tutti_unique_id given;
    tutti_comm *comm = NULL;

    setenv("TUTTI_TIMEOUT", " 50ms\r", 1);
    cr_assert_eq(tutti_private_own_seconds("TUTTI_TIMEOUT"), 0.05);
    make_id(&given);
    cr_assert_eq(tutti_comm_init_rank(2, &given, 0, NULL, &comm), TUTTI_ERR_TIMEOUT);
}

static bool selects_loopback(const char *pattern)
{
    char *names = NULL, list[1024];

    setenv("NCCL_SOCKET_IFNAME", pattern, 1);
    if (selected_interfaces(&names) != TUTTI_OK)
        cr_assert(strstr(tutti_last_error(), "selects no interface"), "%s", tutti_last_error());
    snprintf(list, sizeof list, ",%s,", names ? names : "");
    free(names);
    return strstr(list, ",lo,");
}

Test(listener, nccl_socket_ifname_has_prefixes_exact_names_and_exclusions)
{
    tutti_unique_id id;

    cr_assert(selects_loopback("l") && selects_loopback("none,lo") && selects_loopback("=lo"));
    cr_assert(selects_loopback("^none") && selects_loopback("^=l"));
    cr_assert(!selects_loopback("=l") && !selects_loopback("^l") && !selects_loopback("^=none,lo"));
    cr_assert(!selects_loopback("=none"));
    cr_assert_eq(tutti_get_unique_id(&id), TUTTI_ERR_INVALID);
}
