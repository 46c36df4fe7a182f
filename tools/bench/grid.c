#include "grid.h"

#include "job.h"

#include <stdbool.h>

static MPI_Comm grid;
static bool is_made;

MPI_Comm grid_comm(void)
{
    int lengths[GRID_DIMENSIONS] = {0}, periodic[GRID_DIMENSIONS] = {1, 1, 1};

    if (!is_made) {
        PMPI_Dims_create(job.size, GRID_DIMENSIONS, lengths);
        MPI_Cart_create(MPI_COMM_WORLD, GRID_DIMENSIONS, lengths, periodic, 0, &grid);
        is_made = true;
    }
    return grid;
}

int grid_neighbor(int block)
{
    int neighbors[2];

    PMPI_Cart_shift(grid, block / 2, 1, &neighbors[0], &neighbors[1]);
    return neighbors[block % 2];
}

void grid_free(void)
{
    if (is_made)
        MPI_Comm_free(&grid);
}
