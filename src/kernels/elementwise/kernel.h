/* Copies, fills and maps. All take any strides, negative ones too.
 * An input may have zero strides; an output never overlaps itself. */
#ifndef SHG_KERNELS_ELEMENTWISE_KERNEL_H
#define SHG_KERNELS_ELEMENTWISE_KERNEL_H

#include <float.h>

#include "device/device.h"

SHG_BEGIN_DECLS

/* Blocks: to, from, of one shape. No parameters. Converts between any two types: complex to real
 * keeps the real part, anything to bool is `!= 0`, and real to int64 truncates and saturates, with
 * NaN as 0. It cannot fail. */
extern const shg_kernel shg_kernel_copy;

/* Blocks: to. Each element is first + step * (its global index on the last axis). Cannot fail. */
extern const shg_kernel shg_kernel_fill;
typedef struct {
    double first, step;
} shg_fill_params;

/* Blocks: to (real or complex). Each element is a function of the key and its row-major index in a
 * tensor of `global_shape`, with the same bits for every split and instruction set. */
extern const shg_kernel shg_kernel_random;
typedef struct {
    uint64_t key;
    int64_t global_shape[SHG_MAX_DIMS];
    bool normal; /* else uniform in [0, 1) */
} shg_random_params;

/* The functions that a map computes. functions.def has a row for each. */
typedef enum {
#define MAP(fn, inputs, formulas) fn,
#define TEST MAP
#include "kernels/elementwise/each_function.h"
    SHG_MAP_COUNT
} shg_map_fn;

/* Blocks: out, then the inputs, all of one shape. The inputs share a type that the function takes,
 * but for SHG_MAP_WHERE's condition and SHG_ON_COMPLEX_BY_REAL's second. */
extern const shg_kernel shg_kernel_map;
typedef struct {
    shg_map_fn fn;
    int32_t reserved; /* so that ops' attributes have no padding */
    double a, b;
} shg_map_params;

/* The kinds of element that a function takes, and how. */
enum {
    SHG_ON_BOOL = 1,
    SHG_ON_INTEGER = 2,
    SHG_ON_REAL = 4,
    SHG_ON_COMPLEX = 8,
    SHG_ON_ANY = 15,
    SHG_ON_PARTS = 16,           /* a complex number is two real ones */
    SHG_ON_COMPLEX_BY_REAL = 32, /* a complex x may have a real y of its precision */
    SHG_ON_COMPLEX_TO_REAL = 64  /* a complex x gives a real result */
};

typedef struct {
    int inputs;
    bool gives_bool;
    unsigned forms; /* SHG_ON_ bits */
} shg_map_traits;

#ifdef __cplusplus
constexpr
#endif
    static const shg_map_traits shg_map_table[] = {
#define MAP(fn, inputs, ...) {inputs, false, 0 __VA_ARGS__},
#define TEST(fn, inputs, ...) {inputs, true, 0 __VA_ARGS__},
#define ON_REAL(formula) | SHG_ON_REAL
#define ON_COMPLEX(formula) | SHG_ON_COMPLEX
#define ON_PARTS | SHG_ON_COMPLEX | SHG_ON_PARTS
#define ON_COMPLEX_BY_REAL(formula) | SHG_ON_COMPLEX_BY_REAL
#define ON_COMPLEX_TO_REAL(formula) | SHG_ON_COMPLEX | SHG_ON_COMPLEX_TO_REAL
#define ON_INTEGER(formula) | SHG_ON_INTEGER
#define ON_BOOL(formula) | SHG_ON_BOOL
#define ON_INTEGER_OR_BOOL(formula) | SHG_ON_INTEGER | SHG_ON_BOOL
#define MOVES(types) | (types)
#include "kernels/elementwise/each_function.h"
};

static inline int shg_map_arity(shg_map_fn fn) {
    return shg_map_table[fn].inputs;
}

/* Whether `fn` has any of the SHG_ON_ bits in `forms`. */
static inline bool shg_map_has(shg_map_fn fn, unsigned forms) {
    return (shg_map_table[fn].forms & forms) != 0;
}

static inline bool shg_map_takes(shg_map_fn fn, shg_dtype dtype) {
    if (shg_is_float(dtype))
        return shg_map_has(fn, shg_is_real(dtype) ? SHG_ON_REAL : SHG_ON_COMPLEX);
    return shg_map_has(fn, dtype == SHG_BOOL ? SHG_ON_BOOL : SHG_ON_INTEGER);
}

/* The output's type, for inputs of a type that `fn` takes. */
static inline shg_dtype shg_map_result_dtype(shg_map_fn fn, shg_dtype dtype) {
    if (shg_map_table[fn].gives_bool) return SHG_BOOL;
    if (fn == SHG_MAP_COMPLEX) return shg_complex_dtype(dtype);
    bool to_real = shg_is_complex(dtype) && shg_map_has(fn, SHG_ON_COMPLEX_TO_REAL);
    return to_real ? shg_real_dtype(dtype) : dtype;
}

/* A factor beyond float32's range may still give a product within it, so SHG_MAP_SCALE then
 * multiplies in double. */
static inline bool shg_map_needs_double(const shg_map_params *params) {
    double size = params->a < 0 ? -params->a : params->a;
    return params->fn == SHG_MAP_SCALE && size != 0 && !(size >= FLT_MIN && size <= FLT_MAX);
}

SHG_END_DECLS

#endif
