/* The functions of kernels/ptx.h, as a part of prelude.cu. */

/* By arithmetic, since g++ has no 16-bit float on every host. */
BUILT_IN float f16_to_float(unsigned short bits) {
    unsigned rest = (bits & 0x7fffU) << 13;
    float size = rest >= 0x7c00U << 13 ? __uint_as_float(rest | 0x7f800000)
                                       : __uint_as_float(rest) * 0x1p112F;
    return bits & 0x8000 ? -size : size;
}

BUILT_IN unsigned short float_to_f16(float value) {
    unsigned rest = __float_as_uint(value) & 0x7fffffff;
    unsigned normal = (rest - (112U << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
    unsigned size = value != value            ? 0x7fff
                    : fabsf(value) >= 65520   ? 0x7c00
                    : fabsf(value) < 0x1p-14F ? (unsigned)__builtin_rintf(fabsf(value) * 0x1p24F)
                                              : normal;
    return (unsigned short)((__float_as_uint(value) >> 16 & 0x8000) | size);
}

BUILT_IN unsigned floats_to_f16_pair(float low, float high) {
    return float_to_f16(low) | (unsigned)float_to_f16(high) << 16;
}

BUILT_IN unsigned emulated_bf16(float value) {
    unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

BUILT_IN unsigned floats_to_bf16_pair(float low, float high) {
    return emulated_bf16(low) | emulated_bf16(high) << 16;
}

BUILT_IN unsigned float_to_tf32(float value) {
    return value != value ? 0x7fffe000 : (__float_as_uint(value) + 0x1000) & 0xffffe000;
}

BUILT_IN float at_least(float value, float least) {
    return value < least ? least : value;
}

template <class T> BUILT_IN T pinned(T value) {
    return value;
}

template <int BYTES> BUILT_IN unsigned load_bits_if(const void *global, bool is_present) {
    if (!is_present)
        return 0;
    return BYTES == 2 ? *(const unsigned short *)global : *(const unsigned *)global;
}

/* Not inlined, so that each knows the place that it was called from. */
#define PRIMITIVE static __attribute__((noipa)) UNWATCHED

PRIMITIVE void copy_async(void *shared, const void *global, bool is_present) {
    emulated->copy_async(shared, global, is_present, __builtin_return_address(0));
}

PRIMITIVE void commit_copies() {
    emulated->commit_copies();
}

template <int NEWEST> PRIMITIVE void wait_for_copies() {
    emulated->wait_for_copies(NEWEST);
}

template <int COUNT, bool IS_TRANSPOSED>
PRIMITIVE void load_matrices(unsigned *words, const void *row) {
    emulated->load_matrices(words, row, COUNT, IS_TRANSPOSED, __builtin_return_address(0));
}

#define DEFINE_MMA(name, type)                                                                     \
    PRIMITIVE void name(float *sums, const unsigned *a, const unsigned *b) {                       \
        emulated->mma(type, sums, a, b);                                                           \
    }
DEFINE_MMA(mma_f16, EMULATED_F16)
DEFINE_MMA(mma_bf16, EMULATED_BF16)
DEFINE_MMA(mma_tf32, EMULATED_TF32)
