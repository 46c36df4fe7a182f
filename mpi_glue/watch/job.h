/* The ranks of the job as the monitors know them, and the settings that they share. */
#ifndef TUTTI_WATCH_JOB_H
#define TUTTI_WATCH_JOB_H

#include <stdbool.h>
#include <stdint.h>

/* The ranks exchange it. */
struct job_rank {
    char host[64];
    uint64_t network;    /* equal for processes that share a network namespace */
    uint64_t kernel;     /* equal for those that share a clock */
    uint64_t random;     /* the end of its socket's name */
    uint8_t address[16]; /* IPv4 is mapped to IPv6 */
    int32_t pid;
    uint16_t port;
};

/* It is constant while the monitor runs. */
extern struct watched_job {
    uint32_t id;
    uint64_t secret[2];
    int rank, size;
    struct job_rank *ranks;
    bool hosts_connect; /* if not, each host's ranks are watched as a job of their own */
    bool is_threaded;   /* MPI_THREAD_MULTIPLE */
    double timeout, warn_after;
    char *flight_folder; /* or NULL */
    char *disabled;      /* the text of TUTTI_DISABLE, or NULL */
} job;

/* A cycle of waits is reported after this many seconds, whatever the settings. */
#define DEADLOCK_SECONDS 20.0

/* A stall of this many seconds leaves flight records. */
#define RECORD_SECONDS 5.0

/* A collective of Tutti's has this long to return after its timeout. */
#define RETURN_SECONDS 12.0

static inline double shorter(double a, double b)
{
    return a < b ? a : b;
}

static inline double longer(double a, double b)
{
    return a > b ? a : b;
}

/* The shortest stall that has any effect. */
static inline double job_shortest_limit(void)
{
    return shorter(shorter(job.timeout, job.warn_after),
                   job.flight_folder ? RECORD_SECONDS : DEADLOCK_SECONDS);
}

/* The seconds between two checks of a job that has a long wait. */
static inline double job_check_interval(void)
{
    return longer(job_shortest_limit() / 8, 0.02);
}

static inline bool job_shares_host(int rank)
{
    return job.ranks[rank].network == job.ranks[job.rank].network;
}

static inline bool job_can_ask(int rank)
{
    return job.hosts_connect || job_shares_host(rank);
}

#endif
