/* Captures and graphs. */
#include "conformance.h"

#include <string.h>
#include <unistd.h>

enum { WORDS = 1000, BYTES = WORDS * sizeof(uint32_t), REPLAYS = 100, WHILE_MICROSECONDS = 5000 };
enum { GATE, ARRIVED, PASSED, FLAGS };

static struct device_queue own, side;
static device_flag *flags;
static char *memory;

static void signal_one(struct device_queue *queue, int flag, uint32_t value, bool waits)
{
    device_signal(queue, &(struct device_signal){&flags[flag], value, waits}, 1);
}

static void await_flag(int flag)
{
    while (flags[flag] == 0)
        usleep(100);
}

static void begin(void)
{
    memset(flags, 0, FLAGS * sizeof *flags);
    test_stream_begin_capture(own.stream);
}

static void *end(void)
{
    REQUIRE_OK(own.status);
    REQUIRE_OK(side.status);

    void *graph = test_stream_end_graph(own.stream);

    require(graph, "a capture must stay sound");
    return graph;
}

static device_node last_node(void)
{
    const device_node *nodes = NULL;

    require(device_capture_get(&own, &nodes) == 1, "a stream must follow one node");
    return nodes[0];
}

static void check_facts(void)
{
    struct stream_facts first, forked, second;
    uint64_t id;

    begin();
    test_stream_wait_stream(side.stream, own.stream);
    REQUIRE_OK(device_stream_examine(own.stream, &first));
    REQUIRE_OK(device_stream_examine(side.stream, &forked));
    CHECK(first.device == 0 && first.id == 0 && first.capture != 0 &&
          forked.capture == first.capture);
    CHECK(device_stream_identify(own.stream, &id) == TUTTI_ERR_UNSUPPORTED);
    test_stream_wait_stream(own.stream, side.stream);
    CHECK(test_stream_end_capture(own.stream));
    begin();
    REQUIRE_OK(device_stream_examine(own.stream, &second));
    CHECK(second.capture != 0 && second.capture != first.capture);
    CHECK(test_stream_end_capture(own.stream));
}

/* Not for compute-sanitizer, which counts these as errors. */
static void check_spoiled_captures(void)
{
    void *blocking = test_stream_create_blocking();
    struct device_backlog *backlog = NULL;
    struct stream_facts facts;
    bool idle;

    test_stream_begin_capture(blocking);
    CHECK(device_stream_examine(NULL, &facts) == TUTTI_ERR_UNSUPPORTED);
    REQUIRE_OK(device_backlog_add(0, &backlog));
    device_backlog_drop(&backlog);
    CHECK(test_stream_end_capture(blocking));
    test_stream_destroy(blocking);

    begin();
    CHECK(device_stream_poll(0, own.stream, &idle) != TUTTI_OK);
    CHECK(device_stream_examine(own.stream, &facts) == TUTTI_ERR_UNSUPPORTED);
    CHECK(!test_stream_end_graph(own.stream));

    void *unjoined = test_stream_create();

    begin();
    test_stream_wait_stream(unjoined, own.stream);
    test_stream_add(unjoined, memory, 1, 1);
    CHECK(!test_stream_end_graph(own.stream));
    test_stream_destroy(unjoined);
}

/* Every job is a node. Launches on two streams still run one after another. */
static void check_replays(void)
{
    test_stream_fill(own.stream, (struct test_words){memory, WORDS, 0, 1}, 0);
    finish(&own);
    begin();
    launch_copy(&own, memory + BYTES, memory, BYTES);
    device_zero(&own, memory, BYTES);
    test_stream_wait_stream(side.stream, own.stream);
    test_stream_add(side.stream, memory + BYTES, WORDS, 3);
    test_stream_check(own.stream, (struct test_words){memory, WORDS, 0, 0});
    test_stream_wait_stream(own.stream, side.stream);
    device_copy(&own, memory, memory + BYTES, BYTES);
    signal_one(&own, PASSED, 1, false);

    void *graph = end();

    finish(&own);
    CHECK(flags[PASSED] == 0);
    for (int i = 0; i < REPLAYS; i++)
        test_graph_launch(graph, i % 2 ? own.stream : side.stream);
    test_graph_destroy(graph);
    test_stream_check(own.stream, (struct test_words){memory, WORDS, 3 * REPLAYS, 1});
    finish(&own);
    CHECK(flags[PASSED] == 1 && test_stream_take_mismatches() == 0);
}

/* A kernel that waits for the host lets another branch run, though that was captured later. It need
 * not be joined once it has been replaced, but the launch waits for it. */
static void check_branches(struct proxy_ring *ring, bool joins)
{
    const device_node *nodes = NULL;

    memset(ring, 0, sizeof *ring);
    begin();
    CHECK(device_capture_get(&own, &nodes) == 0);
    device_launch(&own, &(struct launch){.command = {.kind = COMMAND_SERVE, .ring = ring}}, 1);

    device_node waiting = last_node();

    device_capture_set(&own, NULL, 0, false);
    signal_one(&own, ARRIVED, 1, false);
    if (joins) {
        device_capture_set(&own, &waiting, 1, true);
        CHECK(device_capture_get(&own, &nodes) == 2);
        signal_one(&own, PASSED, 1, false);
    }

    void *graph = end();

    test_graph_launch(graph, own.stream);
    await_flag(ARRIVED);
    usleep(WHILE_MICROSECONDS);
    CHECK(flags[PASSED] == 0 && !test_stream_query(own.stream));
    ring->commands[0].kind = COMMAND_STOP;
    ring->posted = 1;
    finish(&own);
    CHECK(flags[PASSED] == joins && ring->taken[0] == 1);
    test_graph_destroy(graph);
}

/* The check comes to follow an addition that was captured after it. */
static void check_moved_edge(void)
{
    begin();
    test_stream_fill(own.stream, (struct test_words){memory, WORDS, 5, 1}, 0);

    device_node fill = last_node();

    test_stream_check(own.stream, (struct test_words){memory, WORDS, 7, 1});

    device_node checking = last_node();

    device_capture_set(&own, &fill, 1, false);
    test_stream_fill(own.stream, (struct test_words){memory + BYTES, 1, 0, 0}, 0.005);
    test_stream_add(own.stream, memory, WORDS, 2);
    device_capture_move_edge(&own, checking, fill, last_node());

    void *graph = end();

    test_graph_launch(graph, own.stream);
    finish(&own);
    CHECK(test_stream_take_mismatches() == 0);
    test_graph_destroy(graph);
}

/* The graph waits for the record that precedes each launch, and its own record counts from then. */
static void check_events(void)
{
    struct device_event *event;
    bool done = false;

    REQUIRE_OK(device_event_create(0, &event));
    begin();
    device_wait(&own, event);
    signal_one(&own, PASSED, 1, false);
    device_record(&own, event);

    void *graph = end();

    for (uint32_t round = 1; round <= 2; round++) {
        flags[PASSED] = flags[ARRIVED] = 0;
        signal_one(&side, GATE, round, true);
        device_record(&side, event);
        test_graph_launch(graph, own.stream);
        device_wait(&test_queue, event);
        signal_one(&test_queue, ARRIVED, 1, false);
        usleep(WHILE_MICROSECONDS);
        REQUIRE_OK(device_event_query(event, &done));
        CHECK(!done && flags[PASSED] == 0 && flags[ARRIVED] == 0);
        flags[GATE] = round;
        await_flag(ARRIVED);
        CHECK(flags[PASSED] == 1);
        finish(&own);
        finish(&test_queue);
    }
    test_graph_destroy(graph);
    device_event_destroy(event);
}

static void release(void *flag)
{
    ++*(device_flag *)flag;
}

static void check_kept_objects(void)
{
    begin();
    device_capture_keep(&own, release, &flags[PASSED]);
    signal_one(&own, GATE, 1, true);

    void *graph = end();

    test_graph_launch(graph, own.stream);
    test_graph_destroy(graph);
    usleep(WHILE_MICROSECONDS);
    CHECK(flags[PASSED] == 0);
    flags[GATE] = 1;
    finish(&own);
    await_flag(PASSED);
    usleep(WHILE_MICROSECONDS);
    CHECK(flags[PASSED] == 1);
}

void check_graphs(void)
{
    struct buffer pinned = buffer_create(PINNED, sizeof(struct proxy_ring) + FLAGS * sizeof *flags);
    struct proxy_ring *ring = (struct proxy_ring *)pinned.memory;

    flags = (device_flag *)(ring + 1);
    memory = test_memory_allocate(TEST_MEMORY_DEVICE, 2 * BYTES);
    own.stream = test_stream_create();
    side.stream = test_stream_create();
    check_facts();
    check_replays();
    check_branches(ring, true);
    check_branches(ring, false);
    check_moved_edge();
    check_events();
    check_kept_objects();
    if (!quick)
        check_spoiled_captures();
    test_stream_destroy(own.stream);
    test_stream_destroy(side.stream);
    test_memory_free(memory);
    buffer_destroy(&pinned);
}
