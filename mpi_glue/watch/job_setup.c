#include "watch/job_setup.h"

#include "base/random.h"
#include "pmpi/failure.h"
#include "pmpi_private.h"
#include "tutti_private.h"
#include "watch/sockets.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Long enough for TCP to send a lost packet again, twice. */
#define CONNECT_SECONDS 4.0

struct watched_job job;

/* Returns the lowest rank on which `holds` is true, or INT_MAX. */
static int first_rank_where(bool holds)
{
    int first = holds ? job.rank : INT_MAX;

    PMPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return first;
}

bool job_agree(int error, const char *action)
{
    int first = first_rank_where(error != 0);

    if (first == job.rank)
        print_error("only the collectives that Tutti runs are watched, as rank %d cannot %s: %s",
                    job.rank, action, strerror(error));
    return first == INT_MAX;
}

static void share_identity(void)
{
    uint64_t words[3] = {random_word(), random_word(), random_word()};

    PMPI_Bcast(words, 3, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    memcpy(job.secret, words, sizeof job.secret);
    job.id = (uint32_t)words[2];
}

static void read_settings(const struct monitor_settings *settings)
{
    int level;

    PMPI_Query_thread(&level);
    job.is_threaded = level == MPI_THREAD_MULTIPLE;
    job.timeout = tutti_private_seconds("TUTTI_TIMEOUT", settings->timeout);
    job.warn_after = tutti_private_seconds("TUTTI_WARN_AFTER", settings->warn_after);
    job.disabled = strdup(settings->disable);
    /* The program may change its folder. */
    job.flight_folder =
        *settings->flight_recorder ? realpath(settings->flight_recorder, NULL) : NULL;
}

static void share_ranks(const struct job_rank *own)
{
    PMPI_Allgather(own, sizeof *own, MPI_BYTE, job.ranks, sizeof *own, MPI_BYTE, MPI_COMM_WORLD);
}

/* Returns the nearest later rank that is on another host, wrapping around, or -1. */
static int next_host(void)
{
    for (int step = 1; step < job.size; step++)
        if (!job_shares_host((job.rank + step) % job.size))
            return (job.rank + step) % job.size;
    return -1;
}

/* Ranks that a firewall keeps apart would take each other for stopped, so the hosts try their
 * connections in a ring. */
static void connect_hosts(struct job_rank *own)
{
    bool listens = tutti_private_choose_address(MPI_COMM_WORLD, own->address) &&
                   sockets_listen_on_network(own);

    share_ranks(own);
    bool tries = next_host() == (job.rank + 1) % job.size;
    int first =
        first_rank_where(!listens || (tries && !sockets_can_connect(next_host(), CONNECT_SECONDS)));
    job.hosts_connect = first == INT_MAX;
    if (first == job.rank && !isinf(job.timeout))
        print_error("rank %d (host %s) has no TCP connection with the other hosts, so between "
                    "hosts TUTTI_TIMEOUT covers only the collectives that Tutti runs",
                    job.rank, own->host);
}

bool job_set_up(const struct monitor_settings *settings)
{
    struct job_rank own;

    memset(&own, 0, sizeof own);
    PMPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &job.size);
    read_settings(settings);
    share_identity();
    gethostname(own.host, sizeof own.host - 1);
    tutti_private_identify_host(&own.kernel, &own.network);
    own.network = hash_step(own.network, hash_text(own.host, sizeof own.host));
    own.random = random_word();
    own.pid = getpid();
    job.ranks = calloc((size_t)job.size, sizeof *job.ranks);
    if (!job_agree(job.ranks && sockets_listen_locally(&own) ? 0 : errno, "open a socket") ||
        !job.ranks)
        return false;
    share_ranks(&own);

    /* A sandbox may forbid these connections. */
    int next = (job.rank + 1) % job.size;
    bool connects = !job_shares_host(next) || sockets_can_connect(next, CONNECT_SECONDS);
    if (!job_agree(connects ? 0 : ECONNREFUSED, "reach the next rank's socket"))
        return false;
    job.hosts_connect = true;
    if (next_host() >= 0)
        connect_hosts(&own);
    return true;
}
