/* Tests the conversions of the 8-bit floats, in the kernels and in the rules that the GPU shares.
 */
#include "data/scalar.h"
#include "oracle.h"
#include "support.h"

TestSuite(float8, .timeout = 120);

static const struct format {
    tutti_type type;
    int basic;
    float (*widen)(uint8_t);
    uint8_t (*narrow)(float);
} formats[] = {{TUTTI_FLOAT8_E4M3, TYPE_FLOAT8_E4M3, float8_e4m3_widen, float8_e4m3_narrow},
               {TUTTI_FLOAT8_E5M2, TYPE_FLOAT8_E5M2, float8_e5m2_widen, float8_e5m2_narrow}};

static void convert(const struct format *format, unsigned form, const void *input, size_t count,
                    void *output)
{
    run_reduction(
        format->type, TUTTI_SUM,
        &(struct reduce_job){
            .inputs = &input, .operands = 1, .form = form, .count = count, .output = output});
}

static bool is_same(float a, float b)
{
    return float32_bits(a) == float32_bits(b) || (isnan(a) && isnan(b));
}

TEST_ON_EACH_UNIT(float8, every_value_widens_exactly)
{
    uint8_t bytes[256];
    float values[256];

    for (int i = 0; i < 256; i++)
        bytes[i] = (uint8_t)i;
    for (const struct format *format = formats; format < formats + LENGTH_OF(formats); format++) {
        convert(format, TO_PARTIAL, bytes, 256, values);
        for (int i = 0; i < 256; i++) {
            float wanted = oracle_widen(format->basic, &bytes[i]);

            REQUIRE(is_same(values[i], wanted) && is_same(format->widen(bytes[i]), wanted),
                    "%#x of type %d is %a, not %a or %a", i, format->basic, wanted, values[i],
                    format->widen(bytes[i]));
        }
    }
}

/* Every 8-bit float and every midpoint between two is a float32 whose low 19 bits are zero. This
 * tries all such numbers, each with the float32 before it and the one after it. */
TEST_ON_EACH_UNIT(float8, every_boundary_rounds_to_nearest_even)
{
    enum { COUNT = 3 << 13 };
    static float values[COUNT];
    static uint8_t bytes[COUNT];

    for (uint32_t i = 0; i < COUNT; i++)
        values[i] = float32_from_bits((i / 3 << 19) + i % 3 - 1);
    for (const struct format *format = formats; format < formats + LENGTH_OF(formats); format++) {
        convert(format, FROM_PARTIAL, values, COUNT, bytes);
        for (size_t i = 0; i < COUNT; i++) {
            uint8_t wanted;

            oracle_narrow(format->basic, values[i], &wanted);
            REQUIRE(bytes[i] == wanted && format->narrow(values[i]) == wanted,
                    "%a in type %d is %#x, not %#x or %#x", values[i], format->basic, wanted,
                    bytes[i], format->narrow(values[i]));
        }
    }
}

Test(float8, the_limits_are_those_of_the_ocp_formats)
{
    cr_expect(float8_e4m3_widen(0x7e) == 448 && float8_e4m3_widen(0x78) == 256);
    cr_expect(float8_e4m3_widen(0x08) == 0x1p-6F && float8_e4m3_widen(0x81) == -0x1p-9F);
    cr_expect(float8_e5m2_widen(0x7b) == 57344 && float8_e5m2_widen(0x7c) == INFINITY);
    cr_expect(float8_e5m2_widen(0x04) == 0x1p-14F && float8_e5m2_widen(0x81) == -0x1p-16F);
}
