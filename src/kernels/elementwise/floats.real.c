/* The loops of maps on real and complex numbers, which evaluate each formula on vectors. */
#include "kernels/elementwise/map.h"
#include "kernels/elementwise/vector.h"

/* These move `count` elements, at most SHG_LANES. */
SHG_INLINE shg_vec load(const shg_real_t *from, int count) {
    return count == SHG_LANES ? shg_vload(from) : shg_vload_part(from, count);
}

SHG_INLINE void store(shg_real_t *to, shg_vec v, int count) {
    if (count == SHG_LANES)
        shg_vstore(to, v);
    else
        shg_vstore_part(to, v, count);
}

/* Lane i of the result is lane index[i] of `a` and `b` laid end to end. */
SHG_INLINE shg_vec shuffle(shg_vec a, shg_vec b, shg_ivec index) {
#ifdef __clang__
    shg_vec v = {0};
#pragma unroll
    for (int i = 0; i < SHG_LANES; i++)
        v[i] = index[i] < SHG_LANES ? a[index[i]] : b[index[i] - SHG_LANES];
    return v;
#else
    return __builtin_shuffle(a, b, index);
#endif
}

SHG_INLINE shg_ivec lane_numbers(void) {
    static const shg_bits_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    shg_ivec lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* Two vectors of complex numbers are parted into a vector of real parts and one of imaginary parts.
 * Shuffles are cheapest within a group of 16 bytes, so the elements do not stay in order: each
 * group gets HALF of them from the first vector, and then HALF from the second. */
enum { GROUP = 16 / SHG_REAL_BYTES, HALF = GROUP / 2 };

SHG_INLINE shg_pair load_pairs(const shg_real_t *from, int count) {
    int numbers = 2 * count, first = shg_lanes_of(numbers);
    shg_vec low = load(from, first), high = load(from + first, numbers - first);
    shg_ivec i = lane_numbers();
    shg_ivec index = i % GROUP / HALF * SHG_LANES + i / GROUP * GROUP + i % HALF * 2;
    return shg_pair_of(shuffle(low, high, index), shuffle(low, high, index + 1));
}

SHG_INLINE void store_pairs(shg_real_t *to, shg_pair z, int count) {
    int numbers = 2 * count, first = shg_lanes_of(numbers);
    shg_ivec i = lane_numbers(), index = i % 2 * SHG_LANES + i / GROUP * GROUP + i % GROUP / 2;
    store(to, shuffle(z.re, z.im, index), first);
    store(to + first, shuffle(z.re, z.im, index + HALF), numbers - first);
}

/* Real numbers, in the order that load_pairs() gives. */
SHG_INLINE shg_pair load_real_parts(const shg_real_t *from, int count) {
    shg_vec v = load(from, count), zero = {0};
    shg_ivec i = lane_numbers();
    shg_ivec index = i % GROUP / HALF * (SHG_LANES / 2) + i / GROUP * HALF + i % HALF;
    return shg_pair_of(shuffle(v, v, index), zero);
}

SHG_INLINE void store_real_parts(shg_real_t *to, shg_vec v, int count) {
    shg_ivec i = lane_numbers();
    shg_ivec index = i % (SHG_LANES / 2) / HALF * GROUP + i / (SHG_LANES / 2) * HALF + i % HALF;
    store(to, shuffle(v, v, index), count);
}

/* Starts a loop's function. A lone input serves as y too. */
#define OPERANDS(out_type)                                                                         \
    out_type *out = data[0]; /* NOLINT(bugprone-macro-parentheses) */                              \
    const shg_real_t *xs = data[1], *ys = data[shg_map_arity(params->fn)];                         \
    shg_real_t a = (shg_real_t)params->a, b = (shg_real_t)params->b;                               \
    (void)a, (void)b

/* Runs the statements for each `n` elements from `i` on: whole vectors, and then the rest. */
#define EACH_VECTOR(...)                                                                           \
    for (int64_t i = 0; i + SHG_LANES <= count; i += SHG_LANES) {                                  \
        const int n = SHG_LANES;                                                                   \
        __VA_ARGS__                                                                                \
    }                                                                                              \
    if (count % SHG_LANES != 0) {                                                                  \
        const int n = (int)(count & (SHG_LANES - 1));                                              \
        const int64_t i = count - n;                                                               \
        __VA_ARGS__                                                                                \
    }

#define CASE(fn, inputs, ...)                                                                      \
    case fn: __VA_ARGS__ break;

static void real_row(const shg_map_params *params, void *const *data, int64_t count) {
    OPERANDS(shg_real_t);
    switch (params->fn) {
#define MAP CASE
#define ON_REAL(formula)                                                                           \
    EACH_VECTOR(shg_vec x = load(xs + i, n), y = load(ys + i, n); (void)y;                         \
                store(out + i, formula, n);)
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
