/* The gradient checker's comparison of each placement with replicated inputs. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/block.h"
#include "gradcheck/gradcheck.h"

/* One call of the function. */
typedef struct {
    shg_tensor *inputs, *grads;
    shg_tensor output;
    double noise; /* what rounding may add to any value */
} outcome;

static void evaluate(const shg_checker *checker, outcome *run) {
    shg_probe probe = shg_checker_probe(checker, run->inputs);
    run->output = probe.output;
    shg_checker_gradients(checker, probe, run->grads);
    double size = sqrt(shg_item(probe.squares));
    run->noise = 32 * checker->rounding * (isfinite(size) ? size : 0);
}

/* The whole tensor as `count` doubles, which the caller frees. */
static double *gather(shg_tensor x, int64_t count) {
    size_t bytes = (size_t)count * sizeof(double);
    double *values = shg_host_alloc(&x.ctx->world, bytes + 1);
    if (values) shg_to_global(shg_widened(shg_detach(x)), values, bytes);
    return values;
}

static void compare(const shg_checker *checker, const outcome *run, int input, shg_tensor got,
                    shg_tensor want) {
    shg_ctx *ctx = checker->ctx;
    if (shg_failed(ctx) || shg_is_none(got)) return;
    const shg_sharding *shape = &shg_peek(got)->sharding, *wanted = &shg_peek(want)->sharding;
    if (!shg_same_shape(shape, wanted)) {
        shg_fail(ctx, SHG_ERR_CHECK,
                 "shg_gradcheck: the output is %s, but replicated inputs give %s",
                 shg_sharding_text(shape).chars, shg_sharding_text(wanted).chars);
        return;
    }
    int parts = shg_is_complex(shg_dtype_of(got)) ? 2 : 1;
    int64_t count = shg_product(shape->shape, shape->ndim) * parts;
    double *a = gather(got, count), *b = gather(want, count), largest = 0;
    shg_mismatch worst = {0};
    for (int64_t i = 0; i < count && !shg_failed(ctx); i++) {
        shg_mismatch pair = {a[i], b[i], i / parts, i % parts};
        if (shg_mismatch_gap(pair) > shg_mismatch_gap(worst)) worst = pair;
        if (isfinite(b[i])) largest = fmax(largest, fabs(b[i]));
    }
    free(a);
    free(b);
    if (shg_mismatch_gap(worst) <= checker->opts.tolerance * largest + run->noise)
        worst = (shg_mismatch){0};
    worst = shg_worst_mismatch(ctx, worst);
    if (shg_mismatch_gap(worst) > 0)
        shg_checker_report(checker, run->inputs, input, got, worst, "replicated inputs give");
}

/* Runs with one input moved to `sharding`, or with all of them as they came if that is null. */
static void try_placement(const shg_checker *checker, const outcome *reference, outcome *run,
                          int input, const shg_sharding *sharding) {
    shg_scope_begin(checker->ctx);
    memcpy(run->inputs, checker->inputs, checker->count * sizeof *run->inputs);
    if (sharding) run->inputs[input] = shg_to_sharding(run->inputs[input], sharding);
    evaluate(checker, run);
    compare(checker, run, -1, run->output, reference->output);
    for (int i = 0; i < checker->count; i++)
        compare(checker, run, i, run->grads[i], reference->grads[i]);
    shg_scope_end(checker->ctx, SHG_NONE);
}

typedef struct {
    int64_t size;
    int parts;
} axis_to_partition;

/* The second part is empty, and the others share the axis evenly. */
static int64_t size_with_gap(int part, const void *arg) {
    const axis_to_partition *axis = arg;
    if (part == 1) return 0;
    int share = part ? part - 1 : 0;
    return shg_even_offset(axis->size, axis->parts - 1, share + 1) -
           shg_even_offset(axis->size, axis->parts - 1, share);
}

static void try_input(const shg_checker *checker, const outcome *reference, outcome *run,
                      int input) {
    shg_world *world = &checker->ctx->world;
    const shg_value *value = shg_peek(checker->inputs[input]);
    shg_axes axes = shg_mesh_axes(&world->mesh);
    shg_sharding whole = shg_sharding_replicated(value->sharding.ndim, value->sharding.shape),
                 sharding = whole;
    sharding.partial = axes;
    if (shg_is_float(value->dtype)) try_placement(checker, reference, run, input, &sharding);
    for (int dim = 0; dim < whole.ndim; dim++) {
        axis_to_partition axis = {whole.shape[dim], world->mesh.ranks};
        sharding = whole;
        sharding.partitions[dim] = shg_partition_even(world, axes, axis.size, 1);
        try_placement(checker, reference, run, input, &sharding);
        sharding.partitions[dim] = shg_partition_by(world, axes, size_with_gap, &axis);
        try_placement(checker, reference, run, input, &sharding);
    }
}

void shg_check_splits(const shg_checker *checker) {
    shg_ctx *ctx = checker->ctx;
    size_t count = (size_t)checker->count;
    if (shg_ranks(ctx) == 1) return;
    shg_tensor *tensors = shg_host_alloc(&ctx->world, 4 * count * sizeof *tensors);
    if (!tensors) return;
    outcome reference = {.inputs = tensors, .grads = tensors + count};
    outcome run = {.inputs = tensors + 2 * count, .grads = tensors + 3 * count};
    shg_scope_begin(ctx);
    for (int i = 0; i < checker->count; i++)
        if (!shg_is_none(checker->inputs[i]))
            reference.inputs[i] = shg_redistribute(checker->inputs[i], NULL);
    evaluate(checker, &reference);
    try_placement(checker, &reference, &run, 0, NULL);
    for (int i = 0; i < checker->count && !shg_failed(ctx); i++)
        if (!shg_is_none(checker->inputs[i])) try_input(checker, &reference, &run, i);
    shg_scope_end(ctx, SHG_NONE);
    free(tensors);
}
