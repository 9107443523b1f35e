/* The cpu engine's inner loop: a block of accumulators that stays in vector registers.
 *
 * The block is BLOCK_SLOTS position slots by BLOCK_CHANNELS channel slots by FOLD_PHASES phases
 * along the width. Vectors run along one of the first two, and the other operand is broadcast:
 * along channels if ALONG_CHANNELS, else along positions.
 *
 * The FOLD_TAPS taps along the width are unrolled, each into its own phase, so one load of the
 * input serves several. With one tap and one phase this is a plain GEMM. */
#ifndef PM_KERNELS_CPU_MICROKERNEL_H
#define PM_KERNELS_CPU_MICROKERNEL_H

#include "kernels/cpu/vector.h"

#define SLOT_POSITIONS (ALONG_CHANNELS ? 1 : LANES)
#define SLOT_CHANNELS (ALONG_CHANNELS ? LANES : 1)
#define PANEL_CHANNELS (BLOCK_CHANNELS * SLOT_CHANNELS)
#define BLOCK_VECTORS (BLOCK_SLOTS * BLOCK_CHANNELS * FOLD_PHASES)
#define ACC_INDEX(slot, channel, phase)                                                            \
    (((slot)*BLOCK_CHANNELS + (channel)) * FOLD_PHASES + (phase))

/* As in conv_geometry.h, with the padding reduced modulo the stride. A tap's lag is how far its
 * shift lies behind the first tap's. */
#define FOLD_REACH(tap) ((tap)*FOLD_DILATION + (FOLD_PHASES - FOLD_PADDING) % FOLD_PHASES)
#define FOLD_PHASE(tap) (FOLD_REACH(tap) % FOLD_PHASES)
#define FOLD_LAG(tap) (FOLD_REACH(tap) / FOLD_PHASES)

#if PACKS_LOCALLY
#define PANEL SHARED
#else
#define PANEL GLOBAL
#endif

#ifndef INPUTS /* their address space */
#define INPUTS SHARED
#endif

/* With several lags and AVX2's 16 registers, LLVM may move the accumulators from one register to
 * another, and spill some. Written out, the instruction keeps each in its own. */
#if ALONG_CHANNELS && FOLD_TAPS > 1 && !IS_F64 && LANES == 8 && defined(__FMA__)
INLINE vec multiply_add_in_place(vec acc, vec a, vec b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(acc) : "v"(a), "v"(b));
    return acc;
}
#define MULTIPLY_ADD multiply_add_in_place
#elif !defined(MULTIPLY_ADD)
#define MULTIPLY_ADD(acc, a, b) ((acc) + (a) * (b))
#endif

#if ALONG_CHANNELS
#define LOAD_INPUT(pointer) ((vec)(*(pointer)))
#define LOAD_WEIGHT(pointer) VEC_AT(PANEL, pointer)
#else
#define LOAD_INPUT(pointer) VEC_AT(INPUTS, pointer)
#define LOAD_WEIGHT(pointer) ((vec)(*(pointer)))
#endif

INLINE void clear_acc(vec *acc) {
    UNROLL
    for (int i = 0; i < BLOCK_VECTORS; i++)
        acc[i] = 0;
}

INLINE void add_to_outer_acc(SHARED vec *outer_acc, vec *acc, bool is_first) {
    if (!is_first) {
        UNROLL
        for (int i = 0; i < BLOCK_VECTORS; i++)
            acc[i] += outer_acc[i];
    }
    UNROLL
    for (int i = 0; i < BLOCK_VECTORS; i++)
        outer_acc[i] = acc[i];
}

/* The taps of one lag, which all read the same inputs. The smaller operand stays in registers while
 * the larger passes through. */
INLINE void multiply_lag(vec *acc, INPUTS const real *inputs, const i64 *starts,
                         PANEL const real *panel, const int lag) {
    const int together = BLOCK_SLOTS <= BLOCK_CHANNELS * FOLD_PHASES ? BLOCK_SLOTS : 1;
    UNROLL
    for (int first = 0; first < BLOCK_SLOTS; first += together) {
        UNROLL
        for (int column = 0; column < FOLD_TAPS * BLOCK_CHANNELS; column++) {
            const int tap = column / BLOCK_CHANNELS, c = column % BLOCK_CHANNELS;
            UNROLL
            for (int s = first; s < first + together; s++)
                if (FOLD_LAG(tap) == lag)
                    acc[ACC_INDEX(s, c, FOLD_PHASE(tap))] = MULTIPLY_ADD(
                        acc[ACC_INDEX(s, c, FOLD_PHASE(tap))], LOAD_INPUT(inputs + starts[s]),
                        LOAD_WEIGHT(panel + column * SLOT_CHANNELS));
        }
    }
    KEEP_ORDER();
}

/* Adds `kc` input channels to the accumulators. Slot s reads its first at inputs[starts[s]], and
 * each later one `input_pitch` further on. The panel is [kc][FOLD_TAPS][PANEL_CHANNELS]. */
INLINE void multiply_block(vec *acc, INPUTS const real *inputs, const i64 *starts, i64 input_pitch,
                           PANEL const real *panel, i32 kc) {
    NO_UNROLL
    for (i32 left = kc; left > 0; left--) {
        UNROLL
        for (int tap = 0; tap < FOLD_TAPS; tap++)
            if (tap == 0 || FOLD_LAG(tap) != FOLD_LAG(tap - 1))
                multiply_lag(acc, inputs - FOLD_LAG(tap) * POSITION_FLOATS, starts, panel,
                             FOLD_LAG(tap));
        inputs += input_pitch;
        panel += FOLD_TAPS * PANEL_CHANNELS;
    }
}

#endif
