/* usage: ranks PROCESSES SCENARIO... */
#include "ranks.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIME_LIMIT = 100 };

int process, processes;
void *stream;

static struct {
    pthread_barrier_t barrier;
    tutti_unique_id id;
} * shared;

void give_up(const char *file, int line, const char *claim)
{
    fprintf(stderr,
            "%s:%d: error in process %d: not true: %s\nTutti's last error: %s\nNCCL's: %s\n", file,
            line, process, claim, tutti_last_error(), ncclGetLastError(NULL));
    _exit(1);
}

void meet(void)
{
    pthread_barrier_wait(&shared->barrier);
}

tutti_unique_id share_id(int maker)
{
    if (process == maker)
        OK(ncclGetUniqueId(&shared->id));
    meet();
    tutti_unique_id id = shared->id;
    meet();
    return id;
}

nccl_comm *make_comm(void)
{
    nccl_comm *comm = NULL;

    OK(ncclCommInitRank(&comm, processes, share_id(0), process));
    return comm;
}

nccl_result state_after(nccl_comm *comm, nccl_result state)
{
    nccl_result next = state;

    while (next == state) {
        usleep(1000);
        OK(ncclCommGetAsyncError(comm, &next));
    }
    return next;
}

float *floats(size_t count, float first, float step)
{
    float *host = malloc(count * sizeof *host);
    float *data = test_memory_allocate(TEST_MEMORY_DEVICE, count * sizeof *data);

    CHECK(host);
    for (size_t index = 0; index < count; index++)
        host[index] = first + step * (float)index;
    test_memory_upload(data, host, count * sizeof *host);
    free(host);
    return data;
}

bool floats_are(const float *data, size_t count, float first, float step)
{
    float *host = malloc(count * sizeof *host);
    size_t index = 0;

    CHECK(host);
    test_stream_synchronize(stream);
    test_memory_download(host, data, count * sizeof *host);
    while (index < count && host[index] == first + step * (float)index)
        index++;
    if (index < count)
        fprintf(stderr, "item %zu is %g, and not %g\n", index, host[index],
                first + step * (float)index);
    free(host);
    return index == count;
}

void check_sum(nccl_comm *comm, int rank, int size)
{
    float *data = floats(100, (float)rank, 1);
    int own_rank = -1, own_size = -1, total = size * (size - 1) / 2;

    OK(ncclCommUserRank(comm, &own_rank));
    OK(ncclCommCount(comm, &own_size));
    CHECK(own_rank == rank && own_size == size);
    OK(ncclAllReduce(data, data, 100, NCCL_FLOAT32, NCCL_SUM, comm, stream));
    CHECK(floats_are(data, 100, (float)total, (float)size));
    test_memory_free(data);
}

static const struct scenario *find_scenario(const char *name)
{
    const struct scenario *const lists[] = {call_scenarios, creation_scenarios, failure_scenarios};

    for (size_t list = 0; list < sizeof lists / sizeof *lists; list++)
        for (const struct scenario *scenario = lists[list]; scenario->name; scenario++)
            if (strcmp(scenario->name, name) == 0)
                return scenario;
    give_up(__FILE__, __LINE__, name);
}

static int run_process(char **names)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(TIME_LIMIT);
    if (test_memory_device_count() == 0) {
        puts("there is no GPU");
        return 77;
    }
    test_memory_select(process % test_memory_device_count());
    stream = test_stream_create();
    for (; *names; names++) {
        find_scenario(*names)->run();
        if (process == 0)
            printf("passed: %s\n", *names);
        fflush(stdout);
    }
    return 0;
}

/* The first process that fails ends this one, and so all the others. */
int main(int argc, char **argv)
{
    pthread_barrierattr_t attributes;
    int status = 0;

    CHECK(argc > 2 && (processes = (int)strtol(argv[1], NULL, 10)) > 0);
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &attributes, (unsigned)processes);
    for (process = 0; process < processes; process++) {
        pid_t child = fork();

        CHECK(child >= 0);
        if (child == 0)
            return run_process(argv + 2);
    }
    while (status == 0 && wait(&status) > 0)
        continue;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
