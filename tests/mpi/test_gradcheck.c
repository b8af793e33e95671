/* The gradient checker passes what is right, and catches and names each kind of fault. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/harness.h"

#define OPTS(...) SHG_OPTS(shg_gradcheck_opts, __VA_ARGS__)

static shg_tensor noise(shg_ctx *ctx, shg_dtype dtype, shg_dims shape, int dim) {
    return shg_normal(ctx, dtype, shape, shg_split(ctx, SHG_DIMS(dim)), shg_next_key(ctx));
}

static double number_after(shg_ctx *ctx, const char *words) {
    const char *at = strstr(shg_error(ctx), words);
    assert_non_null(at);
    return strtod(at + strlen(words), NULL);
}

static void assert_caught(shg_ctx *ctx, shg_status status, const char *words) {
    assert_fails(ctx, words);
    assert_int_equal(status, SHG_ERR_CHECK);
}

static shg_tensor mixture(const shg_tensor *x, void *user) {
    (void)user;
    shg_tensor product = shg_matmul(shg_tanh(x[0]), x[1]);
    return shg_mul(shg_index_select(product, 0, x[2]), shg_mean(product));
}

static void passes_right_gradients_in_every_mode(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x[] = {noise(ctx, SHG_F64, SHG_DIMS(3, 2), 0),
                      noise(ctx, SHG_C128, SHG_DIMS(2, 2), 1),
                      shg_from_global(ctx, SHG_I64, SHG_DIMS(3), NULL, (int64_t[]){2, 0, 2})};
    shg_gradcheck(mixture, x, 3, NULL, OPTS(.second_order = true, .splits = true));
    shg_gradcheck(mixture, x, 3, NULL, OPTS(.second_order = true, .quick = true));
    x[0] = shg_cast(x[0], SHG_F32);
    x[1] = shg_cast(x[1], SHG_C64);
    shg_no_grad_begin(ctx);
    shg_gradcheck(mixture, x, 3, NULL, OPTS(.splits = true));
    shg_no_grad_end(ctx);
    assert_ok(ctx);
}

static shg_tensor dropped(const shg_tensor *x, void *user) {
    (void)user;
    return shg_dropout(shg_sin(x[0]), 0.5, shg_next_key(shg_ctx_of(x[0])));
}

static void gives_each_call_the_same_keys(void **state) {
    shg_tensor x = noise(*state, SHG_F64, SHG_DIMS(9), 0);
    assert_int_equal(shg_gradcheck(dropped, &x, 1, NULL, NULL), SHG_OK);
}

typedef struct {
    shg_tensor factor;
    int calls;
} counted_factor;

/* The product of two inputs, with the second one's gradient multiplied by the factor. */
static shg_tensor wrong_factor(const shg_tensor *x, void *user) {
    counted_factor *fault = user;
    fault->calls++;
    shg_tensor live = shg_mul(x[1], fault->factor);
    return shg_mul(x[0], shg_add(shg_detach(x[1]), shg_sub(live, shg_detach(live))));
}

/* Ones, but for a 2 at one element. */
static counted_factor factor_at(shg_tensor x, int64_t row, int64_t column) {
    int64_t columns = shg_size(x, 1);
    shg_tensor places = shg_arange(shg_ctx_of(x), SHG_F64, shg_size(x, 0) * columns, NULL);
    shg_tensor here = shg_equal(places, shg_scalar_like(places, (double)(row * columns + column)));
    shg_tensor flat = shg_add_scalar(shg_cast(here, shg_dtype_of(x)), 1);
    return (counted_factor){.factor = shg_reshape(flat, shg_shape(x))};
}

static void names_a_wrong_factor_with_its_index_values_and_placement(void **state) {
    shg_ctx *ctx = *state;
    for (shg_dtype dtype = SHG_F32; dtype <= SHG_F64; dtype++) {
        shg_tensor x[] = {shg_full(ctx, dtype, SHG_NO_DIMS, NULL, 3),
                          noise(ctx, dtype, SHG_DIMS(3, 4), 1)};
        counted_factor fault = factor_at(x[1], 2, 1);
        assert_caught(ctx, shg_gradcheck(wrong_factor, x, 2, &fault, NULL),
                      "the gradient of input 1 at index (2, 1) is ");
        double ratio = number_after(ctx, "(2, 1) is ") / number_after(ctx, "differences give ");
        assert_true(fabs(ratio - 2) < 1e-3);
        assert_non_null(strstr(shg_error(ctx), shg_ranks(ctx) > 1 ? "input 1 is (3, 4) [axis 1 as "
                                                                  : "input 1 is (3, 4)"));
    }
}

static void quick_mode_finds_one_wrong_element_among_many(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x[] = {shg_full(ctx, SHG_F64, SHG_NO_DIMS, NULL, 3),
                      noise(ctx, SHG_F64, SHG_DIMS(90, 70), 0)};
    counted_factor fault = factor_at(x[1], 61, 13);
    assert_caught(ctx, shg_gradcheck(wrong_factor, x, 2, &fault, OPTS(.quick = true)),
                  "the gradient of input 1 at index (61, 13)");
    assert_in_range(fault.calls, 1, 80);
}

typedef struct {
    shg_custom_kernel *forward;
    shg_custom_backward *backward;
    shg_dims halo;
} local_op;

static shg_tensor apply_local_op(const shg_tensor *x, void *user) {
    const local_op *op = user;
    return shg_custom(x, 1,
                      SHG_OPTS(shg_custom_op, .name = "suspect", .cpu = op->forward,
                               .backward = op->backward, .halo_high = op->halo));
}

static shg_status square_kernel(const shg_custom_args *args) {
    for (int64_t i = 0; i < args->out->shape[0]; i++) {
        double _Complex z = SHG_AT(double _Complex, *args->in, i);
        SHG_AT(double _Complex, *args->out, i) = z * z;
    }
    return SHG_OK;
}

static void square_rule(const shg_custom_grads *grads) {
    grads->grad_in[0] = shg_mul(grads->grad_out[0], shg_mul_scalar(shg_conj(grads->in[0]), 2));
}

static void square_rule_without_conjugate(const shg_custom_grads *grads) {
    grads->grad_in[0] = shg_mul(grads->grad_out[0], shg_mul_scalar(grads->in[0], 2));
}

static void square_rule_off_the_tape(const shg_custom_grads *grads) {
    shg_tensor slope = shg_mul_scalar(shg_conj(shg_detach(grads->in[0])), 2);
    grads->grad_in[0] = shg_mul(grads->grad_out[0], slope);
}

static void catches_a_missing_conjugate(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor z = noise(ctx, SHG_C128, SHG_DIMS(5), 0);
    local_op right = {square_kernel, .backward = square_rule};
    local_op wrong = {square_kernel, .backward = square_rule_without_conjugate};
    shg_gradcheck(apply_local_op, &z, 1, &right, OPTS(.second_order = true));
    assert_ok(ctx);
    for (int quick = 0; quick <= 1; quick++)
        assert_caught(ctx, shg_gradcheck(apply_local_op, &z, 1, &wrong, OPTS(.quick = quick)),
                      " part of the gradient of input 0");
}

static void catches_a_second_derivative_that_is_lost(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor z = noise(ctx, SHG_C128, SHG_DIMS(5), 0);
    local_op op = {square_kernel, .backward = square_rule_off_the_tape};
    assert_int_equal(shg_gradcheck(apply_local_op, &z, 1, &op, NULL), SHG_OK);
    assert_caught(ctx, shg_gradcheck(apply_local_op, &z, 1, &op, OPTS(.second_order = true)),
                  "the second-order gradient of input 0");
}

static shg_status slope_kernel(const shg_custom_args *args) {
    shg_block u = args->in[0], v = args->out[0];
    for (int64_t i = 0; i < v.shape[0]; i++)
        SHG_AT(double, v, i) = SHG_AT(double, u, i + 1) - SHG_AT(double, u, i);
    return SHG_OK;
}

/* Each block's gradient, with one ghost that belongs to the next block's first cell. */
static shg_tensor ghosted_slope_gradient(shg_tensor g) {
    return shg_sub(shg_add_ghosts(g, SHG_DIMS(1), SHG_DIMS(0)),
                   shg_add_ghosts(g, SHG_DIMS(0), SHG_DIMS(1)));
}

static void slope_rule(const shg_custom_grads *grads) {
    grads->grad_in[0] = shg_fold(ghosted_slope_gradient(grads->grad_out[0]), grads->in[0],
                                 SHG_DIMS(0), SHG_DIMS(1), NULL);
}

static void slope_rule_without_fold(const shg_custom_grads *grads) {
    grads->grad_in[0] =
        shg_crop_ghosts(ghosted_slope_gradient(grads->grad_out[0]), SHG_DIMS(0), SHG_DIMS(1));
}

/* For a fault that needs two ranks to show. On a replicated input it needs .splits as well. */
static void assert_caught_if_split(shg_ctx *ctx, shg_function function, shg_tensor *x, int count,
                                   void *user, const char *words) {
    for (int quick = 0; quick <= 1; quick++) {
        shg_status status = shg_gradcheck(function, x, count, user, OPTS(.quick = quick));
        if (shg_ranks(ctx) > 1) assert_caught(ctx, status, words);
    }
    x[0] = shg_redistribute(x[0], NULL);
    assert_int_equal(shg_gradcheck(function, x, count, user, NULL), SHG_OK);
    shg_status status = shg_gradcheck(function, x, count, user, OPTS(.splits = true));
    if (shg_ranks(ctx) > 1) assert_caught(ctx, status, "but replicated inputs give");
}

static void catches_a_halo_that_is_not_folded(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = shg_normal(ctx, SHG_F64, SHG_DIMS(7), split_as(ctx, 0, SHG_DIMS(3, 4)), 1);
    local_op right = {slope_kernel, slope_rule, SHG_DIMS(1)};
    local_op wrong = {slope_kernel, slope_rule_without_fold, SHG_DIMS(1)};
    shg_gradcheck(apply_local_op, &x, 1, &right, OPTS(.splits = true));
    assert_ok(ctx);
    assert_caught_if_split(ctx, apply_local_op, &x, 1, &wrong, "input 0 at index (3)");
}

static shg_status scale_kernel(const shg_custom_args *args) {
    double weight = *(const double *)args->in[1].data;
    for (int64_t i = 0; i < args->out->shape[0]; i++)
        SHG_AT(double, *args->out, i) = SHG_AT(double, args->in[0], i) * weight;
    return SHG_OK;
}

/* Takes this rank's term of a sum for the whole of it. */
static shg_tensor own_term(shg_tensor sum) {
    shg_block block = {0};
    shg_block_of(sum, &block);
    return shg_from_global(shg_ctx_of(sum), SHG_F64, SHG_NO_DIMS, NULL, block.data);
}

static void scale_rule_without_all_reduce(const shg_custom_grads *grads) {
    grads->grad_in[0] = shg_mul(grads->grad_out[0], grads->in[1]);
    grads->grad_in[1] = own_term(shg_sum(shg_mul(grads->grad_out[0], grads->in[0])));
}

static shg_tensor scale(const shg_tensor *x, void *user) {
    (void)user;
    return shg_custom(x, 2,
                      SHG_OPTS(shg_custom_op, .name = "scale", .axes = "x, -> x",
                               .cpu = scale_kernel, .backward = scale_rule_without_all_reduce));
}

static void catches_a_missing_all_reduce(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x[] = {noise(ctx, SHG_F64, SHG_DIMS(7), 0),
                      shg_full(ctx, SHG_F64, SHG_NO_DIMS, NULL, 3)};
    assert_caught_if_split(ctx, scale, x, 2, NULL, "the gradient of input 1 at index ()");
}

/* Forgets the block's offset. */
static shg_status position_kernel(const shg_custom_args *args) {
    for (int64_t i = 0; i < args->out->shape[0]; i++) SHG_AT(double, *args->out, i) = (double)i;
    return SHG_OK;
}

static shg_tensor times_position(const shg_tensor *x, void *user) {
    shg_tensor constant = shg_detach(x[0]);
    return shg_mul(x[0], apply_local_op(&constant, user));
}

static void catches_values_that_depend_on_the_split(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = noise(ctx, SHG_F64, SHG_DIMS(7), 0);
    local_op op = {.forward = position_kernel};
    assert_int_equal(shg_gradcheck(times_position, &x, 1, &op, NULL), SHG_OK);
    shg_status status = shg_gradcheck(times_position, &x, 1, &op, OPTS(.splits = true));
    if (shg_ranks(ctx) > 1) assert_caught(ctx, status, "the output at index");
}

static shg_tensor root(const shg_tensor *x, void *user) {
    (void)user;
    return shg_sqrt(x[0]);
}

static void catches_a_gradient_that_is_not_finite(void **state) {
    shg_tensor x = tensor_of(*state, SHG_DIMS(3), NULL, VALUES(1, 0, 4));
    assert_caught(*state, shg_gradcheck(root, &x, 1, NULL, NULL), "at index (1) is ");
}

typedef struct {
    shg_tensor weight;
    int calls, failing_call;
} model;

static shg_tensor apply_model(const shg_tensor *ignored, void *user) {
    (void)ignored;
    model *net = user;
    bool fails = ++net->calls == net->failing_call;
    return shg_reshape(shg_sin(net->weight), SHG_DIMS(fails ? 5 : 3));
}

static void checks_parameters_in_place_and_restores_them(void **state) {
    shg_ctx *ctx = *state;
    model net = {.weight =
                     tensor_of(ctx, SHG_DIMS(3), shg_split(ctx, SHG_DIMS(0)), VALUES(1, 2, 3))};
    shg_require_grad(net.weight);
    int64_t live = shg_count(ctx, SHG_BYTES_LIVE);
    shg_gradcheck(apply_model, &net.weight, 1, &net, OPTS(.splits = true));
    assert_ok(ctx);
    assert_int_equal(shg_count(ctx, SHG_BYTES_LIVE), live);
    net.failing_call = net.calls + 3;
    assert_int_equal(shg_gradcheck(apply_model, &net.weight, 1, &net, NULL), SHG_ERR_ARGUMENT);
    assert_fails(ctx, "reshape");
    assert_values(net.weight, 1, 2, 3);
    assert_values(shg_grad_of(net.weight), 0, 0, 0);
}

static shg_tensor finiteness(const shg_tensor *x, void *user) {
    (void)user;
    return shg_isfinite(x[0]);
}

static void refuses_what_it_cannot_check(void **state) {
    shg_ctx *ctx = *state;
    shg_tensor x = noise(ctx, SHG_F64, SHG_DIMS(3), 0), index = shg_arange(ctx, SHG_I64, 3, NULL);
    shg_gradcheck(finiteness, &x, 1, NULL, NULL);
    assert_fails(ctx, "must give a live real or complex tensor");
    shg_gradcheck(root, &index, 1, NULL, NULL);
    assert_fails(ctx, "no input is real or complex");
    shg_gradcheck(root, &x, 1, NULL, OPTS(.step = -1));
    assert_fails(ctx, "the step is -1");
    shg_gradcheck(NULL, &x, 1, NULL, NULL);
    assert_fails(ctx, "the function is null");
    assert_int_equal(shg_gradcheck(root, NULL, 0, NULL, NULL), SHG_ERR_ARGUMENT);
}

/* The faulty ops' kernels are host code, so they need the CPU whatever device the suite is on. */
static int open_on_host(void **state) {
    *state = shg_open(MPI_COMM_WORLD, NULL);
    return 0;
}

#define HOST_TEST(name) cmocka_unit_test_setup_teardown(name, open_on_host, close_context)

int main(void) {
    const struct CMUnitTest tests[] = {
        MESH_TEST(passes_right_gradients_in_every_mode),
        CTX_TEST(gives_each_call_the_same_keys),
        CTX_TEST(names_a_wrong_factor_with_its_index_values_and_placement),
        MESH_TEST(quick_mode_finds_one_wrong_element_among_many),
        HOST_TEST(catches_a_missing_conjugate),
        HOST_TEST(catches_a_second_derivative_that_is_lost),
        HOST_TEST(catches_a_halo_that_is_not_folded),
        HOST_TEST(catches_a_missing_all_reduce),
        HOST_TEST(catches_values_that_depend_on_the_split),
        CTX_TEST(catches_a_gradient_that_is_not_finite),
        CTX_TEST(checks_parameters_in_place_and_restores_them),
        CTX_TEST(refuses_what_it_cannot_check),
    };
    return RUN_MPI_TESTS(tests);
}
