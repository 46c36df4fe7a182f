/* MPI_Alloc_mem and tutti-run --shared-heap. */
#include "report_check.h"

#define ON_HEAP "USE_MALLOC=1 " TUTTI_RUN "--shared-heap "
#define BENCH "$BUILD/tools/tutti-bench -b 1ms --no-mpi -s 256K "

static void require_heap(void)
{
#if !defined(HAVE_JEMALLOC) || defined(__SANITIZE_ADDRESS__)
    cr_skip_test("it needs jemalloc as the allocator");
#endif
}

static void check(int ranks, const char *start, const char *scenario)
{
    succeeds(launch(ranks, "%s " PROGRAM "shared_%s", start, scenario));
}

#define TEST_BOTH(ranks, scenario)                                                                 \
    Test(alloc_mem, scenario)                                                                      \
    {                                                                                              \
        check(ranks, TUTTI_RUN, #scenario);                                                        \
    }                                                                                              \
    Test(shared_heap, scenario)                                                                    \
    {                                                                                              \
        require_heap();                                                                            \
        check(ranks, ON_HEAP, #scenario);                                                          \
    }

TEST_BOTH(4, and_private_ranks_get_the_same_bits)
TEST_BOTH(2, child_has_its_own_copy)
TEST_BOTH(2, pinned_page_survives_a_fork)
TEST_BOTH(2, memory_goes_back)
TEST_BOTH(2, threads_allocate_while_one_forks)
TEST_BOTH(2, limits_give_ordinary_memory)

Test(shared_heap, short_runs_go_back_while_idle)
{
    require_heap();
    check(2, ON_HEAP, "short_runs_go_back_while_idle");
}

Test(alloc_mem, leaves_small_huge_and_hinted_requests_to_mpi)
{
    check(2, TUTTI_RUN, "alloc_mem_leaves_the_rest_to_mpi");
}

/* Plain files stand in for the control groups, in a mount namespace of the job's own. */
Test(alloc_mem, shares_only_a_part_of_the_memory_limit)
{
    require("grep -Eq ' /sys/fs/cgroup(/memory)? .* - cgroup' /proc/self/mountinfo && "
            "unshare -r -m mount -t tmpfs tmpfs /sys/fs/cgroup",
            "control groups in their usual place, and the right to mount a private tmpfs");
    succeeds(
        run_shell("unshare -r -m sh -c 'top=/sys/fs/cgroup; mount -t tmpfs tmpfs $top && "
                  "mkdir $top/memory && echo 1073741824 | "
                  "tee $top/memory.max >$top/memory/memory.limit_in_bytes && exec \"$@\"' - " LAUNCH
                  "2 " TUTTI_RUN PROGRAM "shared_alloc_mem_stays_within_the_memory_limit"));
}

Test(alloc_mem, input_may_meet_an_op_that_writes_to_it)
{
    check(3, TUTTI_RUN, "input_meets_an_op_that_writes_to_it");
    check(2, "TUTTI_SINGLE_COPY=on " TUTTI_RUN, "input_meets_an_op_that_writes_to_it");
}

Test(alloc_mem, serves_a_window_and_messages)
{
    check(2, TUTTI_RUN, "block_serves_a_window_and_messages");
}

Test(alloc_mem, block_that_peers_cannot_map_is_got_or_sent)
{
    check(3, TUTTI_RUN, "descriptor_is_replaced");
    check(3, "TUTTI_SINGLE_COPY=off " TUTTI_RUN, "descriptor_is_replaced");
}

static void check_path(const char *command, const char *path, const char *other_path)
{
    struct outcome job = launch(
        3, "%s -c allreduce,reduce,reduce_scatter,bcast,allgather,alltoallv,neighbor_alltoall",
        command);

    expect_success(&job);
    expect_output(&job, path);
    expect_no_output(&job, other_path);
    outcome_release(&job);
}

Test(alloc_mem, is_read_in_place_unless_that_is_turned_off)
{
    require("test $(df --output=avail /dev/shm | tail -n 1) -gt 1000000", "1 GiB of /dev/shm");
    check_path("TUTTI_SINGLE_COPY=off " BENCH "--memory alloc-mem", "zero-copy\n", "shm\n");
    check_path("TUTTI_ZERO_COPY=off " BENCH "--memory alloc-mem", "shm\n", "zero-copy");
}

Test(shared_heap, keeps_the_promises_of_malloc)
{
    require_heap();
    check(1, ON_HEAP, "heap_keeps_the_promises_of_malloc");
}

Test(shared_heap, writes_to_no_file_that_has_taken_its_descriptor)
{
    require_heap();
    check(2, ON_HEAP, "descriptor_is_replaced");
}

Test(shared_heap, zeroes_a_block_that_was_freed_without_its_descriptor)
{
    require_heap();
    check(1, ON_HEAP, "descriptor_is_replaced_for_a_while");
}

Test(shared_heap, is_copied_before_any_librarys_fork_handler_runs)
{
    require_heap();
    check(1, "LD_PRELOAD=" MODULE("fork_handler") " " ON_HEAP,
          "early_fork_handler_writes_to_the_copy");
}

Test(shared_heap, tells_ucx_of_pages_that_go_back)
{
    require_ucx();
    require_heap();
    check(1, ON_HEAP, "release_reaches_ucx");
}

static void check_in_small_shm(const char *start)
{
    require_launcher("openmpi4|hydra-ucx", "this MPI's own segments take too much of it");
    require("unshare -r -m mount -t tmpfs tmpfs /dev/shm", "the right to mount a private tmpfs");
    succeeds(run_shell("unshare -r -m sh -c 'mount -t tmpfs -o size=320m tmpfs /dev/shm && "
                       "exec \"$@\"' - $SOURCE/tests/support/launch 2 %s " PROGRAM
                       "shared_memory_runs_short",
                       start));
}

Test(alloc_mem, gives_ordinary_memory_once_shm_is_short)
{
    check_in_small_shm(TUTTI_RUN);
}

Test(shared_heap, gives_ordinary_memory_once_shm_is_short)
{
    require_heap();
    check_in_small_shm(ON_HEAP);
}
