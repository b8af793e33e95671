/* For arithmetic that the CPU's kernels and the GPU's both compile. */
#ifndef SHG_KERNELS_SHARED_H
#define SHG_KERNELS_SHARED_H

#include <math.h>

#include "base/block.h"

/* SHG_SHARED starts a function for both. SHG_GENERIC starts one that computes in shg_number, which
 * is double in C, and float or double in CUDA. */
#ifdef __CUDACC__
#define SHG_SHARED static __host__ __device__ __forceinline__
#define SHG_GENERIC template <typename shg_number> SHG_SHARED
#else
#define SHG_SHARED static inline __attribute__((always_inline))
#define SHG_GENERIC SHG_SHARED
typedef double shg_number;
#endif

#endif
