#include "ops/fno/field.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "ops/shape/remap.h"

bool shg_check_field(const char *name, shg_tensor x, int max_axes, shg_sharding *sharding) {
    const shg_value *value = shg_get(x, name);
    if (!value) return false;
    *sharding = value->sharding;
    if (shg_is_complex(value->dtype))
        shg_fail(x.ctx, SHG_ERR_ARGUMENT, "%s: x is %s, but must be real", name,
                 shg_dtype_name(value->dtype));
    else if (sharding->ndim < 2 || sharding->ndim > 2 + max_axes)
        shg_fail(x.ctx, SHG_ERR_ARGUMENT,
                 "%s: x is %s, but must be (batch, channels, grid...) with at most %d grid axes",
                 name, shg_sharding_text(sharding).chars, max_axes);
    return !shg_failed(x.ctx);
}

bool shg_check_layer(shg_ctx *ctx, const char *name, const char *role, shg_tensor weight,
                     shg_tensor bias, int64_t in, int64_t *out) {
    const shg_value *w = shg_operand(ctx, name, "weight", weight);
    if (!w) return false;
    *out = w->sharding.shape[0];
    if (w->sharding.ndim != 2 || w->sharding.shape[1] != in || shg_is_complex(w->dtype))
        shg_fail(
            ctx, SHG_ERR_ARGUMENT,
            "%s: the %sweight is %s %s, but %" PRId64 " channels need a real (out, %" PRId64 ")",
            name, role, shg_dtype_name(w->dtype), shg_sharding_text(&w->sharding).chars, in, in);
    const shg_value *b = shg_is_none(bias) ? NULL : shg_operand(ctx, name, "bias", bias);
    if (b && (b->sharding.ndim != 1 || b->sharding.shape[0] != *out || shg_is_complex(b->dtype)))
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: the %sbias is %s %s, but its weight needs a real (%" PRId64 ")", name, role,
                 shg_dtype_name(b->dtype), shg_sharding_text(&b->sharding).chars, *out);
    return !shg_failed(ctx);
}

shg_sharding shg_field_sharding(shg_world *world, const shg_sharding *sharding) {
    shg_sharding field = *sharding;
    field.partial = 0;
    if (field.partitions[1])
        shg_sharding_move_partition(world, &field, 1, ((1U << field.ndim) - 1) & ~2U);
    return field;
}

shg_dtype shg_field_dtype(const shg_call *call) {
    for (int i = 0; i < call->input_count; i++)
        if (call->in[i].present && shg_is_double(call->in[i].dtype)) return SHG_F64;
    return SHG_F32;
}

shg_spec shg_field_spec(shg_dtype dtype, const shg_sharding *sharding, int64_t channels) {
    shg_spec spec = {true, dtype, SHG_ORDER_CHANNELS_LAST, *sharding};
    spec.sharding.shape[1] = channels;
    return spec;
}

static bool as_field_rule(shg_call *call) {
    shg_sharding field = shg_field_sharding(call->world, &call->in[0].sharding);
    call->out[0] = call->in[0] =
        shg_field_spec(*(const shg_dtype *)call->attrs, &field, field.shape[1]);
    return true;
}

static void as_field_forward(shg_call *call) {
    call->blocks[0] = call->blocks[1];
}

static void as_field_vjp(shg_vjp *back) {
    back->gx[0] = back->gy[0];
}

shg_tensor shg_as_field(shg_tensor x, shg_dtype dtype) {
    static const shg_op op = {.name = "as_field",
                              .rule = as_field_rule,
                              .forward = as_field_forward,
                              .vjp = as_field_vjp,
                              .view = true};
    return shg_apply(&op, &x, 1, SHG_ATTRS(dtype));
}

void shg_need_replicated(shg_spec *weight, shg_dtype dtype) {
    weight->dtype = dtype;
    weight->sharding = shg_sharding_replicated(weight->sharding.ndim, weight->sharding.shape);
}

shg_spec shg_weight_grad_spec(shg_dtype dtype, const shg_sharding *field, shg_dims shape) {
    shg_spec spec = {true, dtype, SHG_ORDER_DENSE,
                     shg_sharding_replicated((int)shape.count, shape.at)};
    spec.sharding.partial = shg_sharding_sharded(field);
    return spec;
}

bool shg_check_padding(shg_ctx *ctx, const char *name, const shg_dims *padding,
                       const shg_sharding *sharding, bool dropped) {
    if (padding->count == 0) return true;
    if (padding->count != sharding->ndim - 2 || sharding->ndim < 2) {
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: .padding has %" PRId64 " counts, but a field %s needs one for each grid axis",
                 name, padding->count, shg_sharding_text(sharding).chars);
        return false;
    }
    shg_dims padded = shg_sharding_shape(sharding);
    for (int d = 2; d < sharding->ndim; d++) {
        int64_t count = padding->at[d - 2];
        if (count < 0 || count > (dropped ? sharding->shape[d] : SHG_MAX_ELEMENTS)) {
            shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: axis %d of %s cannot have a padding of %" PRId64,
                     name, d, shg_sharding_text(sharding).chars, count);
            return false;
        }
        padded.at[d] += count;
    }
    return dropped || shg_check_shape(ctx, name, padded.count, padded.at);
}

/* Where a part starts among `size` points, if they are dealt evenly with their padding. */
static int64_t balanced_offset(int64_t size, int64_t padding, int parts, int part) {
    return shg_min_i64(size, shg_even_offset(size + padding, parts, part));
}

static bool is_balanced(const shg_partition *partition, int64_t size, int64_t padding) {
    for (int part = 0; part < partition->parts; part++)
        if (partition->offsets[part] != balanced_offset(size, padding, partition->parts, part))
            return false;
    return true;
}

shg_sharding shg_padded_sharding(shg_world *world, const shg_sharding *sharding,
                                 const shg_dims *padding) {
    shg_sharding padded = *sharding;
    for (int d = 2; d < 2 + padding->count; d++) {
        const shg_partition *partition = sharding->partitions[d];
        int64_t size = padded.shape[d] += padding->at[d - 2];
        if (!partition) continue;
        padded.partitions[d] = is_balanced(partition, sharding->shape[d], padding->at[d - 2])
                                   ? shg_partition_even(world, partition->axes, size, 1)
                                   : shg_partition_following(world, partition, 0, 1, size);
    }
    return padded;
}

shg_sharding shg_cropped_sharding(shg_world *world, const shg_sharding *sharding,
                                  const shg_dims *padding) {
    shg_sharding cropped = *sharding;
    for (int d = 2; d < 2 + padding->count; d++) {
        cropped.shape[d] -= padding->at[d - 2];
        if (sharding->partitions[d])
            cropped.partitions[d] =
                shg_partition_following(world, sharding->partitions[d], 0, 1, cropped.shape[d]);
    }
    return cropped;
}

static const shg_layout *with_balanced_sizes(shg_ctx *ctx, const shg_layout *layout,
                                             const shg_sharding *sharding, int dim,
                                             int64_t padding) {
    int parts = sharding->partitions[dim]->parts;
    int64_t *sizes = shg_host_alloc(&ctx->world, (size_t)parts * sizeof *sizes);
    for (int part = 0; sizes && part < parts; part++)
        sizes[part] = balanced_offset(sharding->shape[dim], padding, parts, part + 1) -
                      balanced_offset(sharding->shape[dim], padding, parts, part);
    layout = shg_with_sizes(layout, dim, sizes, parts);
    free(sizes);
    return layout;
}

const shg_layout *shg_split_for_padding(shg_ctx *ctx, const shg_layout *layout, shg_dims shape,
                                        shg_dims padding) {
    const char *name = "split_for_padding";
    shg_sharding sharding;
    if (shg_failed(ctx) || !shg_place(ctx, name, shape, layout, &sharding))
        return shg_failed_layout();
    shg_sharding field = sharding; /* with two axes before the grid, however many the shape has */
    int first =
        padding.count > 0 && padding.count < sharding.ndim ? sharding.ndim - (int)padding.count : 2;
    for (int d = first; d > 2; d--) shg_sharding_remove_dim(&field, 0);
    if (first == 1 && field.ndim < SHG_MAX_DIMS) shg_sharding_insert_dim(&field, 0, 1);
    if (!shg_check_padding(ctx, name, &padding, &field, false)) return shg_failed_layout();
    shg_dims placements = {.count = ctx->world.mesh.ndim};
    for (int a = 0; a < placements.count; a++) {
        placements.at[a] = sharding.partial >> a & 1 ? SHG_PARTIAL : SHG_REPLICATE;
        for (int d = 0; d < sharding.ndim; d++)
            if (shg_partition_axes(sharding.partitions[d]) >> a & 1) placements.at[a] = d;
    }
    layout = shg_split(ctx, placements);
    for (int d = first; d < first + padding.count; d++)
        if (sharding.partitions[d])
            layout = with_balanced_sizes(ctx, layout, &sharding, d, padding.at[d - first]);
    return layout;
}

shg_tensor shg_resize_field(shg_tensor x, const shg_sharding *result, double fill) {
    const shg_value *value = shg_get(x, "field");
    if (!value) return shg_poison(x.ctx);
    shg_index_map map = {0};
    for (int d = 0; d < result->ndim; d++)
        if (result->shape[d] != value->sharding.shape[d])
            shg_map_run(&x.ctx->world, &map,
                        (shg_run){.dim = d,
                                  .count = shg_min_i64(result->shape[d], value->sharding.shape[d]),
                                  .step = 1});
    shg_tensor y = shg_remap(x, result, &map, fill, SHG_ORDER_CHANNELS_LAST);
    shg_map_free(&map);
    return y;
}

shg_tensor shg_pointwise_bias_grad(shg_tensor gy) {
    shg_dims others = {.count = shg_max_i64(shg_shape(gy).count - 1, 0)};
    for (int i = 1; i < others.count; i++) others.at[i] = i + 1;
    return shg_sum_over(gy, others, false);
}

shg_tensor shg_gelu_derivative(shg_tensor x) {
    shg_scope_begin(x.ctx);
    shg_tensor step = shg_mul_scalar(shg_add_scalar(shg_erf(shg_mul_scalar(x, M_SQRT1_2)), 1), 0.5);
    shg_tensor bell = shg_exp(shg_mul_scalar(shg_square(x), -0.5));
    return shg_scope_end(x.ctx,
                         shg_add(step, shg_mul(shg_mul_scalar(x, 1 / sqrt(2 * M_PI)), bell)));
}
