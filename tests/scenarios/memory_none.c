/* An application's GPU memory in a build without CUDA: there is none, and scenarios skip. */
#include "../device/test_memory.h"
#include "harness.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

#define ABSENT(signature)                                                                          \
    signature                                                                                      \
    {                                                                                              \
        give_up("%s was called in a build without CUDA", __func__);                                \
    }

const char *test_memory_name(void)
{
    return "none";
}

int test_memory_device_count(void)
{
    return 0;
}

/* clang-format off */
ABSENT(void test_memory_select(int device))
ABSENT(int test_memory_current(void))
ABSENT(bool test_memory_has_context(int device))
ABSENT(bool test_memory_has_mps(void))
ABSENT(void *test_memory_allocate(enum test_memory_kind kind, size_t bytes))
ABSENT(void test_memory_free(void *pointer))
ABSENT(void test_memory_upload(void *to, const void *host, size_t bytes))
ABSENT(void test_memory_download(void *host, const void *from, size_t bytes))
ABSENT(void test_memory_copy(void *to, const void *from, size_t bytes))
ABSENT(void test_memory_set(void *to, int byte, size_t bytes))
ABSENT(size_t test_memory_used(void))
ABSENT(size_t test_memory_pinned(void))
ABSENT(void test_memory_export(void *pointer, struct test_memory_handle *handle))
ABSENT(void *test_memory_import(const struct test_memory_handle *handle))
ABSENT(void test_memory_close(void *pointer))
ABSENT(void test_memory_free_waiting(void *pointer))
ABSENT(void *test_stream_create(void))
ABSENT(void *test_stream_create_blocking(void))
ABSENT(void test_stream_destroy(void *stream))
ABSENT(bool test_stream_query(void *stream))
ABSENT(void test_stream_synchronize(void *stream))
ABSENT(void test_stream_fill(void *stream, struct test_words words, double delay))
ABSENT(void test_stream_fault(void *stream, double delay))
ABSENT(int test_refuse_jobs(int spared, int refused))
ABSENT(void test_stream_check(void *stream, struct test_words words))
ABSENT(void test_stream_copy(void *stream, void *to, const void *from, size_t bytes))
ABSENT(size_t test_stream_take_mismatches(void))
ABSENT(void test_stream_launch_unused(void *stream))
ABSENT(const char *test_take_range(void))
ABSENT(void test_stream_begin_capture(void *stream))
ABSENT(bool test_stream_end_capture(void *stream))
ABSENT(void *test_stream_end_graph(void *stream))
ABSENT(void *test_graph_allocate(void *stream, size_t bytes))
ABSENT(void test_graph_free(void *stream, void *pointer))
ABSENT(void test_graph_launch(void *graph, void *stream))
ABSENT(void test_graph_destroy(void *graph))
ABSENT(void test_stream_wait_stream(void *waiter, void *other))
ABSENT(void test_stream_add(void *stream, void *words, size_t count, uint32_t amount))
ABSENT(void test_memory_reset(void))
ABSENT(void test_memory_own_context(void))
ABSENT(void *test_memory_exhaust(void))
ABSENT(void test_memory_release(void *taken))
ABSENT(int test_peer_requests(void))
/* clang-format on */

/* NOLINTEND(misc-unused-parameters) */
