/* Losses, written in other ops. */
#include "autograd/op.h"

static bool check_pair(const char *name, shg_tensor x, shg_tensor y) {
    const shg_value *a = shg_get(x, name), *b = shg_get(y, name);
    if (!a || !b)
        shg_fail(x.ctx ? x.ctx : y.ctx, SHG_ERR_ARGUMENT, "%s: it takes two live tensors", name);
    else if (!shg_same_shape(&a->sharding, &b->sharding))
        shg_fail(x.ctx, SHG_ERR_ARGUMENT, "%s: the shapes must be equal; got %s and %s", name,
                 shg_sharding_text(&a->sharding).chars, shg_sharding_text(&b->sharding).chars);
    return !shg_failed(x.ctx);
}

static shg_tensor squared_size(shg_tensor x) {
    if (!shg_is_complex(shg_dtype_of(x))) return shg_square(x);
    x = shg_reduce_partial(x);
    return shg_add(shg_square(shg_real(x)), shg_square(shg_imag(x)));
}

shg_tensor shg_mse(shg_tensor x, shg_tensor y) {
    if (!check_pair("mse", x, y)) return shg_poison(x.ctx);
    shg_scope_begin(x.ctx);
    return shg_scope_end(x.ctx, shg_mean(squared_size(shg_sub(x, y))));
}

/* Each sample's 2-norm. Its gradient at zero is zero, where the square root's would be infinite. */
static shg_tensor sample_norms(shg_tensor x) {
    shg_dims others = {0};
    for (int64_t d = 1; d < shg_shape(x).count; d++) others.at[others.count++] = d;
    shg_tensor squares = shg_reduce_partial(shg_sum_over(squared_size(x), others, false));
    shg_tensor zero = shg_scalar_like(squares, 0), is_zero = shg_equal(squares, zero);
    shg_tensor roots = shg_sqrt(shg_where(is_zero, shg_scalar_like(squares, 1), squares));
    return shg_where(is_zero, zero, roots);
}

shg_tensor shg_relative_l2(shg_tensor x, shg_tensor y) {
    if (!check_pair("relative_l2", x, y)) return shg_poison(x.ctx);
    shg_scope_begin(x.ctx);
    shg_tensor errors = sample_norms(shg_sub(x, y));
    return shg_scope_end(x.ctx, shg_mean(shg_div(errors, sample_norms(y))));
}
