#include "ops/real.h"

#include <inttypes.h>

shg_tensor shg_real_input(shg_tensor x, const char *name, int64_t ndim, shg_sharding *sharding) {
    *sharding = (shg_sharding){0};
    const shg_value *value = shg_get(x, name);
    if (!value) return shg_poison(x.ctx);
    shg_note_caller(&x.ctx->world, name);
    if (shg_is_complex(value->dtype))
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT, "%s: the tensor is %s, but must be real", name,
                        shg_dtype_name(value->dtype));
    if (value->sharding.ndim < ndim)
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT,
                        "%s: the tensor has shape %s, but needs at least %" PRId64 " axes", name,
                        shg_shape_text(value->sharding.ndim, value->sharding.shape).chars, ndim);
    *sharding = value->sharding;
    sharding->partial = 0;
    return shg_to_dtype(shg_reduce_partial(x), shg_float_dtype(value->dtype));
}
