#include "conformance/placement.h"

#include <inttypes.h>
#include <stdlib.h>

/* SplitMix64. */
int64_t draw(uint64_t *state, int64_t limit) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15ULL;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
    return (int64_t)((bits ^ (bits >> 31)) % (uint64_t)limit);
}

placement random_placement(uint64_t *state, const case_array *array) {
    placement where = {.seed = (uint64_t)draw(state, INT64_MAX)};
    int axes = (int)array->shape.count;
    for (int i = 0; i < 2; i++) {
        int role = (int)draw(state, axes + 2);
        where.roles[i] = role < axes ? role : role == axes ? SHG_REPLICATE : SHG_PARTIAL;
        where.styles[i] = (cut_style)draw(state, CUT_STYLES);
    }
    return where;
}

/* The number of ranks along the mesh axes that have this role, and this rank's place among them. */
static int count_parts(shg_ctx *ctx, const placement *where, int role, int *mine) {
    shg_dims mesh = shg_mesh(ctx), coords = shg_mesh_coords(ctx);
    int parts = 1, place = 0;
    for (int i = 0; i < mesh.count; i++) {
        if (where->roles[i] != role) continue;
        parts *= (int)mesh.at[i];
        place = place * (int)mesh.at[i] + (int)coords.at[i];
    }
    if (mine) *mine = place;
    return parts;
}

/* Whether mesh axis `axis` is the first to split some tensor axis. */
static bool starts_cut(const placement *where, int axis) {
    return where->roles[axis] < SHG_MAX_DIMS && (axis == 0 || where->roles[1] != where->roles[0]);
}

/* The sizes of the shards that mesh axis `axis` makes, which the caller frees. */
static int64_t *shard_sizes(const case_array *array, const placement *where, int axis, int parts) {
    int64_t size = array->shape.at[where->roles[axis]];
    int64_t *sizes = allocate((size_t)parts, sizeof *sizes);
    for (int i = 0; i < parts; i++) sizes[i] = size / parts + (i < size % parts);
    if (parts == 1 || where->styles[axis] == CUT_EVEN) return sizes;

    uint64_t state = where->seed + (uint64_t)axis;
    int64_t chosen = draw(&state, parts);
    if (where->styles[axis] == CUT_WITH_EMPTY) {
        for (; sizes[chosen] > 0; sizes[chosen]--)
            sizes[(chosen + 1 + draw(&state, parts - 1)) % parts]++;
        return sizes;
    }
    for (int i = 0; i < parts; i++) {
        int64_t given = sizes[i] > 1 ? 1 + draw(&state, sizes[i] - 1) : 0;
        sizes[i] -= given;
        sizes[chosen] += given;
    }
    return sizes;
}

static const shg_layout *layout_of(shg_ctx *ctx, const case_array *array, const placement *where) {
    shg_dims roles = {shg_mesh(ctx).count, {where->roles[0], where->roles[1]}};
    const shg_layout *layout = shg_split(ctx, roles);
    for (int axis = 0; axis < roles.count; axis++) {
        if (!starts_cut(where, axis) || where->styles[axis] == CUT_EVEN) continue;
        int parts = count_parts(ctx, where, where->roles[axis], NULL);
        int64_t *sizes = shard_sizes(array, where, axis, parts);
        layout = shg_with_sizes(layout, where->roles[axis], sizes, parts);
        free(sizes);
    }
    return layout;
}

shg_dtype dtype_of(const case_array *array, bool wide) {
    if (array->kind == KIND_INDEX) return SHG_I64;
    if (array->kind == KIND_COMPLEX) return wide ? SHG_C128 : SHG_C64;
    return wide ? SHG_F64 : SHG_F32;
}

/* Term `mine` of `terms` that add up to `value`. Small whole numbers keep the sum exact. */
static double term_of(double value, uint64_t *state, int mine, int terms) {
    double term = value;
    for (int i = 1; i < terms; i++) {
        double other = (double)(1 + draw(state, 2)) * (draw(state, 2) ? 1 : -1);
        if (mine == 0) term -= other;
        if (mine == i) term = other;
    }
    return term;
}

static size_t value_size(shg_dtype dtype) {
    return dtype == SHG_F32 || dtype == SHG_C64 ? sizeof(float) : sizeof(double);
}

/* This rank's term of the whole array, which the caller frees. */
static void *typed_term(const case_array *array, shg_dtype dtype, uint64_t state, int mine,
                        int terms) {
    void *data = allocate((size_t)array->count, value_size(dtype));
    for (int64_t i = 0; i < array->count; i++) {
        double value = term_of(array->values[i], &state, mine, terms);
        if (dtype == SHG_I64)
            ((int64_t *)data)[i] = (int64_t)value;
        else if (value_size(dtype) == sizeof(float))
            ((float *)data)[i] = (float)value;
        else
            ((double *)data)[i] = value;
    }
    return data;
}

/* Each rank gives its block of its own term. */
static shg_tensor from_terms(shg_ctx *ctx, const case_array *array, shg_dtype dtype,
                             const shg_layout *layout, const char *term) {
    shg_block block = {0};
    shg_block_of(shg_zeros(ctx, dtype, array->shape, layout), &block);
    shg_dims shape = {.count = block.ndim};
    int64_t strides[SHG_MAX_DIMS], stride = 1, first = 0, elements = 1;
    for (int i = block.ndim - 1; i >= 0; i--) {
        shape.at[i] = block.shape[i];
        strides[i] = stride;
        first += block.offset[i] * stride;
        stride *= array->shape.at[i];
        elements *= block.shape[i];
    }
    size_t element_size = value_size(dtype) * (array->kind == KIND_COMPLEX ? 2 : 1);
    return shg_from_block(ctx, dtype, shape, layout, term + (elements ? first * element_size : 0),
                          strides);
}

shg_tensor place_array(shg_ctx *ctx, const case_array *array, bool wide, const placement *where) {
    shg_dtype dtype = dtype_of(array, wide);
    const shg_layout *layout = layout_of(ctx, array, where);
    int mine = 0, terms = count_parts(ctx, where, SHG_PARTIAL, &mine);
    void *data = typed_term(array, dtype, where->seed, mine, terms);
    shg_tensor placed = terms > 1 ? from_terms(ctx, array, dtype, layout, data)
                                  : shg_from_global(ctx, dtype, array->shape, layout, data);
    free(data);
    return placed;
}

void print_placement(FILE *stream, shg_ctx *ctx, const case_array *array, const placement *where) {
    for (int axis = 0; axis < shg_mesh(ctx).count; axis++) {
        int role = where->roles[axis];
        fputs(axis ? ", " : "[", stream);
        if (role >= SHG_MAX_DIMS) {
            fputs(role == SHG_PARTIAL ? "partial" : "replicated", stream);
            continue;
        }
        fprintf(stream, "axis %d", role);
        if (!starts_cut(where, axis)) continue;
        int parts = count_parts(ctx, where, role, NULL);
        int64_t *sizes = shard_sizes(array, where, axis, parts);
        for (int i = 0; i < parts; i++) fprintf(stream, "%s%" PRId64, i ? "|" : " as ", sizes[i]);
        free(sizes);
    }
    fputs("]", stream);
}
