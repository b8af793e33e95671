/* The basic kernels against loops over single elements, on random shapes and strides. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/elementwise/philox.h"
#include "kernels/elementwise/scalar.h"
#include "kernels/matmul/kernel.h"
#include "kernels/reduce/kernel.h"
#include "support/arrays.h"

static const shg_dtype ALL_TYPES[] = {SHG_F32, SHG_F64, SHG_C64, SHG_C128, SHG_I64, SHG_BOOL};

static double tolerance_of(shg_dtype dtype) {
    return shg_is_double(dtype) ? 1e-14 : shg_is_float(dtype) ? 1e-6 : 0;
}

static void copies_between_all_types(void **state) {
    rig *r = *state;
    for (int trial = 0; trial < 288; trial++) {
        shg_dims shape = random_shape(r, trial % 50 ? 3000 : 100000);
        shg_dtype from_type = ALL_TYPES[trial % 6];
        shg_dtype to_type = trial % 72 < 36 ? from_type : ALL_TYPES[trial / 6 % 6];
        array xs[] = {random_array(r, to_type, shape, false),
                      random_array(r, from_type, shape, true)};
        run_kernel(r, &shg_kernel_copy, xs, 2, NULL);
        for (int64_t i = 0; i < shg_block_count(&xs->block); i++) {
            pair x = element(&xs[1], i);
            if (!shg_is_complex(to_type) && to_type != SHG_BOOL) x.im = 0;
            if (to_type == SHG_I64) x.re = trunc(x.re);
            if (to_type == SHG_BOOL) x = (pair){x.re != 0 || x.im != 0, 0};
            expect_element(&xs[0], i, x, tolerance_of(to_type) / 10);
        }
        free_arrays(xs, 2);
    }
}

static void conversion_to_integers_saturates(void **state) {
    (void)state;
    assert_true(shg_saturate(NAN) == 0 && shg_saturate(-2.9) == -2);
    assert_true(shg_saturate(1e19) == INT64_MAX && shg_saturate(-INFINITY) == INT64_MIN);
}

static void fills_ramps_by_global_index(void **state) {
    rig *r = *state;
    for (int trial = 0; trial < 60; trial++) {
        array x = random_array(r, ALL_TYPES[trial % 5], random_shape(r, 5000), false);
        int last = x.block.ndim - 1;
        if (last >= 0) x.block.offset[last] = 5;
        shg_fill_params fill = {-3, trial % 2 * 2};
        run_kernel(r, &shg_kernel_fill, &x, 1, &fill);
        for (int64_t i = 0; i < shg_block_count(&x.block); i++) {
            double index = last < 0 ? 0 : (double)(5 + i % x.block.shape[last]);
            expect_element(&x, i, (pair){fill.first + fill.step * index, 0}, 0);
        }
        free_arrays(&x, 1);
    }
}

static void philox_gives_the_published_answer(void **state) {
    (void)state;
    shg_random_bits bits = shg_philox(0, 0);
    assert_true(bits.first == 0x6627E8D5E169C58DULL && bits.second == 0xBC57AC4C9B00DBD8ULL);
}

static void random_parts_match_the_whole(void **state) {
    rig *r = *state;
    for (int trial = 0; trial < 8; trial++) {
        shg_dtype dtype = ALL_TYPES[trial % 4];
        shg_random_params params = {7, {40, 500}, trial >= 4};
        array xs[] = {random_array(r, dtype, SHG_DIMS(40, 500), false),
                      random_array(r, dtype, SHG_DIMS(3, 70), false)};
        xs[1].block.offset[0] = 11;
        xs[1].block.offset[1] = 23;
        run_kernel(r, &shg_kernel_random, &xs[0], 1, &params);
        run_kernel(r, &shg_kernel_random, &xs[1], 1, &params);
        for (int64_t i = 0; i < 210; i++)
            expect_element(&xs[1], i, element(&xs[0], (11 + i / 70) * 500 + 23 + i % 70), 0);
        double mean = 0, square = 0;
        for (int64_t i = 0; i < 20000; i++) {
            double x = shg_is_complex(dtype) ? element(&xs[0], i).im : element(&xs[0], i).re;
            assert_true(params.normal || (x >= 0 && x < 1));
            mean += x / 20000;
            square += x * x / 20000;
        }
        assert_true(fabs(mean - (params.normal ? 0 : 0.5)) < 0.03);
        assert_true(fabs(square - (params.normal ? 1 : 1.0 / 3)) < 0.03);
        free_arrays(xs, 2);
    }
}

static pair map_one(const shg_map_params *p, const array *xs, int64_t i) {
    int arity = shg_map_arity(p->fn);
    pair x = element(&xs[1], i), y = element(&xs[arity > 1 ? 2 : 1], i);
    if (p->fn == SHG_MAP_WHERE) return x.re != 0 ? y : element(&xs[3], i);
    if (!shg_is_float(xs[1].block.dtype))
        return (pair){(double)shg_map_integer(p->fn, (int64_t)x.re, (int64_t)y.re,
                                              shg_saturate(p->a), shg_saturate(p->b)),
                      0};
    if (!shg_is_complex(xs[1].block.dtype) && p->fn != SHG_MAP_COMPLEX)
        return (pair){shg_map_real(p->fn, x.re, y.re, p->a, p->b), 0};
    double out[2];
    shg_map_complex(p->fn, out, (double[]){x.re, x.im}, (double[]){y.re, y.im},
                    shg_is_real(xs[arity].block.dtype), p->a);
    return (pair){out[0], out[1]};
}

static void check_map(rig *r, shg_map_fn fn, shg_dtype dtype, int trial) {
    static const double powers[] = {2, 0.5, -1, 3, 1.7, -0.5, 0, 1, -2, 4};
    shg_map_params params = {.fn = fn, .a = fn == SHG_MAP_POW ? powers[trial % 10] : -2, .b = 3};
    shg_dims shape = random_shape(r, fn == SHG_MAP_MUL && trial == 0 ? 100000 : 600);
    shg_dtype types[] = {shg_map_result_dtype(fn, dtype), fn == SHG_MAP_WHERE ? SHG_BOOL : dtype,
                         dtype, dtype};
    if (shg_is_complex(dtype) && shg_map_has(fn, SHG_ON_COMPLEX_BY_REAL) && trial % 2)
        types[2] = shg_real_dtype(dtype);
    int count = 1 + shg_map_arity(fn);
    array xs[4];
    for (int i = 0; i < count; i++) {
        xs[i] = random_array(r, types[i], shape, i > 0);
        /* A huge gradient would only magnify an error that is fine for the derivative. */
        bool gradient = i == 1 && count == 3 && fn >= SHG_MAP_TANH_GRAD && fn <= SHG_MAP_ERF_GRAD;
        if (shg_is_real(dtype) && i > 0 && trial % 2 && !gradient) add_special_values(r, &xs[i]);
    }
    run_kernel(r, &shg_kernel_map, xs, count, &params);
    snprintf(r->label, sizeof r->label, "map %d of %s", fn, shg_dtype_name(dtype));
    for (int64_t i = 0; i < shg_block_count(&xs->block); i++)
        expect_element(&xs[0], i, map_one(&params, xs, i), 4 * tolerance_of(dtype));
    free_arrays(xs, count);
}

static void maps_match_single_elements(void **state) {
    for (shg_map_fn fn = 0; fn < SHG_MAP_COUNT; fn++)
        for (int t = 0; t < SHG_LENGTH(ALL_TYPES); t++)
            for (int trial = 0; trial < 10 && shg_map_takes(fn, ALL_TYPES[t]); trial++)
                check_map(*state, fn, ALL_TYPES[t], trial);
}

/* Small results keep their relative accuracy, over the whole range of arguments. */
static void float_functions_are_accurate(void **state) {
    static const shg_map_fn fns[] = {SHG_MAP_LOG, SHG_MAP_TANH,    SHG_MAP_SIN, SHG_MAP_COS,
                                     SHG_MAP_EXP, SHG_MAP_SIGMOID, SHG_MAP_SILU};
    enum { COUNT = 20000 };
    rig *r = *state;
    array xs[] = {random_array(r, SHG_F32, SHG_DIMS(COUNT), false),
                  random_array(r, SHG_F32, SHG_DIMS(COUNT), false)};
    for (int64_t i = 0; i < COUNT; i++)
        shg_store(xs[1].block.data, SHG_F32, i * xs[1].block.strides[0],
                  exp2(40.0 * (double)i / COUNT - 25) * (i % 2 ? 1 : -1), 0);
    for (int f = 0; f < SHG_LENGTH(fns); f++) {
        run_kernel(r, &shg_kernel_map, xs, 2, &(shg_map_params){.fn = fns[f]});
        for (int64_t i = 0; i < COUNT; i++) {
            double want = shg_map_real(fns[f], element(&xs[1], i).re, 0, 0, 0);
            double allowed = isfinite(want) ? 5e-7 * fabs(want) + 1e-36 : 0;
            expect_element(&xs[0], i, (pair){want, 0}, allowed / (1 + fabs(want)));
        }
    }
    free_arrays(xs, 2);
}

/* The row-major index in `out` of element `i` of a tensor of `shape`, where out may have 1s. */
static int64_t reduced_index(const shg_block *out, const int64_t *shape, int ndim, int64_t i) {
    int64_t index = 0, span = 1;
    for (int d = ndim - 1; d >= 0; i /= shape[d], span *= out->shape[d], d--)
        if (out->shape[d] > 1) index += i % shape[d] * span;
    return index;
}

static void reduces_any_axes(void **state) {
    rig *r = *state;
    for (int trial = 0; trial < 330; trial++) {
        shg_dtype dtype = ALL_TYPES[trial % 6];
        bool max = dtype == SHG_BOOL || (!shg_is_complex(dtype) && trial / 6 % 2);
        shg_dims shape = random_shape(r, trial % 11 ? 3000 : 150000), kept = shape;
        for (int d = 0; d < shape.count; d++)
            if (random_below(r, 2)) kept.at[d] = 1;
        array xs[] = {random_array(r, dtype, kept, false), random_array(r, dtype, shape, true)};
        if (max && shg_is_real(dtype) && trial % 5 == 0) add_special_values(r, &xs[1]);
        run_kernel(r, &shg_kernel_reduce, xs, 2, &(shg_reduce_params){max, 0.5});
        int64_t outputs = shg_block_count(&xs[0].block);
        pair *want = calloc((size_t)outputs + 1, sizeof *want);
        assert_non_null(want);
        for (int64_t i = 0; i < outputs && max && dtype != SHG_BOOL; i++)
            want[i].re = dtype == SHG_I64 ? -0x1p63 : -INFINITY;
        double scale = dtype == SHG_I64 ? 1 : 0.5;
        for (int64_t i = 0; i < shg_block_count(&xs[1].block); i++) {
            pair x = element(&xs[1], i);
            pair *to = &want[reduced_index(&xs[0].block, shape.at, (int)shape.count, i)];
            to->re = max ? shg_larger(to->re, x.re) : to->re + scale * x.re;
            to->im += scale * x.im;
        }
        for (int64_t i = 0; i < outputs; i++)
            expect_element(&xs[0], i, want[i], shg_is_double(dtype) ? 1e-10 : tolerance_of(dtype));
        free(want);
        free_arrays(xs, 2);
    }
}

static pair *elements_of(const array *x) {
    pair *all = calloc((size_t)shg_block_count(&x->block) + 1, sizeof *all);
    assert_non_null(all);
    for (int64_t i = 0; i < shg_block_count(&x->block); i++) all[i] = element(x, i);
    return all;
}

static void check_matmul(rig *r, shg_dtype dtype, const int64_t *batch, int64_t m, int64_t n,
                         int64_t k) {
    int64_t outer = random_below(r, 2) ? batch[0] : 1, inner = random_below(r, 2) ? batch[1] : 1;
    array xs[] = {random_array(r, dtype, SHG_DIMS(outer, inner, m, n), false),
                  random_array(r, dtype, SHG_DIMS(batch[0], batch[1], m, k), true),
                  random_array(r, dtype, SHG_DIMS(batch[0], batch[1], k, n), true)};
    run_kernel(r, &shg_kernel_matmul, xs, 3, NULL);
    int64_t outputs = shg_block_count(&xs[0].block);
    pair *a = elements_of(&xs[1]), *b = elements_of(&xs[2]);
    pair *want = calloc((size_t)outputs + 1, sizeof *want);
    assert_non_null(want);
    for (int64_t i = 0; i < batch[0] * batch[1] * m; i++) {
        pair *row = want + (reduced_index(&xs[0].block, batch, 2, i / m) * m + i % m) * n;
        for (int64_t l = 0; l < k; l++)
            for (int64_t j = 0; j < n; j++) {
                pair x = a[i * k + l], y = b[(i / m * k + l) * n + j];
                row[j].re += x.re * y.re - x.im * y.im;
                row[j].im += x.re * y.im + x.im * y.re;
            }
    }
    double terms = (double)(k * batch[0] * batch[1]);
    for (int64_t i = 0; i < outputs; i++)
        expect_element(&xs[0], i, want[i], 20 * sqrt(terms) * tolerance_of(dtype));
    free(a);
    free(b);
    free(want);
    free_arrays(xs, 3);
}

static void multiplies_batches_of_matrices(void **state) {
    static const int64_t sizes[] = {1, 2, 3, 7, 8, 16, 21, 32, 67};
    static const int64_t large[][3] = {{200, 19, 40}, {5, 600, 33},  {32, 32, 700}, {0, 3, 3},
                                       {3, 3, 0},     {1, 1, 900},   {400, 1, 64},  {64, 128, 64},
                                       {2, 3, 17000}, {2, 130, 1100}};
    rig *r = *state;
    for (int trial = 0; trial < 216; trial++) {
        int64_t batch[] = {trial % 41 ? 1 + random_below(r, 2) : 0, 1 + random_below(r, 3)};
        int64_t small[3];
        for (int i = 0; i < 3; i++) small[i] = sizes[random_below(r, SHG_LENGTH(sizes))];
        const int64_t *size = trial < 80 ? large[trial / 4 % SHG_LENGTH(large)] : small;
        check_matmul(r, ALL_TYPES[trial % 4], batch, size[0], size[1], size[2]);
    }
}

/* A float32 sum stops growing at 2^24 terms. Each operand repeats one short run of memory. */
static void long_products_keep_their_accuracy(void **state) {
    enum { TERMS = 18000000, RUN = 1000 };
    (void)state;
    shg_device cpu = {.backend = &shg_cpu_backend};
    assert_int_equal(shg_device_open(&cpu), SHG_OK);
    float ones[RUN], tenths[RUN], sums[2];
    for (int i = 0; i < RUN; i++) ones[i] = 1, tenths[i] = 0.1F;
    for (int64_t dense = 0; dense < 2; dense++) {
        int64_t depth = dense ? RUN : TERMS, batch = TERMS / depth;
        const shg_block blocks[] = {
            shg_dense_block(sums, SHG_F32, 3, (int64_t[]){1, 1, 2}),
            {.data = tenths, .ndim = 3, .shape = {batch, 1, depth}, .strides = {0, 0, dense}},
            {.data = ones, .ndim = 3, .shape = {batch, depth, 2}, .strides = {0, dense, !dense}}};
        cpu.threads = 1 + 2 * (int)dense;
        assert_int_equal(shg_kernel_matmul.cpu[cpu.isa](&cpu, blocks, NULL), SHG_OK);
        for (int i = 0; i < 2; i++) assert_true(fabs(sums[i] / (0.1 * TERMS) - 1) < 1e-5);
    }
    shg_device_close(&cpu);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(copies_between_all_types),
        cmocka_unit_test(conversion_to_integers_saturates),
        RIG_TEST(fills_ramps_by_global_index),
        cmocka_unit_test(philox_gives_the_published_answer),
        RIG_TEST(random_parts_match_the_whole),
        RIG_TEST(maps_match_single_elements),
        RIG_TEST(float_functions_are_accurate),
        RIG_TEST(reduces_any_axes),
        RIG_TEST(multiplies_batches_of_matrices),
        cmocka_unit_test(long_products_keep_their_accuracy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
