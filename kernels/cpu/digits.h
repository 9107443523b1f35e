/* Numbers in mixed radix, by which a task finds its work. */
#ifndef PM_KERNELS_CPU_DIGITS_H
#define PM_KERNELS_CPU_DIGITS_H

#include "kernels/dialect.h"

/* Takes the lowest digit off a number. */
INLINE i64 take_digit(i64 *number, i64 radix) {
    if (radix == 1)
        return 0;
    i64 digit = *number % radix;
    *number /= radix;
    return digit;
}

#endif
