#include "ops/harmonics/transform.h"

typedef struct {
    shg_sharding field; /* only a synthesis is given it */
    shg_basis basis;
    int64_t count;
} transform;

/* The axes of a field in the order that its planar coefficients have them. */
static shg_dims planar_axes(int ndim, int dim) {
    shg_dims axes = {2, {dim, 0}};
    for (int d = 2; d < ndim; d++)
        if (d != dim) axes.at[axes.count++] = d;
    axes.at[axes.count++] = 1;
    return axes;
}

shg_sharding shg_planar_sharding(const shg_sharding *field, int dim, int64_t modes) {
    shg_dims axes = planar_axes(field->ndim, dim);
    shg_sharding planar = {.ndim = field->ndim, .shape = {modes}};
    for (int d = 1; d < field->ndim; d++) {
        planar.shape[d] = field->shape[axes.at[d]];
        planar.partitions[d] = field->partitions[axes.at[d]];
    }
    shg_sharding_insert_dim(&planar, field->ndim - 1, 2);
    return planar;
}

shg_tensor shg_to_planar(shg_tensor spectrum, int dim) {
    if (shg_failed(spectrum.ctx)) return spectrum;
    shg_tensor z = shg_permute(spectrum, planar_axes((int)shg_shape(spectrum).count, dim));
    shg_tensor real = shg_real(z);
    return shg_stack((shg_tensor[]){real, shg_imag(z)}, 2, -2);
}

shg_tensor shg_from_planar(shg_tensor coefficients, int dim) {
    if (shg_failed(coefficients.ctx)) return coefficients;
    shg_dims axes = planar_axes((int)shg_shape(coefficients).count - 1, dim), inverse = axes;
    for (int d = 0; d < axes.count; d++) inverse.at[axes.at[d]] = d;
    shg_tensor real = shg_select(coefficients, -2, 0);
    return shg_permute(shg_complex(real, shg_select(coefficients, -2, 1)), inverse);
}

static shg_sharding coefficient_sharding(const transform *t, shg_sharding field) {
    if (t->basis.kind == SHG_BASIS_FOURIER)
        return shg_planar_sharding(&field, t->basis.dim, t->count);
    field.shape[t->basis.dim] = t->count;
    field.partitions[t->basis.dim] = NULL;
    field.partial = 0;
    return field;
}

static shg_order field_order(const transform *t) {
    return t->basis.kind == SHG_BASIS_FOURIER ? SHG_ORDER_CHANNELS_LAST : SHG_ORDER_DENSE;
}

static bool transform_rule(shg_call *call) {
    const transform *t = call->attrs;
    shg_sharding *field = &call->in[0].sharding;
    if (t->basis.kind != SHG_BASIS_FOURIER) field->partitions[0] = NULL;
    call->in[0].order = field_order(t);
    call->out[0].dtype = call->in[0].dtype;
    call->out[0].sharding = coefficient_sharding(t, *field);
    call->out[0].sharding.partial =
        field->partial | shg_partition_axes(field->partitions[t->basis.dim]);
    return true;
}

static void transform_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_analysis, &((const transform *)call->attrs)->basis);
}

static void transform_vjp(shg_vjp *back) {
    const transform *t = back->attrs;
    back->gx[0] = shg_inverse_basis_transform(back->gy[0], t->basis, &back->in[0].sharding);
}

shg_tensor shg_basis_transform(shg_tensor x, shg_basis basis, int64_t count) {
    static const shg_op ops[] = {
        {"dft_along", transform_rule, transform_forward, transform_vjp, .shardings = 1},
        {"legendre", transform_rule, transform_forward, transform_vjp, .shardings = 1}};
    transform t = {.basis = basis, .count = count};
    return shg_apply(&ops[basis.kind != SHG_BASIS_FOURIER], &x, 1, SHG_ATTRS(t));
}

static bool inverse_rule(shg_call *call) {
    transform *t = call->attrs;
    t->field.partial = 0;
    t->count = call->in[0].sharding.shape[t->basis.kind == SHG_BASIS_FOURIER ? 0 : t->basis.dim];
    call->in[0].sharding = coefficient_sharding(t, t->field);
    call->out[0] = (shg_spec){true, call->in[0].dtype, field_order(t), t->field};
    return true;
}

static void inverse_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_synthesis, &((const transform *)call->attrs)->basis);
}

static void inverse_vjp(shg_vjp *back) {
    const transform *t = back->attrs;
    back->gx[0] = shg_basis_transform(back->gy[0], t->basis, t->count);
}

shg_tensor shg_inverse_basis_transform(shg_tensor coefficients, shg_basis basis,
                                       const shg_sharding *field) {
    static const shg_op ops[] = {
        {"inverse_dft_along", inverse_rule, inverse_forward, inverse_vjp, .shardings = 1},
        {"inverse_legendre", inverse_rule, inverse_forward, inverse_vjp, .shardings = 1}};
    transform t = {*field, basis, 0};
    return shg_apply(&ops[basis.kind != SHG_BASIS_FOURIER], &coefficients, 1, SHG_ATTRS(t));
}

/* An FFT pays if the modes are many, or if their table would be large. On a split axis it moves the
 * whole field, so there the modes must also be a large share of it. */
static bool prefers_fft(const shg_sharding *field, int dim, int64_t modes) {
    enum { MANY_MODES = 256, LARGE_TABLE = 1 << 23 };
    int64_t points = field->shape[dim];
    if (modes == 0 || (field->partitions[dim] && modes < points / 4)) return false;
    return modes > MANY_MODES || points > LARGE_TABLE / modes;
}

static shg_sharding with_whole_axis(shg_ctx *ctx, shg_sharding field, int dim) {
    shg_sharding_move_partition(&ctx->world, &field, dim, (1U << field.ndim) - 1);
    return field;
}

static shg_basis fourier_basis(const shg_sharding *field, int dim, bool inverse) {
    return (shg_basis){SHG_BASIS_FOURIER, dim, inverse, .points = field->shape[dim]};
}

shg_tensor shg_dft_along(shg_tensor x, int dim, int64_t modes) {
    const shg_value *value = shg_get(x, "dft_along");
    if (!value) return shg_poison(x.ctx);
    shg_sharding field = value->sharding;
    if (!prefers_fft(&field, dim, modes))
        return shg_basis_transform(x, fourier_basis(&field, dim, false), modes);
    field = with_whole_axis(x.ctx, field, dim);
    shg_scope_begin(x.ctx);
    shg_tensor bins =
        shg_rfftn(shg_to_sharding(x, &field), SHG_OPTS(shg_fft_opts, .dims = SHG_DIMS(dim)));
    shg_tensor kept = shg_to_planar(shg_slice(bins, dim, 0, modes, 1), dim);
    shg_dims low = {.count = field.ndim + 1}, high = low;
    high.at[0] = modes - (field.shape[dim] / 2 + 1);
    return shg_scope_end(x.ctx, high.at[0] > 0 ? shg_pad(kept, low, high, NULL) : kept);
}

shg_tensor shg_inverse_dft_along(shg_tensor coefficients, int dim, const shg_sharding *field) {
    shg_ctx *ctx = coefficients.ctx;
    if (shg_failed(ctx)) return shg_poison(ctx);
    int64_t modes = shg_size(coefficients, 0);
    if (!prefers_fft(field, dim, modes))
        return shg_inverse_basis_transform(coefficients, fourier_basis(field, dim, true), field);
    shg_sharding whole = with_whole_axis(ctx, *field, dim);
    shg_sharding planar = shg_planar_sharding(&whole, dim, modes);
    shg_scope_begin(ctx);
    shg_tensor x = shg_irfftn(
        shg_from_planar(shg_to_sharding(coefficients, &planar), dim),
        SHG_OPTS(shg_fft_opts, .dims = SHG_DIMS(dim), .lengths = SHG_DIMS(field->shape[dim])));
    return shg_scope_end(ctx, shg_to_sharding(x, field));
}
