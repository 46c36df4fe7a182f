/* Tests the reading of UCX's transports and of the network's speed. */
#include "p2p/ucx/fabric.h"

#include "base/basics.h"
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RESOURCE(flags, name) "#      resource 0  :  md 0  dev 0  flags " flags " " name "\n"
#define LOCAL "#            md 0  :  component 4  mlx5_0 \n" RESOURCE("--", "posix/memory")

static void expect_transports(const char *description, bool tcp, bool rdma, bool ud)
{
    struct net_transports found = fabric_transports(description);

    cr_expect(found.tcp == tcp && found.rdma == rdma && found.ud == ud, "%s", description);
}

/* UCX lists the memory domain of an adapter with no cable, and no transport. */
Test(fabric, has_no_rdma_unless_a_transport_has)
{
    expect_transports(LOCAL, false, false, false);
    expect_transports(LOCAL RESOURCE("--", "tcp/ib0") RESOURCE("--", "tcp/rc_0"), true, false,
                      false);
    expect_transports(RESOURCE("--", "tcp/eth0") RESOURCE("a-", "ud_verbs/efa_0:1"), true, false,
                      true);
}

Test(fabric, has_rdma_with_any_such_transport)
{
    expect_transports(LOCAL RESOURCE("--", "rc_mlx5/mlx5_0:1") RESOURCE("a-", "ud_mlx5/mlx5_0:1"),
                      false, true, true);
    expect_transports(RESOURCE("--", "tcp/eth0") RESOURCE("--", "dc_mlx5/mlx5_0:1"), true, true,
                      false);
    expect_transports(RESOURCE("--", "ud_verbs/hfi1_0:1"), false, true, true);
}

/* There is no UD here, so UCX warns that it has been given the setting. */
Test(fabric, with_ud_gets_a_timeout_that_outlasts_a_pause, .init = cr_redirect_stdout)
{
    const struct net_options options = {.has_ud = true, .ranks = 1, .largest_node = 1};
    const void *address = NULL;
    char log[4096] = "";
    size_t bytes = 0;

    setenv("UCX_TLS", "self", 1);
    unsetenv("UCX_UD_TIMEOUT");
    cr_assert_eq(net_start(&options, &address, &bytes), TUTTI_OK);
    net_stop();
    fclose(stdout);
    cr_assert_gt(fread(log, 1, sizeof log - 1, cr_get_redirected_stdout()), 0);
    cr_expect(strstr(log, "UD_TIMEOUT=31536000s"), "%s", log);
}

Test(fabric, has_the_speed_of_its_fastest_allowed_interface)
{
    static const char *const speeds[][2] = {
        {"eth0", "1000\n"}, {"eth01", "25000\n"}, {"virtual", "-1\n"}, {"down", ""}};
    char folder[] = "/tmp/tutti-fabric-XXXXXX", path[128];

    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    for (size_t i = 0; i < LENGTH_OF(speeds); i++) {
        snprintf(path, sizeof path, "%s/speed", speeds[i][0]);
        FILE *file = mkdir(speeds[i][0], 0700) == 0 ? fopen(path, "we") : NULL;
        cr_assert(file && fputs(speeds[i][1], file) >= 0 && fclose(file) == 0);
    }
    cr_expect_eq(fabric_megabits(folder, NULL), 25000);
    cr_expect_eq(fabric_megabits(folder, "all"), 25000);
    cr_expect_eq(fabric_megabits(folder, "virtual,eth0"), 1000);
    cr_expect_eq(fabric_megabits(folder, "^eth01"), 1000);
    cr_expect_eq(fabric_megabits(folder, "virtual,down"), 0);
    for (size_t i = 0; i < LENGTH_OF(speeds); i++) {
        snprintf(path, sizeof path, "%s/speed", speeds[i][0]);
        cr_expect(unlink(path) == 0 && rmdir(speeds[i][0]) == 0);
    }
    cr_assert_eq(rmdir(folder), 0);
    cr_expect_eq(fabric_megabits(folder, NULL), 0);
}
