/* Loads and stores for a kernel whose tensors differ in type. A `type` is a portmem_dtype and a
 * compile-time constant, and is f64 only where `real` is. Offsets count elements. */
#ifndef PM_KERNELS_COMMON_TYPED_H
#define PM_KERNELS_COMMON_TYPED_H

#include "kernels/common/long_divisor.h"
#include "kernels/element.h"

#define TYPE_F32 0
#define TYPE_F64 1
#define TYPE_F16 2
#define TYPE_BYTES(type) ((type) == TYPE_F32 ? 4 : (type) == TYPE_F64 ? 8 : 2)
#define ADDRESS_AS(type, base, at) ((base) + (i64)(at)*TYPE_BYTES(type))

#define REAL_INFINITY ((real)FLOAT_OF_BITS(0x7f800000u))

/* For scalars and vectors. A NaN in either gives a NaN. */
#define MAXIMUM(a, b) (a != a ? a : a > b ? a : b)
#define MINIMUM(a, b) (a != a ? a : a < b ? a : b)

/* Of the low 16 bits. */
INLINE real widen_bits(int type, u32 bits) {
    return type == TYPE_F16 ? f16_to_float((unsigned short)bits) : FLOAT_OF_BITS(bits << 16);
}

INLINE u32 narrow_to_bits(int type, float value) {
    return type == TYPE_F16 ? float_to_f16(value) : FLOAT_TO_BF16(value);
}

INLINE real load_as(int type, GLOBAL const char *base, index_t at) {
    if (type == TYPE_F32)
        return ((GLOBAL const float *)base)[at];
    if (type == TYPE_F64)
        return ((GLOBAL const real *)base)[at];
    return widen_bits(type, ((GLOBAL const unsigned short *)base)[at]);
}

INLINE void store_as(int type, GLOBAL char *base, index_t at, real value) {
    if (type == TYPE_F32)
        ((GLOBAL float *)base)[at] = (float)value;
    else if (type == TYPE_F64)
        ((GLOBAL real *)base)[at] = value;
    else
        ((GLOBAL unsigned short *)base)[at] = (unsigned short)narrow_to_bits(type, (float)value);
}

#endif
