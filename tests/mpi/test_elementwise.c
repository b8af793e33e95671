/* Every check of the elementwise ops, for each row of tests/support/elementwise.def. */
#include <complex.h>
#include <float.h>
#include <math.h>

#include "base/block.h"
#include "support/elementwise.h"
#include "support/harness.h"

#define EACH_OP                                                                                    \
    for (const elementwise_op *op = elementwise_ops; op < elementwise_ops + elementwise_op_count;  \
         op++)

/* Rows are longer than any two vectors, and a multiple of none. */
enum { ROWS = 13, COLUMNS = 37, COUNT = ROWS * COLUMNS };
#define SHAPE SHG_DIMS(ROWS, COLUMNS)

static const double SPECIALS[] = {0,     -0.0, 1,   -1,  INFINITY, -INFINITY, NAN,  1e-30, 1e-41,
                                  -1e-8, 20,   -20, 100, -100,     1e5,       1e20, -1e30, 0.5};
enum { SPECIAL_COUNT = SHG_LENGTH(SPECIALS) };

/* Operand `which` of element `i`. The first real ones make every pair of special values. */
static double _Complex operand(const elementwise_op *op, shg_dtype dtype, int which, int i) {
    uint64_t bits = shg_hash_word(shg_hash_word(7, (uint64_t)i), i % 5 ? (uint64_t)which : 0);
    double re = (double)(bits & 0xFFFF) * 0x1p-13 - 4, im = (double)(bits >> 48) * 0x1p-14 - 2;
    bool nonzero = op->flags & POSITIVE;
    if (shg_is_complex(dtype)) return pair_of(re, i % 7 ? im : 0);
    if (dtype == SHG_BOOL) return nonzero || re > 0;
    if (dtype == SHG_I64) return nonzero && floor(re) == 0 ? 5 : floor(re);
    if (i >= SPECIAL_COUNT * SPECIAL_COUNT) return re * (1 + 0x1p-5 * im);
    return SPECIALS[which ? i / SPECIAL_COUNT : i % SPECIAL_COUNT];
}

static void read_back(shg_tensor x, double _Complex *values, int64_t count) {
    shg_to_global(shg_cast(shg_detach(x), SHG_C128), values, (size_t)count * sizeof *values);
    assert_ok(shg_ctx_of(x));
}

/* The same values, with other strides. */
static shg_tensor strided(shg_tensor x, int way) {
    if (way == 0) return x;
    if (way == 1) return shg_slice(shg_cat((shg_tensor[]){x, x}, 2, 1), 1, 0, COLUMNS, 1);
    shg_tensor transposed = shg_transpose(x, 0, 1);
    shg_tensor copy = shg_full_like(transposed, 0);
    shg_copy(copy, transposed);
    return shg_transpose(copy, 0, 1);
}

static shg_dtype result_dtype(const elementwise_op *op, shg_dtype dtype) {
    if (op->flags & GIVES_BOOL) return SHG_BOOL;
    if (op->flags & GIVES_COMPLEX) return shg_complex_dtype(dtype);
    if (shg_is_complex(dtype)) return op->flags & GIVES_REAL ? shg_real_dtype(dtype) : dtype;
    if (shg_is_real(dtype) || (dtype == SHG_BOOL && op->flags & BOOLS)) return dtype;
    return op->flags & INTEGERS ? SHG_I64 : SHG_F32;
}

static bool part_agrees(double got, double want, double allowed, shg_dtype dtype,
                        bool signed_zero) {
    if (!shg_is_double(dtype) && fabs(want) > FLT_MAX) want *= INFINITY;
    if (!isfinite(want)) return got == want || (isnan(got) && isnan(want));
    if (signed_zero && want == 0 && got == 0) return !signbit(got) == !signbit(want);
    return fabs(got - want) <= allowed;
}

static bool agrees(const elementwise_op *op, double _Complex got, double _Complex want,
                   shg_dtype dtype, bool from_complex) {
    double size = fabs(creal(want)) + fabs(cimag(want));
    bool absolute = op->flags & ABSOLUTE_ERROR || from_complex;
    double unit = shg_is_double(dtype) ? DBL_EPSILON : shg_is_float(dtype) ? FLT_EPSILON : 0;
    double allowed = (from_complex ? 32 : 8) * unit * (isfinite(size) ? size + absolute : 0);
    allowed += shg_is_double(dtype) ? 1e-300 : 1e-36; /* what underflows */
    bool signed_zero = shg_is_float(dtype) && !absolute;
    return part_agrees(creal(got), creal(want), allowed, dtype, signed_zero) &&
           part_agrees(cimag(got), cimag(want), allowed, dtype, false);
}

static void check_types(shg_ctx *ctx, const elementwise_op *op, const shg_dtype *dtypes, int way) {
    static double _Complex inputs[2][COUNT], got[COUNT];
    shg_tensor xs[2];
    shg_scope_begin(ctx);
    for (int k = 0; k < 2; k++) {
        for (int i = 0; i < COUNT; i++) inputs[k][i] = operand(op, dtypes[k], k, i);
        xs[k] = shg_from_global(ctx, SHG_C128, SHAPE, shg_split(ctx, SHG_DIMS(0)), inputs[k]);
        xs[k] = strided(shg_cast(xs[k], dtypes[k]), (way + k * way) % 3);
        read_back(xs[k], inputs[k], COUNT);
    }
    shg_tensor result = op->call(xs[0], xs[1]);
    read_back(result, got, COUNT);
    shg_dtype common = shg_promote(dtypes[0], dtypes[1]), dtype = shg_dtype_of(result);
    if (dtype != result_dtype(op, common))
        fail_msg("%s of %s gives %s", op->name, shg_dtype_name(common), shg_dtype_name(dtype));
    for (int i = 0; i < COUNT; i++) {
        double _Complex x = inputs[0][i], y = inputs[1][i];
        double _Complex want =
            shg_is_complex(common) ? op->on_complex(x, y) : op->on_reals(creal(x), creal(y));
        if (!agrees(op, got[i], want, dtype, shg_is_complex(common)))
            fail_msg("%s of %s (%.9g, %.9g) and (%.9g, %.9g) is (%.17g, %.17g), not (%.17g, %.17g)",
                     op->name, shg_dtype_name(common), creal(x), cimag(x), creal(y), cimag(y),
                     creal(got[i]), cimag(got[i]), creal(want), cimag(want));
    }
    shg_scope_end(ctx, SHG_NONE);
}

static void values_match_the_c_library(void **state) {
    int way = 0;
    EACH_OP {
        for (shg_dtype dtype = SHG_F32; dtype <= SHG_BOOL; dtype++) {
            if (shg_is_complex(dtype) && !takes_complex(op)) continue;
            check_types(*state, op, (shg_dtype[]){dtype, dtype}, way++ % 3);
            /* Integers become reals of the first operand's precision, with no special values. */
            if (shg_is_complex(dtype) && op->inputs == 2)
                check_types(*state, op, (shg_dtype[]){dtype, SHG_I64}, way % 3);
        }
        way++;
    }
}

static void complex_numbers_are_refused_where_they_mean_nothing(void **state) {
    shg_tensor z = shg_full(*state, SHG_C64, SHG_DIMS(3), NULL, 1);
    EACH_OP {
        if (takes_complex(op)) continue;
        op->call(z, z);
        assert_fails(*state, "complex numbers are not supported");
    }
}

static shg_tensor call_op(const shg_tensor *inputs, void *user) {
    const elementwise_op *op = user;
    return op->call(inputs[0], inputs[op->inputs - 1]);
}

static void gradients_match_differences_on_every_split(void **state) {
    shg_ctx *ctx = *state;
    EACH_OP {
        for (int complex_run = 0; complex_run <= takes_complex(op); complex_run++) {
            if (op->flags & GIVES_BOOL) continue;
            shg_step_begin(ctx);
            shg_tensor xs[2];
            for (int k = 0; k < 2; k++) {
                xs[k] = shg_normal(ctx, complex_run ? SHG_C128 : SHG_F64,
                                   k ? SHG_DIMS(3) : SHG_DIMS(2, 3), NULL, (uint64_t)k);
                if (op->flags & POSITIVE && !complex_run) xs[k] = shg_exp(xs[k]);
            }
            shg_gradcheck(call_op, xs, op->inputs, (void *)op,
                          SHG_OPTS(shg_gradcheck_opts, .quick = 1, .second_order = 1,
                                   .splits = !complex_run));
            if (shg_step_end(ctx) != SHG_OK) fail_msg("%s: %s", op->name, shg_error(ctx));
        }
    }
}

/* Each value is paired with itself and with 1.5, on either side. */
static const double EXTREMES[] = {0x1p66, -0x1p66, 0x1p-66, -0x1p-66, 0x1p127, -0x1p127, 200, -200};
enum { EXTREME_COUNT = 3 * SHG_LENGTH(EXTREMES), ORDERS = 3 };

/* The value, and the first and second derivatives by input `by`. */
static void derivatives(shg_ctx *ctx, const elementwise_op *op, shg_dtype dtype, int by,
                        double _Complex results[ORDERS][EXTREME_COUNT]) {
    shg_tensor xs[2];
    shg_step_begin(ctx);
    for (int k = 0; k < 2; k++) {
        double values[EXTREME_COUNT];
        for (int i = 0; i < EXTREME_COUNT; i++) values[i] = i % 3 == k + 1 ? 1.5 : EXTREMES[i / 3];
        xs[k] = tensor_of(ctx, SHG_DIMS(EXTREME_COUNT), NULL, values, EXTREME_COUNT);
        xs[k] = shg_cast(xs[k], dtype);
    }
    shg_require_grad(xs[by]);
    shg_tensor y = op->call(xs[0], xs[1]);
    for (int order = 0; order < ORDERS; order++) {
        if (order > 0) y = shg_grad(y, xs[by]);
        read_back(y, results[order], EXTREME_COUNT);
    }
    shg_step_end(ctx);
}

/* Float64 has the range for the intermediates that would overflow in float32. */
static void derivatives_overflow_only_if_their_values_do(void **state) {
    double _Complex got[ORDERS][EXTREME_COUNT], want[ORDERS][EXTREME_COUNT];
    EACH_OP {
        for (int by = 0; by < op->inputs && !(op->flags & GIVES_BOOL); by++) {
            derivatives(*state, op, SHG_F32, by, got);
            derivatives(*state, op, SHG_F64, by, want);
            int orders = op->flags & FIRST_ORDER_RANGE ? 2 : ORDERS;
            for (int i = 0; i < EXTREME_COUNT; i++)
                for (int k = 0; k < orders && cabs(want[k][i]) <= FLT_MAX; k++)
                    if (!(cabs(got[k][i] - want[k][i]) <= 1e-5 * (1 + cabs(want[k][i]))))
                        fail_msg("derivative %d of %s by input %d, in case %d of %g, is %g, not %g",
                                 k, op->name, by, i % 3, EXTREMES[i / 3], creal(got[k][i]),
                                 creal(want[k][i]));
        }
    }
}

static shg_tensor complex_of(shg_ctx *ctx, shg_dtype dtype, const double *parts, int64_t count) {
    return shg_cast(
        shg_from_global(ctx, SHG_C128, SHG_DIMS(count / 2), shg_split(ctx, SHG_DIMS(0)), parts),
        dtype);
}

static void complex_functions_keep_their_range_and_their_cuts(void **state) {
    shg_ctx *ctx = *state;
    for (shg_dtype dtype = SHG_C64; dtype <= SHG_C128; dtype++) {
        shg_tensor cut = complex_of(ctx, dtype, VALUES(-4, 0, -4, -0.0, 0, 0));
        assert_values(shg_sqrt(cut), 0, 2, 0, -2, 0, 0);
        assert_values(shg_log(cut), log(4), M_PI, log(4), -M_PI, -INFINITY, 0);
        assert_values(shg_pow(cut, 1.5), 0, -8, 0, 8, 0, 0);
        assert_values(shg_sign(cut), -1, 0, -1, 0, 0, 0);
        for (int sign = -1; sign <= 1; sign += 2) {
            double root = ldexp(1, sign * (dtype == SHG_C64 ? 62 : 510)), size = root * root;
            shg_tensor z = complex_of(ctx, dtype, VALUES(3 * size, -4 * size));
            assert_values(shg_mul_scalar(shg_abs(z), 1 / size), 5);
            assert_values(shg_mul_scalar(shg_sqrt(z), 1 / root), 2, -1);
            assert_values(shg_log(z), log(5) + log(size), atan2(-4, 3));
            assert_values(shg_sign(z), 0.6, -0.8);
            assert_values(shg_div(z, shg_conj(z)), -0.28, -0.96);
        }
    }
    shg_tensor x = tensor_of(ctx, SHG_DIMS(2), shg_split(ctx, SHG_DIMS(0)), VALUES(0.1, 2));
    assert_values(shg_mul(x, shg_complex_scalar_like(x, 3, 0.1)), 0.3, 0.01, 6, 0.2);
    assert_int_equal(shg_dtype_of(shg_complex_scalar_like(shg_cast(x, SHG_F32), 0, 1)), SHG_C64);
}

static void singular_points_follow_pytorch(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = shg_split(ctx, SHG_DIMS(0));
    shg_tensor zero = shg_require_grad(shg_zeros(ctx, SHG_F64, SHG_DIMS(3), split));
    shg_tensor n = shg_require_grad(shg_arange(ctx, SHG_F64, 3, split));
    assert_values(shg_grad(shg_pow_tensor(zero, n), zero), 0, 1, 0);
    assert_values(shg_grad(shg_pow_tensor(zero, n), n), 0, 0, 0);
    assert_values(shg_grad(shg_atan2(zero, n), zero), 0, 1, 0.5);
    assert_values(shg_grad(shg_leaky_relu(n, 0.25), n), 0.25, 1, 1);
    assert_values(shg_grad(shg_abs(shg_complex(n, zero)), n), 0, 1, 1);
    assert_true(shg_item(shg_sum(shg_pow_tensor(shg_scalar_like(n, 10), n))) == 111);

    /* 1 / 0.1 rounds to 10, but 0.1 goes into 1 only nine times. */
    shg_tensor tenth = shg_require_grad(shg_scalar_like(n, 0.1));
    assert_values(shg_grad(shg_remainder(shg_scalar_like(n, 1), tenth), tenth), -9);
    shg_tensor whole = shg_cast(n, SHG_I64);
    shg_tensor lowest = shg_full(ctx, SHG_I64, SHG_DIMS(1), NULL, -0x1p63);
    assert_values(shg_remainder(lowest, shg_scalar_like(whole, -1)), 0);
    shg_remainder(whole, whole);
    assert_fails(ctx, "divisor is zero");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(values_match_the_c_library),
        CTX_TEST(complex_numbers_are_refused_where_they_mean_nothing),
        MESH_TEST(gradients_match_differences_on_every_split),
        CTX_TEST(derivatives_overflow_only_if_their_values_do),
        CTX_TEST(complex_functions_keep_their_range_and_their_cuts),
        CTX_TEST(singular_points_follow_pytorch),
    };
    return RUN_MPI_TESTS(tests);
}
