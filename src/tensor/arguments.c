/* Checks that many public calls share. */
#include <inttypes.h>

#include "tensor/context.h"

bool shg_read_opts(shg_ctx *ctx, const char *name, const void *given, void *opts, size_t size) {
    memset(opts, 0, size);
    if (ctx) shg_note_caller(&ctx->world, name);
    uint64_t given_size = 0;
    if (given) memcpy(&given_size, given, sizeof given_size);
    if (given && given_size < sizeof given_size)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the options' size is not set; make them with SHG_OPTS",
                 name);
    else if (given)
        memcpy(opts, given, given_size < size ? given_size : size);
    for (size_t i = size; i < given_size && !shg_failed(ctx); i++)
        if (((const char *)given)[i])
            shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: an option needs a newer release of shardgrad",
                     name);
    return !shg_failed(ctx);
}

bool shg_check_context(shg_ctx *ctx, const char *name, const char *what, const shg_ctx *owner) {
    if (owner && owner != ctx)
        shg_fail(ctx, SHG_ERR_USAGE,
                 "%s: the %s belongs to another context; different contexts or devices share "
                 "nothing, but shg_to_global() and shg_from_global() copy a tensor across",
                 name, what);
    return !shg_failed(ctx);
}

bool shg_check_dim(shg_ctx *ctx, const char *name, int64_t dim, int ndim, int *result) {
    if (ctx) shg_note_caller(&ctx->world, name);
    bool valid = dim >= -ndim && dim < ndim;
    *result = valid ? (int)(dim < 0 ? dim + ndim : dim) : 0;
    if (!valid)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: there is no axis %" PRId64 " among %d ax%cs", name,
                 dim, ndim, ndim == 1 ? 'i' : 'e');
    return valid;
}

static bool check_count(shg_ctx *ctx, const char *name, int64_t count) {
    bool valid = count >= 0 && count <= SHG_MAX_DIMS;
    if (!valid)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: %" PRId64 " axes; a tensor has 0 to %d", name, count,
                 SHG_MAX_DIMS);
    return valid;
}

bool shg_check_dims(shg_ctx *ctx, const char *name, shg_dims *dims, int ndim, unsigned *set) {
    *set = 0;
    if (!check_count(ctx, name, dims->count)) return false;
    for (int i = 0; i < dims->count; i++) {
        int dim = 0;
        if (!shg_check_dim(ctx, name, dims->at[i], ndim, &dim)) return false;
        if (*set >> dim & 1) {
            shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: axis %d is named twice", name, dim);
            return false;
        }
        *set |= 1U << dim;
        dims->at[i] = dim;
    }
    for (int64_t i = dims->count; i < SHG_MAX_DIMS; i++) dims->at[i] = 0;
    return true;
}

bool shg_check_shape(shg_ctx *ctx, const char *name, int64_t ndim, const int64_t *shape) {
    if (!check_count(ctx, name, ndim)) return false;
    int64_t count = 1;
    for (int d = 0; d < ndim; d++) {
        if (shape[d] >= 0 && !__builtin_mul_overflow(count, shape[d] + !shape[d], &count) &&
            count <= SHG_MAX_ELEMENTS)
            continue;
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: shape %s has %s", name,
                 shg_shape_text((int)ndim, shape).chars,
                 shape[d] < 0 ? "a negative size" : "more than 2^56 elements");
        return false;
    }
    return true;
}
