#include "program.h"

#include <fenv.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <time.h>

int rank, size;

static struct scenario {
    const char *name;
    void (*run)(void);
    int level;
} scenarios[128];
static int scenario_count;

void register_scenario(const char *name, void (*run)(void), int level)
{
    CHECK(scenario_count < LENGTH_OF(scenarios));
    scenarios[scenario_count++] = (struct scenario){name, run, level};
}

void fail_at(const char *file, int line, const char *format, ...)
{
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: check failed on rank %d: %s\n", file, line, rank, text);
    _Exit(3);
}

static void finalize(void)
{
    int initialized, finalized;

    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    if (initialized && !finalized)
        MPI_Finalize();
}

void skip(const char *why)
{
    if (rank == 0)
        fprintf(stderr, "%s\n", why);
    finalize();
    exit(77);
}

void *allocate(size_t count, size_t item_bytes)
{
    void *memory = calloc(count + 1, item_bytes);

    CHECK(memory);
    return memory;
}

void sleep_for(double seconds)
{
    time_t whole = (time_t)seconds;

    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

void run_on_stack_of(size_t bytes, void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    if (pthread_attr_setstacksize(&attributes, bytes) != 0)
        skip("this system has no stacks that small");
    /* The guard is wide, so that no large frame steps over it. */
    CHECK(pthread_attr_setguardsize(&attributes, 1 << 20) == 0);
    CHECK(pthread_create(&thread, &attributes, function, argument) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

void run_on_16_kib(void *(*function)(void *), void *argument)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip("sanitizers enlarge the frames");
#endif
    run_on_stack_of(16384, function, argument);
}

unsigned long shared_inode(const void *address)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    unsigned long inode = 0;

    CHECK(maps);
    for (char line[512], *at = NULL; inode == 0 && fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoul(line, &at, 16), end = strtoul(at + 1, &at, 16);

        if (start <= (uintptr_t)address && (uintptr_t)address < end && at[4] == 's' &&
            strtoul(at + 5, &at, 16) == start)
            inode = strtoul(strchr(at + 1, ' '), NULL, 10);
    }
    fclose(maps);
    return inode;
}

void need_room_to_share(void)
{
    struct statvfs space;

    if (statvfs("/dev/shm", &space) != 0 || space.f_bavail * space.f_frsize < 2UL << 30)
        skip("it needs 2 GiB of /dev/shm");
}

void check_members(MPI_Comm comm)
{
    long mine = 1L << rank, all = 0, expected = 0;
    MPI_Group group, world;
    int members, world_rank;

    MPI_Comm_group(comm, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(group, &members);
    for (int member = 0; member < members; member++) {
        MPI_Group_translate_ranks(group, 1, &member, world, &world_rank);
        expected += 1L << world_rank;
    }
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    CHECK(MPI_Allreduce(&mine, &all, 1, MPI_LONG, MPI_SUM, comm) == MPI_SUCCESS);
    CHECK_THAT(all == expected, "the members sum to %ld, not %ld", all, expected);
}

int main(int argc, char **argv)
{
    const struct scenario *scenario = NULL;
    int provided = MPI_THREAD_SINGLE;

    for (int i = 0; argc == 2 && i < scenario_count; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenario = &scenarios[i];
    if (!scenario) {
        fprintf(stderr, "usage: %s SCENARIO, which is one of:\n", argv[0]);
        for (int i = 0; i < scenario_count; i++)
            fprintf(stderr, "  %s\n", scenarios[i].name);
        return 2;
    }
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW); /* as many Fortran codes do */
    if (scenario->level == MPI_THREAD_SINGLE)
        MPI_Init(&argc, &argv);
    else if (scenario->level != WITHOUT_INIT)
        MPI_Init_thread(&argc, &argv, scenario->level, &provided);
    if (provided < scenario->level)
        skip("this MPI lacks the thread level");
    if (scenario->level != WITHOUT_INIT) {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &size);
    }
    scenario->run();
    finalize();
    return 0;
}
