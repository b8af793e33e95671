/* Facts about element types, and the rule of promotion. */
#ifndef SHG_BASE_DTYPE_H
#define SHG_BASE_DTYPE_H

#include "shardgrad/types.h"

static inline bool shg_is_complex(shg_dtype dtype) {
    return dtype == SHG_C64 || dtype == SHG_C128;
}

static inline bool shg_is_real(shg_dtype dtype) {
    return dtype == SHG_F32 || dtype == SHG_F64;
}

/* Real or complex: the types that have gradients. */
static inline bool shg_is_float(shg_dtype dtype) {
    return shg_is_real(dtype) || shg_is_complex(dtype);
}

static inline bool shg_is_double(shg_dtype dtype) {
    return dtype == SHG_F64 || dtype == SHG_C128;
}

static inline int64_t shg_dtype_size(shg_dtype dtype) {
    return dtype == SHG_BOOL ? 1 : dtype == SHG_F32 ? 4 : dtype == SHG_C128 ? 16 : 8;
}

/* The real, and the complex, type of the same precision. Integers count as single precision. */
static inline shg_dtype shg_real_dtype(shg_dtype dtype) {
    return shg_is_double(dtype) ? SHG_F64 : SHG_F32;
}

static inline shg_dtype shg_complex_dtype(shg_dtype dtype) {
    return shg_is_double(dtype) ? SHG_C128 : SHG_C64;
}

static inline shg_dtype shg_float_dtype(shg_dtype dtype) {
    return shg_is_float(dtype) ? dtype : SHG_F32;
}

static inline shg_dtype shg_promote(shg_dtype a, shg_dtype b) {
    shg_dtype real = shg_is_double(a) || shg_is_double(b) ? SHG_F64 : SHG_F32;
    if (shg_is_complex(a) || shg_is_complex(b)) return shg_complex_dtype(real);
    if (shg_is_real(a) || shg_is_real(b)) return real;
    return a == b ? a : SHG_I64;
}

static inline const char *shg_dtype_name(shg_dtype dtype) {
    static const char *const names[] = {"float32",    "float64", "complex64",
                                        "complex128", "int64",   "bool"};
    return (unsigned)dtype <= SHG_BOOL ? names[dtype] : "an unknown type";
}

#endif
