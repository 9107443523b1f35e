/* Finds elements of the im2col matrix. A position has an *entry*, and so has an element of the
 * filter: the sum of their offsets is where they meet in the image, and the sum of their keys tells
 * whether that is padding.
 *
 * A key has two fields for each axis. A position's holds the range of taps that meet the image, and
 * a filter element's holds its tap, so that one field carries into its guard bit if the tap is not
 * below the range, and the other if it is not above. One addition thus checks six bounds, for any
 * filter. With WIDE_INDICES a key is plain coordinates, and a last word that is 0 if the entry
 * exists. */
#ifndef PM_KERNELS_SIMT_IM2COL_H
#define PM_KERNELS_SIMT_IM2COL_H

#include "kernels/common/indices.h"
#include "kernels/common/quads.h"
#include "kernels/simt/im2col_parameters.h"

/* Offsets are unsigned, since a position's may lie before the image and wrap around. */
#if WIDE_INDICES
typedef u64 offset_t;
#define ENTRY_WORDS IM2COL_WIDE_ENTRY_WORDS
#else
typedef u32 offset_t;
#define ENTRY_WORDS IM2COL_NARROW_ENTRY_WORDS
#endif
#define KEY_WORDS (WIDE_INDICES ? AXES + 1 : 1)
#define NOWHERE (~(offset_t)0)

typedef struct im2col_entry {
    offset_t image;
    offset_t dense; /* in the grid or the filter; NOWHERE past the end of either */
    u32 key[KEY_WORDS];
} im2col_entry;

typedef struct im2col_share {
    index_t first_row;
    index_t first_step; /* along K */
    index_t k;
    i32 first_column;
    i32 first_group;
    i32 split;
} im2col_share;

INLINE im2col_share find_share(const simt_im2col_parameters *p, index_t number, int rows,
                               int columns, int groups) {
    im2col_share share;
    share.first_column = take_wide_digit(&number, p->n_tiles) * columns;
    share.first_group = take_wide_digit(&number, p->group_sets) * groups;
    share.split = take_wide_digit(&number, p->splits);
    share.first_row = number * rows;
    share.first_step = share.split * (index_t)p->k_per_split;
    index_t left = (index_t)p->k - share.first_step;
    share.k = left < (index_t)p->k_per_split ? left : (index_t)p->k_per_split;
    return share;
}

/* entries[index] = entry, in an unrolled loop. Mesa leaves a long loop rolled, so there only
 * constants may index the array. Clang 15 would keep that form in memory. */
#ifdef IS_MESA
INLINE void set_entry(im2col_entry *entries, int count, int index, im2col_entry entry) {
    for (int i = 0; i < count; i++)
        if (i == index)
            entries[i] = entry;
}
#else
#define set_entry(entries, count, index, entry) ((entries)[index] = (entry))
#endif

INLINE void mark_entry(im2col_entry *entry, bool exists) {
    entry->dense = exists ? entry->dense : NOWHERE;
    entry->key[KEY_WORDS - 1] = WIDE_INDICES ? !exists : exists ? entry->key[0] : 0;
}

/* How many taps lie nearer to the first than `distance`. */
INLINE u32 count_taps_within(const im2col_axis *axis, i32 distance) {
    i32 taps = divide(greatest(0, distance) + axis->dilation.value - 1, axis->dilation);
    return (u32)least(taps, axis->taps.value);
}

INLINE u32 join_fields(const im2col_axis *axis, u32 lower, u32 upper) {
    return (lower | upper << (axis->tap_bits + 1)) << axis->key_shift;
}

INLINE im2col_entry find_position(const simt_im2col_parameters *p, index_t number, bool exists) {
    im2col_entry entry;
    entry.image = entry.dense = 0;
    UNROLL
    for (int i = 0; i < KEY_WORDS; i++)
        entry.key[i] = 0;
    UNROLL
    for (int a = AXES - 1; a >= 0; a--) {
        if (a < AXIS_W && a < p->first_axis)
            continue;
        const im2col_axis *axis = &p->axes[a];
        i32 at = take_wide_digit(&number, axis->positions);
        i32 origin = at * axis->stride - axis->padding;
        entry.image += (offset_t)origin * (offset_t)axis->image_stride;
        entry.dense += (offset_t)at * (offset_t)axis->grid_stride;
#if WIDE_INDICES
        entry.key[a] = (u32)origin;
#else
        entry.key[0] |= join_fields(axis, (1u << axis->tap_bits) - count_taps_within(axis, -origin),
                                    count_taps_within(axis, axis->size - origin));
#endif
    }
    entry.image += (offset_t)number * (offset_t)p->image_batch_stride;
    entry.dense += (offset_t)number * (offset_t)p->grid_batch_stride;
    mark_entry(&entry, exists);
    return entry;
}

INLINE im2col_entry find_filter_entry(const simt_im2col_parameters *p, index_t number,
                                      bool exists) {
    im2col_entry entry;
    entry.image = entry.dense = 0;
    entry.key[0] = IM2COL_KEY_EXISTS;
    i32 inner_channel = take_wide_digit(&number, p->inner_channels);
    UNROLL
    for (int a = AXES - 1; a >= 0; a--) {
        const im2col_axis *axis = &p->axes[a];
        u32 tap = (u32)take_wide_digit(&number, axis->taps);
        u32 distance = tap * (u32)axis->dilation.value;
        entry.image += distance * (offset_t)axis->image_stride;
        entry.dense += tap * (offset_t)axis->filter_stride;
#if WIDE_INDICES
        entry.key[a] = distance;
#else
        entry.key[0] |= join_fields(axis, tap, (1u << axis->tap_bits) - 1 - tap);
#endif
    }
    offset_t channel = (offset_t)(number + inner_channel);
    entry.image += channel * (offset_t)p->image_channel_stride;
    entry.dense += channel * (offset_t)p->filter_channel_stride;
    mark_entry(&entry, exists);
    return entry;
}

/* Both count from the block's first. A row brings the group's offset in the image, so that an
 * address is a 32-bit sum on a base that all threads share. */
INLINE im2col_entry find_row(const simt_im2col_parameters *p, const im2col_share *share, i32 group,
                             int row) {
    index_t number = share->first_row + row;
    bool exists = number < (index_t)p->rows;
    im2col_entry entry =
        IS_WGRAD ? find_filter_entry(p, number, exists) : find_position(p, number, exists);
    entry.image += (offset_t)group * (offset_t)p->image_group_stride;
    return entry;
}

INLINE im2col_entry find_step(const simt_im2col_parameters *p, const im2col_share *share,
                              index_t step) {
    index_t number = share->first_step + step;
    bool exists = step < share->k;
    return IS_WGRAD ? find_position(p, number, exists) : find_filter_entry(p, number, exists);
}

INLINE bool meets_image(const simt_im2col_parameters *p, const im2col_entry *row,
                        const im2col_entry *step) {
#if WIDE_INDICES
    bool meets = (row->key[AXES] | step->key[AXES]) == 0;
    UNROLL
    for (int a = 0; a < AXES; a++)
        meets &= row->key[a] + step->key[a] < (u32)p->axes[a].size;
    return meets;
#else
    return (~(row->key[0] + step->key[0]) & p->key_guards) == 0;
#endif
}

/* Fetches `width` neighbours, 1 or 4, from where a row and a step meet. */
INLINE void fetch_image(fetched *to, const simt_im2col_parameters *p, GLOBAL const element *image,
                        const im2col_entry *row, const im2col_entry *step, int width,
                        bool as_quad) {
    fetch_run(to, image + (offset_t)(row->image + step->image), meets_image(p, row, step), width,
              as_quad);
}

/* Likewise from the factor, in the column that starts at `column_offset`. */
INLINE void fetch_factor(fetched *to, GLOBAL const element *factor, offset_t column_offset,
                         const im2col_entry *step, int width, bool as_quad) {
    fetch_run(to, factor + (offset_t)(column_offset + step->dense), step->dense != NOWHERE, width,
              as_quad);
}

INLINE offset_t find_column(const im2col_columns *columns, i32 group, i32 column) {
    return (offset_t)columns->first + (offset_t)group * (offset_t)columns->group_stride +
           (offset_t)column * (offset_t)columns->stride;
}

/* Columns past the last repeat the first, and their accumulators are dropped. */
INLINE offset_t find_factor_column(const simt_im2col_parameters *p, i32 group, i32 column) {
    return find_column(&p->factor, group, column < p->columns ? column : 0);
}

INLINE offset_t find_output_column(const simt_im2col_parameters *p, i32 group, i32 split,
                                   i32 column) {
    return find_column(&p->output, group, column) +
           (offset_t)split * (offset_t)p->output_split_stride;
}

/* A table in shared memory keeps each word of its `count` entries in a line of its own. */
INLINE void write_entry(SHARED u32 *table, int count, int index, im2col_entry entry) {
    table[index] = (u32)entry.image;
    table[count + index] = (u32)entry.dense;
    UNROLL
    for (int i = 0; i < KEY_WORDS; i++)
        table[(2 + i) * count + index] = entry.key[i];
#if WIDE_INDICES
    table[(2 + KEY_WORDS) * count + index] = (u32)(entry.image >> 32);
    table[(3 + KEY_WORDS) * count + index] = (u32)(entry.dense >> 32);
#endif
}

INLINE im2col_entry read_entry(SHARED const u32 *table, int count, int index) {
    im2col_entry entry;
    entry.image = table[index];
    entry.dense = table[count + index];
    UNROLL
    for (int i = 0; i < KEY_WORDS; i++)
        entry.key[i] = table[(2 + i) * count + index];
#if WIDE_INDICES
    entry.image |= (u64)table[(2 + KEY_WORDS) * count + index] << 32;
    entry.dense |= (u64)table[(3 + KEY_WORDS) * count + index] << 32;
#endif
    return entry;
}

#endif
