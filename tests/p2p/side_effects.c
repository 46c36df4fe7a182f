/* Checks what starting UCX does to a process. The scenarios use the C API, so that they can compare
 * the state before and after. */
#include "../pmpi/program.h"
#include "tutti_mpi.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <fenv.h>
#include <limits.h>
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef HAVE_UCX
#include <ucm/api/ucm.h>
#endif

/* Every pair of ranks connects, and most of them only after the set-up. */
static tutti_comm *start_and_talk(void)
{
    enum { BLOCK = 1 << 21 };
    char *data = allocate(2 * (size_t)size, BLOCK);
    tutti_comm *comm = NULL;

    CHECK_THAT(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm) == TUTTI_OK, "%s",
               tutti_last_error());
    CHECK(tutti_comm_node(comm, 0) != tutti_comm_node(comm, 1));
    CHECK(tutti_alltoall(data, BLOCK, TUTTI_BYTE, data + (size_t)size * BLOCK, BLOCK, TUTTI_BYTE,
                         comm, TUTTI_NO_STREAM, NULL) == TUTTI_OK);
    free(data);
    return comm;
}

/* Copies the lines that contain any of `words`, a list that ends with NULL. */
static void copy_lines(FILE *out, const char *path, const char *const *words)
{
    FILE *file = fopen(path, "re");
    char line[1024];

    while (file && fgets(line, sizeof line, file))
        for (const char *const *word = words; *word; word++)
            if (strstr(line, *word))
                fputs(line, out);
    if (file)
        fclose(file);
}
#define COPY_LINES(out, path, ...) copy_lines(out, path, (const char *const[]){__VA_ARGS__, NULL})

static void list_inherited_descriptors(FILE *out)
{
    enum { MOST = 1024 };

    for (int descriptor = 0; descriptor < MOST; descriptor++) {
        char path[32], target[128] = "";

        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
        if (fcntl(descriptor, F_GETFD) == 0 && readlink(path, target, sizeof target - 1) > 0)
            fprintf(out, "descriptor %d (%s) survives exec\n", descriptor, target);
    }
}

static void list_threads_that_take_signals(FILE *out)
{
    DIR *tasks = opendir("/proc/self/task");

    CHECK(tasks);
    for (const struct dirent *entry = NULL; (entry = readdir(tasks));) {
        char path[PATH_MAX], line[64] = "";
        FILE *text = fmemopen(line, sizeof line, "w");

        snprintf(path, sizeof path, "/proc/self/task/%s/status", entry->d_name);
        COPY_LINES(text, path, "SigBlk:");
        fclose(text);
        if (*line && entry->d_name[0] != '.' &&
            !(strtoull(line + strlen("SigBlk:"), NULL, 16) >> (SIGALRM - 1) & 1))
            fprintf(out, "thread %s takes signals\n", entry->d_name);
    }
    closedir(tasks);
}

static char *describe_process(void)
{
    char *text = NULL, folder[PATH_MAX];
    size_t bytes = 0;
    FILE *out = open_memstream(&text, &bytes);
    struct sigaction action;
    stack_t stack;

    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL)
            fprintf(out, "signal %d: %p, flags %x\n", number, (void *)action.sa_handler,
                    action.sa_flags);
    CHECK(sigaltstack(NULL, &stack) == 0);
    fprintf(out, "signal stack %p, flags %x\n", stack.ss_sp, stack.ss_flags);
    for (char **variable = environ; *variable; variable++)
        fprintf(out, "%s\n", *variable);
    COPY_LINES(out, "/proc/thread-self/status",
               "Name:", "Umask:", "SigBlk:", "_allowed_list:", "THP_enabled:");
    COPY_LINES(out, "/proc/self/limits", "Max");
    COPY_LINES(out, "/proc/self/maps", "libuct_cma"); /* it lets any process trace this one */
    fprintf(out, "locale %s, folder %s\n", setlocale(LC_ALL, NULL), getcwd(folder, sizeof folder));
    fprintf(out, "rounding %d, traps %x\n", fegetround(), fegetexcept());
    list_inherited_descriptors(out);
    list_threads_that_take_signals(out);
    fclose(out);
    return text;
}

/* Whether malloc() still maps a large block by itself. */
static bool maps_large_blocks(void)
{
    size_t before = mallinfo2().hblks;
    void *volatile block = malloc((size_t)64 << 20);
    bool mapped = mallinfo2().hblks > before;

    free(block);
    return mapped;
}

SCENARIO(process_is_as_it_was)
{
    char *before = describe_process();
    bool mapped = maps_large_blocks();
    unsigned short seed[3] = {1, 2, 3}, copy[3] = {1, 2, 3};

    seed48(seed);
    tutti_comm *comm = start_and_talk();
    char *after = describe_process();
    size_t same = 0;

    while (before[same] && before[same] == after[same])
        same++;
    CHECK_THAT(before[same] == after[same], "it was \"...%.150s\" and is \"...%.150s\"",
               before + same, after + same);
    CHECK(maps_large_blocks() == mapped);
    CHECK(lrand48() == nrand48(copy));
    CHECK(tutti_comm_destroy(comm) == TUTTI_OK);
    free(before), free(after);
}

/* The launch provides a driver that only counts. */
static int count_cuda_inits(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    const int *count = driver ? dlsym(driver, "inits") : NULL;

    CHECK(count);
    return *count;
}

SCENARIO(count_cuda_inits_of_tutti)
{
    if (count_cuda_inits() > 0)
        skip("this MPI initializes CUDA itself");
    CHECK(tutti_comm_destroy(start_and_talk()) == TUTTI_OK);
    printf("cuInit was called %d times\n", count_cuda_inits());
}

#ifdef HAVE_UCX
static void *volatile watched;
static volatile bool heard;

static void on_unmapped(ucm_event_type_t type, ucm_event_t *event, void *context)
{
    (void)type, (void)context;
    heard |= event->vm_unmapped.address == watched;
}

/* A registration cache is made only if it can set such a handler, and then relies on it. */
SCENARIO(cache_would_hear_of_unmapping)
{
    tutti_comm *comm = start_and_talk();
    void *library = dlopen("libucm.so.0", RTLD_NOW | RTLD_NOLOAD);
    __typeof__(ucm_set_event_handler) *set_handler = NULL;

    CHECK(library);
    *(void **)&set_handler = dlsym(library, "ucm_set_event_handler");
    bool listens = set_handler(UCM_EVENT_VM_UNMAPPED, 1000, on_unmapped, NULL) == UCS_OK;
    watched = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(munmap(watched, 1) == 0);
    CHECK_THAT(heard || !listens, "a registration cache would not hear of munmap()");
    printf("a cache %s\n", listens ? "hears" : "cannot be made");
    CHECK(tutti_comm_destroy(comm) == TUTTI_OK);
}
#endif
