/* Losses, written in other ops. */
#include "ops/loss/norms.h"
#include "ops/reduce/reduce.h"

static bool check_pair(const char *name, shg_tensor x, shg_tensor y) {
    const shg_value *a = shg_get(x, name), *b = shg_get(y, name);
    if (!a || !b)
        shg_fail(x.ctx ? x.ctx : y.ctx, SHG_ERR_ARGUMENT, "%s: it takes two live tensors", name);
    else if (!shg_same_shape(&a->sharding, &b->sharding))
        shg_fail(x.ctx, SHG_ERR_ARGUMENT, "%s: the shapes must be equal; got %s and %s", name,
                 shg_sharding_text(&a->sharding).chars, shg_sharding_text(&b->sharding).chars);
    return !shg_failed(x.ctx);
}

shg_tensor shg_mse(shg_tensor x, shg_tensor y) {
    if (!check_pair("mse", x, y)) return shg_poison(x.ctx);
    shg_scope_begin(x.ctx);
    return shg_scope_end(x.ctx, shg_mean(shg_squared_size(shg_sub(x, y))));
}

static shg_tensor norms(shg_tensor x) {
    x = shg_reduce_partial(shg_shape(x).count == 0 ? shg_unsqueeze(x, 0) : x);
    x = shg_to_dtype(x, shg_float_dtype(shg_dtype_of(x)));
    return shg_sample_norms(&x, 1);
}

shg_tensor shg_relative_l2(shg_tensor x, shg_tensor y) {
    if (!check_pair("relative_l2", x, y)) return shg_poison(x.ctx);
    shg_scope_begin(x.ctx);
    shg_tensor difference = shg_sub(x, y), errors = norms(difference);
    return shg_scope_end(x.ctx, shg_mean_ratio(errors, norms(y), shg_dtype_of(difference)));
}
