/* The precision template: float32 and float64 kernels from one source.
 *
 * A *.tuned.c file is built once for each instruction set. A *.real.c file is built twice for each,
 * with shg_real_t as float and as double. In any other file, shg_real_t is float. */
#ifndef SHG_KERNELS_CPU_REAL_H
#define SHG_KERNELS_CPU_REAL_H

#include "device/device.h"

/* A function that such a file exports gets a suffix: shg_gemm becomes shg_gemm_f32_avx2. */
#if defined(SHG_BUILD_AVX512)
#define SHG_THIS_ISA(name) name##_avx512
#elif defined(SHG_BUILD_AVX2)
#define SHG_THIS_ISA(name) name##_avx2
#else
#define SHG_THIS_ISA(name) name##_baseline
#endif

// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef SHG_BUILD_F64
typedef double shg_real_t;
typedef int64_t shg_bits_t; /* an integer of the same size */
#define SHG_THIS_REAL(name) SHG_THIS_ISA(name##_f64)
#define SHG_BY_PRECISION(f32, f64) f64
#define SHG_DISPATCH_PRECISION(name, dtype)
#else
typedef float shg_real_t;
typedef int32_t shg_bits_t;
#define SHG_THIS_REAL(name) SHG_THIS_ISA(name##_f32)
#define SHG_BY_PRECISION(f32, f64) f32
#define SHG_DISPATCH_PRECISION(name, dtype)                                                        \
    shg_status SHG_THIS_ISA(name)(shg_device * device, const shg_block *blocks,                    \
                                  const void *params) {                                            \
        return (shg_is_double(dtype) ? SHG_THIS_ISA(name##_f64)                                    \
                                     : SHG_THIS_ISA(name##_f32))(device, blocks, params);          \
    }
#endif

/* Starts the definition of a kernel in a *.real.c file:
 *
 *     SHG_REAL_KERNEL(shg_cpu_thing, blocks[0].dtype)
 *     (shg_device *device, const shg_block *blocks, const void *params) { ... }
 *
 * It also defines the entry point that SHG_TUNED(shg_cpu_thing) lists, which calls the build that
 * has the precision of `dtype`. That expression may read `blocks` and `params`. */
#define SHG_REAL_KERNEL(name, dtype)                                                               \
    shg_kernel_fn SHG_THIS_ISA(name##_f32), SHG_THIS_ISA(name##_f64);                              \
    SHG_DISPATCH_PRECISION(name, dtype)                                                            \
    shg_status SHG_THIS_REAL(name)
// NOLINTEND(bugprone-macro-parentheses)

#define SHG_REAL_BYTES SHG_BY_PRECISION(4, 8)
#define SHG_REAL_DTYPE SHG_BY_PRECISION(SHG_F32, SHG_F64)
#define SHG_COMPLEX_DTYPE SHG_BY_PRECISION(SHG_C64, SHG_C128)
#define SHG_SIGN_BIT SHG_BY_PRECISION(INT32_MIN, INT64_MIN)

/* A constant of this precision. A float vector cannot be combined with a double. */
#define SHG_R(constant) ((shg_real_t)(constant))

#endif
