/* The type that tensors are stored in, `element`, and the type that a kernel computes in, `real`.
 * STORAGE is a portmem_dtype. The host has none, and sees both as float. */
#ifndef PM_KERNELS_ELEMENT_H
#define PM_KERNELS_ELEMENT_H

#ifndef STORAGE
#define STORAGE 0
#endif

#define IS_F64 (STORAGE == 1)
#define IS_F16 (STORAGE == 2)
#define IS_BF16 (STORAGE == 3)
#define IS_HALF (IS_F16 || IS_BF16)

#if IS_F64
#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define REAL double
#define REAL_CONSTANT(digits) digits
#else
#define REAL float
#define REAL_CONSTANT(digits) digits##f
#endif

typedef REAL real;

/* Rounds to nearest even. A NaN is set apart, since its carry could make it a number. */
#define ROUND_TO_BF16(value, bits)                                                                 \
    ((value) != (value) ? 0x7fff : ((bits) + 0x7fff + ((bits) >> 16 & 1)) >> 16)

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define FLOAT_TO_BF16(value) floats_to_bf16_pair(value, 0)
#else
#define FLOAT_TO_BF16(value) ROUND_TO_BF16(value, BITS_OF_FLOAT(value))
#endif

#if IS_HALF
#include "kernels/dialect.h"

/* A struct, so that a forgotten conversion does not compile. */
typedef struct element {
    unsigned short bits;
} element;

INLINE real widen(element value) {
    return IS_F16 ? f16_to_float(value.bits) : FLOAT_OF_BITS((u32)value.bits << 16);
}

INLINE unsigned short float_to_bf16(float value) {
    return (unsigned short)FLOAT_TO_BF16(value);
}

INLINE element narrow(real value) {
    element rounded = {IS_F16 ? float_to_f16(value) : float_to_bf16(value)};
    return rounded;
}
#else
typedef real element;
#define widen(value) (value)
#define narrow(value) (value)
#endif

#endif
