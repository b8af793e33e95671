/* The ways of placing an array on a mesh of one or two axes. */
#ifndef SHG_CONFORMANCE_PLACEMENT_H
#define SHG_CONFORMANCE_PLACEMENT_H

#include "conformance/cases.h"

typedef enum { CUT_EVEN, CUT_UNEVEN, CUT_WITH_EMPTY, CUT_STYLES } cut_style;

typedef struct {
    int roles[2]; /* for each mesh axis: a tensor axis, SHG_REPLICATE or SHG_PARTIAL */
    cut_style styles[2];
    uint64_t seed; /* of the shard sizes and the terms of a partial sum */
} placement;

#define REPLICATED ((placement){.roles = {SHG_REPLICATE, SHG_REPLICATE}})

/* A number below `limit`, from a stream that is the same on every rank. */
int64_t draw(uint64_t *state, int64_t limit);
placement random_placement(uint64_t *state, const case_array *array);

shg_dtype dtype_of(const case_array *array, bool wide);
/* Where it is partial, every rank holds a term that is not zero. */
shg_tensor place_array(shg_ctx *ctx, const case_array *array, bool wide, const placement *where);
/* "[axis 1 as 3|0, partial]" */
void print_placement(FILE *stream, shg_ctx *ctx, const case_array *array, const placement *where);

#endif
