#include "lateness.h"

#include "base/random.h"
#include "call_sites.h"
#include "host_clock.h"
#include "report.h"
#include "watch/job.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_ENTRIES = 1 << 15 };

/* What the ranks of a call send to the one that compares them. */
struct visit {
    uint64_t key;
    double arrival, start, end, busy;
    double scale; /* turns a part of the wait into the seconds that it stands for */
    int rank, place;
};

struct logged_call {
    struct timed_collective collective;
    double end, seconds;
};

/* Once the log is full it is a sample, by priority sampling: a call is kept with a chance in
 * proportion to its seconds, by a number drawn from its key. A late rank's seconds since its last
 * call are at least the others' waits, so wherever a wait is kept, its cause is too. */
static struct {
    pthread_mutex_t lock;
    struct logged_call *entries;
    int count;
    double threshold; /* calls of at least these seconds are all kept */
} history = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool is_sampled(uint64_t key, double seconds, double threshold)
{
    return seconds >= threshold * ((double)(hash_step(key, 1) >> 11) / (double)(1ULL << 53));
}

static bool is_kept(const struct logged_call *entry)
{
    const struct timed_collective *collective = &entry->collective;

    return is_sampled(collective->key, collective->since_last_call + entry->end - collective->start,
                      history.threshold);
}

static void thin_out(void)
{
    while (history.count > MOST_ENTRIES * 3 / 4) {
        int kept = 0;

        history.threshold = longer(1.5 * history.threshold, 1e-6);
        for (int i = 0; i < history.count; i++)
            if (is_kept(&history.entries[i]))
                history.entries[kept++] = history.entries[i];
        history.count = kept;
    }
}

void lateness_start(void)
{
    history.entries = malloc(MOST_ENTRIES * sizeof *history.entries);
    host_clock_measure(MPI_COMM_WORLD);
}

void lateness_log(const struct timed_collective *collective, double end, double seconds)
{
    struct logged_call entry = {*collective, end, seconds};

    pthread_mutex_lock(&history.lock);
    if (history.entries && is_kept(&entry)) {
        history.entries[history.count++] = entry;
        if (history.count == MOST_ENTRIES)
            thin_out();
    }
    pthread_mutex_unlock(&history.lock);
}

static int compare_visits(const void *left, const void *right)
{
    const struct visit *a = left, *b = right;

    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

/* The wait was late until the last rank came that it may have needed. A rank is blamed only for the
 * time in which it was not waiting itself. */
static double late_seconds(const struct visit *waiter, const struct visit *first,
                           const struct visit *end, double *waited_for)
{
    double late = 0, most = 0;
    int late_rank = 0;

    for (const struct visit *other = end - 1; other >= first; other--) {
        double delay = shorter(other->arrival, waiter->end) - waiter->start;

        if (other->arrival > waiter->end + host_clock_error())
            continue;
        if (delay <= most || other->arrival == 0)
            break;
        late = longer(late, delay);
        if (shorter(delay, other->busy) > most) {
            most = shorter(delay, other->busy);
            late_rank = other->rank;
        }
    }
    waited_for[late_rank] += most * waiter->scale;
    return late * waiter->scale;
}

static void find_late_seconds(struct visit *visits, int count, double *late, double *waited_for)
{
    for (int i = 0; i < count; i++)
        visits[i].place = i;
    qsort(visits, (size_t)count, sizeof *visits, compare_visits);
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && visits[end].key == visits[first].key)
            end++;
        for (int i = first; i < end; i++)
            late[visits[i].place] =
                late_seconds(&visits[i], visits + first, visits + end, waited_for);
    }
}

static struct visit visit_of(const struct logged_call *entry, double threshold)
{
    const struct timed_collective *collective = &entry->collective;
    double wait = entry->end - collective->start;
    bool counts = wait > 0 && is_sampled(collective->key, wait, threshold);

    return (struct visit){.key = collective->key,
                          .arrival =
                              collective->arrival == 0 ? 0 : host_clock_common(collective->arrival),
                          .start = host_clock_common(collective->start),
                          .end = host_clock_common(entry->end),
                          .busy = collective->busy,
                          .scale = counts ? entry->seconds / wait * longer(threshold / wait, 1) : 0,
                          .rank = job.rank};
}

static int compare_destinations(const void *left, const void *right, void *size)
{
    return (int)(((const struct logged_call *)left)->collective.key % (uint64_t) * (int *)size) -
           (int)(((const struct logged_call *)right)->collective.key % (uint64_t) * (int *)size);
}

/* The counts and offsets of an alltoallv, in both directions. */
struct exchange {
    int *sent, *sent_at, *received, *received_at;
    int total; /* received */
};

static struct exchange plan_exchange(int *numbers, int size, MPI_Comm comm)
{
    struct exchange exchange = {numbers, numbers + size, numbers + 2 * size, numbers + 3 * size, 0};

    if (history.count > 0)
        qsort_r(history.entries, (size_t)history.count, sizeof *history.entries,
                compare_destinations, &size);
    for (int i = 0; i < history.count; i++)
        exchange.sent[history.entries[i].collective.key % (uint64_t)size]++;
    PMPI_Alltoall(exchange.sent, 1, MPI_INT, exchange.received, 1, MPI_INT, comm);
    for (int rank = 0, sent = 0; rank < size; rank++) {
        exchange.sent_at[rank] = sent;
        exchange.received_at[rank] = exchange.total;
        sent += exchange.sent[rank];
        exchange.total += exchange.received[rank];
    }
    return exchange;
}

static bool on_all_ranks(int holds, MPI_Comm comm)
{
    PMPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_INT, MPI_LAND, comm);
    return holds;
}

static void compare_logs(const struct exchange *exchange, MPI_Comm comm, double *waited_for)
{
    size_t count = (size_t)history.count + (size_t)exchange->total + 1;
    struct visit *visits = calloc(count, sizeof *visits);
    double *late = calloc(count, sizeof *late), threshold = history.threshold;
    MPI_Datatype type;

    if (on_all_ranks(visits && late, comm) && visits && late) {
        PMPI_Allreduce(MPI_IN_PLACE, &threshold, 1, MPI_DOUBLE, MPI_MAX, comm);
        for (int i = 0; i < history.count; i++)
            visits[i] = visit_of(&history.entries[i], threshold);
        PMPI_Type_contiguous(sizeof *visits, MPI_BYTE, &type);
        PMPI_Type_commit(&type);
        PMPI_Alltoallv(visits, exchange->sent, exchange->sent_at, type, visits + history.count,
                       exchange->received, exchange->received_at, type, comm);
        PMPI_Type_free(&type);
        find_late_seconds(visits + history.count, exchange->total, late + history.count,
                          waited_for);
        PMPI_Alltoallv(late + history.count, exchange->received, exchange->received_at, MPI_DOUBLE,
                       late, exchange->sent, exchange->sent_at, MPI_DOUBLE, comm);
        for (int i = 0; i < history.count; i++)
            if (late[i] > 0)
                report_late(history.entries[i].collective.state,
                            call_sites_comm_name(history.entries[i].collective.site), late[i]);
    }
    free(visits);
    free(late);
}

void lateness_finish(MPI_Comm comm, double *waited_for)
{
    int size;

    PMPI_Comm_size(comm, &size);
    host_clock_measure(comm);

    int *numbers = calloc(4 * (size_t)size, sizeof *numbers);
    if (on_all_ranks(numbers != NULL, comm) && numbers) {
        struct exchange exchange = plan_exchange(numbers, size, comm);

        compare_logs(&exchange, comm, waited_for);
    }
    free(numbers);
    free(history.entries);
    history.entries = NULL;
}
