/* The type that a kernel computes in: double if IS_F64, else float. */
#ifndef PM_KERNELS_REAL_H
#define PM_KERNELS_REAL_H

#if IS_F64
#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define REAL double
#else
#define REAL float
#endif

typedef REAL real;

#endif
