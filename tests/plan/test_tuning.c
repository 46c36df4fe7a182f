/* Tests what a tuning file may say, how it may be spelt, and how it changes the choice of
 * algorithm. */
#include "plan/table.h"
#include "plan/tuning.h"
#include "trial.h"

#include <criterion/criterion.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char sample[] = "# a comment, with = signs: and more\n"
                             "version = 1\n"
                             "fan_in = 4\n"
                             "eager_bytes = 1.5K\n"
                             "allreduce:direct, min_nodes = 3, max_nodes = 4, max_bytes = 64K\n"
                             "broadcast:knomial, radix = 8, lane_bytes = 4K, segment_bytes = 2M\n";

static const char meaning[] =
    "version = 1\neager_bytes = 1536\nfan_in = 4\n"
    "allreduce:direct, min_nodes = 3, max_nodes = 4, max_bytes = 65536\n"
    "broadcast:knomial, radix = 8, lane_bytes = 4096, segment_bytes = 2097152\n";

/* What the text means, to be freed; NULL if it is refused. */
static char *reprint(const char *text, size_t bytes)
{
    struct tuning *tuning = NULL;
    char *printed = NULL, *exact = memcpy(allocate(bytes + !bytes, 1), text, bytes);
    size_t length = 0;

    if (tuning_parse(exact, bytes, "file", &tuning) == TUTTI_OK) {
        FILE *out = open_memstream(&printed, &length);

        tuning_print(tuning, out);
        fclose(out);
    }
    tuning_free(tuning);
    free(exact);
    return printed;
}

Test(tuning, means_the_same_however_it_is_spelt)
{
    static const struct {
        const char *start, *newline, *space;
        bool capitals;
    } styles[] = {
        {"", "\n", " ", false},        {"\xEF\xBB\xBF", "\r\n", " ", true},
        {"\n\n", "\r", "", false},     {" ", " # caf\xE9\n\t\n  ", " \t ", true},
        {"", "\n", "\xC2\xA0", false},
    };

    for (size_t i = 0; i < LENGTH_OF(styles); i++) {
        char text[4 * sizeof sample], *end = stpcpy(text, styles[i].start);

        for (const char *letter = sample; letter[1]; letter++) { /* with no last newline */
            if (*letter == '\n' || *letter == ' ')
                end = stpcpy(end, *letter == ' ' ? styles[i].space : styles[i].newline);
            else
                *end++ = (char)(styles[i].capitals ? toupper(*letter) : *letter);
        }
        char *printed = reprint(text, (size_t)(end - text));
        cr_assert(printed, "style %zu: %s", i, tutti_last_error());
        cr_expect_str_eq(printed, meaning);
        free(printed);
    }
}

Test(tuning, takes_all_that_the_first_release_could_write)
{
    static char text[8 * KIB];
    struct tuning *tuning = NULL;
    FILE *file = fopen(FIRST_RELEASE, "re");

    cr_assert(file);
    size_t bytes = fread(text, 1, sizeof text, file);
    fclose(file);
    cr_assert_eq(tuning_parse(text, bytes, "file", &tuning), TUTTI_OK, "%s", tutti_last_error());
    cr_expect_eq(tuning->row_count, 44);
    cr_expect(tuning->fan_in == 64 && tuning->whole_allreduce_bytes == KIB &&
              tuning->whole_reduce_bytes == MIB && tuning->pull_move_bytes == 2 * MIB &&
              tuning->pull_reduction_bytes == 8 * MIB && tuning->bypass_bytes == 16 * MIB &&
              tuning->eager_bytes == MIB);
    tuning_free(tuning);
}

Test(tuning, names_a_bad_line)
{
    static const char *const cases[][2] = {
        {"fanin = 4", "'fanin' is not one of eager_bytes, message_bytes, bundle_bytes, fan_in"},
        {"fan_in 4", "'fan_in 4' is not one of"},
        {"fan_in", "fan_in is ''; write fan_in = NUMBER"},
        {"fan_in = 6", "power of two"},
        {"fan_in = 1K", "write fan_in = NUMBER"},
        {"fan_in = 2, fan_in = 2", "fan_in is set twice"},
        {"eager_bytes = -1", "write eager_bytes = SIZE"},
        {"eager_bytes = 1 024", "write eager_bytes = SIZE"},
        {"eager_bytes = 1.024", "write eager_bytes = SIZE"},
        {"eager_bytes = 1,024", "'024' is not one of"},
        {"eager_bytes = 99999999999999999999999", "write eager_bytes = SIZE"},
        {"eager_bytes = 3M", "it must be from 1 to 2097152"},
        {"allreduce:ring", "use one of allreduce:"},
        {"allreduce:direct, nodes = 4", "'nodes' is not one of min_nodes"},
        {"allreduce:direct, min_nodes = 1", "it must be from 2"},
        {"allreduce:direct, min_nodes = 5, max_nodes = 4", "min_nodes is above max_nodes"},
        {"allreduce:direct, min_bytes = 2K, max_bytes = 1K", "min_bytes is above max_bytes"},
        {"allreduce:direct, radix = 4", "allreduce:direct has no radix"},
        {"reduce:knomial, radix = 3", "it must be 2, 4 or 8"},
        {"alltoall:bruck, lane_bytes = 4K", "has no rails, so it takes no lane_bytes"},
        {"alltoall:bruck, segment_bytes = 4K", "has no segments"},
        {"version = 1", "'version' is not one of"},
        {"fan_in = \xE2\x80\x9C", "byte 0xE2 is not plain text"},
    };

    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        char text[200];
        int bytes = snprintf(text, sizeof text, "version=1\r\n\r\n%s\r\n", cases[i][0]);

        cr_expect_null(reprint(text, (size_t)bytes), "%s", cases[i][0]);
        cr_expect(strstr(tutti_last_error(), "tutti: file, line 3: ") &&
                      strstr(tutti_last_error(), cases[i][1]),
                  "%s", tutti_last_error());
    }
}

Test(tuning, needs_its_version)
{
    static const char *const cases[][2] = {
        {"", "file is empty"},
        {"# nothing\n", "file is empty"},
        {"fan_in = 4", "line 1: a tuning file starts with 'version = 1'"},
        {"version = 2\nnovelty = 1", "line 1: this Tutti reads version 1, not 2"},
    };

    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        cr_expect_null(reprint(cases[i][0], strlen(cases[i][0])));
        cr_expect(strstr(tutti_last_error(), cases[i][1]), "%s", tutti_last_error());
    }
}

Test(tuning, has_limits_on_lines_and_rows)
{
    static const char row[] = "reduce:direct\n";
    static char text[16 + (TUNING_ROW_LIMIT + 1) * sizeof row];
    char *body = stpcpy(text, "version = 1\n"), *end = body;

    for (int count = 0; count <= TUNING_ROW_LIMIT; count++)
        end = stpcpy(end, row);
    cr_expect_null(reprint(text, (size_t)(end - text)));
    cr_expect(strstr(tutti_last_error(), "line 1002: a file may have 1000 rows"));
    memset(body, 'x', (size_t)(end - body));
    cr_expect_null(reprint(text, (size_t)(end - text)));
    cr_expect(strstr(tutti_last_error(), "line 2: it has more than"));
}

/* Overwrites, drops or repeats a few stretches. Returns the new length. */
static size_t mutate(char *text, size_t bytes, size_t space, unsigned seed)
{
    static const char letters[] = "0189.,=:# \n\rKMG-\xEF\xC2";

    for (unsigned index = 0; index < 8 * (1 + seed % 3) && bytes > 0; index += 8) {
        size_t place = draw(seed, index, (unsigned)bytes);
        size_t length = min_size(1 + draw(seed, index + 1, 40), bytes - place);
        unsigned way = draw(seed, index + 2, 4);

        if (way < 2) {
            text[place] =
                (char)(way ? draw(seed, index + 3, 256)
                           : (unsigned char)letters[draw(seed, index + 3, sizeof letters)]);
        } else if (way == 2) {
            memmove(text + place, text + place + length, bytes - place - length);
            bytes -= length;
        } else if (bytes + length <= space) {
            memmove(text + place + length, text + place, bytes - place);
            bytes += length;
        }
    }
    return bytes;
}

/* What is accepted prints as a file that means the same, and what is refused says where. */
Test(tuning, survives_random_damage)
{
    int accepted = 0;

    for (unsigned seed = 0; seed < 50000; seed++) {
        char text[2 * sizeof sample];
        size_t bytes =
            mutate(memcpy(text, sample, sizeof sample), sizeof sample - 1, sizeof text, seed);
        char *printed = reprint(text, bytes),
             *again = printed ? reprint(printed, strlen(printed)) : NULL;

        if (printed ? !again || strcmp(printed, again) != 0
                    : !strstr(tutti_last_error(), "file, line ") &&
                          !strstr(tutti_last_error(), "file is empty"))
            cr_assert_fail("seed %u: %s", seed, tutti_last_error());
        accepted += printed != NULL;
        free(printed);
        free(again);
    }
    cr_expect(accepted > 2000 && accepted < 40000, "%d were accepted", accepted);
}

static const char *chosen(struct trial trial, const char *setting)
{
    static const char text[] = "version = 1\n"
                               "allreduce:direct, min_nodes = 3, max_nodes = 4, max_bytes = 64\n"
                               "allreduce:recursive_halving, max_bytes = 128\n"
                               "allgather:bruck";
    struct forced_algorithms forced;
    struct job job;

    job_init(&job, &trial);
    cr_assert_eq(algorithms_parse(setting, &forced), TUTTI_OK);
    cr_assert_eq(tuning_parse(text, strlen(text), "file", &forced.tuning), TUTTI_OK);

    const char *name = algorithm_choose(&job.team, job.shapes, &forced, false)->name;
    tuning_free(forced.tuning);
    job_release(&job);
    return strchr(name, ':') + 1;
}

Test(tuning, rows_come_after_a_forced_algorithm_and_before_the_table)
{
    struct trial small = {ALLREDUCE, 8, .spread = 2, .units = 16}, other = small;

    cr_expect_str_eq(chosen(small, ""), "direct");
    cr_expect_str_eq(chosen(small, "allreduce:recursive_doubling"), "recursive_doubling");
    other.size = 10;
    cr_expect_str_eq(chosen(other, ""), "recursive_halving");
    small.units = 17;
    cr_expect_str_eq(chosen(small, ""), "recursive_halving");
    small.units = 33;
    cr_expect_str_eq(chosen(small, ""), "full_exchange");
    cr_expect_str_eq(chosen((struct trial){ALLGATHER, 4, .spread = 2, .units = MIB}, ""), "direct",
                     "a row may not break the bound on memory");
}

Test(tuning, gives_a_row_its_sizes_in_bytes_on_any_machine)
{
    struct trial trial = {ALLREDUCE, 8, .spread = 2};

    for (trial.machine = USUAL_MACHINE; trial.machine < MACHINE_KINDS; trial.machine++)
        for (trial.units = 16; trial.units <= 17; trial.units++)
            cr_expect_str_eq(chosen(trial, ""), trial.units == 16 ? "direct" : "recursive_halving");
}

/* The verifier checks the order of the operands, so no row can change a result's bits. */
Test(tuning, keeps_every_algorithm_right_with_any_parameters)
{
    for (int row = 0; row < algorithm_rows; row++)
        for (unsigned seed = 0; seed < 30; seed++) {
            struct algorithm tuned = *algorithm_table[row];
            int size = 2 + (int)draw(seed, 0, 24);
            struct trial trial = {tuned.collective,
                                  size,
                                  (int)draw(seed, 1, (unsigned)size),
                                  seed % PLACEMENT_COUNT,
                                  .spread = 2 + (int)draw(seed, 2, 4),
                                  .units = draw(seed, 3, 300),
                                  .seed = seed};
            struct job job;

            tuned.rule.radix = tuned.method->has_radix ? 2 << draw(seed, 4, 3) : 0;
            tuned.rule.rail_bytes = (size_t)1 << draw(seed, 5, 10);
            job_init(&job, &trial);
            tuned.flat = job_choose(&job, "")->flat;
            job_check(&job, &tuned, &trial);
            job_release(&job);
        }
}
