/* Integers of fixed width, for the structs that the host and the kernels share. */
#ifndef PM_KERNELS_TYPES_H
#define PM_KERNELS_TYPES_H

typedef int i32;
typedef unsigned int u32;
#ifdef __OPENCL_VERSION__
typedef long i64;
typedef unsigned long u64;
#else
typedef long long i64;
typedef unsigned long long u64;
#endif

#endif
