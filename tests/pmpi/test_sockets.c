/* Checks a monitor's TCP socket on loopback. One thread both asks and answers. */
#include "base/socket_address.h"
#include "watch/sockets.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <stdlib.h>

enum { STRANGERS = 100, QUESTION = 9 };

static struct job_rank ranks[2] = {{.network = 1}, {.network = 2}};
static int questions;

static struct payload echo(unsigned question, const void *data, size_t bytes)
{
    questions++;
    cr_assert_eq(question, QUESTION);
    return (struct payload){strdup(data), bytes};
}

static void do_nothing(void)
{
}

static void listen_as_rank_1(void)
{
    static const struct server server = {echo, do_nothing, 0.01};

    job = (struct watched_job){.secret = {3, 4}, .size = 2, .ranks = ranks};
    cr_assert(inet_pton(AF_INET6, "::ffff:127.0.0.1", ranks[1].address));
    cr_assert(sockets_listen_on_network(&ranks[1]));
    sockets_set_server(&server);
}

static void connect_and_send(const void *data, size_t bytes)
{
    union socket_address address = socket_address_of(ranks[1].address, ranks[1].port);
    int file = socket(AF_INET, SOCK_STREAM, 0);

    cr_assert_eq(connect(file, &address.any, sizeof address.ipv4), 0);
    cr_assert_eq(write(file, data, bytes), (ssize_t)bytes);
}

Test(sockets, answer_the_job_while_strangers_stay_connected, .init = listen_as_rank_1)
{
    const struct message_header header = {{3, 5}, QUESTION, 0};
    struct query query = {.rank = 1, .question = QUESTION, .data = "text", .bytes = 4};

    /* They send nothing, a part of a header, or a whole one with the wrong secret. */
    for (size_t i = 0; i < STRANGERS; i++)
        connect_and_send(&header, i % 3 * sizeof header / 2);
    sockets_ask(&query, 1, 4);
    cr_assert_eq(query.presence, ANSWERED);
    cr_assert_str_eq(query.answer.data, "text");
    cr_assert_eq(questions, 1);
    free(query.answer.data);
}
