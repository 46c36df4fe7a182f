/* One Criterion test for each launch that tests/run-scenarios lists. */
#include "../support/expect.h"

#include <criterion/parameterized.h>
#include <stdio.h>

enum { MAX_LAUNCHES = 256 };

struct launch_name {
    char text[64];
};

ParameterizedTestParameters(scenarios, launch)
{
    static struct launch_name names[MAX_LAUNCHES];
    size_t count = 0;
    /* NOLINTNEXTLINE(cert-env33-c): the command is fixed */
    FILE *list = popen("'" SOURCE_FOLDER "/tests/run-scenarios' -n -d host,fake,cuda", "r");

    while (list && count < MAX_LAUNCHES && fscanf(list, "%63s", names[count].text) == 1)
        count++;
    /* A list that is broken or cut short becomes one test, which fails. */
    if (!list || pclose(list) != 0 || count == 0 || count == MAX_LAUNCHES) {
        names[0] = (struct launch_name){"the-list-is-broken"};
        count = 1;
    }
    return cr_make_param_array(struct launch_name, names, count);
}

ParameterizedTest(const struct launch_name *name, scenarios, launch)
{
    succeeds(run_shell("$SOURCE/tests/run-scenarios -1 $BUILD %s", name->text));
}
