/* The gradient checker's comparison of the tape with central differences. */
#include <math.h>
#include <stdlib.h>

#include "base/block.h"
#include "gradcheck/gradcheck.h"

enum { QUICK_DIRECTIONS = 2, ROUNDINGS_ALLOWED = 32 };

typedef struct {
    const shg_checker *checker;
    int input;
    shg_tensor grad, positions; /* in double precision */
    int64_t elements;
    double noise; /* what rounding may add to a difference */
} subject;

/* Each element's place in row-major order. */
static shg_tensor positions_of(shg_tensor x) {
    shg_dims shape = shg_shape(x);
    shg_tensor positions = shg_real(shg_full_like(x, 0));
    for (int i = 0; i < shape.count; i++) {
        shg_dims column = {shape.count - i, {shape.at[i], 1, 1, 1, 1, 1, 1, 1}};
        shg_tensor along = shg_reshape(shg_arange(x.ctx, SHG_F64, shape.at[i], NULL), column);
        positions = shg_add(shg_mul_scalar(positions, (double)shape.at[i]), along);
    }
    return positions;
}

/* `direction` in the elements from `first` up to `end`, and zero elsewhere. */
static shg_tensor within(const subject *at, shg_tensor direction, int64_t first, int64_t end) {
    shg_tensor centred = shg_add_scalar(at->positions, -0.5 * (double)(first + end - 1));
    shg_tensor inside =
        shg_less(shg_abs(centred), shg_scalar_like(centred, 0.5 * (double)(end - first)));
    return shg_where(inside, direction, shg_scalar_like(direction, 0));
}

static double nudged(const subject *at, shg_tensor direction, double step) {
    const shg_checker *checker = at->checker;
    shg_tensor original = checker->originals[at->input];
    shg_scope_begin(checker->ctx);
    shg_copy(checker->inputs[at->input], shg_add(original, shg_mul_scalar(direction, step)));
    double value = shg_item(shg_checker_probe(checker, checker->inputs).scalar);
    shg_scope_end(checker->ctx, SHG_NONE);
    shg_copy(checker->inputs[at->input], original);
    return value;
}

/* The derivative along a direction, by the tape and by differences. */
static shg_mismatch slopes(const subject *at, shg_tensor direction, double step) {
    shg_tensor zero = shg_scalar_like(direction, 0);
    shg_tensor grad = shg_where(shg_equal(direction, zero), zero, at->grad);
    shg_mismatch pair = {.got = shg_item(shg_sum(shg_real(shg_mul(shg_conj(direction), grad))))};
    double ahead = nudged(at, direction, step);
    pair.want = (ahead - nudged(at, direction, -step)) / (2 * step);
    return shg_worst_mismatch(at->checker->ctx, pair);
}

/* A step may cross a kink, or be lost in rounding, but a wrong gradient is wrong for every step. */
static bool agrees(const subject *at, shg_tensor direction, double scale, shg_mismatch *pair) {
    const shg_gradcheck_opts *opts = &at->checker->opts;
    double allowed = opts->tolerance * scale + at->noise;
    *pair = slopes(at, direction, opts->step);
    return shg_mismatch_gap(*pair) <= allowed ||
           shg_mismatch_gap(slopes(at, direction, opts->step / 16)) <= allowed ||
           shg_mismatch_gap(slopes(at, direction, opts->step * 16)) <= allowed;
}

static shg_tensor unit_direction(const subject *at, int64_t element, bool imaginary) {
    shg_tensor one = within(at, shg_scalar_like(at->positions, 1), element, element + 1);
    return imaginary ? shg_complex(shg_full_like(one, 0), one) : one;
}

static void report(const subject *at, shg_mismatch pair, int64_t element, bool imaginary) {
    pair.element = element;
    pair.imaginary = imaginary;
    shg_checker_report(at->checker, at->checker->inputs, at->input, at->grad, pair,
                       "finite differences give");
}

/* The same on every rank. An entry that is not finite is itself a mismatch, and sets no scale. */
static double agreed_scale(shg_ctx *ctx, shg_tensor value) {
    double mine = shg_item(value);
    return shg_worst_mismatch(ctx, (shg_mismatch){.got = isfinite(mine) ? mine : 0}).got;
}

static shg_tensor finite_sizes(shg_tensor x) {
    shg_tensor sizes = shg_abs(x);
    return shg_where(shg_isfinite(sizes), sizes, shg_scalar_like(sizes, 0));
}

static void check_each_element(const subject *at) {
    shg_ctx *ctx = at->checker->ctx;
    double largest = agreed_scale(ctx, shg_max(finite_sizes(at->grad)));
    int parts = shg_is_complex(shg_dtype_of(at->grad)) ? 2 : 1;
    for (int64_t i = 0; i < at->elements * parts && !shg_failed(ctx); i++) {
        shg_mismatch pair;
        shg_scope_begin(ctx);
        if (!agrees(at, unit_direction(at, i / parts, i % parts), largest, &pair))
            report(at, pair, i / parts, i % parts);
        shg_scope_end(ctx, SHG_NONE);
    }
}

/* Narrows a direction that disagrees to one element, by keeping the worse half each time. */
static void report_culprit(const subject *at, shg_tensor direction) {
    shg_ctx *ctx = at->checker->ctx;
    double step = at->checker->opts.step;
    int64_t first = 0, end = at->elements;
    while (end - first > 1 && !shg_failed(ctx)) {
        int64_t middle = first + (end - first) / 2;
        shg_scope_begin(ctx);
        double low = shg_mismatch_gap(slopes(at, within(at, direction, first, middle), step));
        double high = shg_mismatch_gap(slopes(at, within(at, direction, middle, end), step));
        shg_scope_end(ctx, SHG_NONE);
        *(low >= high ? &end : &first) = middle;
    }
    shg_mismatch real = slopes(at, unit_direction(at, first, false), step), imaginary = {0};
    if (shg_is_complex(shg_dtype_of(at->grad)))
        imaginary = slopes(at, unit_direction(at, first, true), step);
    bool worse = shg_mismatch_gap(imaginary) > shg_mismatch_gap(real);
    report(at, worse ? imaginary : real, first, worse);
}

static void check_directions(const subject *at) {
    shg_ctx *ctx = at->checker->ctx;
    double norm = sqrt(agreed_scale(ctx, shg_sum(shg_square(finite_sizes(at->grad)))));
    for (int i = 0; i < QUICK_DIRECTIONS; i++) {
        shg_mismatch pair;
        shg_tensor direction =
            shg_checker_noise(at->checker, at->grad, at->input * QUICK_DIRECTIONS + i);
        if (!agrees(at, direction, norm, &pair)) report_culprit(at, direction);
    }
}

static void check_input(const shg_checker *checker, int input, shg_tensor grad, double noise) {
    shg_dims shape = shg_shape(grad);
    subject at = {checker, input, .elements = shg_product(shape.at, (int)shape.count),
                  .noise = noise};
    if (!at.elements) return;
    shg_scope_begin(checker->ctx);
    at.grad = shg_reduce_partial(shg_widened(grad));
    at.positions = positions_of(at.grad);
    if (checker->opts.quick)
        check_directions(&at);
    else
        check_each_element(&at);
    shg_scope_end(checker->ctx, SHG_NONE);
}

void shg_check_differences(const shg_checker *checker) {
    shg_ctx *ctx = checker->ctx;
    shg_tensor *grads = shg_host_alloc(&ctx->world, checker->count * sizeof *grads);
    if (!grads) return;
    shg_scope_begin(ctx);
    shg_probe probe = shg_checker_probe(checker, checker->inputs);
    shg_checker_gradients(checker, probe, grads);
    double noise = ROUNDINGS_ALLOWED * checker->rounding * sqrt(agreed_scale(ctx, probe.squares)) /
                   checker->opts.step;
    for (int i = 0; i < checker->count && !shg_failed(ctx); i++)
        if (!shg_is_none(grads[i])) check_input(checker, i, grads[i], noise);
    shg_scope_end(ctx, SHG_NONE);
    free(grads);
}
