/* Sums the register block of a correlation over one chunk. Its slots are rows of the tile. */
#ifndef PM_KERNELS_CPU_CORRELATION_BLOCK_H
#define PM_KERNELS_CPU_CORRELATION_BLOCK_H

#define ALONG_CHANNELS 1
#define FOLD_TAPS 1
#define FOLD_PHASES 1
#define FOLD_DILATION 1
#define FOLD_PADDING 0
#define PACKS_LOCALLY 1

#include "kernels/cpu/correlation_stage.h"
#include "kernels/cpu/register_block.h"

/* A chunk as the inner loop sees it. */
typedef struct staged_chunk {
    SHARED const real *source;
    SHARED const i32 *offsets;
    SHARED const vec *panel;
    i32 size[2];   /* along D and H, as are the next */
    i32 corner[2]; /* in the source */
    i32 line_rows; /* those that share D and H */
    bool meets_padding;
} staged_chunk;

INLINE void describe_chunk(const correlation_parameters *p, const box *tile, const box *chunk,
                           staged_chunk *staged) {
    staged->line_rows = chunk->size[AXIS_OUTER] * chunk->size[AXIS_W];
    staged->meets_padding = false;
    UNROLL
    for (int a = AXIS_D; a <= AXIS_H; a++) {
        i32 reach =
            (tile->size[a] - 1) * p->kept.steps[a] + (chunk->size[a] - 1) * p->summed.steps[a];
        staged->size[a] = chunk->size[a];
        staged->corner[a] = corner_of(p, tile, chunk, a);
        staged->meets_padding |=
            staged->corner[a] < 0 || staged->corner[a] + reach >= p->source[a].size;
    }
}

/* The chunk's range along D and H in which a block's slots meet more than padding. */
INLINE void find_live_range(const correlation_parameters *p, const box *tile, i32 first_row,
                            const staged_chunk *chunk, i32 *first, i32 *end) {
    u32 line_rows = tile->size[AXIS_OUTER] * tile->size[AXIS_W], height = tile->size[AXIS_H];
    u32 low = first_row / line_rows, high = (first_row + BLOCK_SLOTS - 1) / line_rows;
    high = min(high, tile->size[AXIS_D] * height - 1);
    bool is_flat = low / height == high / height;
    i32 lows[] = {low / height, is_flat ? low % height : 0};
    i32 highs[] = {high / height, is_flat ? high % height : height - 1};
    UNROLL
    for (int a = AXIS_D; a <= AXIS_H; a++) {
        i32 least = chunk->corner[a] + lows[a] * p->kept.steps[a];
        i32 most = chunk->corner[a] + highs[a] * p->kept.steps[a], step = p->summed.steps[a];
        NO_UNROLL
        while (first[a] < end[a] && most + first[a] * step < 0)
            first[a]++;
        NO_UNROLL
        while (first[a] < end[a] && least + (end[a] - 1) * step >= p->source[a].size)
            end[a]--;
    }
}

INLINE void multiply_rows(vec *sums, const staged_chunk *chunk, const i64 *starts, i64 first,
                          i64 end, line_list *lines) {
    SHARED const real *panel = (SHARED const real *)(chunk->panel + first * BLOCK_CHANNELS);
    i64 fetching = min(end - first, (i64)(lines->count - lines->fetched));
    SHARED const u64 *addresses = lines->addresses + lines->fetched + fetching;
    SHARED const i32 *offsets = chunk->offsets + first + fetching;
    lines->fetched += fetching;
    NO_UNROLL
    for (i64 row = -fetching; row < 0; row++, panel += PANEL_CHANNELS) {
        PREFETCH(addresses[row]);
        multiply_lag(sums, chunk->source + offsets[row], starts, panel, 0);
    }
    NO_UNROLL
    for (; offsets < chunk->offsets + end; offsets++, panel += PANEL_CHANNELS)
        multiply_lag(sums, chunk->source + *offsets, starts, panel, 0);
}

/* `slots` holds the tile's offsets, and `totals` its rows. */
INLINE void sum_block(const correlation_parameters *p, const box *tile, SHARED const i32 *slots,
                      i32 first_row, const staged_chunk *chunk, bool is_first, SHARED vec *totals,
                      line_list *lines) {
    i32 first[] = {0, 0}, end[] = {chunk->size[AXIS_D], chunk->size[AXIS_H]};
    if (chunk->meets_padding)
        find_live_range(p, tile, first_row, chunk, first, end);
    i32 plane_rows = chunk->size[AXIS_H] * chunk->line_rows, planes = end[AXIS_D] - first[AXIS_D];
    i32 row = first[AXIS_D] * plane_rows + first[AXIS_H] * chunk->line_rows;
    i32 rows = (end[AXIS_H] - first[AXIS_H]) * chunk->line_rows;
    if (rows == plane_rows) {
        rows *= planes;
        planes = 1;
    }
    i64 starts[BLOCK_SLOTS];
    i32 last_row = points_of(tile) - 1;
    UNROLL
    for (int s = 0; s < BLOCK_SLOTS; s++)
        starts[s] = slots[min(first_row + s, last_row)];
    vec sums[BLOCK_VECTORS];
    UNROLL
    for (int i = 0; i < BLOCK_VECTORS; i++)
        sums[i] = 0;
    NO_UNROLL
    for (; planes > 0; planes--, row += plane_rows)
        multiply_rows(sums, chunk, starts, row, row + rows, lines);
    totals += first_row * BLOCK_CHANNELS;
    if (!is_first) {
        UNROLL
        for (int i = 0; i < BLOCK_VECTORS; i++)
            sums[i] += totals[i];
    }
    UNROLL
    for (int i = 0; i < BLOCK_VECTORS; i++)
        totals[i] = sums[i];
}

#endif
