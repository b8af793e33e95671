/* The loops of maps on real and complex numbers, which evaluate each formula on vectors. */
#include "kernels/cpu/lanes.h"
#include "kernels/elementwise/map.h"
#include "kernels/elementwise/vector.h"

/* Two vectors of complex numbers are parted into a vector of real parts and one of imaginary parts.
 * Shuffles are cheapest within a group of 16 bytes, so the elements do not stay in order: each
 * group gets HALF of them from the first vector, and then HALF from the second. */
enum { GROUP = 16 / SHG_REAL_BYTES, HALF = GROUP / 2 };

SHG_INLINE shg_pair load_pairs(const shg_real_t *from, int count) {
    int numbers = 2 * count, first = shg_lanes_of(numbers);
    shg_vec low = shg_vload_lanes(from, first),
            high = shg_vload_lanes(from + first, numbers - first);
    shg_ivec i = shg_lane_numbers();
    shg_ivec index = i % GROUP / HALF * SHG_LANES + i / GROUP * GROUP + i % HALF * 2;
    return shg_pair_of(shg_vshuffle(low, high, index), shg_vshuffle(low, high, index + 1));
}

SHG_INLINE void store_pairs(shg_real_t *to, shg_pair z, int count) {
    int numbers = 2 * count, first = shg_lanes_of(numbers);
    shg_ivec i = shg_lane_numbers(), index = i % 2 * SHG_LANES + i / GROUP * GROUP + i % GROUP / 2;
    shg_vstore_lanes(to, shg_vshuffle(z.re, z.im, index), first);
    shg_vstore_lanes(to + first, shg_vshuffle(z.re, z.im, index + HALF), numbers - first);
}

/* Real numbers, in the order that load_pairs() gives. */
SHG_INLINE shg_pair load_real_parts(const shg_real_t *from, int count) {
    shg_vec v = shg_vload_lanes(from, count), zero = {0};
    shg_ivec i = shg_lane_numbers();
    shg_ivec index = i % GROUP / HALF * (SHG_LANES / 2) + i / GROUP * HALF + i % HALF;
    return shg_pair_of(shg_vshuffle(v, v, index), zero);
}

SHG_INLINE void store_real_parts(shg_real_t *to, shg_vec v, int count) {
    shg_ivec i = shg_lane_numbers();
    shg_ivec index = i % (SHG_LANES / 2) / HALF * GROUP + i / (SHG_LANES / 2) * HALF + i % HALF;
    shg_vstore_lanes(to, shg_vshuffle(v, v, index), count);
}

/* Starts a loop's function. A lone input serves as y too. */
#define OPERANDS(out_type)                                                                         \
    out_type *out = data[0]; /* NOLINT(bugprone-macro-parentheses) */                              \
    const shg_real_t *xs = data[1], *ys = data[shg_map_arity(params->fn)];                         \
    shg_real_t a = (shg_real_t)params->a, b = (shg_real_t)params->b;                               \
    (void)a, (void)b

/* Runs the statements for each `n` elements from `i` on. */
#define EACH_VECTOR(...) SHG_FOR_VECTORS(i, n, count, __VA_ARGS__);

#define CASE(fn, inputs, ...)                                                                      \
    case fn: __VA_ARGS__ break;

static void real_row(const shg_map_params *params, void *const *data, int64_t count) {
    OPERANDS(shg_real_t);
    switch (params->fn) {
#define MAP CASE
#define ON_REAL(formula)                                                                           \
    EACH_VECTOR(shg_vec x = shg_vload_lanes(xs + i, n), y = shg_vload_lanes(ys + i, n); (void)y;   \
                shg_vstore_lanes(out + i, formula, n);)
#include "kernels/elementwise/each_function.h"
    default: break;
    }
}

static void parts_row(const shg_map_params *params, void *const *data, int64_t count) {
    real_row(params, data, 2 * count);
}

static void complex_row(const shg_map_params *params, void *const *data, int64_t count) {
    OPERANDS(shg_real_t);
    switch (params->fn) {
#define MAP CASE
#define ON_COMPLEX(formula)                                                                        \
    EACH_VECTOR(shg_pair x = load_pairs(xs + 2 * i, n), y = load_pairs(ys + 2 * i, n); (void)y;    \
                store_pairs(out + 2 * i, formula, n);)
#define ON_COMPLEX_TO_REAL(formula)                                                                \
    EACH_VECTOR(shg_pair x = load_pairs(xs + 2 * i, n); store_real_parts(out + i, formula, n);)
#include "kernels/elementwise/each_function.h"
    default: break;
    }
}

static void complex_by_real_row(const shg_map_params *params, void *const *data, int64_t count) {
    OPERANDS(shg_real_t);
    switch (params->fn) {
#define MAP CASE
#define ON_COMPLEX_BY_REAL(formula)                                                                \
    EACH_VECTOR(shg_pair x = load_pairs(xs + 2 * i, n), y = load_real_parts(ys + i, n);            \
                store_pairs(out + 2 * i, formula, n);)
#include "kernels/elementwise/each_function.h"
    default: break;
    }
}

static void join_parts_row(const shg_map_params *params, void *const *data, int64_t count) {
    OPERANDS(shg_real_t);
    EACH_VECTOR(shg_pair x = load_real_parts(xs + i, n), y = load_real_parts(ys + i, n);
                store_pairs(out + 2 * i, shg_pair_of(x.re, y.re), n);)
}

/* The compiler vectorises the loops below. */
static void real_test_row(const shg_map_params *params, void *const *data, int64_t count) {
    OPERANDS(uint8_t);
    switch (params->fn) {
#define TEST CASE
#define ON_REAL(formula)                                                                           \
    for (int64_t i = 0; i < count; i++) {                                                          \
        shg_real_t x = xs[i], y = ys[i];                                                           \
        (void)y;                                                                                   \
        out[i] = (formula);                                                                        \
    }
#include "kernels/elementwise/each_function.h"
    default: break;
    }
}

static void complex_test_row(const shg_map_params *params, void *const *data, int64_t count) {
    OPERANDS(uint8_t);
    switch (params->fn) {
#define TEST CASE
#define ON_COMPLEX(formula)                                                                        \
    for (int64_t i = 0; i < count; i++) {                                                          \
        struct {                                                                                   \
            shg_real_t re, im;                                                                     \
        } x = {xs[2 * i], xs[2 * i + 1]}, y = {ys[2 * i], ys[2 * i + 1]};                          \
        (void)y;                                                                                   \
        out[i] = (formula);                                                                        \
    }
#include "kernels/elementwise/each_function.h"
    default: break;
    }
}

SHG_INLINE void choose_elements(void *const *data, int64_t count, int parts) {
    shg_real_t *out = data[0];
    const uint8_t *conditions = data[1];
    const shg_real_t *ys = data[2], *zs = data[3];
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        shg_real_t y = ys[parts * i], z = zs[parts * i];
        shg_real_t last_y = ys[parts * i + parts - 1], last_z = zs[parts * i + parts - 1];
        bool chosen = conditions[i] != 0;
        out[parts * i] = chosen ? y : z;
        out[parts * i + parts - 1] = chosen ? last_y : last_z;
    }
}

static void real_where_row(const shg_map_params *params, void *const *data, int64_t count) {
    (void)params;
    choose_elements(data, count, 1);
}

static void complex_where_row(const shg_map_params *params, void *const *data, int64_t count) {
    (void)params;
    choose_elements(data, count, 2);
}

shg_map_row *SHG_THIS_REAL(shg_float_row_for)(const shg_map_params *params,
                                              const shg_dtype *dtypes) {
    shg_map_fn fn = params->fn;
    bool real_last = shg_is_real(dtypes[shg_map_arity(fn)]);
    if (fn == SHG_MAP_WHERE) return real_last ? real_where_row : complex_where_row;
    if (fn == SHG_MAP_COMPLEX) return join_parts_row;
    if (dtypes[0] == SHG_BOOL) return real_last ? real_test_row : complex_test_row;
    if (real_last) return shg_is_real(dtypes[1]) ? real_row : complex_by_real_row;
    return shg_map_has(fn, SHG_ON_PARTS) ? parts_row : complex_row;
}
