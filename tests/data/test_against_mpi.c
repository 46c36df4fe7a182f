/* Builds random nested types in both Tutti and MPI, and compares them. MPI runs as a singleton. */
#include "data/layout.h"
#include "support.h"

#include <mpi.h>
#include <stdlib.h>

enum { SEEDS = 6000, MOST_BLOCKS = 12, MOST_BYTES = 1 << 17 };

struct twin {
    tutti_type ours;
    MPI_Datatype theirs;
};

static void release(struct twin twin)
{
    if (!type_of(twin.ours)->predefined) {
        REQUIRE_OK(tutti_type_free(twin.ours));
        MPI_Type_free(&twin.theirs);
    }
}

/* Open MPI 5.0 and MPICH may skip the padding of a long double. The first also packs complex
 * numbers from the wrong place if their stride is no multiple of their size. */
#if !defined(OMPI_MAJOR_VERSION) || OMPI_MAJOR_VERSION >= 5
enum { TYPES_LEFT_OUT = 3 };
#else
enum { TYPES_LEFT_OUT = 0 };
#endif

static struct twin random_predefined(uint64_t *random)
{
    const struct twin all[] = {
        {TUTTI_INT8, MPI_INT8_T},
        {TUTTI_BYTE, MPI_BYTE},
        {TUTTI_INT16, MPI_INT16_T},
        {TUTTI_FLOAT32, MPI_FLOAT},
        {TUTTI_FLOAT64, MPI_DOUBLE},
        {TUTTI_INT16_INT32, MPI_SHORT_INT},
        {TUTTI_FLOAT64_INT32, MPI_DOUBLE_INT},
        {TUTTI_COMPLEX64, MPI_C_FLOAT_COMPLEX},
        {TUTTI_LONG_DOUBLE, MPI_LONG_DOUBLE},
        {TUTTI_LONG_DOUBLE_INT32, MPI_LONG_DOUBLE_INT},
    };

    return all[random_bits(random) % (LENGTH_OF(all) - TYPES_LEFT_OUT)];
}

/* Often just what makes runs touch. Open MPI takes a stride of -1 for the extent. */
static ptrdiff_t random_step(uint64_t *random, ptrdiff_t touching)
{
    int choice = random_between(random, 0, 5);
    ptrdiff_t step = choice < 2    ? touching
                     : choice == 2 ? touching + random_between(random, 1, 40)
                     : choice == 3 ? touching * random_between(random, -2, 3)
                                   : 4 * random_between(random, -30, 30);

    return step == -1 ? -2 : step;
}

/* MPICH packs some types with a negative extent at other strides than the extent that it reports.
 */
static ptrdiff_t random_extent(uint64_t *random, ptrdiff_t touching)
{
#ifdef OPEN_MPI
    return random_step(random, touching);
#else
    return labs(random_step(random, touching));
#endif
}

static struct twin random_twin(uint64_t *random, int depth);

static struct twin random_vector(uint64_t *random, struct twin item)
{
    int count = random_between(random, 1, 9), length = random_between(random, 1, 5);
    ptrdiff_t stride = random_step(random, length * type_of(item.ours)->extent);
    struct twin twin;

    if (length == 5) {
        REQUIRE_OK(tutti_type_contiguous((size_t)count, item.ours, &twin.ours));
        MPI_Type_contiguous(count, item.theirs, &twin.theirs);
    } else {
        REQUIRE_OK(tutti_type_vector((size_t)count, (size_t)length, stride, item.ours, &twin.ours));
        MPI_Type_create_hvector(count, length, stride, item.theirs, &twin.theirs);
    }
    return twin;
}

static struct twin random_list(uint64_t *random, struct twin item, int depth, bool mixed)
{
    int count = random_between(random, 1, mixed ? 4 : MOST_BLOCKS), lengths[MOST_BLOCKS];
    bool regular = random_between(random, 0, 4) == 0;
    size_t sizes[MOST_BLOCKS];
    ptrdiff_t offsets[MOST_BLOCKS], next = random_between(random, -20, 20);
    ptrdiff_t spacing = random_step(random, 48);
    struct twin parts[MOST_BLOCKS], twin;
    tutti_type ours[MOST_BLOCKS];
    MPI_Datatype theirs[MOST_BLOCKS];

    for (int i = 0; i < count; i++) {
        parts[i] = mixed && i % 3 ? random_twin(random, depth - 1) : item;
        ours[i] = parts[i].ours;
        theirs[i] = parts[i].theirs;
        lengths[i] = regular ? 2 : random_between(random, i == 0, 3);
        sizes[i] = (size_t)lengths[i];
        offsets[i] = next;
        next += regular ? spacing : random_step(random, lengths[i] * type_of(ours[i])->extent);
    }
    if (mixed) {
        REQUIRE_OK(tutti_type_struct((size_t)count, sizes, offsets, ours, &twin.ours));
        MPI_Type_create_struct(count, lengths, offsets, theirs, &twin.theirs);
    } else {
        REQUIRE_OK(tutti_type_indexed((size_t)count, sizes, offsets, item.ours, &twin.ours));
        MPI_Type_create_hindexed(count, lengths, offsets, item.theirs, &twin.theirs);
    }
    for (int i = 0; mixed && i < count; i++)
        if (i % 3)
            release(parts[i]);
    return twin;
}

static struct twin random_subarray(uint64_t *random, struct twin item)
{
    int dimensions = random_between(random, 1, 3), numbers[3][3];
    size_t sizes[3][3];
    struct twin twin;

    for (int d = 0; d < dimensions; d++) {
        numbers[0][d] = random_between(random, 1, 5);
        numbers[1][d] = random_between(random, 1, numbers[0][d]);
        numbers[2][d] = random_between(random, 0, numbers[0][d] - numbers[1][d]);
        for (int i = 0; i < 3; i++)
            sizes[i][d] = (size_t)numbers[i][d];
    }
    REQUIRE_OK(
        tutti_type_subarray(dimensions, sizes[0], sizes[1], sizes[2], item.ours, &twin.ours));
    MPI_Type_create_subarray(dimensions, numbers[0], numbers[1], numbers[2], MPI_ORDER_C,
                             item.theirs, &twin.theirs);
    return twin;
}

static struct twin resized(struct twin item, ptrdiff_t lower_bound, ptrdiff_t extent)
{
    struct twin twin;

    REQUIRE_OK(tutti_type_resized(item.ours, lower_bound, extent, &twin.ours));
    MPI_Type_create_resized(item.theirs, lower_bound, extent, &twin.theirs);
    return twin;
}

static int seed, repadded;

static void compare_bounds(struct twin twin)
{
    const struct type *type = type_of(twin.ours);
    MPI_Aint lower_bound, extent, start, span;
    MPI_Count size;

    MPI_Type_size_x(twin.theirs, &size);
    MPI_Type_get_extent(twin.theirs, &lower_bound, &extent);
    MPI_Type_get_true_extent(twin.theirs, &start, &span);
    REQUIRE(type->size == (size_t)size && type->data_start == start &&
                type->data_end == start + span,
            "seed %d: %s has %zu bytes in [%td, %td), and in MPI %lld in [%td, %td)", seed,
            type->name, type->size, type->data_start, type->data_end, size, start, start + span);
    REQUIRE(type->lower_bound == lower_bound && type->extent == extent,
            "seed %d: %s has lower bound %td and extent %td, and in MPI %td and %td", seed,
            type->name, type->lower_bound, type->extent, lower_bound, extent);
}

/* The standard pads a list's extent once. Open MPI pads it after each block, which can add up to
 * more if a later block lies lower by a misaligned amount. Such twins go on with Open MPI's.
 * MPICH pads only structs, and does not let a resized member decide their bounds, so there every
 * twin that differs goes on with MPICH's bounds. */
static struct twin agree_on_padding(struct twin twin)
{
    const struct type *type = type_of(twin.ours);
    MPI_Aint lower_bound, extent;

    MPI_Type_get_extent(twin.theirs, &lower_bound, &extent);
#ifdef OPEN_MPI
    if (type->resized || lower_bound != type->lower_bound || extent <= type->extent ||
        (extent - type->extent) % type->alignment != 0 ||
        extent - type->extent > MOST_BLOCKS * type->alignment)
        return twin;
#else
    if (lower_bound == type->lower_bound && extent == type->extent)
        return twin;
#endif

    struct twin agreed = resized(twin, lower_bound, extent);

    repadded++;
    release(twin);
    return agreed;
}

static struct twin random_twin(uint64_t *random, int depth)
{
    if (depth == 0)
        return random_predefined(random);

    struct twin item = random_twin(random, depth - 1), twin;
    int choice = random_between(random, 0, 7);

    if (choice < 2)
        twin = agree_on_padding(random_vector(random, item));
    else if (choice < 6)
        twin = agree_on_padding(random_list(random, item, depth, choice < 4));
    else if (choice == 6)
        twin = random_subarray(random, item);
    else
        twin = resized(item, random_between(random, -16, 16),
                       random_extent(random, type_of(item.ours)->extent));
    release(item);
    compare_bounds(twin);
    return twin;
}

/* Some items of a type, in random memory. */
struct sample {
    const struct type *type;
    size_t bytes, span;
    char *memory, *items;
    char *packed; /* by MPI */
};

/* Checks a copy of the layout, and returns whether any byte is in the items twice. */
static bool check_places(const struct sample *sample)
{
    struct layout *layout = (struct layout *)guarded_create(sample->type->layout->bytes, 0);
    char *seen = guarded_create(sample->span, 0);
    bool overlap = false;

    memcpy(layout, sample->type->layout, sample->type->layout->bytes);
    for (size_t at = 0; at < sample->bytes;) {
        struct layout_place run = layout_locate(layout, at);
        struct layout_place last = layout_locate(layout, at + run.length - 1);
        char *mark = seen + (sample->items - sample->memory + run.offset);

        REQUIRE(!memcmp(sample->items + run.offset, sample->packed + at, run.length) &&
                    last.offset == run.offset + (ptrdiff_t)run.length - 1 && last.length == 1,
                "seed %d: packed byte %zu is misplaced", seed, at);
        overlap = overlap || memchr(mark, 0, run.length);
        memset(mark, 0, run.length);
        at += run.length;
    }
    guarded_destroy((char *)layout, layout->bytes);
    guarded_destroy(seen, sample->span);
    return overlap;
}

static size_t random_piece(uint64_t *random, size_t left)
{
    return min_size(left, 1 + random_bits(random) % (random_bits(random) % 2 ? left : 40));
}

static void check_pack(const struct sample *sample, size_t at, size_t bytes)
{
    char *piece = guarded_create(bytes, at);

    type_pack(sample->type, sample->items, at, bytes, piece);
    REQUIRE(!memcmp(piece, sample->packed + at, bytes), "seed %d: packing %zu bytes from %zu", seed,
            bytes, at);
    guarded_destroy(piece, bytes);
}

static void check_unpack(const struct sample *sample, MPI_Datatype type, int count,
                         uint64_t *random)
{
    char *ours = guarded_create(sample->span, 0), *theirs = guarded_create(sample->span, 0);
    ptrdiff_t origin = sample->items - sample->memory;

    MPI_Unpack(sample->packed, (int)sample->bytes, &(int){0}, theirs + origin, count, type,
               MPI_COMM_SELF);
    /* Backwards, so that a piece that writes too far spoils one that is done. */
    for (size_t end = sample->bytes, bytes; end > 0; end -= bytes) {
        bytes = random_piece(random, end);

        char *piece = guarded_create(bytes, end);

        type_unpack(sample->type, ours + origin, end - bytes, bytes,
                    memcpy(piece, sample->packed + end - bytes, bytes));
        guarded_destroy(piece, bytes);
    }
    REQUIRE(!memcmp(ours, theirs, sample->span), "seed %d: unpacking", seed);
    guarded_destroy(ours, sample->span);
    guarded_destroy(theirs, sample->span);
}

struct tally {
    int packed, unpacked;
};

static void compare_data(struct twin twin, int count, uint64_t *random, struct tally *tally)
{
    const struct type *type = type_of(twin.ours);
    ptrdiff_t reach = (count - 1) * type->extent;
    struct sample sample = {.type = type,
                            .bytes = (size_t)count * type->size,
                            .span = (size_t)(type->data_end - type->data_start + labs(reach))};

    if (sample.bytes > MOST_BYTES || sample.span > MOST_BYTES)
        return;
    sample.memory = guarded_create(sample.span, 0);
    sample.items = sample.memory - type->data_start - (reach < 0 ? reach : 0);
    sample.packed = guarded_create(sample.bytes, 0);
    random_fill(random, sample.memory, sample.span);
    MPI_Type_commit(&twin.theirs);
    MPI_Pack(sample.items, count, twin.theirs, sample.packed, (int)sample.bytes, &(int){0},
             MPI_COMM_SELF);

    check_pack(&sample, 0, sample.bytes);
    for (size_t at = 0, bytes; at < sample.bytes; at += bytes) {
        bytes = random_piece(random, sample.bytes - at);
        check_pack(&sample, at, bytes);
    }
    tally->packed++;
    if (!check_places(&sample)) {
        check_unpack(&sample, twin.theirs, count, random);
        tally->unpacked++;
    }
    guarded_destroy(sample.memory, sample.span);
    guarded_destroy(sample.packed, sample.bytes);
}

static void start_mpi_alone(void)
{
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    setenv("OMPI_MCA_osc", "^ucx", 1);
    setenv("OMPI_MCA_oob_tcp_if_include", "lo", 1);
    setenv("UCX_NET_DEVICES", "lo", 1);
    setenv("FI_TCP_IFACE", "lo", 1);
    setenv("FI_PROVIDER", "tcp", 1);
    setenv("I_MPI_FABRICS", "shm", 1);
    cr_assert_eq(MPI_Init(NULL, NULL), MPI_SUCCESS);
}

Test(against_mpi, random_layouts_have_the_bounds_and_the_data_of_mpi, .timeout = 200)
{
    struct tally tally = {0};

    start_mpi_alone();
    for (seed = 0; seed < SEEDS; seed++) {
        uint64_t random = (uint64_t)seed;
        struct twin twin = random_twin(&random, random_between(&random, 0, 4));

        compare_data(twin, random_between(&random, 1, seed % 8 ? 3 : 400), &random, &tally);
        release(twin);
    }
    MPI_Finalize();
#ifdef OPEN_MPI
    cr_expect_lt(repadded, SEEDS / 4, "%d extents differed", repadded);
#endif
    cr_expect(tally.packed > SEEDS / 2 && tally.unpacked > SEEDS / 4,
              "only %d and %d were compared", tally.packed, tally.unpacked);
}
