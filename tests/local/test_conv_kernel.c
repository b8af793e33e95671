/* The tuned convolution, and the recasting for cuDNN, against the plain definition. */
#include <stdlib.h>

#include "kernels/conv/classic.h"
#include "kernels/conv/reference.h"
#include "support/arrays.h"
#include "support/fake_device.h"

typedef struct {
    shg_dtype dtype;
    int ndim;
    int64_t shapes[3][2 + SHG_CONV_AXES]; /* by SHG_CONV_X, _Y and _W */
    shg_conv_params params;
} conv_case;

static uint64_t stream = 1;

static int64_t draw(int64_t least, int64_t most) {
    stream = shg_hash_word(stream, 12345);
    return least + (int64_t)((stream >> 16) % (uint64_t)(most - least + 1));
}

static shg_block random_block(const conv_case *c, int ndim, const int64_t *shape, shg_order order) {
    shg_block block = shg_dense_block(NULL, c->dtype, ndim, shape);
    int64_t count = shg_block_set_order(&block, order);
    block.data = malloc((size_t)(count * shg_dtype_size(c->dtype)) + 1);
    assert_non_null(block.data);
    shg_conv_problem type = {.dtype = c->dtype};
    for (int64_t i = 0; i < count; i++) shg_conv_put(&type, block.data, i, draw(-999, 999) / 999.0);
    return block;
}

static void make_blocks(const conv_case *c, shg_block *blocks, bool with_extras) {
    shg_conv_pass pass = c->params.pass;
    shg_order order = pass == SHG_CONV_BACKWARD_WEIGHTS ? SHG_ORDER_DENSE : SHG_ORDER_CHANNELS_LAST;
    memset(blocks, 0, SHG_CONV_BLOCKS * sizeof *blocks);
    blocks[0] = random_block(c, c->ndim, c->shapes[pass], order);
    for (int i = 0, next = 2; i < 3; i++)
        if (i != (int)pass)
            blocks[next++] = random_block(c, c->ndim, c->shapes[i],
                                          draw(0, 2) ? SHG_ORDER_CHANNELS_LAST : SHG_ORDER_PLANES);
    if (!with_extras || pass == SHG_CONV_BACKWARD_WEIGHTS) return;
    if (c->params.gelu && draw(0, 1)) blocks[1] = random_block(c, c->ndim, c->shapes[pass], order);
    if (draw(0, 1)) blocks[4] = random_block(c, 1, &c->shapes[pass][1], SHG_ORDER_DENSE);
}

static void free_blocks(shg_block *blocks) {
    for (int i = 0; i < SHG_CONV_BLOCKS; i++) free(blocks[i].data);
}

static void run_tuned(shg_device *device, const shg_block *blocks, const shg_conv_params *params) {
    launch_from_host(device, &shg_kernel_conv, blocks, SHG_CONV_BLOCKS, params);
}

static void run_plain(const shg_block *blocks, const shg_conv_params *params) {
    shg_conv_problem p = shg_conv_problem_of(blocks, params);
    for (int64_t i = 0; i < shg_block_count(blocks); i++) {
        if (p.pass != SHG_CONV_BACKWARD_WEIGHTS)
            shg_conv_finish(&p, i, shg_conv_sum(&p, i));
        else
            shg_conv_put(&p, p.w.data, i,
                         shg_conv_weight_sum(&p, i, 0, 2) + shg_conv_weight_sum(&p, i, 1, 2));
    }
}

/* Compares the results in `blocks` with the definition's. Values that are not finite must match. */
static void check_results(const conv_case *c, const shg_block *blocks) {
    shg_block plain[SHG_CONV_BLOCKS];
    memcpy(plain, blocks, sizeof plain);
    int64_t count = shg_block_count(blocks);
    for (int r = 0; r < 2; r++)
        if (blocks[r].data) plain[r].data = malloc((size_t)count * sizeof(double) + 1);
    run_plain(plain, &c->params);
    shg_conv_problem type = {.dtype = c->dtype};
    for (int r = 0; r < 2 && blocks[r].data; r++) {
        double error = 0, norm = 0;
        for (int64_t i = 0; i < count; i++) {
            double got = shg_conv_get(&type, blocks[r].data, i);
            double want = shg_conv_get(&type, plain[r].data, i);
            assert_int_equal(!!isfinite(got), !!isfinite(want));
            if (!isfinite(want)) continue;
            error += (got - want) * (got - want);
            norm += want * want;
        }
        assert_true(sqrt(error) <= (c->dtype == SHG_F32 ? 3e-6 : 1e-14) * fmax(sqrt(norm), 1));
        free(plain[r].data);
    }
}

static void check_tuned(shg_device *device, const conv_case *c) {
    shg_block blocks[SHG_CONV_BLOCKS];
    make_blocks(c, blocks, true);
    run_tuned(device, blocks, &c->params);
    check_results(c, blocks);
    free_blocks(blocks);
}

static void set_channels(conv_case *c, int64_t batch, int64_t groups, int64_t in, int64_t out) {
    c->shapes[SHG_CONV_X][0] = c->shapes[SHG_CONV_Y][0] = batch;
    c->shapes[SHG_CONV_X][1] = groups * in;
    c->shapes[SHG_CONV_Y][1] = c->shapes[SHG_CONV_W][0] = groups * out;
    c->shapes[SHG_CONV_W][1] = in;
}

static conv_case random_kind(int index, int axes) {
    conv_case c = {.dtype = draw(0, 3) ? SHG_F32 : SHG_F64, .ndim = 2 + axes};
    c.params.pass = (shg_conv_pass)(index % 3);
    c.params.gelu = c.params.pass != SHG_CONV_BACKWARD_WEIGHTS && draw(0, 2) == 0;
    return c;
}

/* Any sizes and padding, as a rank's window may have; some blocks are empty. */
static conv_case random_case(int index) {
    conv_case c = random_kind(index, (int)draw(1, 3));
    int64_t longest = c.ndim == 3 ? 70 : c.ndim == 4 ? 9 : 4, kind = draw(0, 9);
    if (kind < 2)
        set_channels(&c, draw(1, 2), draw(2, 37), 1, 1);
    else if (kind < 4)
        set_channels(&c, draw(1, 2), draw(2, 3), draw(1, 5), draw(1, 18));
    else if (kind < 6)
        set_channels(&c, draw(1, 2), 1, draw(1, 40), draw(1, 3));
    else if (kind < 9)
        set_channels(&c, draw(1, 2), 1, draw(1, 19), draw(1, 70));
    else
        set_channels(&c, draw(0, 2), 1, draw(0, 2), draw(0, 2));
    for (int a = 0; a < c.ndim - 2; a++) {
        int64_t *pad = &c.params.pad[a], taps = draw(1, c.ndim == 3 ? 9 : 3);
        int64_t stride = c.params.stride[a] = draw(0, 1) ? 1 : draw(2, 4);
        int64_t extent = (taps - 1) * (c.params.dilation[a] = draw(0, 1) ? 1 : draw(2, 4)) + 1;
        int64_t outputs = draw(kind < 9, longest), spare = draw(-1, 1);
        *pad = draw(-1, extent);
        c.shapes[SHG_CONV_W][a + 2] = taps;
        c.shapes[SHG_CONV_Y][a + 2] = outputs;
        c.shapes[SHG_CONV_X][a + 2] =
            shg_max_i64(0, (outputs - 1) * stride + extent - 2 * *pad + spare);
    }
    return c;
}

/* Large enough for Winograd's transforms, and for several tiles. */
static conv_case three_tap_case(int index) {
    static const int64_t sizes[] = {600, 28, 8};
    conv_case c = random_kind(index, index / 3 % 3 + 1);
    set_channels(&c, draw(1, 2), draw(0, 3) ? 1 : 2, draw(8, 17), draw(8, 17));
    for (int a = 0; a < c.ndim - 2; a++) {
        c.params.stride[a] = 1;
        c.params.pad[a] = c.params.dilation[a] = draw(0, 4) ? 1 : 2;
        c.shapes[SHG_CONV_W][a + 2] = 3;
        c.shapes[SHG_CONV_X][a + 2] = c.shapes[SHG_CONV_Y][a + 2] = sizes[c.ndim - 3] + draw(0, 5);
    }
    return c;
}

static void any_shape_matches_the_definition(void **state) {
    for (int i = 0; i < 450; i++) {
        conv_case c = random_case(i);
        check_tuned(*state, &c);
    }
}

static void winograd_matches_the_definition(void **state) {
    for (int i = 0; i < 18; i++) {
        conv_case c = three_tap_case(i);
        check_tuned(*state, &c);
    }
}

static void a_nan_reaches_only_the_outputs_that_read_it(void **state) {
    for (int pass = 0; pass < 3; pass++) {
        conv_case c = three_tap_case(3 + pass);
        shg_block blocks[SHG_CONV_BLOCKS];
        make_blocks(&c, blocks, true);
        shg_conv_put(&(shg_conv_problem){.dtype = c.dtype}, blocks[2].data, 0, NAN);
        run_tuned(*state, blocks, &c.params);
        check_results(&c, blocks);
        free_blocks(blocks);
    }
}

static void fill_block(const shg_block *block, double value) {
    shg_conv_problem type = {.dtype = block->dtype};
    int64_t span = 1;
    for (int d = 0; d < block->ndim; d++) span += (block->shape[d] - 1) * block->strides[d];
    for (int64_t i = 0; i < span; i++) shg_conv_put(&type, block->data, i, value);
}

/* Each element on its own, where check_results() takes a norm that a huge one would dominate. */
static void check_each_element(const conv_case *c, const shg_block *blocks, double tolerance) {
    shg_block plain[SHG_CONV_BLOCKS];
    memcpy(plain, blocks, sizeof plain);
    plain->data = malloc((size_t)shg_block_count(blocks) * sizeof(double));
    run_plain(plain, &c->params);
    shg_conv_problem type = {.dtype = c->dtype};
    for (int64_t i = 0; i < shg_block_count(blocks); i++) {
        double got = shg_conv_get(&type, blocks->data, i),
               want = shg_conv_get(&type, plain->data, i);
        assert_true(got == want || fabs(got - want) <= tolerance * fabs(want));
    }
    free(plain->data);
}

/* In either operand of each pass. In a corner, the cell is one that some taps never meet. */
static void a_huge_cell_spoils_only_the_outputs_that_read_it(void **state) {
    static const double sizes[] = {1e20, 1e5, INFINITY, 1e30};
    for (int i = 0; i < 18; i++) {
        conv_case c = three_tap_case(i);
        c.params.gelu = false;
        shg_block blocks[SHG_CONV_BLOCKS], *spiked = &blocks[2 + i / 9];
        make_blocks(&c, blocks, false);
        for (int k = 2; k < 4; k++) fill_block(&blocks[k], 1);
        int64_t at = 0;
        for (int d = 0; d < c.ndim && i % 2; d++) at += spiked->shape[d] / 2 * spiked->strides[d];
        /* An infinite weight or y would meet zero padding, which the definition skips. */
        double size = sizes[i / 9 == 0 && c.params.pass != SHG_CONV_BACKWARD_DATA ? i % 4 : i % 2];
        shg_conv_put(&(shg_conv_problem){.dtype = c.dtype}, spiked->data, at, size);
        run_tuned(*state, blocks, &c.params);
        check_each_element(&c, blocks, 1e-5);
        free_blocks(blocks);
    }
}

/* Temperatures near 288, and a Laplacian of each channel. The nine-point one is transformed, so its
 * error follows the size of the inputs. The five-point one is summed directly. */
static void a_laplacian_of_kelvins_is_within_the_stated_bound(void **state) {
    static const float stencils[2][9] = {{0, 1, 0, 1, -4, 1, 0, 1, 0},
                                         {.25F, .5F, .25F, .5F, -3, .5F, .25F, .5F, .25F}};
    conv_case c = {.dtype = SHG_F32,
                   .ndim = 4,
                   .shapes = {{1, 8, 34, 34}, {1, 8, 32, 32}, {8, 8, 3, 3}},
                   .params = {.pass = SHG_CONV_FORWARD, .stride = {1, 1}, .dilation = {1, 1}}};
    for (int s = 0; s < 2; s++) {
        shg_block blocks[SHG_CONV_BLOCKS] = {
            random_block(&c, 4, c.shapes[SHG_CONV_Y], SHG_ORDER_CHANNELS_LAST),
            {0},
            random_block(&c, 4, c.shapes[SHG_CONV_X], SHG_ORDER_DENSE),
            random_block(&c, 4, c.shapes[SHG_CONV_W], SHG_ORDER_DENSE)};
        float *y = blocks[0].data, *x = blocks[2].data, *w = blocks[3].data;
        for (int i = 0; i < 8 * 34 * 34; i++) x[i] = 288 + 5 * x[i];
        for (int i = 0; i < 8 * 8 * 9; i++) w[i] = i / 72 == i / 9 % 8 ? stencils[s][i % 9] : 0;
        run_tuned(*state, blocks, &c.params);
        shg_conv_problem p = shg_conv_problem_of(blocks, &c.params);
        for (int i = 0; i < 8 * 32 * 32; i++)
            assert_true(fabs(y[i] - shg_conv_sum(&p, i)) < (s == 0 ? 5e-5 : 3e-7 * 6 * 293));
        free_blocks(blocks);
    }
}

/* Kernels up to 9 x 9, on grids that have whole blocks of rows and several tiles. */
static void lanewise_kernels_match_the_definition(void **state) {
    for (int i = 0; i < 36; i++) {
        conv_case c = random_kind(i, 2);
        if (i % 2)
            set_channels(&c, draw(1, 2), draw(1, 26), 1, 1);
        else if (i % 4)
            set_channels(&c, draw(1, 2), 1, 1, draw(0, 1) ? 1 << draw(0, 3) : draw(3, 15));
        else
            set_channels(&c, draw(1, 2), 1, draw(1, 3) * 4, draw(1, 2));
        for (int a = 0; a < 2; a++) {
            int64_t taps = c.shapes[SHG_CONV_W][a + 2] = draw(0, 1) ? 7 : draw(1, 9);
            c.params.stride[a] = draw(0, 3) ? 1 : 2;
            c.params.dilation[a] = 1;
            c.params.pad[a] = draw(0, 1) * (taps / 2);
            int64_t outputs = c.shapes[SHG_CONV_Y][a + 2] = draw(8, 27);
            c.shapes[SHG_CONV_X][a + 2] =
                (outputs - 1) * c.params.stride[a] + taps - 2 * c.params.pad[a];
        }
        check_tuned(*state, &c);
    }
}

static void kernels_as_wide_as_their_stride_match_the_definition(void **state) {
    for (int i = 0; i < 27; i++) {
        conv_case c = random_kind(i, i / 3 % 3 + 1);
        set_channels(&c, draw(1, 2), 1, draw(1, 25), draw(1, 20));
        for (int a = 0; a < c.ndim - 2; a++) {
            int64_t taps = c.params.stride[a] = c.shapes[SHG_CONV_W][a + 2] = draw(1, 3);
            c.params.dilation[a] = 1;
            c.params.pad[a] = draw(-1, 1) * taps;
            c.shapes[SHG_CONV_X][a + 2] = taps * (c.shapes[SHG_CONV_Y][a + 2] = draw(1, 5));
        }
        check_tuned(*state, &c);
    }
}

/* Stands in for cuDNN: it checks what cuDNN would, and computes from the descriptors alone. */
static shg_status stand_in(shg_device *device, const shg_classic_conv *conv, void *const *data,
                           bool *declined) {
    (void)declined;
    shg_block blocks[SHG_CONV_BLOCKS] = {0};
    shg_conv_params params = {.pass = (shg_conv_pass)conv->pass};
    assert_in_range(conv->ndim, 4, 5);
    assert_int_equal(conv->size[SHG_CONV_X][1], conv->groups * conv->size[SHG_CONV_W][1]);
    for (int a = 0, d = 2; d < conv->ndim; a++, d++) {
        int room = conv->size[SHG_CONV_X][d] + 2 * conv->pad[a] -
                   conv->dilation[a] * (conv->size[SHG_CONV_W][d] - 1) - 1;
        assert_true(conv->pad[a] >= 0 && room >= 0);
        assert_int_equal(conv->size[SHG_CONV_Y][d], 1 + room / conv->stride[a]);
        params.stride[a] = conv->stride[a];
        params.dilation[a] = conv->dilation[a];
        params.pad[a] = conv->pad[a];
    }
    for (int i = 0, next = 2; i < 3; i++) {
        shg_block *block = &blocks[i == conv->pass ? 0 : next++];
        *block = (shg_block){.data = data[i], .dtype = conv->dtype, .ndim = conv->ndim};
        for (int d = 0; d < conv->ndim; d++) {
            block->shape[d] = conv->size[i][d];
            block->strides[d] = conv->step[i][d];
        }
        assert_true(shg_block_has_order(block, SHG_ORDER_CHANNELS_LAST));
    }
    run_tuned(device, blocks, &params);
    return SHG_OK;
}

static void classic_descriptors_describe_the_same_convolution(void **state) {
    if (!((shg_device *)*state)->backend->host_memory) skip();
    for (int i = 0; i < 300; i++) {
        conv_case c = random_case(i);
        c.params.gelu = false;
        shg_block blocks[SHG_CONV_BLOCKS];
        make_blocks(&c, blocks, false);
        bool declined = false, empty = false;
        for (int k = 0; k < 3; k++) empty |= shg_product(c.shapes[k], c.ndim) == 0;
        assert_int_equal(shg_run_classic(*state, blocks, &c.params, stand_in, &declined), SHG_OK);
        assert_int_equal(declined, empty);
        if (!declined) check_results(&c, blocks);
        free_blocks(blocks);
    }
}

static int open_device(void **state) {
    static shg_device device = {.threads = 3};
    device.backend = test_backend();
    *state = &device;
    return shg_device_open(&device) != SHG_OK;
}

static int close_device(void **state) {
    shg_device *device = *state;
    assert_int_equal(device->pool.live, 0);
    shg_device_close(device);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_shape_matches_the_definition),
        cmocka_unit_test(winograd_matches_the_definition),
        cmocka_unit_test(a_nan_reaches_only_the_outputs_that_read_it),
        cmocka_unit_test(a_huge_cell_spoils_only_the_outputs_that_read_it),
        cmocka_unit_test(a_laplacian_of_kelvins_is_within_the_stated_bound),
        cmocka_unit_test(lanewise_kernels_match_the_definition),
        cmocka_unit_test(kernels_as_wide_as_their_stride_match_the_definition),
        cmocka_unit_test(classic_descriptors_describe_the_same_convolution),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
