#include "host_clock.h"

#include "base/basics.h"
#include "watch/job.h"
#include "watch/record.h"

#include <math.h>

enum { ROUND_TRIPS = 16 };

static struct {
    int count;
    double at[2], offset[2], error;
} measured;

static bool has_several_clocks(void)
{
    for (int rank = 0; GET(watch_flags.on) && rank < job.size; rank++)
        if (job.ranks[rank].kernel != job.ranks[0].kernel)
            return true;
    return false;
}

/* The quickest round trip bounds the error best. A parent on this host has the same offset. */
static void ask_parent(int parent, MPI_Comm comm, double *offset, double *error)
{
    double quickest = INFINITY;

    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        double answer[3], sent = now();

        PMPI_Sendrecv(NULL, 0, MPI_BYTE, parent, 0, answer, 3, MPI_DOUBLE, parent, 0, comm,
                      MPI_STATUS_IGNORE);
        double half = (now() - sent) / 2;
        bool is_near = job.ranks[parent].kernel == job.ranks[job.rank].kernel;
        if (half < quickest) {
            quickest = half;
            *offset = answer[1] + (is_near ? 0 : answer[0] - (sent + half));
            *error = answer[2] + (is_near ? 0 : half);
        }
    }
}

/* The offsets go down a binomial tree. */
void host_clock_measure(MPI_Comm comm)
{
    double offset = 0, error = 0;
    int size;

    PMPI_Comm_size(comm, &size);
    if (!has_several_clocks() || size != job.size)
        return;
    PMPI_Comm_split(comm, 0, 0, &comm);
    if (job.rank > 0)
        ask_parent(job.rank & (job.rank - 1), comm, &offset, &error);
    for (int bit = highest_bit(job.rank ? (job.rank & -job.rank) - 1 : size); bit > 0; bit /= 2)
        for (int trip = 0; job.rank + bit < size && trip < ROUND_TRIPS; trip++) {
            PMPI_Recv(NULL, 0, MPI_BYTE, job.rank + bit, 0, comm, MPI_STATUS_IGNORE);
            PMPI_Send((double[]){now(), offset, error}, 3, MPI_DOUBLE, job.rank + bit, 0, comm);
        }
    PMPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, comm);
    PMPI_Comm_free(&comm);
    measured.error = longer(measured.error, 2 * error);
    measured.at[measured.count] = now();
    measured.offset[measured.count++] = offset;
}

double host_clock_common(double time)
{
    double drift = measured.count < 2 ? 0
                                      : (measured.offset[1] - measured.offset[0]) /
                                            (measured.at[1] - measured.at[0]);

    return time + measured.offset[0] + drift * (time - measured.at[0]);
}

double host_clock_error(void)
{
    return measured.error;
}
