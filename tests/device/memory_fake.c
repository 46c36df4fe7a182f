/* An application's GPU memory on the test-only device. */
#include "fake.h"

const char *test_memory_name(void)
{
    return "fake";
}

int test_memory_device_count(void)
{
    return tutti_fake_device_count();
}

void test_memory_select(int device)
{
    tutti_fake_select(device);
}

int test_memory_current(void)
{
    return tutti_fake_current();
}

static void have_context(void)
{
    if (tutti_fake_current() < 0)
        test_memory_select(0);
}

void test_memory_reset(void)
{
    tutti_fake_reset();
}

void test_memory_own_context(void)
{
    tutti_fake_own_context();
}

void *test_memory_exhaust(void)
{
    have_context();
    return tutti_fake_exhaust();
}

void test_memory_release(void *taken)
{
    tutti_fake_release(taken);
}

bool test_memory_has_context(int device)
{
    return tutti_fake_has_context(device);
}

void *test_memory_allocate(enum test_memory_kind kind, size_t bytes)
{
    have_context();
    return tutti_fake_allocate(kind, bytes);
}

void test_memory_free(void *pointer)
{
    tutti_fake_free(pointer);
}

void test_memory_upload(void *to, const void *host, size_t bytes)
{
    tutti_fake_copy(to, host, bytes);
}

void test_memory_download(void *host, const void *from, size_t bytes)
{
    tutti_fake_copy(host, from, bytes);
}

void test_memory_copy(void *to, const void *from, size_t bytes)
{
    tutti_fake_copy_early(to, from, bytes);
}

void test_memory_set(void *to, int byte, size_t bytes)
{
    tutti_fake_set_early(to, byte, bytes);
}

void test_memory_pin(void *host, size_t bytes)
{
    (void)host;
    (void)bytes;
}

void test_memory_unpin(void *host)
{
    (void)host;
}

size_t test_memory_used(void)
{
    return tutti_fake_used();
}

size_t test_memory_pinned(void)
{
    return tutti_fake_pinned();
}

void test_memory_export(void *pointer, struct test_memory_handle *handle)
{
    tutti_fake_export(pointer, handle);
}

void *test_memory_import(const struct test_memory_handle *handle)
{
    have_context();
    return tutti_fake_import(handle);
}

void test_memory_close(void *pointer)
{
    have_context();
    tutti_fake_close(pointer);
}

void test_memory_free_waiting(void *pointer)
{
    tutti_fake_synchronize();
    tutti_fake_free(pointer);
}

void *test_stream_create(void)
{
    have_context();
    return tutti_fake_stream_create(false);
}

void *test_stream_create_blocking(void)
{
    have_context();
    return tutti_fake_stream_create(true);
}

void test_stream_destroy(void *stream)
{
    tutti_fake_stream_do(stream, FAKE_DESTROY);
}

bool test_stream_query(void *stream)
{
    return tutti_fake_stream_do(stream, FAKE_QUERY);
}

void test_stream_synchronize(void *stream)
{
    tutti_fake_stream_do(stream, FAKE_SYNCHRONIZE);
}

void test_stream_fill(void *stream, struct test_words words, double delay)
{
    tutti_fake_launch(stream, FAKE_FILL, words, delay);
}

void test_stream_fault(void *stream, double delay)
{
    tutti_fake_launch(stream, FAKE_FAULT, (struct test_words){0}, delay);
}

void test_stream_check(void *stream, struct test_words words)
{
    tutti_fake_launch(stream, FAKE_CHECK, words, 0);
}

void test_stream_add(void *stream, void *words, size_t count, uint32_t amount)
{
    tutti_fake_launch(stream, FAKE_ADD, (struct test_words){words, count, amount, 0}, 0);
}

void test_stream_wait_stream(void *waiter, void *other)
{
    tutti_fake_wait_stream(waiter, other);
}

void test_stream_copy(void *stream, void *to, const void *from, size_t bytes)
{
    tutti_fake_queue_copy(stream, to, from, bytes);
}

size_t test_stream_take_mismatches(void)
{
    return tutti_fake_take_mismatches();
}

void test_stream_launch_unused(void *stream)
{
    tutti_fake_synchronize();
    tutti_fake_launch(stream, FAKE_CHECK, (struct test_words){0}, 0);
}

bool test_memory_has_mps(void)
{
    return tutti_fake_has_mps();
}

int test_refuse_jobs(int spared, int refused)
{
    return tutti_fake_refuse_jobs(spared, refused);
}

int test_peer_requests(void)
{
    return tutti_fake_peer_requests();
}

const char *test_take_range(void)
{
    return tutti_fake_take_range();
}

void test_stream_begin_capture(void *stream)
{
    tutti_fake_begin_capture(stream);
}

void *test_stream_end_graph(void *stream)
{
    return tutti_fake_end_capture(stream);
}

void *test_graph_allocate(void *stream, size_t bytes)
{
    (void)stream;
    (void)bytes;
    return NULL;
}

void test_graph_free(void *stream, void *pointer)
{
    (void)stream;
    (void)pointer;
}

void test_graph_launch(void *graph, void *stream)
{
    tutti_fake_graph_launch(graph, stream);
}

void test_graph_destroy(void *graph)
{
    tutti_fake_graph_destroy(graph);
}

bool test_stream_end_capture(void *stream)
{
    void *graph = test_stream_end_graph(stream);

    if (graph)
        test_graph_destroy(graph);
    return graph != NULL;
}
