/* ldmatrix and mma.sync. tests/tensor/test_lanes.c compares their layouts with CuTe's. */
#include "tests/cuda_driver/execution.h"

#include <string.h>

#define ROW_BYTES 16
#define MATRIX_ROWS 8
#define QUAD 4 /* the lanes that share a row of a fragment */
#define TERM_WORDS 8

void load_matrices(unsigned *words, const void *row, unsigned count, int is_transposed,
                   const void *site) {
    static uint16_t sides[2][WARP_LANES][ROW_BYTES / sizeof(uint16_t)];
    uint32_t lane = runtime.thread % WARP_LANES, side = warp_side();
    if (lane < count * MATRIX_ROWS) {
        watch_space(row, true, "ldmatrix", site);
        watch_load(row, ROW_BYTES, site);
        memcpy(sides[side][lane], row, ROW_BYTES);
    }
    meet_warp();
    for (uint32_t i = 0; i < count; i++) {
        uint32_t first = i * MATRIX_ROWS, across = lane / QUAD, along = 2 * (lane % QUAD);
        words[i] = 0;
        for (uint32_t half = 0; half < 2; half++)
            words[i] |= (unsigned)(is_transposed ? sides[side][first + along + half][across]
                                                 : sides[side][first + across][along + half])
                        << 16 * half;
    }
}

/* The terms of a word. TF32 has one, and a 0. */
typedef double term_pair __attribute__((vector_size(2 * sizeof(double))));

static float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float float_of_f16(uint32_t bits) {
    uint32_t sign = (bits & 0x8000) << 16, rest = (bits & 0x7fff) << 13;
    return rest >= 0x7c00U << 13 ? float_of_bits(sign | rest | 0x7f800000)
                                 : float_of_bits(sign | rest) * 0x1p112F;
}

static inline term_pair read_word(emulated_type type, uint32_t word) {
    if (type == EMULATED_F16)
        return (term_pair){float_of_f16(word), float_of_f16(word >> 16)};
    if (type == EMULATED_BF16)
        return (term_pair){float_of_bits(word << 16), float_of_bits(word & 0xffff0000)};
    return (term_pair){float_of_bits(word & 0xffffe000), 0};
}

/* PTX leaves the rounding of a sum open. Towards zero is the worst, since its errors add up. */
static inline float truncate_sum(double sum) {
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    bits &= ~UINT64_C(0) << 29;
    memcpy(&sum, &bits, sizeof sum);
    return (float)sum;
}

void mma(emulated_type type, float *sums, const unsigned *a, const unsigned *b) {
    static term_pair rows[2][2 * MATRIX_ROWS][TERM_WORDS], columns[2][MATRIX_ROWS][TERM_WORDS];
    uint32_t lane = runtime.thread % WARP_LANES, side = warp_side();
    uint32_t group = lane / QUAD, member = lane % QUAD;
    for (uint32_t i = 0; i < 4; i++)
        rows[side][group + MATRIX_ROWS * (i % 2)][member + QUAD * (i / 2)] = read_word(type, a[i]);
    for (uint32_t i = 0; i < 2; i++)
        columns[side][group][member + QUAD * i] = read_word(type, b[i]);
    meet_warp();
    for (uint32_t i = 0; i < 4; i++) {
        const term_pair *row = rows[side][group + MATRIX_ROWS * (i / 2)];
        const term_pair *column = columns[side][2 * member + i % 2];
        term_pair sum = {sums[i], 0};
#pragma GCC unroll 8
        for (uint32_t word = 0; word < TERM_WORDS; word++)
            sum += row[word] * column[word];
        sums[i] = truncate_sum(sum[0] + sum[1]);
    }
}
