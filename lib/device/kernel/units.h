/* Loads and stores of one unit, in any layout and at any alignment. */
#ifndef TUTTI_DEVICE_KERNEL_UNITS_H
#define TUTTI_DEVICE_KERNEL_UNITS_H

#include "device/kernel/primitives.h"

KERNEL_INLINE struct data_unit unit_of(uint64_t low, uint64_t high)
{
    struct data_unit unit = {
        {(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32)}};

    return unit;
}

KERNEL_INLINE uint64_t unit_half(struct data_unit unit, bool high)
{
    return high ? (uint64_t)unit.words[3] << 32 | unit.words[2]
                : (uint64_t)unit.words[1] << 32 | unit.words[0];
}

/* Block `index` of an even split whose first block is `side`, ready for the functions below. */
KERNEL_INLINE struct gpu_side side_block(struct gpu_side side, size_t index, size_t unit_bytes)
{
    if (!IS_PLAIN && side.layout)
        side.offset += index * side.bytes;
    else if (side.bytes > 0)
        side.base += index * side.bytes;
    bool is_aligned =
        IS_PLAIN || (!side.layout && ((uintptr_t)side.base | unit_bytes) % UNIT_BYTES == 0);
    side.vectors = is_aligned ? side.bytes / UNIT_BYTES : 0;
    return side;
}

/* Moves a unit word by word, each as wide as its run and its alignment allow. Bytes past the side's
 * end are loaded as zeros, and not stored. */
KERNEL_OUTLINE struct data_unit move_words(const struct gpu_side *side, size_t at, uint32_t bytes,
                                           struct data_unit unit, bool stores)
{
    uint64_t low = unit_half(unit, false), high = unit_half(unit, true);
    bool is_one_run = IS_PLAIN || !side->layout;
    char *place = is_one_run ? side->base + at : NULL;
    size_t run = is_one_run ? bytes : 0;

    ROLLED for (uint32_t done = 0, width = 0; done < bytes;
                done += width, place += width, run -= width)
    {
        if (!IS_PLAIN && run == 0) {
            struct layout_place found =
                layout_locate(REACH(side->layout, sizeof(struct layout)), side->offset + at + done);

            place = (char *)((uintptr_t)side->base + (uintptr_t)found.offset);
            run = smaller(found.length, bytes - done);
        }
        if (!IS_PLAIN && run == UNIT_BYTES && (uintptr_t)place % UNIT_BYTES == 0) {
            if (!stores)
                return stream_load(place);
            stream_store(place, unit);
            break;
        }
        width = 8 | (uint32_t)(uintptr_t)place | done;
        for (width &= -width; width > run;)
            width /= 2;
        uint64_t word = (done < 8 ? low : high) >> done % 8 * 8;
#define MOVE_WORD(Word)                                                                            \
    if (width == sizeof(Word) && stores)                                                           \
        OBJECT((Word *)place) = (Word)word;                                                        \
    else if (width == sizeof(Word))                                                                \
        word = OBJECT((const Word *)place);
        MOVE_WORD(uint8_t)
        MOVE_WORD(uint16_t)
        MOVE_WORD(uint32_t)
        MOVE_WORD(uint64_t)
#undef MOVE_WORD
        low |= done < 8 ? word << done * 8 : 0;
        high |= done < 8 ? 0 : word << done % 8 * 8;
    }
    return unit_of(low, high);
}

/* What a loop knows of the sides that it moves. */
struct unit_form {
    uint32_t bytes;
    bool are_vectors; /* every unit that a side has */
};

KERNEL_INLINE bool side_has(const struct gpu_side *side, size_t index, struct unit_form form)
{
    return form.are_vectors ? index < side->vectors : index * form.bytes < side->bytes;
}

KERNEL_INLINE struct data_unit unit_load(const struct gpu_side *side, size_t index,
                                         struct unit_form form)
{
    size_t at = index * form.bytes;

    if (index < side->vectors)
        return stream_load(side->base + at);
    if (form.are_vectors || at >= side->bytes)
        return unit_of(0, 0);
    return move_words(side, at, smaller(form.bytes, side->bytes - at), unit_of(0, 0), false);
}

KERNEL_INLINE void unit_store(const struct gpu_side *side, size_t index, struct unit_form form,
                              struct data_unit unit)
{
    size_t at = index * form.bytes;

    if (index < side->vectors)
        stream_store(side->base + at, unit);
    else if (!form.are_vectors && at < side->bytes)
        move_words(side, at, smaller(form.bytes, side->bytes - at), unit, true);
}

#endif
