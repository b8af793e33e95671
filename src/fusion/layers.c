/* Layers that take several recipes: products over the channels of fields, layer norm, and their
 * gradients. */
#include "fusion/fusion.h"

enum { OUTPUTS = 1, INPUTS = SHG_MAX_DIMS };

/* Defers fn(first, second), and releases `first`. A null `second` gives `first` itself. */
static shg_value *combine(const shg_result *result, shg_value *first, shg_map_fn fn,
                          shg_value *second) {
    if (!first || !second) return first;
    shg_value *combined =
        shg_defer_map(result, (shg_value *[]){first, second}, &(shg_map_params){.fn = fn});
    shg_value_unref(result->ctx, first);
    return combined;
}

static shg_product_labels field_labels(void) {
    shg_product_labels labels = {0};
    for (int d = 0; d < SHG_MAX_DIMS; d++) labels.of[0][d] = labels.of[1][d] = labels.of[2][d] = d;
    return labels;
}

shg_value *shg_defer_channel_product(const shg_result *result, shg_value *x, shg_value *weight,
                                     bool transposed, shg_value *bias) {
    shg_product_labels labels = field_labels();
    labels.of[0][1] = labels.of[1][!transposed] = INPUTS;
    labels.of[1][transposed] = OUTPUTS;
    labels.b_is_weight = true;
    shg_value *product = shg_defer_product(result, x, weight, &labels);
    if (!product || !bias) return product;
    /* A view that broadcasts over the grid. Recipes keep only its storage. */
    shg_value column = *bias;
    while (column.sharding.ndim < result->sharding->ndim - 1)
        shg_sharding_insert_dim(&column.sharding, 1, 1);
    return combine(result, product, SHG_MAP_ADD, &column);
}

shg_value *shg_defer_channel_outer(const shg_result *result, shg_value *g, shg_value *x) {
    shg_product_labels labels = field_labels();
    labels.of[2][0] = OUTPUTS;
    labels.of[1][1] = labels.of[2][1] = INPUTS;
    return shg_defer_product(result, g, x, &labels);
}

shg_value *shg_defer_channel_sum(const shg_result *result, shg_value *g) {
    shg_value moved = *g;
    int last = g->sharding.ndim - 1;
    for (int d = 1; d <= last; d++) {
        int from = d < last ? d + 1 : 1;
        moved.sharding.shape[d] = g->sharding.shape[from];
        moved.sharding.partitions[d] = g->sharding.partitions[from];
        moved.strides[d] = g->strides[from];
    }
    return shg_defer_sum(result, &moved, 1);
}

shg_value *shg_defer_layer_norm(const shg_result *result, int dim, double eps, shg_value *x,
                                shg_value *gain, shg_value *bias) {
    shg_value *z = shg_defer_rows(result, SHG_FUSED_STANDARDIZE, dim, x, NULL, eps);
    return combine(result, combine(result, z, SHG_MAP_MUL, gain), SHG_MAP_ADD, bias);
}

shg_value *shg_defer_layer_norm_grad(const shg_result *result, int dim, double eps, shg_value *x,
                                     shg_value *gain, shg_value *g) {
    shg_value *gz = combine(result, shg_value_ref(g), SHG_MAP_MUL, gain);
    shg_value *gx = gz ? shg_defer_rows(result, SHG_FUSED_STANDARDIZE_GRAD, dim, x, gz, eps) : NULL;
    shg_value_unref(result->ctx, gz);
    return gx;
}

shg_value *shg_defer_gain_grad(const shg_result *result, int dim, double eps, shg_value *x,
                               shg_value *g) {
    shg_result field = *result;
    field.sharding = &x->sharding;
    shg_value *z = shg_defer_rows(&field, SHG_FUSED_STANDARDIZE, dim, x, NULL, eps);
    shg_value *terms = combine(&field, z, SHG_MAP_MUL, g);
    shg_value *sum = terms ? shg_defer_sum(result, terms, 1) : NULL;
    shg_value_unref(result->ctx, terms);
    return sum;
}
