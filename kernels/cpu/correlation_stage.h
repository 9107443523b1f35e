/* Copies the part of the source that a tile and a chunk reach into local memory. It keeps its
 * order, since the inner loop broadcasts single elements. What lies outside becomes zero. */
#ifndef PM_KERNELS_CPU_CORRELATION_STAGE_H
#define PM_KERNELS_CPU_CORRELATION_STAGE_H

#include "kernels/cpu/correlation_prefetch.h"
#include "kernels/cpu/correlation_rows.h"

/* The elements of a piece that exist. */
typedef struct source_piece {
    i64 from;
    i32 to;
    i32 counts[AXES];
    i32 samples;
    i32 channels;
    bool is_whole;
} source_piece;

#define POSITIONS_OF(p) ((p)->sums_taps ? &(p)->kept : &(p)->summed)
#define TAPS_OF(p) ((p)->sums_taps ? &(p)->summed : &(p)->kept)

/* Where the corners of a tile and a chunk meet the source. */
INLINE i32 corner_of(const correlation_parameters *p, const box *tile, const box *chunk, int a) {
    return (i32)(tile->origin[a] * p->kept.steps[a] + chunk->origin[a] * p->summed.steps[a]) -
           p->source[a].padding;
}

INLINE i32 count_pieces(const correlation_parameters *p, const box *tile, const box *chunk) {
    i32 pieces = 1;
    UNROLL
    for (int a = 0; a < AXES; a++)
        pieces *= p->source[a].has_pieces ? (p->sums_taps ? chunk : tile)->size[a] : 1;
    return pieces;
}

OUTLINE void locate_piece(const correlation_parameters *p, i32 group, const box *tile,
                          const box *chunk, i64 number, source_piece *piece) {
    const box *positions = p->sums_taps ? tile : chunk, *taps = p->sums_taps ? chunk : tile;
    piece->from = group * p->source_group_stride * (ACROSS_GROUPS ? LANES : 1) +
                  positions->origin[AXIS_OUTER] * p->source_sample_stride +
                  taps->origin[AXIS_OUTER] * p->source_channel_stride;
    piece->to = 0;
    piece->samples = positions->size[AXIS_OUTER];
    piece->channels = taps->size[AXIS_OUTER];
    piece->is_whole = true;
    NO_UNROLL
    for (int a = 0; a < AXES; a++) {
        const source_axis *axis = &p->source[a];
        i32 tap = axis->has_pieces ? (i32)take_digit(&number, taps->size[a]) : 0;
        i32 low = corner_of(p, tile, chunk, a) + tap * TAPS_OF(p)->steps[a];
        i32 high = low + (positions->size[a] - 1) * POSITIONS_OF(p)->steps[a] +
                   (axis->has_pieces ? 0 : (taps->size[a] - 1) * TAPS_OF(p)->steps[a]);
        i32 skipped = low < 0 ? (axis->step - 1 - low) / axis->step : 0;
        i32 first = low + skipped * axis->step, last = min(high, axis->size - 1);
        piece->counts[a] = last < first ? 0 : (last - first) / axis->step + 1;
        piece->is_whole &= low >= 0 && high < axis->size;
        piece->from += first * axis->stride;
        piece->to += tap * TAPS_OF(p)->axes[a].pitch + (last < first ? 0 : skipped * axis->pitch);
    }
}

/* `count` points along the width, of one channel or of a bundle. */
INLINE void stage_line(const correlation_parameters *p, SHARED real *to, GLOBAL const element *from,
                       i32 count, i64 stride, i32 bundle, i32 lanes) {
    i32 pitch = p->source[AXIS_W].pitch;
    if (ACROSS_GROUPS) {
        load_run((SHARED vec *)to, false, 0, from, count, stride, p->source_group_stride, lanes);
    } else if (stride == bundle && pitch == bundle) {
        copy_in(to, from, count * bundle);
    } else if (bundle == 1) {
        NO_UNROLL
        for (i32 w = 0; w < count; w++)
            to[w * pitch] = widen(from[w * stride]);
    } else {
        NO_UNROLL
        for (i32 w = 0; w < count; w++)
            copy_in(to + w * pitch, from + w * stride, bundle);
    }
}

/* With `lines`, it only lists the cache lines that it would read. */
INLINE void stage_piece(const correlation_parameters *p, i32 group, const source_piece *piece,
                        GLOBAL const element *source, SHARED real *staged, line_list *lines) {
    i64 strides[AXES];
    UNROLL
    for (int a = 0; a < AXES; a++)
        strides[a] = p->source[a].stride * p->source[a].step;
    i32 height = piece->counts[AXIS_H], width = piece->counts[AXIS_W];
    i32 row_pitch = p->source[AXIS_H].pitch;
    /* Rows with no gap between them, on either side, are copied as one. */
    if (row_pitch == width * p->source[AXIS_W].pitch &&
        strides[AXIS_H] == width * strides[AXIS_W]) {
        width *= height;
        height = 1;
    }
    i32 bundle = p->has_bundles ? piece->channels : 1, planes = piece->channels / bundle;
    i32 sample_pitch = POSITIONS_OF(p)->axes[AXIS_OUTER].pitch;
    i32 channel_pitch = TAPS_OF(p)->axes[AXIS_OUTER].pitch, lanes = lanes_of(p, group, 0);
    NO_UNROLL
    for (i32 n = 0; n < piece->samples && width > 0; n++) {
        NO_UNROLL
        for (i32 c = 0; c < planes; c++) {
            NO_UNROLL
            for (i32 d = 0; d < piece->counts[AXIS_D]; d++) {
                SHARED real *to = staged + piece->to + n * sample_pitch + c * channel_pitch +
                                  d * p->source[AXIS_D].pitch;
                GLOBAL const element *from = source + piece->from + n * p->source_sample_stride +
                                             c * p->source_channel_stride + d * strides[AXIS_D];
                NO_UNROLL
                for (i32 h = 0; h < height; h++, to += row_pitch, from += strides[AXIS_H]) {
                    if (!lines)
                        stage_line(p, to, from, width, strides[AXIS_W], bundle, lanes);
                    else if (ACROSS_GROUPS)
                        list_matrix(lines, from, width, strides[AXIS_W], lanes,
                                    p->source_group_stride);
                    else
                        list_matrix(lines, from, width, strides[AXIS_W], bundle, 1);
                }
            }
        }
    }
}

INLINE bool covers_the_same(const source_piece *a, const source_piece *b) {
    bool is_same = a->to == b->to && a->samples == b->samples && a->channels == b->channels;
    UNROLL
    for (int i = 0; i < AXES; i++)
        is_same &= a->counts[i] == b->counts[i];
    return is_same;
}

/* `cleared_for` is the piece around which all is still zero, if there is one. */
OUTLINE void stage_source(const correlation_parameters *p, i32 group, const box *tile,
                          const box *chunk, GLOBAL const element *source, SHARED real *staged,
                          source_piece *cleared_for) {
    i32 pieces = count_pieces(p, tile, chunk);
    NO_UNROLL
    for (i32 number = 0; number < pieces; number++) {
        source_piece piece;
        locate_piece(p, group, tile, chunk, number, &piece);
        if (number == 0 && (pieces > 1 || !covers_the_same(&piece, cleared_for))) {
            bool clears = pieces > 1 || !piece.is_whole;
            NO_UNROLL
            for (i32 i = 0; i < p->staged_reals && clears; i += LANES)
                VEC_AT(SHARED, staged + i) = 0;
            *cleared_for = piece;
            cleared_for->samples = clears && pieces == 1 ? piece.samples : -1;
        }
        stage_piece(p, group, &piece, source, staged, 0);
    }
}

/* Lists the lines of the first piece, which is mostly the only one. */
INLINE void list_source(const correlation_parameters *p, i32 group, const box *tile,
                        const box *chunk, GLOBAL const element *source, line_list *lines) {
    source_piece piece;
    locate_piece(p, group, tile, chunk, 0, &piece);
    stage_piece(p, group, &piece, source, 0, lines);
}

#endif
