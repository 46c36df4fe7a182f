/* Tests the bounds, merging, limits and bad arguments of derived types against literal answers. */
#include "data/layout.h"
#include "support.h"

/* What the last constructor made, and all that this test has made. */
static tutti_type made, all_made[4096];
static size_t made_count;

static void free_types(void)
{
    while (made_count > 0)
        if (type_of(all_made[--made_count]))
            tutti_type_free(all_made[made_count]);
}

TestSuite(types, .timeout = 120, .fini = free_types);

static tutti_type checked(tutti_status status)
{
    REQUIRE_OK(status);
    return all_made[made_count++] = made;
}

#define MAKE(constructor, ...) checked(tutti_type_##constructor(__VA_ARGS__, &made))

static bool measures(tutti_type type, size_t size, ptrdiff_t lower_bound, ptrdiff_t extent)
{
    size_t found_size;
    ptrdiff_t found_bound, found_extent;

    REQUIRE_OK(tutti_type_size(type, &found_size));
    REQUIRE_OK(tutti_type_extent(type, &found_bound, &found_extent));
    return found_size == size && found_bound == lower_bound && found_extent == extent;
}

static const struct layout *layout_of(tutti_type type)
{
    return type_of(type)->layout;
}

Test(types, pairs_lie_as_in_c)
{
    struct {
        int16_t value;
        int32_t index;
    } pairs[] = {{0x0201, 0x06050403}, {0x0807, 0x0c0b0a09}};
    char packed[12];

    cr_expect(measures(TUTTI_INT16_INT32, 6, 0, 8));
    cr_expect(measures(TUTTI_FLOAT64_INT32, 12, 0, 16));
    cr_expect(!type_of(TUTTI_FLOAT64_INT32)->dense && type_of(TUTTI_FLOAT64_INT32)->solid);
    cr_expect(!type_of(TUTTI_INT16_INT32)->solid && type_of(TUTTI_FLOAT32_INT32)->dense);
    type_pack(type_of(TUTTI_INT16_INT32), pairs, 0, sizeof packed, packed);
    cr_expect_arr_eq(packed, "\1\2\3\4\5\6\7\10\11\12\13\14", sizeof packed);
}

Test(types, bounds_follow_mpi)
{
    tutti_type marked = MAKE(resized, TUTTI_INT32, -3, 9);

    cr_expect(measures(MAKE(contiguous, 2, marked), 8, -3, 18));
    cr_expect(measures(MAKE(vector, 3, 2, -16, TUTTI_INT32), 24, -32, 40));
    cr_expect(measures(MAKE(vector, 2, 1, 5, TUTTI_INT32), 8, 0, 12));
    cr_expect(measures(MAKE(struct, 2, SIZES(1, 1), OFFSETS(0, 8), ITEMS(TUTTI_INT64, TUTTI_INT8)),
                       9, 0, 16));
    cr_expect(measures(MAKE(struct, 2, SIZES(1, 1), OFFSETS(0, 64), ITEMS(marked, TUTTI_INT64)), 12,
                       -3, 9));
    cr_expect(
        measures(MAKE(subarray, 2, SIZES(4, 5), SIZES(2, 3), SIZES(1, 2), TUTTI_INT16), 12, 0, 40));
}

Test(types, empty_parts_add_only_the_bounds_that_were_set)
{
    tutti_type empty = MAKE(contiguous, 0, TUTTI_FLOAT64), spacer = MAKE(resized, empty, 4, 10);

    cr_expect(measures(empty, 0, 0, 0) && type_of(empty)->dense);
    cr_expect(measures(MAKE(vector, SIZE_MAX, 0, 64, TUTTI_INT8), 0, 0, 0));
    cr_expect(measures(MAKE(struct, 0, NULL, NULL, NULL), 0, 0, 0));
    cr_expect(measures(MAKE(indexed, 2, SIZES(0, 1), OFFSETS(-99, 4), TUTTI_INT32), 4, 4, 4));
    cr_expect(
        measures(MAKE(struct, 2, SIZES(5, 1), OFFSETS(99, 1), ITEMS(empty, TUTTI_INT8)), 1, 1, 1));
    cr_expect(measures(MAKE(contiguous, 3, spacer), 0, 4, 30));
    cr_expect(measures(MAKE(subarray, 1, SIZES(4), SIZES(0), SIZES(4), TUTTI_INT16), 0, 0, 8));
}

Test(types, runs_that_touch_merge)
{
    tutti_type column = MAKE(resized, MAKE(vector, 4, 1, 16, TUTTI_INT32), 0, 64);

    cr_expect(type_of(MAKE(vector, 5, 3, 12, TUTTI_INT32))->dense);
    cr_expect(type_of(MAKE(indexed, 3, SIZES(1, 0, 2), OFFSETS(8, 0, 12), TUTTI_INT32))->dense);
    cr_expect(!type_of(MAKE(indexed, 2, SIZES(1, 1), OFFSETS(4, 0), TUTTI_INT32))->solid);
    cr_expect(type_of(MAKE(subarray, 2, SIZES(4, 5), SIZES(2, 5), SIZES(1, 0), TUTTI_INT8))->solid);
    cr_expect_eq(layout_of(MAKE(contiguous, 1000, column))->root.repeats, 4000);
    cr_expect_eq(layout_of(MAKE(indexed, 3, SIZES(2, 2, 2), OFFSETS(0, 32, 64), TUTTI_INT8))->bytes,
                 sizeof(struct layout));
}

Test(types, blocks_of_one_type_share_its_lists)
{
    enum { KINDS = 40, BLOCKS = 10 * KINDS };
    tutti_type items[BLOCKS];
    size_t lengths[BLOCKS];
    ptrdiff_t offsets[BLOCKS];

    for (int i = 0; i < BLOCKS; i++) {
        items[i] = i < KINDS ? MAKE(indexed, 2, SIZES(1, 2), OFFSETS(0, 2 + i), TUTTI_BYTE)
                             : items[i - KINDS];
        lengths[i] = 1;
        offsets[i] = 64 * i;
    }
    cr_expect_eq(layout_of(MAKE(struct, BLOCKS, lengths, offsets, items))->bytes,
                 sizeof(struct layout) + BLOCKS * sizeof(struct layout_node) +
                     KINDS * 3 * sizeof(struct layout_run));
}

Test(types, offsets_may_be_absolute_addresses)
{
    static int32_t far = 7;
    int32_t near = 9, packed[2];
    const struct type *both = type_of(
        MAKE(indexed, 2, SIZES(1, 1), OFFSETS((ptrdiff_t)&near, (ptrdiff_t)&far), TUTTI_INT32));

    type_pack(both, NULL, 0, sizeof packed, packed);
    cr_expect(packed[0] == 9 && packed[1] == 7);
    type_unpack(both, NULL, 0, sizeof packed, (int32_t[]){1, 2});
    cr_expect(near == 1 && far == 2);
}

Test(types, packed_offsets_pass_32_bits)
{
    const size_t blocks = (size_t)1 << 33;
    tutti_type spread = MAKE(vector, blocks, 3, 16, TUTTI_INT8);
    struct layout_place place = layout_locate(layout_of(spread), 3 * blocks - 2);
    char packed[5];

    cr_expect(place.offset == (ptrdiff_t)(16 * blocks - 15) && place.length == 2);
    type_pack(type_of(MAKE(vector, blocks, 3, 0, TUTTI_INT8)), "abc", 3 * blocks - 5, 5, packed);
    cr_expect_arr_eq(packed, "bcabc", 5);
}

Test(types, overflow_is_refused)
{
    tutti_type huge = MAKE(contiguous, (size_t)1 << 62, TUTTI_BYTE);

    EXPECT_INVALID(tutti_type_contiguous(2, huge, &made), "overflow");
    EXPECT_INVALID(tutti_type_contiguous(SIZE_MAX, TUTTI_BYTE, &made), "overflow");
    EXPECT_INVALID(tutti_type_vector(4, 1, 0, huge, &made), "overflow");
    EXPECT_INVALID(tutti_type_vector(3, 1, PTRDIFF_MIN, TUTTI_BYTE, &made), "overflow");
    EXPECT_INVALID(tutti_type_indexed(1, SIZES(1), OFFSETS(PTRDIFF_MAX), TUTTI_BYTE, &made),
                   "overflow");
    EXPECT_INVALID(tutti_type_indexed(2, SIZES(1, 1), OFFSETS(PTRDIFF_MIN, 0), TUTTI_BYTE, &made),
                   "overflow");
    EXPECT_INVALID(tutti_type_subarray(1, SIZES(4), SIZES(1), SIZES(0), huge, &made), "overflow");
    EXPECT_INVALID(tutti_type_resized(TUTTI_BYTE, PTRDIFF_MAX, 1, &made), "overflow");
    cr_expect_eq(made, huge);
}

Test(types, nesting_stops_at_its_limit)
{
    tutti_type type = TUTTI_BYTE;
    char memory[4 * LAYOUT_MAX_DEPTH], packed[LAYOUT_MAX_DEPTH + 1];

    for (int level = 0; level < 1000; level++)
        type = MAKE(contiguous, 1, MAKE(resized, type, 0, 1));
    /* Each level is a byte, a gap and the level below. */
    for (int level = 0; level < LAYOUT_MAX_DEPTH; level++)
        type = MAKE(struct, 2, SIZES(1, 1), OFFSETS(0, 2), ITEMS(TUTTI_BYTE, type));
    EXPECT_REFUSAL(tutti_type_struct(2, SIZES(1, 1), OFFSETS(0, 2), ITEMS(TUTTI_BYTE, type), &made),
                   TUTTI_ERR_UNSUPPORTED, "limit of 32 levels");
    for (size_t i = 0; i < sizeof memory; i++)
        memory[i] = (char)i;
    type_pack(type_of(type), memory, 0, sizeof packed, packed);
    for (size_t i = 0; i < sizeof packed; i++)
        cr_expect_eq(packed[i], (char)(2 * i));
}

Test(types, bad_arguments_are_named)
{
    size_t size;
    ptrdiff_t extent;

    EXPECT_INVALID(tutti_type_contiguous(1, NULL, &made),
                   "tutti_type_contiguous: the type is NULL");
    EXPECT_INVALID(tutti_type_vector(1, 1, 1, (tutti_type)TYPE_PREDEFINED_COUNT, &made),
                   "not a type");
    EXPECT_INVALID(tutti_type_resized((tutti_type)-1, 0, 1, &made), "not a type");
    EXPECT_INVALID(tutti_type_contiguous(1, TUTTI_BYTE, NULL), "`type` is NULL");
    EXPECT_INVALID(tutti_type_resized(TUTTI_BYTE, 0, 1, NULL), "`type` is NULL");
    EXPECT_INVALID(tutti_type_indexed(1, NULL, OFFSETS(0), TUTTI_BYTE, &made), "`block_lengths`");
    EXPECT_INVALID(tutti_type_indexed(1, SIZES(1), NULL, TUTTI_BYTE, &made), "`byte_offsets`");
    EXPECT_INVALID(tutti_type_struct(1, SIZES(1), OFFSETS(0), NULL, &made), "`items`");
    EXPECT_INVALID(tutti_type_struct(2, SIZES(1, 1), OFFSETS(0, 1), ITEMS(TUTTI_BYTE, NULL), &made),
                   "in block 1");
    EXPECT_INVALID(tutti_type_subarray(0, SIZES(1), SIZES(1), SIZES(0), TUTTI_BYTE, &made),
                   "0 dimensions");
    EXPECT_INVALID(tutti_type_subarray(1, SIZES(1), SIZES(1), NULL, TUTTI_BYTE, &made), "`starts`");
    EXPECT_INVALID(tutti_type_subarray(2, SIZES(4, 4), SIZES(1, 3), SIZES(0, 2), TUTTI_BYTE, &made),
                   "in dimension 1, 3 items from 2 do not fit in 4");
    EXPECT_INVALID(tutti_type_size(NULL, &size), "NULL");
    EXPECT_INVALID(tutti_type_size(TUTTI_BYTE, NULL), "`bytes`");
    EXPECT_INVALID(tutti_type_extent(TUTTI_BYTE, NULL, &extent), "`lower_bound`");
    EXPECT_INVALID(tutti_type_free(TUTTI_INT32), "int32 is predefined");
    cr_expect_null(made);
}

Test(types, a_type_lives_while_it_is_used)
{
    tutti_type inner = MAKE(indexed, 2, SIZES(1, 2), OFFSETS(3, 0), TUTTI_BYTE);
    tutti_type outer = MAKE(contiguous, 2, inner);
    const struct type *type = type_of(outer);
    uint64_t serial = type->layout->serial;
    char packed[6];

    type_retain(type);
    REQUIRE_OK(tutti_type_free(inner));
    REQUIRE_OK(tutti_type_free(outer));
    EXPECT_INVALID(tutti_type_free(inner), "freed");
    EXPECT_INVALID(tutti_type_free(outer), "freed");
    type_pack(type, "abcdefgh", 0, sizeof packed, packed);
    cr_expect_arr_eq(packed, "dabhef", sizeof packed);
    type_release(type);
    cr_expect_null(type_of(outer));
    cr_expect_gt(layout_of(MAKE(contiguous, 2, TUTTI_BYTE))->serial, serial);
}
