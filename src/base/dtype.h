/* Facts about element types, and the rule of promotion. A new type is a row of the table. */
#ifndef SHG_BASE_DTYPE_H
#define SHG_BASE_DTYPE_H

#include "shardgrad/types.h"

/* In the order of promotion. */
typedef enum {
    SHG_KIND_UNKNOWN,
    SHG_KIND_BOOL,
    SHG_KIND_INTEGER,
    SHG_KIND_REAL,
    SHG_KIND_COMPLEX
} shg_dtype_kind;

typedef struct {
    const char *name;
    int size; /* in bytes */
    shg_dtype_kind kind;
    /* The real and the complex type of the same precision. Integers count as single precision. */
    shg_dtype real, complex_type;
} shg_dtype_traits;

/* It takes any number, so that a user's argument can be described before it is refused. */
static inline const shg_dtype_traits *shg_traits_of(shg_dtype dtype) {
    static const shg_dtype_traits table[] = {
        {"float32", 4, SHG_KIND_REAL, SHG_F32, SHG_C64},
        {"float64", 8, SHG_KIND_REAL, SHG_F64, SHG_C128},
        {"complex64", 8, SHG_KIND_COMPLEX, SHG_F32, SHG_C64},
        {"complex128", 16, SHG_KIND_COMPLEX, SHG_F64, SHG_C128},
        {"int64", 8, SHG_KIND_INTEGER, SHG_F32, SHG_C64},
        {"bool", 1, SHG_KIND_BOOL, SHG_F32, SHG_C64},
        {"an unknown type", 8, SHG_KIND_UNKNOWN, SHG_F32, SHG_C64}};
    const size_t unknown = sizeof table / sizeof *table - 1;
    return &table[(size_t)dtype < unknown ? (size_t)dtype : unknown];
}

static inline bool shg_is_dtype(shg_dtype dtype) {
    return shg_traits_of(dtype)->kind != SHG_KIND_UNKNOWN;
}

static inline bool shg_is_complex(shg_dtype dtype) {
    return shg_traits_of(dtype)->kind == SHG_KIND_COMPLEX;
}

static inline bool shg_is_real(shg_dtype dtype) {
    return shg_traits_of(dtype)->kind == SHG_KIND_REAL;
}

/* Real or complex: the types that have gradients. */
static inline bool shg_is_float(shg_dtype dtype) {
    return shg_traits_of(dtype)->kind >= SHG_KIND_REAL;
}

static inline int64_t shg_dtype_size(shg_dtype dtype) {
    return shg_traits_of(dtype)->size;
}

static inline const char *shg_dtype_name(shg_dtype dtype) {
    return shg_traits_of(dtype)->name;
}

static inline shg_dtype shg_real_dtype(shg_dtype dtype) {
    return shg_traits_of(dtype)->real;
}

static inline shg_dtype shg_complex_dtype(shg_dtype dtype) {
    return shg_traits_of(dtype)->complex_type;
}

static inline bool shg_is_double(shg_dtype dtype) {
    return shg_real_dtype(dtype) == SHG_F64;
}

static inline shg_dtype shg_float_dtype(shg_dtype dtype) {
    return shg_is_float(dtype) ? dtype : shg_real_dtype(dtype);
}

/* The later kind of the two, in the greater precision. */
static inline shg_dtype shg_promote(shg_dtype a, shg_dtype b) {
    const shg_dtype_traits *x = shg_traits_of(a), *y = shg_traits_of(b);
    const shg_dtype_traits *precise = shg_dtype_size(x->real) >= shg_dtype_size(y->real) ? x : y;
    shg_dtype later = x->kind >= y->kind ? a : b;
    if (!shg_is_float(later)) return later;
    return shg_is_complex(later) ? precise->complex_type : precise->real;
}

#endif
