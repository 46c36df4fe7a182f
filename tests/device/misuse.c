/* The test-only device catches the faults that the scenarios rely on it to catch. */
#include "device/device.h"
#include "fake.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 256 };

static struct device_queue *queue;
static char *memory;

static void set_up(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    cr_assert_eq(device_queue_create(0, &queue), TUTTI_OK);
    memory = test_memory_allocate(TEST_MEMORY_DEVICE, BYTES);
}

TestSuite(fake, .init = set_up, .timeout = 20);

static void move(void *to, const void *from, size_t bytes)
{
    device_move(queue, &(struct device_move){to, from, bytes}, 1, false);
}

static tutti_status finish(void)
{
    tutti_status status = TUTTI_OK;

    for (bool idle = false; !idle && status == TUTTI_OK;)
        status = device_poll(queue, &idle);
    return status;
}

Test(fake, faults_when_the_host_touches_its_memory, .signal = SIGSEGV)
{
    *(volatile char *)memory = 1;
}

Test(fake, runs_a_job_only_after_some_polls)
{
    char seen = 0;
    bool idle;

    test_memory_upload(memory, "ab", 2);
    move(memory + 1, memory, 1);
    cr_assert_eq(device_poll(queue, &idle), TUTTI_OK);
    test_memory_download(&seen, memory + 1, 1);
    cr_assert(!idle && seen == 'b');
    cr_assert_eq(finish(), TUTTI_OK);
    test_memory_download(&seen, memory + 1, 1);
    cr_assert_eq(seen, 'a');
}

Test(fake, gives_a_freed_address_again_with_a_new_id)
{
    struct memory before, after;

    device_classify(memory, &before);
    test_memory_free(memory);
    cr_assert_eq(test_memory_allocate(TEST_MEMORY_DEVICE, BYTES), memory);
    device_classify(memory, &after);
    cr_assert_neq(before.id, after.id);
}

Test(fake, reports_a_planted_job_failure_once)
{
    tutti_fake_set_faults(FAKE_FAIL_JOBS);
    move(memory + 1, memory, 1);
    cr_assert_eq(finish(), TUTTI_ERR_SYSTEM);
    cr_assert_eq(finish(), TUTTI_OK);
}

Test(fake, aborts_on_a_move_of_host_memory, .signal = SIGABRT)
{
    move(memory, "a", 1);
}

Test(fake, aborts_on_a_move_past_the_end, .signal = SIGABRT)
{
    move(memory + BYTES - 1, memory, 2);
}

Test(fake, aborts_on_overlap, .signal = SIGABRT)
{
    move(memory + 1, memory, 2);
}

Test(fake, aborts_on_a_free_under_a_job, .signal = SIGABRT)
{
    move(memory + 1, memory, 1);
    test_memory_free(memory);
}

Test(fake, aborts_on_another_gpu_without_peer_access, .signal = SIGABRT)
{
    test_memory_select(1);
    move(memory, test_memory_allocate(TEST_MEMORY_DEVICE, 1), 1);
}

Test(fake, aborts_on_closing_a_mapping_under_a_job)
{
    struct device_handle handle;
    void *start;
    int status;

    cr_assert_eq(device_export(0, memory, &handle, &start), TUTTI_OK);

    pid_t child = fork();

    if (child == 0) {
        if (device_import(0, &handle, &start) == TUTTI_OK) {
            move((char *)start + 1, start, 1);
            device_close(0, start);
        }
        _exit(0);
    }
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}
