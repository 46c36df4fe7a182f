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

static int current_or_first(void)
{
    if (tutti_fake_current() < 0)
        test_memory_select(0);
    return tutti_fake_current();
}

bool test_memory_has_context(int device)
{
    return tutti_fake_has_context(device);
}

void *test_memory_allocate(enum test_memory_kind kind, size_t bytes)
{
    return tutti_fake_allocate(current_or_first(), kind, bytes);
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
    return tutti_fake_import(current_or_first(), handle);
}

void test_memory_close(void *pointer)
{
    tutti_fake_close(current_or_first(), pointer);
}

void test_memory_free_waiting(void *pointer)
{
    tutti_fake_synchronize();
    tutti_fake_free(pointer);
}

void *test_stream_create(void)
{
    return tutti_fake_stream_create(current_or_first(), false);
}

void *test_stream_create_blocking(void)
{
    return tutti_fake_stream_create(current_or_first(), true);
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
    tutti_fake_launch(stream, words, true, delay);
}

void test_stream_fault(void *stream, double delay)
{
    tutti_fake_launch_fault(stream, delay);
}

void test_stream_check(void *stream, struct test_words words)
{
    tutti_fake_launch(stream, words, false, 0);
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
    tutti_fake_launch(stream, (struct test_words){0}, false, 0);
}

bool test_memory_has_mps(void)
{
    return false;
}

int test_refuse_jobs(int spared, int refused)
{
    return tutti_fake_refuse_jobs(spared, refused);
}

const char *test_take_range(void)
{
    return tutti_fake_take_range();
}

void test_stream_begin_capture(void *stream)
{
    tutti_fake_stream_do(stream, FAKE_BEGIN_CAPTURE);
}

bool test_stream_end_capture(void *stream)
{
    return tutti_fake_stream_do(stream, FAKE_END_CAPTURE);
}
