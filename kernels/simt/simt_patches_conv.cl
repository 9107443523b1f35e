/* Strided convolution of layers with few output channels to a group, down to depthwise ones.
 *
 * A thread owns ROWS positions for COLUMNS output channels, and reads its patches straight into
 * registers. LANES neighbouring threads take neighbouring groups. The block keeps the entries and
 * the weights of a chunk of terms in shared memory. */
#define FOLD 1
#define SUMS_POSITIONS 0
#define QUAD_COLUMNS 4

#include "kernels/simt/patch_store.h"

#define TEAM (THREADS / LANES)
#define CHUNK (LANES > 1 ? PATCH_GROUPED_CHUNK : THREADS)

/* Weights are staged as [COLUMNS / WIDTH][LANES][CHUNK + 1][WIDTH], and so meet in no bank. */
#define WIDTH (COLUMNS > 1 ? 4 : 1)
#define WEIGHT_INDEX(column, lane, term)                                                           \
    ((((column) / WIDTH * LANES + (lane)) * (CHUNK + 1) + (term)) * WIDTH)

/* Groups past the last repeat it. */
INLINE i32 find_group(const simt_patches *p, const patch_share *share, int lane) {
    return least(share->first_group + lane, p->groups - 1);
}

INLINE void stage_weights(SHARED real *stage, const simt_patches *p, const patch_share *share,
                          GLOBAL const element *factor, const patch_entry *step, int lane,
                          int term) {
    i32 group = find_group(p, share, lane);
    UNROLL
    for (int column = 0; column < COLUMNS; column += WIDTH) {
        real values[4];
        UNROLL
        for (int i = 0; i < WIDTH; i++) {
            offset_t offset =
                find_factor_column(p, group, share->first_column + column + i) + step->dense;
            values[i] = load_element(factor + offset, step->dense != NOWHERE);
        }
        SHARED real *to = stage + WEIGHT_INDEX(column, lane, term);
        if (WIDTH == 4)
            *(SHARED real4 *)to = join_quad(values);
        else
            *to = values[0];
    }
}

/* Fills patches[ROWS][DEPTH]. */
INLINE void fetch_patches(fetched *patches, const simt_patches *p, GLOBAL const element *image,
                          const patch_entry *rows, SHARED const u32 *steps, bool as_quads) {
    UNROLL
    for (int term = 0; term < DEPTH; term += IMAGE_WIDTH) {
        patch_entry step = read_entry(steps, CHUNK, term);
        UNROLL
        for (int row = 0; row < ROWS; row++)
            fetch_patch(patches + row * DEPTH + term, p, image, &rows[row], &step, IMAGE_WIDTH,
                        as_quads);
    }
}

INLINE void multiply_step(register_block *block, const fetched *patches, bool as_quads,
                          SHARED const real *weights) {
    real values[ROWS * DEPTH];
    UNROLL
    for (int i = 0; i < ROWS * DEPTH; i += IMAGE_WIDTH)
        widen_run(values + i, patches + i, IMAGE_WIDTH, as_quads);
    UNROLL
    for (int term = 0; term < DEPTH; term++) {
        real rows[ROWS], columns[COLUMNS];
        UNROLL
        for (int row = 0; row < ROWS; row++)
            rows[row] = values[row * DEPTH + term];
#if COLUMNS > 1
        read_fragment(columns, COLUMNS, (SHARED const real4 *)weights + term, LANES * (CHUNK + 1));
#else
        columns[0] = weights[term];
#endif
        block_multiply(block, 0, rows, columns);
    }
    block_end_step(block);
}

KERNEL(THREADS, MIN_BLOCKS)
simt_patches_conv(PATCH_OPERANDS, i64 first_block,
                  const simt_patches parameters SHARED_MEMORY_ARGUMENT) {
    SHARED_MEMORY_DECLARATION;
    if (first_block < 0)
        return;
    const simt_patches *p = &parameters;
    SHARED u32 *steps = (SHARED u32 *)shared_memory;
    SHARED real *weights = (SHARED real *)(steps + ENTRY_WORDS * CHUNK);
    patch_share share =
        find_share(p, (index_t)first_block + BLOCK_INDEX, TEAM * ROWS, COLUMNS, LANES);
    int thread = THREAD_INDEX & (THREADS - 1), lane = thread & (LANES - 1);
    i32 group = find_group(p, &share, lane);
    GLOBAL const element *image = OPERAND_AS(const element, image);
    bool as_quads = IMAGE_WIDTH == 4 && IS_QUAD_ALIGNED(element, image);
    patch_entry rows[ROWS];
    UNROLL
    for (int i = 0; i < ROWS; i++)
        rows[i] = find_row(p, &share, group, i * TEAM + thread / LANES);

    register_block block;
    block_clear(&block);
    index_t done = 0;
    NO_UNROLL
    do {
        int own_term = thread & (CHUNK - 1);
        patch_entry step = find_step(p, &share, done + own_term);
        if (thread < CHUNK)
            write_entry(steps, CHUNK, thread, step);
        for (int staged = thread / CHUNK; staged < LANES; staged += THREADS / CHUNK)
            stage_weights(weights, p, &share, OPERAND_AS(const element, factor), &step, staged,
                          own_term);
        BARRIER();
        int terms = share.depth - done < CHUNK ? (int)(share.depth - done) : CHUNK;
        NO_UNROLL
        for (int term = 0; term < terms; term += DEPTH) {
            fetched patches[ROWS * DEPTH];
            if (IMAGE_WIDTH == 4 && as_quads)
                fetch_patches(patches, p, image, rows, steps + term, true);
            else
                fetch_patches(patches, p, image, rows, steps + term, false);
            multiply_step(&block, patches, as_quads, weights + WEIGHT_INDEX(0, lane, term));
        }
        done += CHUNK;
        BARRIER();
    } while (done < share.depth);

    patch_outputs outputs;
    outputs.at = OPERAND_AS(result_t, output);
    outputs.bias = OPTIONAL_OPERAND_AS(const element, bias);
    outputs.group = group;
    outputs.slice = share.slice;
    UNROLL
    for (int i = 0; i < ROWS; i++)
        outputs.row_offsets[i] = share.first_group + lane < p->groups ? rows[i].dense : NOWHERE;
    UNROLL
    for (int i = 0; i < COLUMNS; i++)
        outputs.columns[i] = share.first_column + i;
    store_part(p, &block, &outputs, true, true, COLUMNS > 1);
    LAST_BARRIER();
}
