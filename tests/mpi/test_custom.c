/* Users' ops. Their kernels are for the CPU alone. */
#include <math.h>

#include "support/fake_device.h"
#include "support/harness.h"

#define AT(block, ...) SHG_AT(double, block, __VA_ARGS__)
#define OP(...) SHG_OPTS(shg_custom_op, __VA_ARGS__)

static const shg_dtype doubles[] = {SHG_F64, SHG_F64, SHG_F64, SHG_F64};
static const shg_gradcheck_opts all_splits = {sizeof all_splits, .quick = 1, .splits = 1};

/* v[i] = u[i - reach] * u[i + reach] + the global i */
static shg_status straddle_kernel(const shg_custom_args *args) {
    shg_block u = args->in[0], v = args->out[0];
    int64_t reach = *(const int64_t *)args->attrs;
    for (int64_t i = 0; i < v.shape[0]; i++)
        AT(v, i) = AT(u, i - reach) * AT(u, i + reach) + (double)(v.offset[0] + i);
    return SHG_OK;
}

static shg_status straddle_backward(const shg_custom_args *args) {
    shg_block u = args->in[0], du = args->grad_in[0], dv = args->grad_out[0];
    int64_t reach = *(const int64_t *)args->attrs;
    for (int64_t i = 0; i < dv.shape[0]; i++) {
        AT(du, i - reach) += AT(dv, i) * AT(u, i + reach);
        AT(du, i + reach) += AT(dv, i) * AT(u, i - reach);
    }
    return SHG_OK;
}

static shg_tensor straddle(const shg_tensor *u, void *edge) {
    int64_t reach = 2;
    return shg_custom(u, 1,
                      OP(.name = "straddle", .axes = "x -> x", .types = doubles,
                         .halo_low = SHG_DIMS(reach), .halo_high = SHG_DIMS(reach),
                         .edges = SHG_OPTS(shg_pad_opts, .edges = {*(shg_edge *)edge}, .value = 10),
                         .attrs = &reach, .attrs_size = sizeof reach, .cpu = straddle_kernel,
                         .cpu_backward = straddle_backward));
}

static void a_kernel_gets_ghosts_offsets_and_attributes(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor u =
        tensor_of(ctx, SHG_DIMS(5), split_as(ctx, 0, SHG_DIMS(1, 0, 4)), VALUES(1, 2, 3, 4, 5));
    assert_values(straddle(&u, &(shg_edge){SHG_EDGE_PERIODIC}), 12, 21, 7, 5, 10);
    shg_tensor narrow = shg_cast(u, SHG_F32);
    assert_values(straddle(&narrow, &(shg_edge){SHG_EDGE_CONSTANT}), 30, 41, 7, 23, 34);
    for (shg_edge edge = SHG_EDGE_CONSTANT; edge <= SHG_EDGE_NONE; edge++)
        shg_gradcheck(straddle, &u, 1, &edge, &all_splits);
}

static void a_backward_kernel_refuses_second_order(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor u = shg_require_grad(
        tensor_of(ctx, SHG_DIMS(5), shg_split(ctx, SHG_DIMS(0)), VALUES(1, 2, 3, 4, 5)));
    shg_tensor grad = shg_grad(straddle(&u, &(shg_edge){SHG_EDGE_PERIODIC}), u);
    assert_values(grad, 7, 4, 6, 8, 5);
    shg_backward(shg_sum(grad));
    assert_fails(ctx, "straddle: a backward kernel has no derivative");
}

/* "bi, oi -> bo, o": a product with the transposed weights, and its sum over the batch. */
static shg_status dense_kernel(const shg_custom_args *args) {
    shg_block x = args->in[0], w = args->in[1];
    for (int64_t b = 0; b < x.shape[0]; b++)
        for (int64_t o = 0; o < w.shape[0]; o++)
            for (int64_t i = 0; i < w.shape[1]; i++) {
                AT(args->out[0], b, o) += AT(x, b, i) * AT(w, o, i);
                AT(args->out[1], o) += AT(x, b, i) * AT(w, o, i);
            }
    return SHG_OK;
}

static shg_status dense_backward(const shg_custom_args *args) {
    shg_block x = args->in[0], w = args->in[1];
    for (int64_t b = 0; b < x.shape[0]; b++)
        for (int64_t o = 0; o < w.shape[0]; o++)
            for (int64_t i = 0; i < w.shape[1]; i++) {
                double grad = AT(args->grad_out[0], b, o) + AT(args->grad_out[1], o);
                AT(args->grad_in[0], b, i) += grad * AT(w, o, i);
                AT(args->grad_in[1], o, i) += grad * AT(x, b, i);
            }
    return SHG_OK;
}

static void dense_rule(const shg_custom_grads *g) {
    shg_tensor grad = shg_add(g->grad_out[0], g->grad_out[1]);
    if (g->needed[0]) g->grad_in[0] = shg_matmul(grad, g->in[1]);
    if (g->needed[1]) g->grad_in[1] = shg_matmul(shg_transpose(grad, 0, 1), g->in[0]);
}

static const shg_custom_op dense_op = {sizeof dense_op,     "dense",
                                       "bi, oi -> bo, o",   .any_strides = 1,
                                       .cpu = dense_kernel, .cpu_backward = dense_backward};

static shg_tensor dense(const shg_tensor *inputs, void *op) {
    shg_tensor outputs[2];
    shg_custom_many(inputs, 2, outputs, 2, op);
    return shg_mul(outputs[0], outputs[1]);
}

static void letters_give_shapes_splits_and_sums(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *layout = shg_split(ctx, SHG_DIMS(1, 0));
    shg_tensor stored = shg_require_grad(shg_normal(ctx, SHG_F64, SHG_DIMS(5, 2), layout, 2));
    shg_tensor in[] = {shg_normal(ctx, SHG_F64, SHG_DIMS(3, 5), layout, 1),
                       shg_transpose(stored, 0, 1)},
               out[2];
    shg_custom_op op = dense_op;
    shg_custom_many(in, 2, out, 2, &op);
    assert_close(out[0], shg_matmul(in[0], stored), 1e-13);
    assert_close(out[1], shg_sum_over(out[0], SHG_DIMS(0), false), 1e-13);
    assert_int_equal(shg_placements(out[0]).at[0],
                     shg_ranks(ctx) > 1 ? SHG_PARTIAL : SHG_REPLICATE);
    assert_close(shg_grad(out[1], stored), shg_grad(shg_matmul(in[0], stored), stored), 1e-13);

    in[1] = shg_detach(in[1]);
    shg_gradcheck(dense, in, 2, &op, &all_splits);
    op.backward = dense_rule;
    shg_gradcheck(dense, in, 2, &op, SHG_OPTS(shg_gradcheck_opts, .quick = 1, .second_order = 1));
}

/* "...t -> ...k", with t whole: every stride-th running total. */
static shg_status totals_kernel(const shg_custom_args *args) {
    shg_block x = args->in[0], y = args->out[0];
    int64_t stride = args->in_shapes[0].at[1] / args->out_shapes[0].at[1];
    if (x.strides[1] != 1) return shg_custom_fail(args, "the input is not row-major");
    for (int64_t r = 0; r < x.shape[0]; r++) {
        double total = 0;
        for (int64_t t = 0; t < x.shape[1]; t++) AT(y, r, t / stride) = total += AT(x, r, t);
    }
    return SHG_OK;
}

static void a_whole_letter_hands_its_split_on(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_transpose(tensor_of(ctx, SHG_DIMS(4, 2), shg_split(ctx, SHG_DIMS(0)),
                                           VALUES(1, 10, 2, 20, 3, 30, 4, 40)),
                                 0, 1);
    shg_tensor y = shg_custom(
        &x, 1,
        OP(.axes = "...t -> ...k", .whole = "t", .sizes = SHG_DIMS(2), .cpu = totals_kernel));
    assert_values(y, 3, 10, 30, 100);
    assert_int_equal(shg_placements(y).at[0], shg_ranks(ctx) > 1 ? 0 : SHG_REPLICATE);
}

/* The root of a real input times an integer one. Its backward kernel takes the integers for 1. */
static shg_status root_kernel(const shg_custom_args *args) {
    shg_block x = args->in[0];
    for (int64_t i = 0; i < x.shape[0]; i++) {
        if (AT(x, i) < 0)
            return shg_custom_fail(args, "element %d is negative", (int)(x.offset[0] + i));
        AT(args->out[0], i) = sqrt(AT(x, i) * (double)SHG_AT(int64_t, args->in[1], i));
    }
    return SHG_OK;
}

static shg_status root_backward(const shg_custom_args *args) {
    if (args->in[0].data || args->grad_in[1].data) return shg_custom_fail(args, "unwanted data");
    for (int64_t i = 0; i < args->out[0].shape[0]; i++)
        AT(args->grad_in[0], i) += AT(args->grad_out[0], i) / (2 * AT(args->out[0], i));
    return SHG_OK;
}

static void a_kernel_may_fail_on_one_rank(void **state) {
    shg_ctx *ctx = *state;
    const shg_layout *split = split_as(ctx, 0, SHG_DIMS(2, 1));
    shg_tensor in[] = {tensor_of(ctx, SHG_DIMS(3), split, VALUES(1, 4, -16)),
                       shg_full(ctx, SHG_I64, SHG_DIMS(3), NULL, 1)};
    const shg_custom_op *op = OP(.name = "root", .cpu = root_kernel, .cpu_backward = root_backward,
                                 .forget_inputs = 1, .save_outputs = 1);
    shg_sum(shg_custom(in, 2, op));
    assert_fails(ctx, "root: element 2 is negative");
    in[0] = shg_require_grad(shg_abs(in[0]));
    shg_tensor grad = shg_grad(shg_custom(in, 2, op), in[0]);
    assert_values(grad, 0.5, 0.25, 0.125);
    shg_backward(shg_sum(grad));
    assert_fails(ctx, "root: a backward kernel has no derivative");
}

static void wrong_shape_rule(const shg_custom_grads *g) {
    g->grad_in[0] = g->grad_out[0];
}

static void mistakes_are_named(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x =
        shg_require_grad(shg_zeros(ctx, SHG_F64, SHG_DIMS(2, 4), shg_split(ctx, SHG_DIMS(0))));
    const char *const rules[][2] = {
        {"abc -> abc", "input 0 has shape (2, 4), but should have 3 axes"},
        {"aa -> a", "axis 1 should have size 2"},
        {"ab, ab -> ab", "expected -> at \", ab -> ab\""},
        {"ab -> ab, a", "expected the end"},
        {"ab -> a?", "expected the end at \"?\""},
        {"ab -> ac", "no input has the letter c"},
    };
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        assert_false(shg_is_live(shg_custom(&x, 1, OP(.axes = rules[i][0], .cpu = totals_kernel))));
        assert_fails(ctx, rules[i][1]);
    }
    shg_custom(&x, 1, NULL);
    assert_fails(ctx, "it has no kernel");
    if (test_backend() != &shg_cuda_backend) {
        shg_custom(&x, 1, OP(.name = "mine", .cuda = totals_kernel));
        assert_fails(ctx, "mine: this device needs a .cpu kernel");
    }
    shg_custom(&x, 1, OP(.whole = "z", .cpu = totals_kernel));
    assert_fails(ctx, "only the rule's letters");
    shg_custom(&x, 1, OP(.attrs = &x, .cpu = totals_kernel));
    assert_fails(ctx, ".attrs_size");
    shg_custom(&x, 1, OP(.halo_low = SHG_DIMS(1, 1, 1), .cpu = totals_kernel));
    assert_fails(ctx, "halo");
    shg_custom((shg_tensor[]){x, SHG_NONE}, 2, OP(.cpu = totals_kernel));
    assert_fails(ctx, "input 1 is SHG_NONE");

    shg_custom_op op =
        *OP(.axes = "rt -> rk", .whole = "t", .sizes = SHG_DIMS(2), .cpu = totals_kernel);
    shg_backward(shg_sum(shg_custom(&x, 1, &op)));
    assert_fails(ctx, "neither .backward nor a backward kernel");
    op.backward = wrong_shape_rule;
    shg_backward(shg_sum(shg_custom(&x, 1, &op)));
    assert_fails(ctx, "a gradient of shape (2, 2); it must have shape (2, 4)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CTX_TEST(a_kernel_gets_ghosts_offsets_and_attributes),
        CTX_TEST(a_backward_kernel_refuses_second_order),
        MESH_TEST(letters_give_shapes_splits_and_sums),
        CTX_TEST(a_whole_letter_hands_its_split_on),
        CTX_TEST(a_kernel_may_fail_on_one_rank),
        CTX_TEST(mistakes_are_named),
    };
    return RUN_MPI_TESTS(tests);
}
