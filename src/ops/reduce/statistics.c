/* Variances, and logarithms of sums of exponentials. Each first subtracts a number that cannot
 * change the result, so that number needs no gradient. */
#include <math.h>

#include "ops/real.h"
#include "ops/reduce/reduce.h"

shg_tensor shg_squared_size(shg_tensor x) {
    if (!shg_is_complex(shg_dtype_of(x))) return shg_square(x);
    x = shg_reduce_partial(x);
    return shg_add(shg_square(shg_real(x)), shg_square(shg_imag(x)));
}

/* The second mean removes the rounding of the first, which can be as large as the spread. */
shg_tensor shg_var_over(shg_tensor x, shg_dims dims, bool keep_dims, double correction) {
    shg_ctx *ctx = x.ctx;
    double count = (double)shg_reduced_count("var", x, &dims);
    if (count < 0) return shg_poison(ctx);
    if (!isfinite(correction))
        return shg_fail(ctx, SHG_ERR_ARGUMENT, "var: the correction is %g, but must be finite",
                        correction);
    shg_scope_begin(ctx);
    x = shg_reduce_partial(x);
    shg_no_grad_begin(ctx);
    shg_tensor rough_mean = shg_mean_over(x, dims, true);
    shg_no_grad_end(ctx);
    x = shg_sub(x, rough_mean);
    x = shg_sub(x, shg_mean_over(x, dims, true));
    shg_tensor biased = shg_mean_over(shg_squared_size(x), dims, keep_dims);
    return shg_scope_end(ctx, shg_mul_scalar(biased, count / fmax(count - correction, 0)));
}

shg_tensor shg_var(shg_tensor x, double correction) {
    return shg_var_over(x, shg_all_dims(x), false, correction);
}

shg_tensor shg_logsumexp_over(shg_tensor x, shg_dims dims, bool keep_dims) {
    shg_ctx *ctx = x.ctx;
    int64_t count = shg_reduced_count("logsumexp", x, &dims);
    if (count < 0) return shg_poison(ctx);
    shg_scope_begin(ctx);
    shg_sharding sharding;
    x = shg_real_input(x, "logsumexp", 0, &sharding);
    shg_no_grad_begin(ctx);
    shg_tensor top = (count > 0 ? shg_max_over : shg_sum_over)(x, dims, true);
    top = shg_where(shg_isfinite(top), top, shg_scalar_like(top, 0));
    shg_no_grad_end(ctx);
    shg_tensor sum = shg_sum_over(shg_exp(shg_sub(x, top)), dims, keep_dims);
    return shg_scope_end(ctx, shg_add(shg_log(sum), shg_reshape(top, shg_shape(sum))));
}

shg_tensor shg_logsumexp(shg_tensor x) {
    return shg_logsumexp_over(x, shg_all_dims(x), false);
}
