/* The tuned kernels of the FNO against their plain references, on seeded random shapes. */
#include <math.h>
#include <stdlib.h>

#include "support/arrays.h"
#include "support/fake_device.h"
#include "support/fno_reference.h"
#include "support/testing.h"

enum { MAX_BLOCKS = 10 };

static int64_t trials = 80;

typedef struct {
    shg_device device, host;
    uint64_t random;
} bench;

static int64_t draw(bench *b, int64_t low, int64_t high) {
    b->random = shg_hash_word(b->random, 1);
    return low + (int64_t)(b->random % (uint64_t)(high - low + 1));
}

/* From 1 to `high`, and now and then 0. */
static int64_t draw_size(bench *b, int64_t high) {
    return draw(b, 0, 24) ? draw(b, 1, high) : 0;
}

/* Widths on both sides of every tile's edge, the small ones more often. */
static int64_t draw_channels(bench *b) {
    return draw_size(b, draw(b, 0, 2) ? 36 : 90);
}

static int64_t reals_in(const shg_block *block) {
    return block->ndim ? shg_block_count(block) * (shg_is_complex(block->dtype) ? 2 : 1) : 0;
}

static double real_at(const shg_block *block, int64_t i) {
    return shg_is_double(block->dtype) ? ((double *)block->data)[i] : ((float *)block->data)[i];
}

/* Runs both kernels on random data, in either precision. Blocks are allocated exactly, for a
 * sanitizer to guard. */
static void compare(bench *b, const shg_kernel *kernel, shg_kernel_fn *reference, shg_block *blocks,
                    int outputs, int count, const void *params) {
    shg_block wanted[MAX_BLOCKS];
    bool wide = draw(b, 0, 2) == 0;
    size_t size = wide ? sizeof(double) : sizeof(float);
    for (int i = 0; i < count; i++) {
        if (wide && blocks[i].ndim) blocks[i].dtype = shg_promote(blocks[i].dtype, SHG_F64);
        int64_t reals = reals_in(&blocks[i]);
        void *data = reals ? malloc((size_t)reals * size) : NULL;
        for (int64_t j = 0; j < reals; j++) {
            double value = i < outputs ? NAN : (double)draw(b, -1000, 1000) / 700;
            if (wide)
                ((double *)data)[j] = value;
            else
                ((float *)data)[j] = (float)value;
        }
        blocks[i].data = data;
        wanted[i] = blocks[i];
        if (i < outputs && reals) wanted[i].data = calloc((size_t)reals, size);
    }
    b->device.threads = (int)draw(b, 1, 4);
    launch_from_host(&b->device, kernel, blocks, count, params);
    b->device.threads = 1;
    assert_int_equal(reference(&b->host, wanted, params), SHG_OK);
    for (int i = 0; i < outputs; i++) {
        double error = 0, norm = 100;
        for (int64_t j = 0; j < reals_in(&blocks[i]); j++) {
            error += pow(real_at(&blocks[i], j) - real_at(&wanted[i], j), 2);
            norm += pow(real_at(&wanted[i], j), 2);
        }
        if (!(sqrt(error / norm) < (wide ? 1e-13 : 1e-5)))
            fail_msg("%s: output %d %s is off by %g", kernel->name, i,
                     shg_shape_text(blocks[i].ndim, blocks[i].shape).chars, sqrt(error / norm));
        free(wanted[i].data);
    }
    for (int i = 0; i < count; i++) free(blocks[i].data);
    assert_int_equal(b->device.pool.live, 0);
}

static shg_block dense(shg_dims shape) {
    return shg_dense_block(NULL, SHG_F32, (int)shape.count, shape.at);
}

static shg_block with_channels(shg_block block, int64_t channels) {
    block.shape[1] = channels;
    shg_block_set_order(&block,
                        shg_is_complex(block.dtype) ? SHG_ORDER_DENSE : SHG_ORDER_CHANNELS_LAST);
    return block;
}

/* A block somewhere in a global grid, and modes for it: at times more than the grid has. */
typedef struct {
    shg_block field, modes;
    shg_spectral_params params;
} scene;

static scene draw_scene(bench *b) {
    static const int64_t longest[] = {300, 12, 4};
    int axes = (int)draw(b, 1, 3), long_axis = (int)draw(b, 0, 2 * axes);
    scene s = {.field = {.dtype = SHG_F32, .ndim = axes + 2, .shape = {draw_size(b, 3)}},
               .params = {.inverse = draw(b, 0, 1), .gelu = draw(b, 0, 1)}};
    s.modes = s.field;
    s.modes.dtype = SHG_C64;
    for (int a = 0; a < axes; a++) {
        s.field.shape[a + 2] = draw_size(b, longest[axes - 1] + (a == long_axis ? 50 : 0));
        s.field.offset[a + 2] = draw(b, 0, 1) * draw(b, 0, 4);
        s.params.grid[a] =
            s.field.offset[a + 2] + s.field.shape[a + 2] + draw(b, !s.field.shape[a + 2], 1);
        s.modes.shape[a + 2] = draw_size(b, 17 - 4 * axes);
    }
    return s;
}

static shg_block sometimes(bench *b, shg_block block) {
    return draw(b, 0, 3) ? block : (shg_block){0};
}

static void test_truncated_dft(void **state) {
    bench *b = *state;
    for (int trial = 0; trial < trials; trial++) {
        scene s = draw_scene(b);
        int64_t channels = draw_channels(b);
        shg_block blocks[] = {with_channels(s.modes, channels), with_channels(s.field, channels)};
        compare(b, &shg_kernel_truncated_dft, shg_reference_truncated_dft, blocks, 1, 2, &s.params);
    }
}

static void test_block(void **state) {
    bench *b = *state;
    for (int trial = 0; trial < trials; trial++) {
        scene s = draw_scene(b);
        int64_t ins = draw_channels(b), outs = draw_channels(b);
        shg_block blocks[5] = {with_channels(s.field, outs),
                               sometimes(b, with_channels(s.modes, outs))};
        if (blocks[1].ndim == 0 || draw(b, 0, 3)) {
            blocks[2] = with_channels(s.field, ins);
            blocks[3] = dense(SHG_DIMS(outs, ins));
            blocks[4] = sometimes(b, dense(SHG_DIMS(outs)));
        }
        compare(b, &shg_kernel_block, shg_reference_block, blocks, 1, 5, &s.params);
    }
}

static void test_block_grad(void **state) {
    bench *b = *state;
    for (int trial = 0; trial < trials; trial++) {
        scene s = draw_scene(b);
        int64_t ins = draw_channels(b), outs = draw_channels(b);
        shg_block x = with_channels(s.field, ins), weight = dense(SHG_DIMS(outs, ins));
        shg_block blocks[7] = {[3] = with_channels(s.field, outs), [5] = x};
        blocks[1] = sometimes(b, weight);
        blocks[2] = sometimes(b, dense(SHG_DIMS(outs)));
        if (draw(b, 0, 3)) {
            blocks[0] = x;
            blocks[4] = sometimes(b, with_channels(s.modes, ins));
            blocks[6] = weight;
        }
        compare(b, &shg_kernel_block_grad, shg_reference_block_grad, blocks, 3, 7, &s.params);
    }
}

static void test_head(void **state) {
    bench *b = *state;
    for (int trial = 0; trial < trials / 2; trial++) {
        shg_block corner = draw_scene(b).field, x = corner;
        for (int d = 2; trial % 2 && d < x.ndim; d++) x.shape[d] += draw(b, 0, 2);
        int64_t width = draw_channels(b), hidden = draw_channels(b),
                outs = trial % 3 ? 1 : draw_size(b, 18);
        x = with_channels(x, width);
        shg_block y = with_channels(corner, outs), w1 = dense(SHG_DIMS(hidden, width)),
                  b1 = dense(SHG_DIMS(hidden));
        shg_block w2 = dense(SHG_DIMS(outs, hidden)), b2 = dense(SHG_DIMS(outs)),
                  maybe_b1 = sometimes(b, b1);
        compare(b, &shg_kernel_head, shg_reference_head,
                (shg_block[]){y, x, w1, maybe_b1, w2, sometimes(b, b2)}, 1, 6, NULL);
        compare(b, &shg_kernel_head_grad, shg_reference_head_grad,
                (shg_block[]){x, w1, b1, w2, b2, y, x, w1, maybe_b1, w2}, 5, 10, NULL);
    }
}

static void test_mix(void **state) {
    bench *b = *state;
    for (int trial = 0; trial < trials; trial++) {
        shg_mix_params params = {trial % 3};
        int64_t rows = draw_size(b, 14), columns = draw_size(b, 14), depth = draw_size(b, 20),
                modes = draw_size(b, trial % 4 ? 40 : 700);
        const shg_dims shapes[] = {SHG_DIMS(rows, columns, modes),
                                   params.form == SHG_MIX_AHB ? SHG_DIMS(depth, rows, modes)
                                                              : SHG_DIMS(rows, depth, modes),
                                   params.form == SHG_MIX_ABH ? SHG_DIMS(columns, depth, modes)
                                                              : SHG_DIMS(depth, columns, modes)};
        shg_block blocks[3];
        for (int i = 0; i < 3; i++) blocks[i] = shg_dense_block(NULL, SHG_C64, 3, shapes[i].at);
        compare(b, &shg_kernel_mix, shg_reference_mix, blocks, 1, 3, &params);
    }
}

/* A float32 sum of a million terms near 0.1 would drift by a percent. */
static void test_long_sums_do_not_drift(void **state) {
    enum { POINTS = 1 << 20 };
    bench *b = *state;
    float *ones = malloc(POINTS * sizeof *ones), *tenths = malloc(POINTS * sizeof *tenths), sums[2];
    for (int i = 0; i < POINTS; i++) ones[i] = 1, tenths[i] = 0.1F;
    const int64_t shape[] = {1, 1, POINTS};
    const shg_block blocks[7] = {[1] = shg_dense_block(&sums[0], SHG_F32, 2, shape),
                                 [2] = shg_dense_block(&sums[1], SHG_F32, 1, shape),
                                 [3] = shg_dense_block(tenths, SHG_F32, 3, shape),
                                 [5] = shg_dense_block(ones, SHG_F32, 3, shape)};
    launch_from_host(&b->device, &shg_kernel_block_grad, blocks, 7, &(shg_spectral_params){0});
    for (int i = 0; i < 2; i++) assert_true(fabs(sums[i] / (0.1 * POINTS) - 1) < 1e-5);
    const shg_block mean[] = {shg_dense_block(sums, SHG_C64, 3, (int64_t[]){1, 1, 1}), blocks[3]};
    launch_from_host(&b->device, &shg_kernel_truncated_dft, mean, 2,
                     &(shg_spectral_params){{POINTS}, .inverse = true});
    assert_true(fabs(sums[0] / 0.1 - 1) < 1e-5);
    free(ones);
    free(tenths);
}

static int open_bench(void **state) {
    bench *b = *state = calloc(1, sizeof *b);
    b->device = (shg_device){.backend = test_backend(), .threads = 1};
    b->host = (shg_device){.backend = &shg_cpu_backend, .threads = 1};
    return shg_device_open(&b->device) != SHG_OK || shg_device_open(&b->host) != SHG_OK;
}

static int close_bench(void **state) {
    shg_device_close(&((bench *)*state)->device);
    shg_device_close(&((bench *)*state)->host);
    free(*state);
    return 0;
}

int main(int argc, char **argv) {
    if (argc == 2) trials = strtoll(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_truncated_dft), cmocka_unit_test(test_block),
        cmocka_unit_test(test_block_grad),    cmocka_unit_test(test_head),
        cmocka_unit_test(test_mix),           cmocka_unit_test(test_long_sums_do_not_drift),
    };
    return cmocka_run_group_tests(tests, open_bench, close_bench);
}
