/* Diffuses heat in a periodic box, in plain MPI: nothing here knows of Tutti. Each step fills the
 * six faces of a rank's halo with one MPI_Neighbor_alltoallw, straight from and into the field.
 * Under Tutti the same call works on a field in GPU memory, even if the MPI has no CUDA support.
 *
 *     mpirun -n 4 tutti-run ./halo_exchange [POINTS_ON_A_SIDE_OF_A_RANK]
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { DIMENSIONS = 3, FACES = 2 * DIMENSIONS, STEPS = 200, DEFAULT_SIDE = 32, LARGEST_SIDE = 512 };

#define RATE 0.1

/* This rank's cube of the box. A field holds it, and one layer of halo on each face. */
struct cube {
    MPI_Comm grid;
    int side, ranks[DIMENSIONS], place[DIMENSIONS];
    size_t strides[DIMENSIONS], points;
    /* By face, in MPI's order of neighbours: the lower and the upper one of each dimension. */
    MPI_Datatype layers[FACES];
    int ones[FACES];
    MPI_Aint outermost[FACES], halo[FACES]; /* where those layers start in a field, in bytes */
};

static void describe_face(struct cube *cube, int face)
{
    int across = face / 2, side = cube->side, starts[] = {1, 1, 1};
    int sizes[] = {side + 2, side + 2, side + 2}, layer[] = {side, side, side};
    MPI_Aint stride = (MPI_Aint)(cube->strides[across] * sizeof(double));

    layer[across] = 1;
    starts[across] = 0;
    MPI_Type_create_subarray(DIMENSIONS, sizes, layer, starts, MPI_ORDER_C, MPI_DOUBLE,
                             &cube->layers[face]);
    MPI_Type_commit(&cube->layers[face]);
    cube->ones[face] = 1;
    cube->outermost[face] = (face % 2 ? side : 1) * stride;
    cube->halo[face] = (face % 2 ? side + 1 : 0) * stride;
}

static struct cube my_cube(int side, int rank, int ranks)
{
    size_t width = (size_t)side + 2;
    struct cube cube = {
        .side = side, .strides = {width * width, width, 1}, .points = width * width * width};

    MPI_Dims_create(ranks, DIMENSIONS, cube.ranks);
    MPI_Cart_create(MPI_COMM_WORLD, DIMENSIONS, cube.ranks, (int[]){1, 1, 1}, 0, &cube.grid);
    MPI_Cart_coords(cube.grid, rank, DIMENSIONS, cube.place);
    for (int face = 0; face < FACES; face++)
        describe_face(&cube, face);
    return cube;
}

static double *new_field(const struct cube *cube)
{
    double *field = calloc(cube->points, sizeof *field);

    if (!field) {
        fputs("out of memory\n", stderr);
        exit(1);
    }
    return field;
}

static void step(const struct cube *cube, double *field, double *next)
{
    size_t plane = cube->strides[0], row = cube->strides[1], side = cube->side;

    MPI_Neighbor_alltoallw(field, cube->ones, cube->outermost, cube->layers, field, cube->ones,
                           cube->halo, cube->layers, cube->grid);
    for (size_t x = 1; x <= side; x++)
        for (size_t y = 1; y <= side; y++)
            for (size_t i = x * plane + y * row + 1, end = i + side; i < end; i++)
                next[i] =
                    field[i] + RATE * (field[i - plane] + field[i + plane] + field[i - row] +
                                       field[i + row] + field[i - 1] + field[i + 1] - 6 * field[i]);
}

/* The phase by which a wave advances from point to point, if it fits the box once. */
static double wave_number(const struct cube *cube, int dimension)
{
    return 2 * acos(-1) / (cube->side * cube->ranks[dimension]);
}

/* A wave keeps its shape as it diffuses, so the answer after any number of steps is known. It is
 * NAN in the halo. */
static double wave(const struct cube *cube, size_t point, int steps)
{
    double phase = 0, decay = 1;

    for (int dimension = 0; dimension < DIMENSIONS; dimension++) {
        int index = (int)(point / cube->strides[dimension] % (cube->side + 2));

        if (index == 0 || index > cube->side)
            return NAN;
        phase += wave_number(cube, dimension) * (cube->place[dimension] * cube->side + index);
        decay -= 2 * RATE * (1 - cos(wave_number(cube, dimension)));
    }
    return pow(decay, steps) * sin(phase);
}

static int diffuse_and_check(int side, int rank, int ranks)
{
    struct cube cube = my_cube(side, rank, ranks);
    double *fields[] = {new_field(&cube), new_field(&cube)};

    for (size_t point = 0; point < cube.points; point++)
        fields[0][point] = wave(&cube, point, 0);

    double start = MPI_Wtime();
    for (int done = 0; done < STEPS; done++)
        step(&cube, fields[done % 2], fields[1 - done % 2]);
    double seconds = MPI_Wtime() - start;

    int correct = 1;
    for (size_t point = 0; point < cube.points; point++) {
        double answer = wave(&cube, point, STEPS);

        correct &= isnan(answer) || fabs(fields[STEPS % 2][point] - answer) < 1e-12;
    }
    MPI_Allreduce(MPI_IN_PLACE, &correct, 1, MPI_INT, MPI_LAND, cube.grid);
    if (rank == 0)
        printf("%d x %d x %d ranks of %d^3 points: %d steps in %.3f s: %s\n", cube.ranks[0],
               cube.ranks[1], cube.ranks[2], side, STEPS, seconds, correct ? "correct" : "WRONG");
    for (int face = 0; face < FACES; face++)
        MPI_Type_free(&cube.layers[face]);
    MPI_Comm_free(&cube.grid);
    free(fields[0]);
    free(fields[1]);
    return correct;
}

int main(int argc, char **argv)
{
    int rank, ranks, status = 2;
    char *rest = "";

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    long side = argc > 1 ? strtol(argv[1], &rest, 10) : DEFAULT_SIDE;

    if (argc <= 2 && *rest == '\0' && side >= 1 && side <= LARGEST_SIDE)
        status = !diffuse_and_check((int)side, rank, ranks);
    else if (rank == 0)
        fprintf(stderr, "usage: halo_exchange [POINTS_ON_A_SIDE_OF_A_RANK, from 1 to %d]\n",
                LARGEST_SIDE);
    MPI_Finalize();
    return status;
}
