/* GPU buffers under the interposer, on the test-only device and on a real GPU. */
#include "report_check.h"

#define FAKE TUTTI_RUN "$BUILD/tests/pmpi/gpu-fake "
#define CUDA TUTTI_RUN "$BUILD/tests/pmpi/gpu-cuda "
#define ALL_HANDLED "all_passed == 0 and all_handled == 18 * .ranks"

Test(gpu, calls_follow_early_copies)
{
    check_report(3, FAKE "after_early_copies", ALL_HANDLED " and .bytes.cuda > 0");
    check_report(1, FAKE "after_early_copies", ALL_HANDLED);
}

Test(gpu, calls_follow_early_copies_across_nodes)
{
    require_ucx();
    check_report(3, "TUTTI_NODE_MAP=0,1 " FAKE "after_early_copies",
                 ALL_HANDLED " and .bytes.ucx > 0");
}

Test(gpu, calls_follow_early_copies_with_cuda)
{
    require("test -x $BUILD/tests/pmpi/gpu-cuda", "CUDA");
    check_report(3, CUDA "after_early_copies", ALL_HANDLED);
}

Test(gpu, calls_run_on_a_stack_of_16_kib)
{
    check_report(2, FAKE "on_a_small_stack", ".bytes.cuda > 0");
}

Test(gpu, a_type_across_host_and_gpu_is_a_clear_error)
{
    succeeds_with(launch(2, FAKE "host_and_gpu_in_one_type"), "partly in host memory");
}

/* Otherwise test_on_device would only repeat the host's tests. */
Test(gpu, the_program_on_the_device_has_its_buffers_there)
{
    check_report(2, TUTTI_RUN "$BUILD/tests/pmpi/program-on-device every_collective",
                 ".bytes.cuda > 0");
}

Test(gpu, halos_pass_between_host_and_gpu)
{
    check_report(3, FAKE "halo_between_host_and_gpu", "all_passed == 0");
}

Test(gpu, halos_pass_between_host_and_gpu_with_cuda)
{
    require("test -x $BUILD/tests/pmpi/gpu-cuda", "CUDA");
    check_report(3, CUDA "halo_between_host_and_gpu", "all_passed == 0");
}

Test(gpu, shared_buffers_stay_right_when_cuda_pins_them)
{
    require("test -x $BUILD/tests/pmpi/gpu-cuda", "CUDA");
    check_report(3, CUDA "pinned_shared_buffers", "all_passed == 0");
#if defined(HAVE_JEMALLOC) && !defined(__SANITIZE_ADDRESS__)
    check_report(3,
                 "USE_MALLOC=1 " TUTTI_RUN
                 "--shared-heap $BUILD/tests/pmpi/gpu-cuda pinned_shared_buffers",
                 "all_passed == 0");
#endif
}
