/* Spherical harmonic transforms: a DFT along the longitudes, and then for each order a Legendre
 * transform along the latitudes. Inside, a field is (batch, channels, ..., latitudes, longitudes),
 * and its coefficients are planar: (orders, batch, ..., degrees, 2, channels). */
#include <inttypes.h>
#include <math.h>

#include "ops/harmonics/transform.h"

enum { FIELD_AXES = 4 };

static bool read_opts(shg_ctx *ctx, const char *name, const shg_sphere_opts *given,
                      shg_sphere_opts *o) {
    if (shg_failed(ctx) || !shg_read_opts(ctx, name, given, o, sizeof *o)) return false;
    const int64_t sizes[] = {o->degrees, o->orders, o->latitudes, o->longitudes};
    static const char *const names[] = {"degrees", "orders", "latitudes", "longitudes"};
    for (int i = 0; i < SHG_LENGTH(sizes); i++)
        if (sizes[i] < 0 || sizes[i] > INT32_MAX)
            shg_fail(ctx, SHG_ERR_ARGUMENT,
                     "%s: .%s is %" PRId64 ", but must be from 0 to 2^31 - 1", name, names[i],
                     sizes[i]);
    if ((unsigned)o->grid > SHG_SPHERE_EQUIANGULAR)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: .grid is %d, which is not a shg_sphere_grid", name,
                 (int)o->grid);
    return !shg_failed(ctx);
}

static bool check_grid(shg_ctx *ctx, const char *name, const shg_sphere_opts *o,
                       const shg_sharding *field) {
    const int64_t *grid = field->shape + field->ndim - 2;
    bool poles = o->grid == SHG_SPHERE_EQUIANGULAR;
    if (grid[0] < 1 + poles || grid[1] < 1)
        shg_fail(ctx, SHG_ERR_ARGUMENT,
                 "%s: the grid is %" PRId64 " x %" PRId64 ", but needs a longitude and %s", name,
                 grid[0], grid[1], poles ? "both poles" : "a latitude");
    return !shg_failed(ctx);
}

static shg_basis legendre_basis(const shg_sphere_opts *o, const shg_sharding *field, bool inverse) {
    int latitudes = field->ndim - 2;
    double longitudes = (double)field->shape[latitudes + 1];
    return (shg_basis){o->grid == SHG_SPHERE_GAUSS ? SHG_BASIS_GAUSS : SHG_BASIS_EQUIANGULAR,
                       .dim = latitudes,
                       .inverse = inverse,
                       .south_to_north = o->south_to_north != 0,
                       .points = field->shape[latitudes],
                       .scale = inverse ? longitudes : 2 * M_PI / longitudes};
}

static shg_tensor forward_sht(shg_tensor x, const shg_sphere_opts *o, int64_t degrees) {
    const shg_value *value = shg_get(x, "sht");
    if (!value) return shg_poison(x.ctx);
    shg_sharding field = value->sharding;
    int last = field.ndim - 1;
    int64_t orders = o->orders ? o->orders : shg_min_i64(degrees, field.shape[last] / 2 + 1);
    shg_scope_begin(x.ctx);
    return shg_scope_end(x.ctx, shg_basis_transform(shg_dft_along(x, last, orders),
                                                    legendre_basis(o, &field, false), degrees));
}

static shg_tensor inverse_sht(shg_tensor coefficients, const shg_sphere_opts *o,
                              const shg_sharding *field) {
    int last = field->ndim - 1;
    shg_sharding rings = shg_planar_sharding(field, last, shg_size(coefficients, 0));
    shg_scope_begin(coefficients.ctx);
    shg_tensor fourier =
        shg_inverse_basis_transform(coefficients, legendre_basis(o, field, true), &rings);
    return shg_scope_end(coefficients.ctx, shg_inverse_dft_along(fourier, last, field));
}

/* The number of axes of `x`, or 0 after a failure. */
static int check_axes(const char *name, shg_tensor x, bool of_complex, const char *axes) {
    const shg_value *value = shg_get(x, name);
    if (!value) return 0;
    int ndim = value->sharding.ndim;
    if (ndim >= 2 && ndim < SHG_MAX_DIMS && shg_is_complex(value->dtype) == of_complex) return ndim;
    shg_fail(x.ctx, SHG_ERR_ARGUMENT,
             "%s: the tensor is %s %s, but must be %s and (..., %s), with at most %d axes", name,
             shg_dtype_name(value->dtype), shg_sharding_text(&value->sharding).chars,
             of_complex ? "complex" : "real", axes, SHG_MAX_DIMS - 1);
    return 0;
}

static shg_tensor with_batch_and_channels(shg_tensor x, int ndim) {
    for (; ndim < FIELD_AXES; ndim++) x = shg_unsqueeze(x, 0);
    return x;
}

static shg_tensor without_added_axes(shg_tensor x, int ndim) {
    for (; ndim < FIELD_AXES; ndim++) x = shg_squeeze(x, 0);
    return x;
}

static shg_tensor scatter_degrees(shg_tensor coefficients) {
    const shg_value *value = shg_get(coefficients, "sht");
    if (!value) return coefficients;
    shg_sharding s = value->sharding;
    int degrees = s.ndim - 3;
    shg_sharding_set_partition(
        &s, degrees, shg_partition_even(&coefficients.ctx->world, s.partial, s.shape[degrees], 1));
    return shg_to_sharding(coefficients, &s);
}

shg_tensor shg_sht(shg_tensor x, const shg_sphere_opts *opts) {
    const char *name = "sht";
    shg_ctx *ctx = x.ctx;
    shg_sphere_opts o;
    int ndim = check_axes(name, x, false, "latitudes, longitudes");
    if (!read_opts(ctx, name, opts, &o) || !check_grid(ctx, name, &o, &shg_peek(x)->sharding))
        return shg_poison(ctx);
    int64_t latitudes = shg_size(x, -2);
    if (!o.degrees) o.degrees = o.grid == SHG_SPHERE_GAUSS ? latitudes : (latitudes + 1) / 2;

    shg_scope_begin(ctx);
    x = with_batch_and_channels(shg_to_dtype(x, shg_float_dtype(shg_dtype_of(x))), ndim);
    int last = (int)shg_max_i64(ndim, FIELD_AXES) - 1;
    shg_tensor coefficients = shg_from_planar(scatter_degrees(forward_sht(x, &o, o.degrees)), last);
    return shg_scope_end(ctx, without_added_axes(coefficients, ndim));
}

/* The placement of the field that has coefficients placed as `field`. */
static shg_sharding field_for(shg_world *world, shg_sharding field, const shg_sphere_opts *o) {
    int rows = field.ndim - 2, columns = rows + 1;
    bool gauss = o->grid == SHG_SPHERE_GAUSS;
    int64_t degrees = field.shape[rows];
    int64_t fewest = gauss ? shg_max_i64(degrees, 1) : shg_max_i64(2 * degrees - 1, 2);
    field.shape[rows] = o->latitudes ? o->latitudes : fewest;
    field.shape[columns] = o->longitudes ? o->longitudes : 2 * (field.shape[rows] - !gauss);
    shg_axes axes = field.partial | shg_partition_axes(field.partitions[rows]) |
                    shg_partition_axes(field.partitions[columns]);
    field.partial = 0;
    field.partitions[rows] = shg_partition_even(world, axes, field.shape[rows], 1);
    field.partitions[columns] = NULL;
    return field;
}

shg_tensor shg_isht(shg_tensor coefficients, const shg_sphere_opts *opts) {
    const char *name = "isht";
    shg_ctx *ctx = coefficients.ctx;
    shg_sphere_opts o;
    int ndim = check_axes(name, coefficients, true, "degrees, orders");
    if (!read_opts(ctx, name, opts, &o)) return shg_poison(ctx);

    shg_scope_begin(ctx);
    coefficients = with_batch_and_channels(coefficients, ndim);
    const shg_value *value = shg_get(coefficients, name);
    if (!value) return shg_scope_end(ctx, shg_poison(ctx));
    shg_sharding field = field_for(&ctx->world, value->sharding, &o);
    if (!check_grid(ctx, name, &o, &field)) return shg_scope_end(ctx, shg_poison(ctx));
    shg_tensor x = inverse_sht(shg_to_planar(coefficients, field.ndim - 1), &o, &field);
    return shg_scope_end(ctx, without_added_axes(x, ndim));
}

/* Gives an axis a new size, with the same ranks splitting it. */
static void resize(shg_world *world, shg_sharding *field, int dim, int64_t size) {
    if (size == 0 || size == field->shape[dim]) return;
    field->shape[dim] = size;
    field->partitions[dim] =
        shg_partition_even(world, shg_partition_axes(field->partitions[dim]), size, 1);
}

shg_tensor shg_spherical_conv(shg_tensor x, shg_tensor weight, const shg_sphere_opts *opts) {
    const char *name = "spherical_conv";
    shg_ctx *ctx = x.ctx ? x.ctx : weight.ctx;
    shg_sphere_opts o;
    shg_sharding field;
    shg_dtype dtype;
    if (!read_opts(ctx, name, opts, &o) || !shg_check_mix(ctx, name, x, weight, &field, &dtype))
        return shg_poison(ctx);
    int64_t degrees = shg_size(weight, 2);
    if (field.ndim != FIELD_AXES)
        return shg_fail(ctx, SHG_ERR_ARGUMENT,
                        "%s: x is %s, but must be (batch, channels, latitudes, longitudes)", name,
                        shg_sharding_text(&field).chars);
    if (o.degrees && o.degrees != degrees)
        return shg_fail(ctx, SHG_ERR_ARGUMENT,
                        "%s: .degrees is %" PRId64 ", but the weight has %" PRId64, name, o.degrees,
                        degrees);
    shg_sharding result = field;
    result.shape[1] = shg_size(weight, 1);
    resize(&ctx->world, &result, 2, o.latitudes);
    resize(&ctx->world, &result, 3, o.longitudes);
    if (!check_grid(ctx, name, &o, &field) || !check_grid(ctx, name, &o, &result))
        return shg_poison(ctx);

    shg_scope_begin(ctx);
    shg_tensor coefficients =
        forward_sht(shg_to_dtype(shg_to_sharding(x, &field), dtype), &o, degrees);
    return shg_scope_end(ctx, inverse_sht(shg_mix_planar(coefficients, 2, weight), &o, &result));
}
