/* The toolkit's vector code, against plain loops and the C library's long doubles. */
#include <stdlib.h>
#include <sys/mman.h>

#include "kernels/cpu/accumulator.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/rows.h"
#include "kernels/cpu/vmath.h"
#include "support/testing.h"

#define TINY SHG_BY_PRECISION(FLT_MIN, DBL_MIN)
#define LARGEST SHG_BY_PRECISION(FLT_MAX, DBL_MAX)

static shg_device *test_device;

static shg_vec vgelu_derivative(shg_vec x) {
    shg_vec derivative;
    shg_vgelu_both(x, &derivative);
    return derivative;
}

static long double gelu(long double x) {
    return x * erfcl(-x * M_SQRT1_2l) / 2;
}

static long double gelu_derivative(long double x) {
    return erfcl(-x * M_SQRT1_2l) / 2 + x * expl(-x * x / 2) / sqrtl(2 * M_PIl);
}

static long double sigmoid(long double x) {
    return 1 / (1 + expl(-x));
}

/* The error is at most `bound` times the larger of the true value and `floor`. */
typedef struct {
    const char *name;
    shg_vec (*fn)(shg_vec);
    long double (*exact)(long double);
    double bound, floor;
} function;

static const function functions[] = {
    {"exp", shg_vexp, expl, SHG_BY_PRECISION(2e-7, 4e-16), TINY},
    {"expm1", shg_vexpm1, expm1l, SHG_BY_PRECISION(3e-7, 6e-16), 0},
    {"log", shg_vlog, logl, SHG_BY_PRECISION(3e-7, 6e-16), 0},
    {"log1p", shg_vlog1p, log1pl, SHG_BY_PRECISION(4e-7, 8e-16), 0},
    {"tanh", shg_vtanh, tanhl, SHG_BY_PRECISION(4e-7, 8e-16), 0},
    {"sigmoid", shg_vsigmoid, sigmoid, SHG_BY_PRECISION(4e-7, 8e-16), TINY * 1e16},
    {"sin", shg_vsin, sinl, SHG_BY_PRECISION(2e-7, 4e-16), 1},
    {"cos", shg_vcos, cosl, SHG_BY_PRECISION(2e-7, 4e-16), 1},
    {"erf", shg_verf, erfl, SHG_BY_PRECISION(2e-7, 4e-16), TINY},
    {"sqrt", shg_vsqrt, sqrtl, SHG_BY_PRECISION(6e-8, 1.2e-16), 0},
    {"gelu", shg_vgelu, gelu, SHG_BY_PRECISION(4e-7, 4e-16), 1},
    {"gelu'", vgelu_derivative, gelu_derivative, SHG_BY_PRECISION(1e-6, 8e-16), 1}};

static void check_lanes(const function *f, shg_vec x) {
    shg_vec y = f->fn(x);
    for (int i = 0; i < SHG_LANES; i++) {
        long double want = f->exact(x[i]);
        bool right = isnan(want) ? isnan(y[i])
                     : isinf((shg_real_t)want)
                         ? y[i] == (shg_real_t)want
                         : fabsl(y[i] - want) <= f->bound * fmaxl(fabsl(want), f->floor);
        if (!right) fail_msg("%s(%.17g) gives %.17g, not %.17Lg", f->name, x[i], y[i], want);
    }
}

static void test_maths_keeps_its_errors(void **state) {
    (void)state;
    enum { COUNT = 1024 };
    const double ranges[] = {1e-9, 0.4, 1.5, 7, 45, SHG_BY_PRECISION(104, 746), 5e3, 2e6};
    const shg_real_t corners[] = {0, 1, TINY, TINY / 64, 1e30F, LARGEST, NAN};
    for (const function *f = functions; f < functions + SHG_LENGTH(functions); f++) {
        for (int r = 0; r < SHG_LENGTH(ranges); r++)
            for (int i = 0; i < COUNT; i += SHG_LANES) {
                shg_vec x = {0};
                for (int lane = 0; lane < SHG_LANES; lane++)
                    x[lane] = (shg_real_t)(ranges[r] * (2 * fmod((i + lane) * M_SQRT2, 1) - 1));
                check_lanes(f, x);
            }
        for (int i = 0; i < SHG_LENGTH(corners); i++) {
            check_lanes(f, shg_splat(corners[i]));
            check_lanes(f, -shg_splat(corners[i]));
        }
        if (f->exact == gelu || f->exact == gelu_derivative) continue; /* which give 0 times inf */
        check_lanes(f, shg_splat(INFINITY));
        check_lanes(f, shg_splat(-INFINITY));
    }
}

static void test_lanes(void **state) {
    (void)state;
    shg_vec v = {0};
    for (int i = 0; i < SHG_LANES; i++) v[i] = (shg_real_t)i;
    assert_true(2 * shg_vsum(v) == SHG_LANES * (SHG_LANES - 1));
    assert_true(shg_vany(v == SHG_LANES - 1) && !shg_vany(v < 0));
    for (int i = 0; i < SHG_LANES; i++)
        assert_true(shg_vreals(v)[i] == (i & ~1) && shg_vimags(v)[i] == (i | 1) &&
                    shg_vswap_parts(v)[i] == (i ^ 1));
    assert_true(shg_vmin(shg_splat(NAN), v)[1] == 1 && isnan(shg_vmax(v, shg_splat(NAN))[1]));
}

enum { ROOM = 1 << 16, ARRAYS = 5 };
static char *fenced;

/* Small integers, whose products sum exactly, and which end where memory cannot be read. */
static shg_real_t *integers(int array, int64_t count) {
    shg_real_t *x = (shg_real_t *)(fenced + (2 * array + 1) * ROOM) - count;
    for (int64_t i = 0; i < count; i++)
        x[i] = (shg_real_t)(shg_hash_word((uint64_t)array, (uint64_t)(i + count)) % 9) - 4;
    return x;
}

static void check_gemm(int64_t rows, int64_t columns, int64_t depth, int options) {
    int64_t pitch = columns + options % 2, size = (rows - 1) * pitch + columns;
    shg_prefetch prefetch = {0};
    shg_gemm_args g = {.rows = rows,
                       .columns = columns,
                       .depth = depth,
                       .out = integers(0, size),
                       .out_pitch = pitch,
                       .a = integers(1, rows * depth),
                       .a_row_step = options & 2 ? 1 : depth,
                       .a_depth_step = options & 2 ? rows : 1,
                       .b = integers(2, depth * columns),
                       .b_pitch = columns,
                       .bias = options & 4 ? integers(3, columns) : NULL,
                       .factor = options & 8 ? integers(4, rows * columns) : NULL,
                       .factor_pitch = columns,
                       .add = options & 16,
                       .prefetch = &prefetch};
    shg_prefetch_range(&prefetch, g.out, size, 1000);
    shg_real_t *want = memcpy(malloc(ROOM), g.out, (size_t)size * sizeof *want);
    for (int64_t r = 0; r < rows; r++)
        for (int64_t c = 0; c < columns; c++) {
            shg_real_t sum = g.bias ? g.bias[c] : 0;
            for (int64_t k = 0; k < depth; k++)
                sum += g.a[r * g.a_row_step + k * g.a_depth_step] * g.b[k * columns + c];
            if (g.factor) sum *= g.factor[r * columns + c];
            want[r * pitch + c] = g.add ? want[r * pitch + c] + sum : sum;
        }
    shg_gemm(&g);
    for (int64_t i = 0; i < size; i++) assert_true(g.out[i] == want[i]);
    free(want);
}

static void test_gemm_of_every_tile_shape(void **state) {
    (void)state;
    uint64_t seed = 0;
    for (int64_t rows = 1; rows <= 25; rows++)
        for (int64_t columns = 1; columns <= 5 * SHG_LANES + 1; columns++) {
            seed = shg_hash_word(seed, 1);
            check_gemm(rows, columns, (int64_t)(seed / 32 % 14), (int)(seed % 32));
        }
}

static void test_rows(void **state) {
    (void)state;
    for (int64_t rows = 1; rows < 20; rows += 3)
        for (int64_t columns = 1; columns < 40; columns += 2) {
            int64_t count = rows * columns;
            shg_real_t *x = integers(0, count), *y = integers(1, count), *z = integers(2, count);
            shg_pack(y, rows, x, columns, rows, 1, columns);
            shg_pack(z, columns, x, rows, columns, columns, 1);
            assert_memory_equal(x, z, (size_t)count * sizeof *x);
            double dot = 0;
            for (int64_t i = 0; i < count; i++) {
                assert_true(y[i % columns * rows + i / columns] == x[i]);
                dot += x[i] * y[i];
            }
            assert_true(shg_dot(x, y, count) == dot);

            shg_real_t *sums = integers(3, columns);
            shg_add_rows(sums, x, columns, rows, columns);
            for (int64_t i = 0; i < count; i++) sums[i % columns] -= x[i];
            memcpy(y, sums, (size_t)columns * sizeof *y);
            assert_memory_equal(y, integers(3, columns), (size_t)columns * sizeof *y);

            shg_gelu_row(z, y, z, count);
            for (int64_t i = 0; i < count; i += 7)
                assert_true(fabsl(z[i] - gelu(x[i])) + fabsl(y[i] - gelu_derivative(x[i])) < 3e-6);
        }
}

static void test_accumulator_does_not_stall(void **state) {
    (void)state;
    shg_arena arena = {.device = test_device};
    shg_accumulator sums = shg_accumulator_new(&arena, 1), more = shg_accumulator_new(&arena, 1);
    for (int i = 0; i < 100001; i++) {
        more.recent[0] += SHG_R(0.1);
        shg_accumulator_step(&more);
    }
    shg_accumulator_merge(&sums, &more);
    assert_true(fabs(shg_accumulator_value(&sums, 0) / 10000.1 - 1) < 1e-6);
    assert_int_equal(shg_arena_close(&arena), SHG_OK);
}

SHG_REAL_KERNEL(run_vector_tests, *(const shg_dtype *)params)
(shg_device *device, const shg_block *blocks, const void *params) {
    (void)blocks, (void)params;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_maths_keeps_its_errors), cmocka_unit_test(test_lanes),
        cmocka_unit_test(test_gemm_of_every_tile_shape), cmocka_unit_test(test_rows),
        cmocka_unit_test(test_accumulator_does_not_stall)};
    test_device = device;
    fenced = mmap(NULL, 2 * ARRAYS * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < ARRAYS; i++) mprotect(fenced + 2 * i * ROOM, ROOM, PROT_READ | PROT_WRITE);
    int failed = cmocka_run_group_tests_name(shg_dtype_name(SHG_REAL_DTYPE), tests, NULL, NULL);
    munmap(fenced, 2 * ARRAYS * ROOM);
    return failed ? SHG_ERR_ARGUMENT : SHG_OK;
}
