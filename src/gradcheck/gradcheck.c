/* The gradient checker: what it differentiates, and how it reports. */
#include "gradcheck/gradcheck.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"

static const char NAME[] = "shg_gradcheck";

enum { COTANGENT_STREAM = -1, FIRST_WEIGHT_STREAM = -2 };

shg_tensor shg_checker_noise(const shg_checker *checker, shg_tensor x, int stream) {
    return shg_normal(checker->ctx, shg_dtype_of(x), shg_shape(x),
                      shg_layout_of(shg_reduce_partial(shg_detach(x))),
                      shg_hash_word(checker->opts.key, (uint64_t)stream));
}

static shg_tensor call_function(const shg_checker *checker, const shg_tensor *inputs) {
    shg_ctx *ctx = checker->ctx;
    if (shg_failed(ctx)) return shg_poison(ctx);
    ctx->keys_drawn = checker->keys_drawn;
    shg_tensor y = checker->function(inputs, checker->user);
    if (shg_failed(ctx)) return shg_poison(ctx);
    if (y.ctx != ctx || !shg_is_live(y) || !shg_is_float(shg_dtype_of(y)))
        return shg_fail(ctx, SHG_ERR_ARGUMENT,
                        "%s: the function must give a live real or complex tensor of the inputs' "
                        "context",
                        NAME);
    return y;
}

static void add_terms(shg_probe *probe, shg_tensor weights, shg_tensor x) {
    shg_tensor terms = shg_real(shg_mul(shg_conj(shg_widened(weights)), shg_widened(x)));
    probe->scalar = shg_add(probe->scalar, shg_sum(terms));
    probe->squares = shg_add(probe->squares, shg_sum(shg_square(shg_detach(terms))));
}

/* The cotangent depends on the inputs, so that a linear op's VJP is differentiated too.
 */
static void add_gradient_terms(const shg_checker *checker, shg_probe *probe, shg_tensor noise) {
    shg_tensor *grads = shg_host_alloc(&checker->ctx->world, checker->count * sizeof *grads);
    if (!grads) return;
    shg_grads(shg_tied(probe->output, checker->leaves[0]), checker->leaves, checker->leaf_count,
              grads,
              SHG_OPTS(shg_grads_opts, .cotangent = shg_add(noise, probe->output), .record = true));
    for (int i = 0; i < checker->leaf_count && !shg_failed(checker->ctx); i++)
        add_terms(probe, shg_checker_noise(checker, grads[i], FIRST_WEIGHT_STREAM - i), grads[i]);
    free(grads);
}

shg_probe shg_checker_probe(const shg_checker *checker, const shg_tensor *inputs) {
    shg_tensor zero = shg_zeros(checker->ctx, SHG_F64, SHG_NO_DIMS, NULL);
    shg_probe probe = {call_function(checker, inputs), zero, zero};
    shg_tensor noise = shg_checker_noise(checker, probe.output, COTANGENT_STREAM);
    if (checker->order == 1)
        add_terms(&probe, noise, probe.output);
    else
        add_gradient_terms(checker, &probe, noise);
    return probe;
}

void shg_checker_gradients(const shg_checker *checker, shg_probe probe, shg_tensor *grads) {
    shg_grads(shg_tied(probe.scalar, checker->leaves[0]), checker->leaves, checker->leaf_count,
              grads, NULL);
    for (int i = checker->count - 1, leaf = checker->leaf_count; i >= 0; i--)
        grads[i] = shg_is_none(checker->originals[i]) ? SHG_NONE : grads[--leaf];
}

double shg_mismatch_gap(shg_mismatch pair) {
    if (pair.got == pair.want) return 0;
    double gap = fabs(pair.got - pair.want);
    return isnan(gap) ? INFINITY : gap;
}

shg_mismatch shg_worst_mismatch(shg_ctx *ctx, shg_mismatch mine) {
    if (!shg_agree(&ctx->world)) return (shg_mismatch){0};
    struct {
        double gap;
        int rank;
    } worst = {shg_mismatch_gap(mine), shg_rank(ctx)};
    MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_DOUBLE_INT, MPI_MAXLOC, ctx->world.comm);
    MPI_Bcast((void *)&mine, sizeof mine, MPI_BYTE, worst.rank, ctx->world.comm);
    return mine;
}

static shg_text index_text(shg_dims shape, int64_t element) {
    int64_t index[SHG_MAX_DIMS];
    for (int i = (int)shape.count - 1; i >= 0; element /= shape.at[i--])
        index[i] = element % shape.at[i];
    return shg_shape_text((int)shape.count, index);
}

void shg_checker_report(const shg_checker *checker, const shg_tensor *inputs, int input,
                        shg_tensor checked, shg_mismatch pair, const char *source) {
    if (shg_failed(checker->ctx)) return;
    shg_text subject = {""};
    if (shg_is_complex(shg_dtype_of(checked)))
        shg_text_add(&subject, "the %s part of ", pair.imaginary ? "imaginary" : "real");
    if (input < 0)
        shg_text_add(&subject, "the output");
    else
        shg_text_add(&subject, "the %sgradient of input %d",
                     checker->order == 2 ? "second-order " : "", input);

    char placements[SHG_MESSAGE_SIZE] = "";
    for (int turn = 0, used = 0; turn < checker->count && used < SHG_MESSAGE_SIZE; turn++) {
        int i = (turn + (input < 0 ? 0 : input)) % checker->count;
        const shg_value *value = shg_peek(inputs[i]);
        if (value)
            used += snprintf(placements + used, sizeof placements - used, "; input %d is %s", i,
                             shg_sharding_text(&value->sharding).chars);
    }
    shg_fail(checker->ctx, SHG_ERR_CHECK, "%s: %s at index %s is %.9g, but %s %.9g%s", NAME,
             subject.chars, index_text(shg_shape(checked), pair.element).chars, pair.got, source,
             pair.want, placements);
}

static void note_precision(shg_checker *checker, shg_tensor x) {
    if (!shg_is_double(shg_dtype_of(x))) checker->rounding = FLT_EPSILON;
}

static void take_inputs(shg_checker *checker, const shg_tensor *inputs) {
    shg_ctx *ctx = checker->ctx;
    for (int i = 0; i < checker->count; i++) {
        checker->inputs[i] = inputs[i];
        if (shg_is_none(inputs[i])) continue;
        const shg_value *value = shg_operand(ctx, NAME, "input", inputs[i]);
        if (!value || !shg_is_float(value->dtype)) continue;
        if (!value->requires_grad) checker->inputs[i] = shg_require_grad(shg_detach(inputs[i]));
        checker->originals[i] = shg_detach(inputs[i]);
        checker->leaves[checker->leaf_count++] = checker->inputs[i];
        note_precision(checker, inputs[i]);
    }
    if (!checker->leaf_count)
        shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: no input is real or complex, so none has a gradient",
                 NAME);
}

static void set_defaults(shg_checker *checker) {
    shg_scope_begin(checker->ctx);
    note_precision(checker, call_function(checker, checker->inputs));
    shg_scope_end(checker->ctx, SHG_NONE);
    double usual = checker->rounding == DBL_EPSILON ? 1e-6 : 1e-2;
    if (checker->opts.step == 0) checker->opts.step = usual;
    if (checker->opts.tolerance == 0) checker->opts.tolerance = usual;
}

/* A failure may have left an input nudged, and nothing can be written while one is in force. */
static void restore_after_failure(const shg_checker *checker) {
    shg_ctx *ctx = checker->ctx;
    shg_status status = shg_clear_error(ctx);
    char message[SHG_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", shg_error(ctx));
    for (int i = 0; i < checker->count; i++)
        if (!shg_is_none(checker->originals[i]))
            shg_copy(checker->inputs[i], checker->originals[i]);
    shg_fail(ctx, status, "%s", message);
}

static void run_checks(shg_checker *checker) {
    set_defaults(checker);
    for (checker->order = 1; checker->order <= (checker->opts.second_order ? 2 : 1);
         checker->order++) {
        shg_check_differences(checker);
        if (checker->opts.splits) shg_check_splits(checker);
    }
    if (shg_check(checker->ctx) != SHG_OK) restore_after_failure(checker);
}

static bool read_options(shg_checker *checker, const shg_gradcheck_opts *opts) {
    shg_ctx *ctx = checker->ctx;
    if (!shg_read_opts(ctx, NAME, opts, &checker->opts, sizeof checker->opts)) return false;
    double step = checker->opts.step, tolerance = checker->opts.tolerance;
    if (!checker->function) shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the function is null", NAME);
    if (!(step >= 0 && tolerance >= 0 && isfinite(step + tolerance)))
        shg_fail(
            ctx, SHG_ERR_ARGUMENT,
            "%s: the step is %g and the tolerance %g; make each positive, or 0 for its default",
            NAME, step, tolerance);
    return !shg_failed(ctx);
}

shg_status shg_gradcheck(shg_function function, const shg_tensor *inputs, int count, void *user,
                         const shg_gradcheck_opts *opts) {
    shg_ctx *ctx = inputs && count > 0 ? inputs[0].ctx : NULL;
    if (!ctx) return SHG_ERR_ARGUMENT;
    shg_checker checker = {
        ctx,           function, user, .keys_drawn = ctx->keys_drawn, .rounding = DBL_EPSILON,
        .count = count};
    shg_tensor *tensors = shg_host_alloc(&ctx->world, 3 * (size_t)count * sizeof *tensors);
    int no_grad = ctx->tape.no_grad;
    ctx->tape.no_grad = 0;
    shg_scope_begin(ctx);
    if (tensors && read_options(&checker, opts)) {
        checker.inputs = tensors;
        checker.originals = tensors + count;
        checker.leaves = checker.originals + count;
        take_inputs(&checker, inputs);
    }
    if (shg_check(ctx) == SHG_OK) run_checks(&checker);
    shg_scope_end(ctx, SHG_NONE);
    ctx->tape.no_grad = no_grad;
    ctx->keys_drawn = checker.keys_drawn;
    free(tensors);
    return shg_status_of(ctx);
}
