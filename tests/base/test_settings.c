/* Tests the parsing of settings, and their merging between ranks. */
#include "base/basics.h"
#include "base/setting_value.h"
#include "tutti_private.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct settings settings;

static void start(void)
{
    settings_init(&settings);
}

static void finish(void)
{
    settings_release(&settings);
}

TestSuite(settings, .init = start, .fini = finish, .timeout = 60);

static tutti_status merge(const char *variable, int rank)
{
    return settings_merge(&settings, variable, strlen(variable) + 1, rank, true);
}

/* The settings of a job in which only `variable` is set. */
static const struct settings *with(const char *variable)
{
    finish();
    start();
    cr_assert_eq(merge(variable, 0), TUTTI_OK, "%s", tutti_last_error());
    return &settings;
}

static void expect_error(const char *words)
{
    cr_expect(strstr(tutti_last_error(), words), "'%s' is not in: %s", words, tutti_last_error());
}

Test(settings, every_default_parses)
{
    union setting_value value;

#define CHECK(name, field, kind, fallback, help)                                                   \
    cr_expect_eq(kind_##kind.parse(fallback, &value), TUTTI_OK, #name);
    SETTINGS(CHECK)
#undef CHECK
}

Test(settings, defaults_hold_when_nothing_is_set)
{
    cr_expect(isinf(settings.timeout));
    cr_expect_eq(settings.warn_after, 600);
    cr_expect(!settings.reproducible && !settings.gpu_ipc && settings.stream_direct);
    cr_expect_eq(settings.chunk, 0);
    cr_expect_eq(settings.yield, SWITCH_AUTO);
    cr_expect_eq(settings.node_map.count, 0);
    cr_expect_str_eq(settings.report, "");
    cr_expect_null(settings_given(&settings, "TUTTI_WARN_AFTER"));
}

Test(settings, durations_take_units_in_any_case)
{
    cr_expect_eq(with("TUTTI_TIMEOUT=30")->timeout, 30);
    cr_expect_eq(with("TUTTI_TIMEOUT= 1.5S\t")->timeout, 1.5);
    cr_expect_eq(with("TUTTI_TIMEOUT=500 ms")->timeout, 0.5);
    cr_expect_eq(with("TUTTI_TIMEOUT=250us")->timeout, 0.00025);
    cr_expect_eq(with("TUTTI_TIMEOUT=10m")->timeout, 600);
    cr_expect_eq(with("TUTTI_TIMEOUT=.5H")->timeout, 1800);
    cr_expect(isinf(with("TUTTI_WARN_AFTER=None")->warn_after));
}

Test(settings, sizes_take_the_usual_spellings)
{
    cr_expect_eq(with("TUTTI_CHUNK=4096")->chunk, 4096);
    cr_expect_eq(with("TUTTI_CHUNK=64k")->chunk, 65536);
    cr_expect_eq(with("TUTTI_CHUNK=64 KiB")->chunk, 65536);
    cr_expect_eq(with("TUTTI_CHUNK=1.5MB")->chunk, 1572864);
    cr_expect_eq(with("TUTTI_CHUNK=1G")->chunk, 1073741824);
    cr_expect_eq(with("TUTTI_CHUNK=AUTO")->chunk, 0);
}

Test(settings, flags_switches_and_numbers_parse)
{
    cr_expect(with("TUTTI_REPRODUCIBLE=Yes")->reproducible);
    cr_expect(!with("TUTTI_STREAM_DIRECT=FALSE")->stream_direct);
    cr_expect_eq(with("TUTTI_YIELD=on")->yield, SWITCH_ON);
    cr_expect_eq(with("TUTTI_YIELD=0")->yield, SWITCH_OFF);
    cr_expect_eq(with("TUTTI_YIELD=Auto")->yield, SWITCH_AUTO);
    cr_expect_eq(with("TUTTI_FAN_IN=2")->fan_in, 2);
    cr_assert_eq(with("TUTTI_NODE_MAP=0, 0 ,12,1")->node_map.count, 4);
    cr_expect_arr_eq(settings.node_map.values, ((int[]){0, 0, 12, 1}), 4 * sizeof(int));
}

Test(settings, text_keeps_its_case_and_loses_surrounding_spaces)
{
    cr_expect_str_eq(with("TUTTI_REPORT= My Run=1.json ")->report, "My Run=1.json");
    cr_expect_str_eq(settings_given(&settings, "TUTTI_REPORT"), "My Run=1.json");
    cr_expect_null(settings_given(&settings, "TUTTI_REP"));
}

Test(settings, an_empty_variable_is_unset)
{
    cr_expect_str_eq(with("TUTTI_SHM_DIR=")->shm_dir, "/dev/shm");
    cr_expect_eq(with("TUTTI_WARN_AFTER=  ")->warn_after, 600);
    cr_expect_null(settings_given(&settings, "TUTTI_WARN_AFTER"));
}

Test(settings, junk_negatives_and_overflow_are_refused_by_name)
{
    /* clang-format off */
    static const char *const bad[] = {
        "TUTTI_TIMEOUT=soon", "TUTTI_TIMEOUT=-1", "TUTTI_TIMEOUT=0", "TUTTI_TIMEOUT=1,5s",
        "TUTTI_TIMEOUT=1.2.3", "TUTTI_TIMEOUT=s", "TUTTI_TIMEOUT=.", "TUTTI_TIMEOUT=nan",
        "TUTTI_TIMEOUT=10 parsecs", "TUTTI_TIMEOUT=18446744073709551617",
        "TUTTI_TIMEOUT=99999999999h", "TUTTI_CHUNK=4095", "TUTTI_CHUNK=1025M", "TUTTI_CHUNK=-64K",
        "TUTTI_CHUNK=0x1000", "TUTTI_CHUNK=17179869185G", "TUTTI_REPRODUCIBLE=2",
        "TUTTI_REPRODUCIBLE=auto", "TUTTI_YIELD=maybe", "TUTTI_FAN_IN=1", "TUTTI_FAN_IN=4x",
        "TUTTI_FAN_IN=4294967298", "TUTTI_NODE_MAP=0,", "TUTTI_NODE_MAP=,0", "TUTTI_NODE_MAP=0,-1",
        "TUTTI_NODE_MAP=0 1", "TUTTI_NODE_MAP=0,65536",
    };
    /* clang-format on */

    for (size_t i = 0; i < LENGTH_OF(bad); i++) {
        cr_expect_eq(merge(bad[i], 3), TUTTI_ERR_INVALID, "%s", bad[i]);
        expect_error(bad[i]);
        expect_error("on rank 3 is not valid: give ");
    }
    cr_expect(isinf(settings.timeout) && settings.chunk == 0 && settings.node_map.count == 0);
}

Test(settings, ranks_agree_by_value_and_not_by_spelling)
{
    static const char *const same[][2] = {
        {"TUTTI_TIMEOUT=1s", "TUTTI_TIMEOUT=1000ms"},
        {"TUTTI_WARN_AFTER=0.07m", "TUTTI_WARN_AFTER=4.2"},
        {"TUTTI_CHUNK=1M", "TUTTI_CHUNK=1024k"},
        {"TUTTI_REPRODUCIBLE=1", "TUTTI_REPRODUCIBLE=true"},
        {"TUTTI_NODE_MAP=0,1", "TUTTI_NODE_MAP=0, 1"},
    };

    for (size_t i = 0; i < LENGTH_OF(same); i++)
        for (int rank = 0; rank < 2; rank++)
            cr_expect_eq(merge(same[i][rank], rank), TUTTI_OK, "%s", tutti_last_error());
}

Test(settings, a_conflict_names_both_ranks_and_values)
{
    cr_assert_eq(merge("TUTTI_TIMEOUT=1s", 2), TUTTI_OK);
    cr_expect_eq(merge("TUTTI_TIMEOUT=2s", 5), TUTTI_ERR_INVALID);
    expect_error("TUTTI_TIMEOUT=2s on rank 5 conflicts with TUTTI_TIMEOUT=1s on rank 2");
    cr_expect_eq(settings.timeout, 1);
    with("TUTTI_NODE_MAP=0,1");
    cr_expect_eq(merge("TUTTI_NODE_MAP=0,2", 1), TUTTI_ERR_INVALID);
    with("TUTTI_REPORT=a.json");
    cr_expect_eq(merge("TUTTI_REPORT=A.json", 1), TUTTI_ERR_INVALID);
}

Test(settings, a_value_that_one_rank_exports_holds_for_all)
{
    char padded[256] = "";
    size_t bytes;

    clearenv();
    setenv("TUTTI_TIMEOUT", "7", 1);
    setenv("OTHER", "1", 1);
    setenv("TUTTI_GPU_IPC", "1", 1);

    char *exported = settings_export(&bytes);

    cr_assert_eq(bytes, sizeof "TUTTI_TIMEOUT=7" + sizeof "TUTTI_GPU_IPC=1");
    cr_assert_eq(settings_merge(&settings, padded, sizeof padded, 0, true), TUTTI_OK);
    memcpy(padded, exported, bytes);
    free(exported);
    cr_assert_eq(settings_merge(&settings, padded, sizeof padded, 1, true), TUTTI_OK);
    cr_assert_eq(settings_merge(&settings, "", 0, 2, true), TUTTI_OK);
    cr_expect(settings.timeout == 7 && settings.gpu_ipc);
}

Test(settings, a_misspelt_name_gets_a_suggestion, .init = cr_redirect_stderr)
{
    cr_expect_eq(merge("TUTTI_TIMOUT=1", 0), TUTTI_OK);
    cr_expect_eq(merge("TUTTI_node_map=0", 0), TUTTI_OK);
    cr_expect_eq(merge("TUTTI_FRUTTI=1", 0), TUTTI_OK);
    cr_expect_eq(settings_merge(&settings, "TUTTI_UNSPOKEN=1", 16, 0, false), TUTTI_OK);
    fflush(stderr);
    cr_expect_stderr_eq_str("tutti: TUTTI_TIMOUT is not a setting; did you mean TUTTI_TIMEOUT?\n"
                            "tutti: TUTTI_node_map is not a setting; did you mean TUTTI_NODE_MAP?\n"
                            "tutti: TUTTI_FRUTTI is not a setting; tutti-info lists them\n");
}

/* Pieces of valid values in random order, cut off without a closing zero, so that a sanitizer sees
 * any read past the end. */
Test(settings, random_text_is_refused_or_gives_a_value_in_range)
{
#define AS_NAME(name, field, kind, fallback, help) "TUTTI_" #name "=",
    static const char *const names[] = {SETTINGS(AS_NAME)};
#undef AS_NAME
    static const char *const pieces[] = {"0",    "1",  "7",    "64", "4294967296", ".",
                                         ",",    " ",  "-",    "k",  "M",          "ms",
                                         "auto", "on", "\xff", "=",  "%n"};
    unsigned seed = 1;
    int accepted = 0, refused = 0;

    for (int round = 0; round < 100000; round++) {
        char text[128], *end = stpcpy(text, names[rand_r(&seed) % LENGTH_OF(names)]);

        for (int left = rand_r(&seed) % 6; left > 0; left--)
            end = stpcpy(end, pieces[rand_r(&seed) % LENGTH_OF(pieces)]);

        size_t bytes = end - text;
        char *exact = memcpy(malloc(bytes), text, bytes);
        tutti_status status = settings_merge(&settings, exact, bytes, 0, false);
        bool in_range = settings.timeout > 0 && settings.fan_in >= 0 && settings.fan_in != 1 &&
                        settings.chunk <= KIB * MIB && (!settings.chunk || settings.chunk >= 4096);

        if (!in_range || (status != TUTTI_OK && status != TUTTI_ERR_INVALID) ||
            settings_merge(&settings, exact, bytes, 1, false) != status)
            cr_assert_fail("%s", text);
        *(status == TUTTI_OK ? &accepted : &refused) += 1;
        free(exact);
        finish();
        start();
    }
    cr_expect(accepted > 10000 && refused > 10000, "%d accepted, %d refused", accepted, refused);
}
