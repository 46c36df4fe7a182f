/* Tests the choice of network interfaces for TCP. */
#include "p2p/interfaces.h"

#include "base/basics.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

static bool prefers_loopback(const char *include, const char *exclude)
{
    struct interface *list = NULL;
    size_t count = 0, index = 0;

    cr_assert_eq(interfaces_list(1, include, exclude, &list, &count), TUTTI_OK);
    while (index < count && strcmp(list[index].name, "lo") != 0)
        index++;
    cr_assert_lt(index, count);
    bool preferred = list[index].preferred;
    free(list);
    return preferred;
}

Test(interfaces, are_preferred_by_name_or_subnet)
{
    cr_expect(prefers_loopback(NULL, NULL));
    cr_expect(prefers_loopback("eth9,lo", NULL));
    cr_expect(prefers_loopback("127.1.0.0/15", NULL));
    cr_expect(prefers_loopback("lo", "127.0.0.1/8"));
    cr_expect(prefers_loopback("", "l,lo0,127.1.0.0/16,nonsense/8,127.0.0.1/-1"));
    cr_expect_not(prefers_loopback("eth9,10.0.0.0/8", NULL));
    cr_expect_not(prefers_loopback("", "127.0.0.1/8,sppp"));
}

Test(interfaces, with_an_address_of_another_host_are_not_chosen)
{
    struct interface all[] = {{"lo", {127}, 1, false, 8},     {"docker0", {172}, 1, true, 8},
                              {"eth0", {10, 1}, 1, true, 16}, {"eth1", {11, 1}, 1, true, 16},
                              {"lo", {127}, 2, false, 8},     {"docker0", {172}, 2, true, 8},
                              {"eth0", {10, 2}, 2, true, 16}};
    char names[4 * IF_NAMESIZE + 1];

    interfaces_choose(all, 4, all, LENGTH_OF(all), names);
    cr_expect_str_eq(names, "eth0,eth1");
    all[2].preferred = false;
    interfaces_choose(all, 4, all, LENGTH_OF(all), names);
    cr_expect_str_eq(names, "eth1");
    all[3].preferred = false;
    interfaces_choose(all, 4, all, LENGTH_OF(all), names);
    cr_expect_str_eq(names, "eth0,eth1");
    /* On one host, loopback will do if there is nothing else. */
    interfaces_choose(all, 1, all, 4, names);
    cr_expect_str_eq(names, "lo");
}

Test(interfaces, in_a_subnet_with_another_host_come_first)
{
    struct interface all[] = {{"docker0", {172}, 1, true, 16},
                              {"eth0", {10, 1}, 1, true, 8},
                              {"eth0", {10, 2}, 2, true, 8}};
    char names[2 * IF_NAMESIZE + 1];

    interfaces_choose(all, 2, all, LENGTH_OF(all), names);
    cr_expect_str_eq(names, "eth0");
    all[1].preferred = false;
    interfaces_choose(all, 2, all, LENGTH_OF(all), names);
    cr_expect_str_eq(names, "docker0");
}
