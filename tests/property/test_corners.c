/* The basic ops on tiny and empty tensors of every type, on a mesh of four axes, give what they
 * give on replicated tensors: values, and gradients to the third order. */
#include <stdlib.h>

#include "base/block.h"
#include "base/dtype.h"
#include "property/chain.h"

enum { MAX_AXES = 3, LONGEST = 3, MAX_BYTES = 2 * 27 * 16, ORDERS = 3 };

static int64_t seed_count = 150;

typedef struct {
    chain run;
    bool spread; /* or else replicated */
    _Alignas(16) char memory[MAX_BYTES];
} trial;

static shg_dims any_shape(chain *run) {
    return pick_dims(run, pick(run, 0, MAX_AXES), pick(run, 0, 4) > 0, LONGEST);
}

static int any_axis(chain *run, shg_tensor x) {
    return (int)pick(run, 0, shg_shape(x).count - 1);
}

static shg_tensor placed(trial *t, shg_tensor x) {
    if (!t->spread) return x;
    return shg_redistribute(x, any_layout(&t->run, shg_shape(x), shg_dtype_of(x) != SHG_BOOL));
}

static shg_tensor any_values(trial *t, shg_dims shape) {
    shg_dtype dtype = (shg_dtype[]){SHG_F64, SHG_F64, SHG_I64, SHG_BOOL}[pick(&t->run, 0, 3)];
    shg_tensor x = shg_normal(t->run.ctx, SHG_F64, shape, NULL, (uint64_t)pick(&t->run, 0, 999));
    if (dtype == SHG_BOOL) return placed(t, shg_less(x, shg_scalar_like(x, 0)));
    return placed(t, shg_cast(shg_mul_scalar(x, 2), dtype));
}

/* The same tensor in the trial's memory: in Fortran order, backwards, and with gaps. */
static shg_tensor wrapped(trial *t, shg_tensor x) {
    shg_block own;
    shg_block_of(x, &own);
    shg_dims shape = {.count = own.ndim};
    int64_t strides[SHG_MAX_DIMS] = {0}, span = 2;
    for (int d = 0; d < own.ndim; span *= shg_max_i64(own.shape[d++], 1)) {
        shape.at[d] = own.shape[d];
        strides[d] = -span;
    }
    char *last = t->memory + (span - 1) * shg_dtype_size(own.dtype);
    shg_tensor y = shg_wrap(t->run.ctx, own.dtype, shape, shg_layout_of(x), last, strides);
    shg_copy(y, x);
    return y;
}

static shg_tensor operand_for(trial *t, shg_tensor x) {
    shg_dims shape = shg_shape(x), own = {0};
    for (int64_t d = pick(&t->run, 0, 1); d < shape.count; d++)
        own.at[own.count++] = pick(&t->run, 0, 2) ? shape.at[d] : 1;
    return any_values(t, own);
}

static shg_tensor combine(trial *t, shg_tensor x) {
    shg_tensor other = operand_for(t, x);
    switch (pick(&t->run, 0, 4)) {
    case 0: return shg_sub(other, x);
    case 1: return shg_mul(x, other);
    case 2: return shg_maximum(x, other);
    case 3: return shg_where(shg_cast(operand_for(t, x), SHG_BOOL), x, other);
    default: return shg_imag(shg_square(shg_complex(x, other)));
    }
}

static shg_tensor reduce(trial *t, shg_tensor x) {
    shg_dims shape = shg_shape(x), dims = {0};
    for (int d = 0; d < shape.count; d++)
        if (pick(&t->run, 0, 1)) dims.at[dims.count++] = d;
    bool keep = pick(&t->run, 0, 1);
    int64_t kind = shg_product(shape.at, (int)shape.count) ? pick(&t->run, 0, 4) : 0;
    if (kind == 2) return shg_mean_over(shg_cast(x, SHG_F64), dims, keep);
    if (kind == 3) return shg_min_over(x, dims, keep);
    if (kind == 4) return shg_logsumexp_over(shg_cast(x, SHG_F64), dims, keep);
    return (kind ? shg_max_over : shg_sum_over)(x, dims, keep);
}

static shg_tensor reshape(trial *t, shg_tensor x) {
    shg_dims shape = shg_shape(x), next = pick_dims(&t->run, pick(&t->run, 1, MAX_AXES), 1, 1);
    for (int d = 0; d < shape.count; d++) next.at[pick(&t->run, 0, next.count - 1)] *= shape.at[d];
    return shg_reshape(x, next);
}

static shg_tensor expand(trial *t, shg_tensor x) {
    x = shg_unsqueeze(x, (int)pick(&t->run, 0, shg_shape(x).count));
    shg_dims shape = shg_shape(x);
    for (int d = 0; d < shape.count; d++)
        if (shape.at[d] == 1) shape.at[d] = pick(&t->run, 1, 2);
    return shg_expand(x, shape);
}

static shg_tensor stack(trial *t, shg_tensor x) {
    shg_tensor parts[] = {x, any_values(t, shg_shape(x))};
    return shg_stack(parts, 2, (int)pick(&t->run, 0, shg_shape(x).count));
}

static shg_tensor cat(trial *t, shg_tensor x) {
    int dim = any_axis(&t->run, x);
    shg_dims shape = shg_shape(x);
    shape.at[dim] = pick(&t->run, 0, 2);
    return shg_cat((shg_tensor[]){any_values(t, shape), x}, 2, dim);
}

static shg_tensor matmul(trial *t, shg_tensor x) {
    shg_dims shape = {.count = pick(&t->run, 1, MAX_AXES)};
    int64_t inner = shg_max_i64(shape.count - 2, 0);
    for (int d = 0; d < shape.count; d++) shape.at[d] = pick(&t->run, 0, 2);
    if (inner > 0 && shg_shape(x).count > 2 && shg_size(x, -3) != 1) shape.at[0] = 1;
    shape.at[inner] = shg_size(x, -1);
    return shg_matmul(shg_cast(x, SHG_F64), any_values(t, shape));
}

static shg_tensor rearrange(trial *t, shg_tensor x) {
    int dim = any_axis(&t->run, x), other = any_axis(&t->run, x);
    int64_t shift = pick(&t->run, -3, 3);
    switch (pick(&t->run, 0, 4)) {
    case 0: return shg_transpose(x, dim, other);
    case 1: return shg_flip(x, SHG_DIMS(dim));
    case 2: return shg_roll(x, SHG_DIMS(shift), SHG_DIMS(dim));
    case 3: return shg_cumsum(x, dim);
    default: return shg_slice(x, dim, shift, LONGEST, 1 + other);
    }
}

static shg_tensor pad(trial *t, shg_tensor x) {
    shg_edge edge = shg_size(x, -1) ? (shg_edge)pick(&t->run, 0, 3) : SHG_EDGE_CONSTANT;
    double value = (double)pick(&t->run, 0, 1);
    shg_dims low = pick_dims(&t->run, 1, 0, 4), high = pick_dims(&t->run, 1, 0, 1);
    return shg_pad(x, low, high, SHG_OPTS(shg_pad_opts, .edges = {edge}, .value = value));
}

/* The first five take a tensor with no axes too. */
static shg_tensor (*const ops[])(trial *, shg_tensor) = {combine, reduce, reshape,   expand, stack,
                                                         cat,     matmul, rearrange, pad};

static void run_trial(trial *t, shg_tensor *results) {
    shg_tensor input = any_values(t, any_shape(&t->run));
    if (pick(&t->run, 0, 1) && t->spread) input = wrapped(t, input);
    bool real = shg_dtype_of(input) == SHG_F64;
    shg_tensor x = real ? shg_require_grad(input) : input;
    for (int i = 0; i < 3; i++) {
        x = ops[pick(&t->run, 0, shg_shape(x).count ? SHG_LENGTH(ops) - 1 : 4)](t, x);
        if (pick(&t->run, 0, 2) == 0) x = placed(t, x);
    }
    results[0] = x;
    for (int order = 1; order <= ORDERS; order++)
        results[order] = real ? shg_grad(shg_sin(results[order - 1]), input) : SHG_NONE;
}

static shg_ctx *open_four_axes(void) {
    int ranks = 0, sizes[SHG_MAX_MESH] = {0};
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, SHG_MAX_MESH, sizes);
    return open_test_context(
        MPI_COMM_WORLD, SHG_OPTS(shg_ctx_opts, .mesh = {sizes[1], sizes[3], sizes[2], sizes[0]}));
}

static void corners_match_replicated_tensors(void **state) {
    (void)state;
    shg_ctx *ctx = open_four_axes();
    for (int64_t seed = 0; seed < seed_count; seed++) {
        uint64_t stream = shg_hash_word(2, (uint64_t)seed);
        trial trials[2];
        shg_tensor results[2][ORDERS + 1];
        shg_step_begin(ctx);
        for (int i = 0; i < 2; i++) {
            trials[i] = (trial){{.ctx = ctx, .program = stream, .splits = ~stream}, .spread = i};
            run_trial(&trials[i], results[i]);
        }
        assert_ok(ctx);
        assert_int_equal(shg_dtype_of(results[1][0]), shg_dtype_of(results[0][0]));
        for (int order = 0; order <= ORDERS && shg_is_live(results[0][order]); order++)
            assert_close(results[1][order], results[0][order], 1e-6);
        assert_int_equal(shg_step_end(ctx), SHG_OK);
    }
    assert_int_equal(shg_count(ctx, SHG_BYTES_LIVE), 0);
    shg_close(ctx);
}

int main(int argc, char **argv) {
    if (argc == 2) seed_count = strtoll(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(corners_match_replicated_tensors)};
    return RUN_MPI_TESTS(tests);
}
