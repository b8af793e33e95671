/* Printing a tensor. Only the values shown are gathered. */
#include <inttypes.h>
#include <stdlib.h>

#include "ops/shape/remap.h"

enum { SHOWN_IN_FULL = 200, AT_EACH_END = 3 };

typedef struct {
    FILE *stream;
    const shg_sharding *full, *shown;
    shg_dtype dtype; /* int64, float64 or complex128 */
    const char *next;
} printer;

static void print_element(printer *p) {
    const double *number = (const double *)p->next;
    if (p->dtype == SHG_I64)
        fprintf(p->stream, "%" PRId64, *(const int64_t *)p->next);
    else if (p->dtype == SHG_F64)
        fprintf(p->stream, "%g", number[0]);
    else
        fprintf(p->stream, "%g%+gi", number[0], number[1]);
    p->next += shg_dtype_size(p->dtype);
}

// NOLINTNEXTLINE(misc-no-recursion): one level an axis
static void print_axis(printer *p, int dim) {
    if (dim == p->shown->ndim) {
        print_element(p);
        return;
    }
    bool innermost = dim + 1 == p->shown->ndim;
    fputc('[', p->stream);
    for (int64_t i = 0; i < p->shown->shape[dim]; i++) {
        if (i == AT_EACH_END && p->shown->shape[dim] < p->full->shape[dim])
            fputs(", ...", p->stream);
        if (i > 0) fprintf(p->stream, innermost ? ",%*s" : ",\n%*s", innermost ? 1 : dim + 1, "");
        print_axis(p, dim + 1);
    }
    fputc(']', p->stream);
}

static shg_tensor ends_of(shg_tensor x, const shg_sharding *full, shg_sharding *shown) {
    shg_world *world = &x.ctx->world;
    shg_index_map map = {0};
    *shown = shg_sharding_replicated(full->ndim, full->shape);
    int64_t items = 1; /* an empty axis still shows its brackets */
    for (int d = 0; d < full->ndim; d++) items *= shg_max_i64(full->shape[d], 1);
    for (int d = 0; items > SHOWN_IN_FULL && d < full->ndim; d++) {
        shown->shape[d] = shg_min_i64(full->shape[d], AT_EACH_END + AT_EACH_END);
        if (shown->shape[d] == full->shape[d]) continue;
        shg_map_run(world, &map, (shg_run){d, 0, AT_EACH_END, 0, 1});
        shg_map_run(world, &map,
                    (shg_run){d, AT_EACH_END, AT_EACH_END, full->shape[d] - AT_EACH_END, 1});
    }
    shg_tensor ends = shg_remap(x, shown, &map, 0, SHG_ORDER_DENSE);
    shg_map_free(&map);
    return ends;
}

shg_status shg_print(shg_tensor x, FILE *stream) {
    shg_ctx *ctx = x.ctx;
    const shg_value *value = shg_get(x, "print");
    if (!value) return shg_status_of(ctx);
    shg_sharding shown;
    shg_dtype dtype = shg_is_float(value->dtype) ? shg_promote(value->dtype, SHG_F64) : SHG_I64;
    shg_scope_begin(ctx);
    shg_tensor ends = shg_cast(ends_of(x, &value->sharding, &shown), dtype);
    size_t bytes = (size_t)(shg_product(shown.shape, shown.ndim) * shg_dtype_size(dtype));
    char *data = shg_host_alloc(&ctx->world, bytes);
    if (shg_to_global(ends, data, bytes) == SHG_OK && shg_rank(ctx) == 0 && stream) {
        fprintf(stream, "%s %s\n", shg_dtype_name(value->dtype),
                shg_sharding_text(&value->sharding).chars);
        print_axis(&(printer){stream, &value->sharding, &shown, dtype, data}, 0);
        fputc('\n', stream);
    }
    free(data);
    shg_scope_end(ctx, SHG_NONE);
    return shg_status_of(ctx);
}
