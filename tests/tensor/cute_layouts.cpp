/* Prints CuTe's layouts of ldmatrix and mma.sync as C tables, indexed by lane and then element. */
#include <cstdio>
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

/* `unit` is the layout's values for one element: a copy's layout counts bits. */
template <class Layout> static void print_table(const char *prefix, const char *name, int unit) {
    Layout layout;
    std::printf("static const lane_table %s%s = {\n", prefix, name);
    for (int lane = 0; lane < 32; lane++) {
        std::printf("    {");
        for (int value = 0; value < cute::size<1>(layout); value += unit)
            std::printf("%d, ", layout(lane, value) / unit);
        std::printf("},\n");
    }
    std::printf("};\n");
}

template <class Operation> static void print_mma(const char *name) {
    using traits = cute::MMA_Traits<Operation>;
    print_table<typename traits::ALayout>(name, "_a", 1);
    print_table<typename traits::BLayout>(name, "_b", 1);
    print_table<typename traits::CLayout>(name, "_c", 1);
}

template <class Operation> static void print_ldmatrix(const char *name) {
    using traits = cute::Copy_Traits<Operation>;
    print_table<typename traits::SrcLayout>(name, "_source", 16);
    print_table<typename traits::DstLayout>(name, "_target", 16);
}

int main() {
    print_mma<cute::SM80_16x8x16_F32F16F16F32_TN>("cute_f16");
    print_mma<cute::SM80_16x8x16_F32BF16BF16F32_TN>("cute_bf16");
    print_mma<cute::SM80_16x8x8_F32TF32TF32F32_TN>("cute_tf32");
    print_ldmatrix<cute::SM75_U32x2_LDSM_N>("cute_x2");
    print_ldmatrix<cute::SM75_U32x4_LDSM_N>("cute_x4");
    print_ldmatrix<cute::SM75_U16x4_LDSM_T>("cute_x2_trans");
    print_ldmatrix<cute::SM75_U16x8_LDSM_T>("cute_x4_trans");
}
