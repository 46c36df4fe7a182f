/* Tests the prediction of UCX's transport and of the network's speed. */
#include "p2p/ucx/fabric.h"

#include "base/basics.h"
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

Test(fabric, follows_the_devices_when_nothing_is_set)
{
    cr_expect(fabric_is_tcp(NULL, NULL, false));
    cr_expect(fabric_is_tcp("all", "all", false));
    cr_expect(fabric_is_tcp("rc,tcp", NULL, false));
    cr_expect_not(fabric_is_tcp(NULL, NULL, true));
    cr_expect_not(fabric_is_tcp("all", "all", true));
}

Test(fabric, is_tcp_where_the_user_rules_rdma_out)
{
    cr_expect(fabric_is_tcp("tcp,self", NULL, true));
    cr_expect(fabric_is_tcp("sm,cuda_copy,rocm,tcp", NULL, true));
    cr_expect(fabric_is_tcp("^ib", NULL, true));
    cr_expect(fabric_is_tcp(NULL, "eth0,ib0", true));
}

Test(fabric, is_not_tcp_where_rdma_is_left_or_tcp_is_not)
{
    cr_expect_not(fabric_is_tcp("tcp,\\rc_verbs", NULL, true));
    cr_expect_not(fabric_is_tcp("^dc", NULL, true));
    cr_expect_not(fabric_is_tcp(NULL, "eth0,mlx5_0:1", true));
    cr_expect_not(fabric_is_tcp(NULL, "^eth0", true));
    cr_expect_not(fabric_is_tcp("^tcp", NULL, false));
    cr_expect_not(fabric_is_tcp("ugni,self", NULL, false));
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
