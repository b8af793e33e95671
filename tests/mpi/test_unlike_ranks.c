/* An argument that differs between ranks is an error that names the call. */
#include <stdio.h>
#include <string.h>

#include "support/fake_device.h"
#include "support/harness.h"

/* `odd` is 1 on the last rank alone, or on none. `x` is a replicated (2, 2, 4, 4). */
static const char *call_number(int number, shg_tensor x, int odd) {
    shg_ctx *ctx = shg_ctx_of(x);
    shg_dims one = SHG_DIMS(1), shape = SHG_DIMS(4, 4);
    shg_tensor weight = shg_full(ctx, SHG_F64, SHG_DIMS(2, 2, 1, 1), NULL, 1);
    shg_params *params = shg_params_new(ctx);
    switch (number) {
    case 0: shg_dropout(x, 0.5, 7 + (uint64_t)odd); return "dropout";
    case 1: shg_dropout(x, 0.5 + 0.1 * odd, 7); return "dropout";
    case 2: shg_full(ctx, SHG_F64, shape, NULL, odd); return "full";
    case 3: shg_full_like(x, odd); return "full_like";
    case 4: shg_zeros(ctx, odd ? SHG_F32 : SHG_F64, shape, NULL); return "zeros";
    case 5: shg_zeros(ctx, SHG_F32, shape, shg_split(ctx, SHG_DIMS(odd))); return "zeros";
    case 6: shg_normal(ctx, SHG_F64, shape, NULL, (uint64_t)odd); return "normal";
    case 7: (odd ? shg_uniform : shg_normal)(ctx, SHG_F64, shape, NULL, 1); return "uniform";
    case 8: shg_pad(x, one, one, SHG_OPTS(shg_pad_opts, .value = odd)); return "pad";
    case 9:
        shg_pad(x, one, one,
                SHG_OPTS(shg_pad_opts, .edges = {odd ? SHG_EDGE_PERIODIC : SHG_EDGE_REFLECT}));
        return "pad";
    case 10:
        shg_rfftn(x, SHG_OPTS(shg_fft_opts, .norm = odd ? SHG_FFT_ORTHO : SHG_FFT_BACKWARD));
        return "rfftn";
    case 11: shg_conv(x, weight, SHG_NONE, SHG_OPTS(shg_conv_opts, .gelu = odd)); return "conv";
    case 12: shg_transpose(x, odd ? 0 : 2, odd ? 1 : 3); return "transpose";
    case 13: shg_softmax(x, 2 + odd); return "softmax";
    case 14: shg_select(x, 2, odd); return "select";
    case 15: shg_mul_scalar(x, 2 + odd); return "mul_scalar";
    case 16:
        shg_layer_norm(x, 1, SHG_NONE, SHG_NONE, SHG_OPTS(shg_norm_opts, .eps = 1 + odd));
        return "layer_norm";
    case 17: shg_wavenumbers(x, 2 + odd); return "wavenumbers";
    case 18: shg_adam(params, SHG_OPTS(shg_optim_opts, .rate = 1 + odd)); return "adam";
    case 19: shg_adamw(params, SHG_OPTS(shg_optim_opts, .weight_decay = odd)); return "adamw";
    case 20: shg_sgd(params, SHG_OPTS(shg_optim_opts, .clip_norm = odd)); return "sgd";
    case 21: shg_optim_set_rate(shg_sgd(params, NULL), odd); return "optim_set_rate";
    case 22:
        shg_max_pool(x, SHG_DIMS(3 - odd), SHG_OPTS(shg_pool_opts, .stride = SHG_DIMS(3)));
        return "max_pool";
    default: return NULL;
    }
}

static void each_kind_of_argument_is_compared(void **state) {
    shg_ctx *ctx = *state;
    int last = shg_ranks(ctx) - 1;
    shg_tensor x = shg_full(ctx, SHG_F64, SHG_DIMS(2, 2, 4, 4), NULL, 1);
    char rank[32];
    snprintf(rank, sizeof rank, "rank %d", last);
    for (int number = 0; call_number(number, x, 0); number++) {
        assert_ok(ctx);
        if (last == 0) continue;
        const char *name = call_number(number, x, shg_rank(ctx) == last);
        shg_exp(shg_add_scalar(x, shg_rank(ctx))); /* a later difference */
        assert_fails(ctx, name);
        assert_non_null(strstr(shg_error(ctx), "the ranks have made different calls"));
        assert_non_null(strstr(shg_error(ctx), rank));
    }
}

static void the_first_of_many_calls_that_differs_is_named(void **state) {
    shg_ctx *ctx = *state;
    if (shg_ranks(ctx) == 1) return;
    shg_tensor x = shg_zeros(ctx, SHG_F64, SHG_NO_DIMS, NULL);
    for (int i = 0; i < 1000; i++)
        shg_release(i == 617 && shg_rank(ctx) > 0 ? shg_sin(x) : shg_neg(x));
    assert_fails(ctx, "rank 0 called neg where rank 1 called sin");
}

static void an_optimiser_with_unlike_rates_never_updates(void **state) {
    shg_ctx *ctx = *state;
    if (shg_ranks(ctx) == 1) return;
    shg_params *params = shg_params_new(ctx);
    shg_tensor w = shg_param_from(params, "w", shg_full(ctx, SHG_F64, SHG_DIMS(1), NULL, 3));
    shg_optim *sgd = shg_sgd(params, SHG_OPTS(shg_optim_opts, .rate = 1 + shg_rank(ctx)));
    assert_fails(ctx, "sgd has other arguments on rank 1 than on rank 0");
    shg_backward(shg_square(w));
    assert_int_equal(shg_optim_step(sgd), SHG_ERR_USAGE);
    assert_fails(ctx, "optim_step");
    assert_values(w, 3);
}

/* What lies beyond a list's count, or in a user's own attributes, is no argument. */
static shg_status copy_kernel(const shg_custom_args *args) {
    SHG_AT(double, args->out[0], 0) = SHG_AT(double, args->in[0], 0);
    return SHG_OK;
}

static void bytes_that_mean_nothing_may_differ(void **state) {
    shg_ctx *ctx = *state;
    int64_t rank = shg_rank(ctx);
    shg_tensor x = shg_full(ctx, SHG_F64, (shg_dims){2, {1, 1, rank}}, NULL, 5);
    x = shg_reshape(shg_permute(x, (shg_dims){2, {1, 0, rank}}), (shg_dims){1, {1, rank}});
    x = shg_custom(
        &x, 1,
        SHG_OPTS(shg_custom_op, .cpu = copy_kernel, .attrs = &rank, .attrs_size = sizeof rank));
    assert_values(shg_expand(x, (shg_dims){1, {2, rank}}), 5, 5);
}

int main(void) {
    keep_off_gpu();
    const struct CMUnitTest tests[] = {CTX_TEST(each_kind_of_argument_is_compared),
                                       CTX_TEST(the_first_of_many_calls_that_differs_is_named),
                                       CTX_TEST(an_optimiser_with_unlike_rates_never_updates),
                                       CTX_TEST(bytes_that_mean_nothing_may_differ)};
    return RUN_MPI_TESTS(tests);
}
