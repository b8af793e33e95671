/* The spectral convolution: by matrix products for the kept modes, or by FFTs if those are many. */
#include <inttypes.h>
#include <math.h>

#include "ops/fno/modes.h"
#include "ops/shape/remap.h"

bool shg_check_spectral(shg_ctx *ctx, const char *name, const shg_sharding *x, shg_tensor weight,
                        shg_sharding *sharding) {
    const shg_value *value = shg_operand(ctx, name, "spectral weight", weight);
    if (!value) return false;
    *sharding = value->sharding;
    if (x->ndim == 2 || shg_product(x->shape + 2, x->ndim - 2) == 0)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: x is %s, but needs 1 to 3 grid axes, none of them empty", name,
                 shg_sharding_text(x).chars);
    else if (sharding->ndim != x->ndim || sharding->shape[0] != x->shape[1] ||
             !shg_is_complex(value->dtype))
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: the spectral weight is %s %s, but a field %s needs a complex (%" PRId64
                 ", out, modes...) of %d axes",
                 name, shg_dtype_name(value->dtype), shg_sharding_text(sharding).chars,
                 shg_sharding_text(x).chars, x->shape[1], x->ndim);
    return !shg_failed(ctx);
}

/* Both costs are in multiply-adds of the tuned kernels, for one channel at one point. */
bool shg_prefer_fft(const shg_sharding *field, const shg_sharding *weight) {
    enum { FFT_PASSES = 40, FFT_LEVEL = 6, TRANSPOSES = 4 };
    double products = 0, kept_fraction = 1, fft = FFT_PASSES;
    for (int d = field->ndim - 1; d >= 2; d--) {
        double n = (double)field->shape[d];
        double frequencies = (double)weight->shape[d] / (d == field->ndim - 1 ? 1 : 2);
        frequencies = fmin(frequencies, n / 2 + 1);
        products += kept_fraction * frequencies;
        kept_fraction *= 2 * frequencies / n;
        fft += FFT_LEVEL * log2(n);
    }
    if (shg_sharding_sharded(field) & ~shg_partition_axes(field->partitions[0])) fft *= TRANSPOSES;
    return fft < products;
}

/* Maps each slot of the kept modes to its bin in the spectrum, if the grid has one. */
static shg_index_map map_kept_modes(shg_world *world, const shg_sharding *field,
                                    const shg_sharding *kept) {
    shg_index_map map = {0};
    for (int d = 2; d < field->ndim; d++) {
        int64_t n = field->shape[d], slots = kept->shape[d];
        bool last = d == field->ndim - 1;
        int64_t low = last ? shg_min_i64(slots, n / 2 + 1) : (shg_min_i64(slots, n) + 1) / 2;
        int64_t high = last ? 0 : shg_min_i64(slots, n) / 2;
        shg_map_run(world, &map, (shg_run){d, 0, low, 0, 1});
        shg_map_run(world, &map, (shg_run){d, slots - high, high, n - high, 1});
    }
    return map;
}

static shg_tensor convolve_by_fft(shg_tensor x, const shg_sharding *field, shg_tensor weight,
                                  const shg_sharding *kept) {
    shg_fft_opts opts = {.size = sizeof opts, .lengths.count = field->ndim - 2};
    for (int d = 2; d < field->ndim; d++) opts.lengths.at[d - 2] = field->shape[d];
    shg_tensor spectrum = shg_rfftn(x, &opts);
    const shg_value *value = shg_get(spectrum, "spectral_conv");
    if (!value) return spectrum;
    shg_sharding bins = value->sharding, slots = shg_modes_spec(SHG_F32, field, kept).sharding;
    for (int d = 2; d < field->ndim; d++)
        if (kept->partitions[d]) shg_sharding_set_partition(&slots, d, kept->partitions[d]);

    shg_index_map map = map_kept_modes(&x.ctx->world, field, kept);
    shg_tensor modes = shg_remap(spectrum, &slots, &map, 0, SHG_ORDER_DENSE);
    shg_release(spectrum);
    if (bins.partitions[1]) shg_sharding_move_partition(&x.ctx->world, &bins, 1, 1);
    bins.shape[1] = kept->shape[1];
    spectrum = shg_remap_adjoint(shg_mix(modes, weight, SHG_MIX_AB), &bins, &map, SHG_ORDER_DENSE);
    shg_map_free(&map);

    shg_sharding result = *field;
    result.shape[1] = kept->shape[1];
    return shg_to_sharding(shg_irfftn(spectrum, &opts), &result);
}

shg_tensor shg_spectral_conv(shg_tensor x, shg_tensor weight) {
    const char *name = "spectral_conv";
    shg_ctx *ctx = x.ctx ? x.ctx : weight.ctx;
    shg_sharding field, kept;
    if (!shg_operand(ctx, name, "field", x) || !shg_check_field(name, x, SHG_MAX_GRID, &field) ||
        !shg_check_spectral(ctx, name, &field, weight, &kept))
        return shg_poison(ctx);
    shg_dtype real = shg_real_dtype(shg_promote(shg_dtype_of(x), shg_dtype_of(weight)));
    field = shg_field_sharding(&ctx->world, &field);

    shg_scope_begin(ctx);
    x = shg_to_dtype(shg_to_sharding(x, &field), real);
    if (shg_prefer_fft(&field, &kept))
        return shg_scope_end(ctx, convolve_by_fft(x, &field, weight, &kept));
    shg_tensor modes = shg_modes_beside(shg_truncated_dft(x, &kept, false, false), &kept);
    return shg_scope_end(
        ctx, shg_inverse_truncated_dft(shg_mix(modes, weight, SHG_MIX_AB), &field, true));
}
