#include "ops/real.h"

#include <inttypes.h>

shg_tensor shg_real_input(shg_tensor x, const char *name, int64_t ndim, shg_dist *dist) {
    *dist = (shg_dist){0};
    const shg_value *value = shg_get(x, name);
    if (!value) return shg_poison(x.ctx);
    if (shg_is_complex(value->dtype))
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT, "%s: the tensor is %s, but must be real", name,
                        shg_dtype_name(value->dtype));
    if (value->dist.ndim < ndim)
        return shg_fail(x.ctx, SHG_ERR_ARGUMENT,
                        "%s: the tensor has shape %s, but needs at least %" PRId64 " axes", name,
                        shg_shape_text(value->dist.ndim, value->dist.shape).chars, ndim);
    *dist = value->dist;
    dist->partial = 0;
    return shg_to_dtype(shg_summed(x), shg_float_dtype(value->dtype));
}
