/* Brings DEPTH terms of a tile's rows of A, or columns of B, through registers to shared memory.
 *
 * Both are `extent` lines, and their stage is [DEPTH][extent + 4]. A thread fetches quads that run
 * along k if `along_k`, else across the lines. `extent` and `along_k` are constants. */
#ifndef PM_KERNELS_SIMT_GEMM_STAGE_H
#define PM_KERNELS_SIMT_GEMM_STAGE_H

#include "kernels/simt/gemm_quads.h"
#include "kernels/simt/tile_layout.h"

/* The padding sends the two quads of a line that a warp turns to different banks. */
#define STAGE_PITCH(extent) ((extent) + 4)
#define FETCHED_QUADS(extent) ((extent)*DEPTH / 4 / THREADS)

typedef struct stage_source {
    GLOBAL const real *at; /* the thread's first quad of the next step */
    i64 pitch;             /* the matrix's leading dimension */
    i32 lines;             /* that exist */
    bool is_whole;         /* all lines exist, and quads are aligned */
} stage_source;

/* Where quad number `number` of a step starts. Along k, pairs of threads read a whole sector. Both
 * are sums of the thread's part and the part of `i` in THREAD + i * THREADS. */
INLINE int quad_line(int number, int extent, bool along_k) {
    return along_k ? number / 2 % extent : number % (extent / 4) * 4;
}

INLINE int quad_term(int number, int extent, bool along_k) {
    return along_k ? (number % 2 + number / (2 * extent) * 2) * 4 : number / (extent / 4);
}

INLINE i64 quad_offset(int number, i64 pitch, int extent, bool along_k) {
    int line = quad_line(number, extent, along_k), term = quad_term(number, extent, along_k);
    return along_k ? line * pitch + term : term * pitch + line;
}

INLINE stage_source open_source(GLOBAL const real *corner, i64 pitch, i32 lines, int extent,
                                bool along_k) {
    stage_source source;
    source.at = corner + quad_offset(THREAD, pitch, extent, along_k);
    source.pitch = pitch;
    source.lines = lines;
    source.is_whole = lines == extent && has_quads(corner, pitch);
    return source;
}

/* `terms` are left of the sum. What is not there reads as zero. */
INLINE void fetch_step(real *values, stage_source *source, i32 terms, int extent, bool along_k) {
    if (source->is_whole && terms >= DEPTH) {
        UNROLL
        for (int i = 0; i < FETCHED_QUADS(extent); i++)
            split_quad(values + 4 * i,
                       *(GLOBAL const quad *)(source->at + quad_offset(i * THREADS, source->pitch,
                                                                       extent, along_k)));
    } else {
        i32 lines = source->lines - quad_line(THREAD, extent, along_k);
        terms -= quad_term(THREAD, extent, along_k);
        UNROLL
        for (int i = 0; i < 4 * FETCHED_QUADS(extent); i++) {
            int number = i / 4 * THREADS;
            bool is_there = quad_line(number, extent, along_k) + (along_k ? 0 : i % 4) < lines &&
                            quad_term(number, extent, along_k) + (along_k ? i % 4 : 0) < terms;
            i64 offset = quad_offset(number, source->pitch, extent, along_k) + i % 4;
            values[i] = is_there ? source->at[offset] : 0;
        }
    }
    source->at += along_k ? DEPTH : DEPTH * source->pitch;
}

INLINE void write_stage(SHARED real *stage, const real *values, int extent, bool along_k) {
    stage += quad_term(THREAD, extent, along_k) * STAGE_PITCH(extent) +
             quad_line(THREAD, extent, along_k);
    UNROLL
    for (int i = 0; i < FETCHED_QUADS(extent); i++) {
        SHARED real *to = stage + quad_term(i * THREADS, extent, along_k) * STAGE_PITCH(extent) +
                          quad_line(i * THREADS, extent, along_k);
        if (along_k) {
            UNROLL
            for (int j = 0; j < 4; j++)
                to[j * STAGE_PITCH(extent)] = values[4 * i + j];
        } else {
            *(SHARED quad *)to = join_quad(values + 4 * i);
        }
    }
}

#endif
