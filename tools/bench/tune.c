/* Runs the searches of tutti-bench --tune, and saves the tuning file. */
#include "tune.h"

#include "base/output_file.h"
#include "base/text.h"
#include "job.h"
#include "measure.h"
#include "mpi_version.h"
#include "pmpi_private.h"
#include "problem.h"
#include "trial.h"
#include "tutti_private.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define VERSION_LINE "version = 1\n"

bool trial_apply(const struct tuner *tuner, const char *line)
{
    char text[sizeof tuner->knobs + 2 * LINE_BYTES];

    snprintf(text, sizeof text, VERSION_LINE "%s%s", tuner->knobs, line);
    return tutti_private_tune(tuner->comm, text) == TUTTI_OK;
}

double trial_time(const struct tuner *tuner, enum collective collective, size_t bytes)
{
    struct measurement results[SIDE_COUNT];

    call_describe(tuner->call, collective, bytes);
    measure(tuner->call, tuner->options, false, results);
    job_require(!results[SIDE_TUTTI].wrong || refuse("a result was wrong, so tuning has stopped"),
                1);
    return results[SIDE_TUTTI].seconds;
}

void trial_announce(struct tuner *tuner, const char *subject)
{
    tuner->step++;
    if (job.rank == 0)
        say("tuning %s (%d of %d)", subject, tuner->step, tuner->steps);
}

struct size_text size_text(size_t bytes)
{
    static const char *const units[] = {"", "K", "M", "G"};
    struct size_text result;
    int unit = 0;

    for (; unit < 3 && bytes > 0 && bytes % 1024 == 0; bytes /= 1024)
        unit++;
    snprintf(result.text, sizeof result.text, "%zu%s", bytes, units[unit]);
    return result;
}

static bool cannot_write(const char *path)
{
    return refuse("--tune: cannot write %s: %s", path, strerror(errno));
}

/* A new file beside `path`, whose name goes to `draft`. */
static bool write_draft(const char *path, const char *text, char draft[PATH_MAX])
{
    struct stat facts;

    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return refuse("--tune: %s is not a plain file", path);
    errno = ENAMETOOLONG;
    FILE *file =
        snprintf(draft, PATH_MAX, "%s.%d", path, getpid()) < PATH_MAX ? fopen(draft, "wxe") : NULL;
    if (!file)
        return cannot_write(path);
    fputs(text, file);
    if (close_output(file) || cannot_write(path))
        return true;
    unlink(draft);
    return false;
}

static bool can_save(const char *path)
{
    char draft[PATH_MAX];

    return write_draft(path, "", draft) && unlink(draft) == 0;
}

/* People edit these files, so an earlier one is kept. */
static bool save(const char *path, const char *text)
{
    char draft[PATH_MAX], backup[PATH_MAX];

    if (!write_draft(path, text, draft))
        return false;
    snprintf(backup, sizeof backup, "%s~", path);
    if (rename(path, backup) == 0)
        say("the earlier file is now %s", backup);
    else if (errno != ENOENT)
        return refuse("--tune: cannot replace %s: %s; the result is in %.200s", path,
                      strerror(errno), draft);
    if (rename(draft, path) != 0)
        return cannot_write(path);
    say("wrote %s; to use it, set TUTTI_TUNING=%s", path, path);
    return true;
}

static void search(struct tuner *tuner)
{
    const struct options *options = tuner->options;

    tuner->steps = count_knobs(tuner);
    for (int c = 0; c < options->collective_count; c++)
        tuner->steps += has_choice(tuner, options->collectives[c]);
    fprintf(
        tuner->out,
        "# Made by tutti-bench --tune, with Tutti %s on %s.\n"
        "# It was measured with %d ranks in %d node%s; times are in microseconds.\n" VERSION_LINE,
        tutti_version(), mpi_version(), job.size, tuner->nodes, plural(tuner->nodes));
    tune_knobs(tuner);
    for (int c = 0; c < options->collective_count; c++)
        if (has_choice(tuner, options->collectives[c]))
            tune_collective(tuner, options->collectives[c]);
}

void tune(struct bench_call *call, const struct options *options)
{
    struct tuner tuner = {.call = call, .options = options};
    char *text = NULL;
    size_t bytes = 0;

    job_require(
        job.size > 1 || refuse("--tune needs the ranks of a typical job; start it with mpirun"), 1);
    for (int c = 0; c < options->collective_count; c++)
        require_tutti(call, options->collectives[c]);
    tuner.comm = tutti_private_comm(MPI_COMM_WORLD);
    tuner.nodes = tutti_private_nodes(tuner.comm);
    job_require(!tutti_private_setting(tuner.comm, "TUTTI_ALGORITHM") ||
                    refuse("--tune cannot try algorithms while TUTTI_ALGORITHM is set"),
                1);
    job_require(job.rank != 0 || can_save(options->tune), 1);
    tuner.out = open_memstream(&text, &bytes);
    job_require(tuner.out || refuse("out of memory"), 1);
    if (job.oversubscribed && job.rank == 0)
        say("%s", "the ranks outnumber the cores, so the file will suit only such jobs");
    search(&tuner);
    job_require(fclose(tuner.out) == 0 || refuse("out of memory"), 1);
    job_require(job.rank != 0 || save(options->tune, text), 1);
    free(text);
}
