/* Gradients that are few sums, each of very many positions: of thin and depthwise layers, of any
 * layer that has no workspace to slice its sums in, and of the bias.
 *
 * A block owns only ROWS terms by COLUMNS columns, for each of LANES neighbouring groups. The
 * threads of one group are a team: they share out the positions, and at last add their sums in a
 * fixed order. For the bias, each channel is a group of one term, and the factor is all ones. */
#define FOLD 1
#define SUMS_POSITIONS 1

#include "kernels/simt/patch_entry.h"
#include "kernels/simt/register_block.h"

#define TEAM (THREADS / LANES)
#define TEAM_SUMS (BLOCK_SUMS < PATCH_TEAM_SUMS ? BLOCK_SUMS : PATCH_TEAM_SUMS)
#define TEAM_PITCH (THREADS + LANES) /* so that the threads that add lines meet in no bank */

typedef struct operands {
    GLOBAL const element *image;
    GLOBAL const element *factor;
    patch_entry rows[ROWS / IMAGE_WIDTH];
    offset_t columns[COLUMNS / FACTOR_WIDTH];
} operands;

INLINE void fetch_position(fetched *patches, fetched *factors, const simt_patches *p,
                           const operands *from, const patch_entry *step, bool as_quads) {
#if IS_BIAS
    patches[0] = fetch_element(from->image + (offset_t)(from->rows[0].image + step->image),
                               step->dense != NOWHERE);
#else
    UNROLL
    for (int i = 0; i < ROWS / IMAGE_WIDTH; i++)
        fetch_patch(patches + i * IMAGE_WIDTH, p, from->image, &from->rows[i], step, IMAGE_WIDTH,
                    as_quads);
    UNROLL
    for (int i = 0; i < COLUMNS / FACTOR_WIDTH; i++)
        fetch_factor(factors + i * FACTOR_WIDTH, from->factor, from->columns[i], step, FACTOR_WIDTH,
                     as_quads);
#endif
}

INLINE void multiply_position(register_block *block, const fetched *patches, const fetched *factors,
                              bool as_quads) {
    real rows[ROWS], columns[COLUMNS];
    UNROLL
    for (int i = 0; i < ROWS; i += IMAGE_WIDTH)
        widen_run(rows + i, patches + i, IMAGE_WIDTH, as_quads);
#if IS_BIAS
    columns[0] = 1;
#else
    UNROLL
    for (int i = 0; i < COLUMNS; i += FACTOR_WIDTH)
        widen_run(columns + i, factors + i, FACTOR_WIDTH, as_quads);
#endif
    block_multiply(block, 0, rows, columns);
}

/* A step is DEPTH positions, whose loads are all in flight together. */
INLINE void add_positions(register_block *block, const simt_patches *p, const patch_share *share,
                          const operands *from, int member, bool as_quads) {
    NO_UNROLL
    for (index_t position = member; position < share->depth; position += DEPTH * TEAM) {
        fetched patches[DEPTH * ROWS], factors[DEPTH * COLUMNS];
        UNROLL
        for (int i = 0; i < DEPTH; i++) {
            patch_entry step = find_step(p, share, position + i * TEAM);
            fetch_position(patches + i * ROWS, factors + i * COLUMNS, p, from, &step, as_quads);
        }
        UNROLL
        for (int i = 0; i < DEPTH; i++)
            multiply_position(block, patches + i * ROWS, factors + i * COLUMNS, as_quads);
        block_end_step(block);
    }
    block_total(block);
}

/* Adds the team's sums number `index`, which lie in `line`, and writes the result. */
INLINE void store_total(const simt_patches *p, const patch_share *share, i32 group,
                        GLOBAL result_t *output, SHARED const real *line, int index) {
    offset_t row_offset = find_row(p, share, group, (int)((u32)index / COLUMNS)).dense;
    i32 column = share->first_column + (index & (COLUMNS - 1));
    if (row_offset == NOWHERE || column >= p->columns)
        return;
    real total = 0;
    for (int member = 0; member < TEAM; member++)
        total += line[member * LANES];
    output += (offset_t)(row_offset + find_output_column(p, group, share->slice, column));
    if (p->accumulates && p->is_final)
        total += FROM_RESULT(*output);
    *output = TO_RESULT(total);
}

KERNEL(THREADS, MIN_BLOCKS)
simt_patches_gradient(PATCH_OPERANDS, i64 first_block,
                      const simt_patches parameters SHARED_MEMORY_ARGUMENT) {
    SHARED_MEMORY_DECLARATION;
    if (first_block < 0)
        return;
    const simt_patches *p = &parameters;
    patch_share share = find_share(p, (index_t)first_block + BLOCK_INDEX, ROWS, COLUMNS, LANES);
    int thread = THREAD_INDEX & (THREADS - 1), lane = thread & (LANES - 1), member = thread / LANES;
    i32 group = least(share.first_group + lane, p->groups - 1);
    operands from;
    from.image = OPERAND_AS(const element, image);
    from.factor = OPERAND_AS(const element, factor);
    UNROLL
    for (int i = 0; i < ROWS / IMAGE_WIDTH; i++)
        from.rows[i] = find_row(p, &share, group, i * IMAGE_WIDTH);
    UNROLL
    for (int i = 0; i < COLUMNS / FACTOR_WIDTH; i++)
        from.columns[i] = find_factor_column(p, group, share.first_column + i * FACTOR_WIDTH);

    register_block block;
    block_clear(&block);
    if (IMAGE_WIDTH * FACTOR_WIDTH > 1 &&
        (IMAGE_WIDTH == 1 || IS_QUAD_ALIGNED(element, from.image)) &&
        (FACTOR_WIDTH == 1 || IS_QUAD_ALIGNED(element, from.factor)))
        add_positions(&block, p, &share, &from, member, true);
    else
        add_positions(&block, p, &share, &from, member, false);

    SHARED real *lines = (SHARED real *)shared_memory;
    UNROLL
    for (int first = 0; first < BLOCK_SUMS; first += TEAM_SUMS) {
        UNROLL
        for (int i = 0; i < TEAM_SUMS; i++)
            lines[i * TEAM_PITCH + thread] = block.sums[first + i];
        BARRIER();
        NO_UNROLL
        for (int i = member; i < TEAM_SUMS && share.first_group + lane < p->groups; i += TEAM)
            store_total(p, &share, group, OPERAND_AS(result_t, output),
                        lines + i * TEAM_PITCH + lane, first + i);
        BARRIER();
    }
}
