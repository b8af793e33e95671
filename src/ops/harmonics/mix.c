/* Mixing the channels of each mode, and the spectral convolution along one axis. */
#include <inttypes.h>

#include "ops/einsum/contract.h"
#include "ops/fno/field.h"
#include "ops/harmonics/transform.h"

bool shg_check_mix(shg_ctx *ctx, const char *name, shg_tensor x, shg_tensor weight,
                   shg_sharding *field, shg_dtype *dtype) {
    if (!shg_operand(ctx, name, "field", x) || !shg_check_field(name, x, SHG_MAX_DIMS - 3, field))
        return false;
    const shg_value *w = shg_operand(ctx, name, "weight", weight);
    if (!w) return false;
    if (w->sharding.ndim != 3 || w->sharding.shape[0] != field->shape[1] ||
        !shg_is_complex(w->dtype))
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: the weight is %s %s, but a field %s needs a complex (%" PRId64
                 ", out, modes)",
                 name, shg_dtype_name(w->dtype), shg_sharding_text(&w->sharding).chars,
                 shg_sharding_text(field).chars, field->shape[1]);
    *dtype = shg_real_dtype(shg_promote(shg_dtype_of(x), w->dtype));
    *field = shg_field_sharding(&ctx->world, field);
    return !shg_failed(ctx);
}

static shg_tensor pair(shg_tensor first, shg_tensor second, int dim) {
    return shg_stack((shg_tensor[]){first, second}, 2, dim);
}

/* (modes, 2, in, 2, out): each number of the weight as the real matrix [re im; -im re]. */
static shg_tensor real_matrices(shg_tensor weight) {
    shg_scope_begin(weight.ctx);
    shg_tensor w = shg_permute(weight, SHG_DIMS(2, 0, 1)), re = shg_real(w), im = shg_imag(w);
    shg_tensor upper = pair(re, im, 2);
    return shg_scope_end(weight.ctx, pair(upper, pair(shg_neg(im), re, 2), 1));
}

/* A pending sum is scattered: as the weight's modes are if it can be, or else on the longest axis.
 */
static shg_sharding scattered(shg_world *world, shg_sharding s, int dim,
                              const shg_sharding *weight) {
    const shg_partition *modes = weight->partitions[2];
    if (modes && !(modes->axes & ~s.partial)) shg_sharding_set_partition(&s, dim, modes);
    int parts = s.ndim - 2;
    s.partitions[parts] = shg_partition_even(world, s.partial, 2, 1);
    s.partial = 0;
    unsigned candidates = ((1U << parts) - 1) & ~(s.partitions[dim] ? 1U << dim : 0);
    shg_sharding_move_partition(world, &s, parts, candidates);
    return s;
}

shg_tensor shg_mix_planar(shg_tensor coefficients, int dim, shg_tensor weight) {
    shg_ctx *ctx = coefficients.ctx;
    const shg_value *value = shg_get(coefficients, "mix"), *w = shg_get(weight, "mix");
    if (!value || !w) return shg_poison(ctx);
    shg_sharding placed = scattered(&ctx->world, value->sharding, dim, &w->sharding);
    int n = placed.ndim;
    shg_scope_begin(ctx);
    shg_labelled in = {shg_to_sharding(coefficients, &placed), {n, {0, 1, 2, 3, 4, 5, 6, 7}}};
    shg_labelled matrices = {real_matrices(weight), SHG_DIMS(dim, n - 2, n - 1, n, n + 1)};
    shg_dims out = in.labels;
    out.at[n - 2] = n;
    out.at[n - 1] = n + 1;
    return shg_scope_end(ctx, shg_contract(&in, &matrices, &out));
}

shg_tensor shg_spectral_conv_along(shg_tensor x, shg_tensor weight, int dim) {
    const char *name = "spectral_conv_along";
    shg_ctx *ctx = x.ctx ? x.ctx : weight.ctx;
    shg_sharding field;
    shg_dtype dtype;
    if (!shg_check_mix(ctx, name, x, weight, &field, &dtype) ||
        !shg_check_dim(ctx, name, dim, field.ndim, &dim))
        return shg_poison(ctx);
    if (dim < 2 || field.shape[dim] == 0)
        return shg_fail(ctx, SHG_ERR_ARGUMENT,
                        "%s: axis %d of %s is %s; give an axis of the grid that has points", name,
                        dim, shg_sharding_text(&field).chars,
                        dim == 0   ? "the batch"
                        : dim == 1 ? "the channels"
                                   : "empty");

    shg_scope_begin(ctx);
    int64_t bins = field.shape[dim] / 2 + 1;
    if (shg_size(weight, 2) > bins) weight = shg_slice(weight, 2, 0, bins, 1);
    x = shg_to_dtype(shg_to_sharding(x, &field), dtype);
    shg_tensor modes = shg_dft_along(x, dim, shg_size(weight, 2));
    shg_tensor mixed = shg_mix_planar(modes, 0, weight);
    shg_release(modes);
    field.shape[1] = shg_size(weight, 1);
    return shg_scope_end(ctx, shg_inverse_dft_along(mixed, dim, &field));
}
