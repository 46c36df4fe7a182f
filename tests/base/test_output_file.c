/* Tests how files that Tutti writes are closed. */
#include "base/output_file.h"

#include <criterion/criterion.h>

/* It stands for a disk that is full for a moment. */
static ssize_t fail_some_writes(void *failures, const char *data, size_t bytes)
{
    (void)data;
    return (*(int *)failures)-- > 0 ? 0 : (ssize_t)bytes;
}

static bool is_whole_after(int failures)
{
    FILE *file = fopencookie(&failures, "w", (cookie_io_functions_t){.write = fail_some_writes});

    cr_assert(file);
    fputs("first", file);
    fflush(file);
    fputs("second", file);
    return close_output(file);
}

Test(output_file, a_failed_write_is_reported_though_the_last_one_succeeds)
{
    cr_expect(is_whole_after(0));
    cr_expect(!is_whole_after(1));
}
