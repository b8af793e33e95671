#include "conformance/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* The inputs that have gradients. */
typedef struct {
    int count;
    int input[MAX_INPUTS];
    shg_tensor x[MAX_INPUTS];
} leaves;

CLI_PRINTF(2) static void fault(trial *run, const char *format, ...) {
    if (run->fault[0]) return;
    va_list args;
    va_start(args, format);
    vsnprintf(run->fault, sizeof run->fault, format, args);
    va_end(args);
}

static bool has_shape(shg_tensor x, shg_dims shape) {
    shg_dims found = shg_shape(x);
    return found.count == shape.count &&
           memcmp(found.at, shape.at, (size_t)shape.count * sizeof *shape.at) == 0;
}

static void compare(trial *run, const char *what, shg_tensor x, const case_array *want) {
    if (!has_shape(x, want->shape)) {
        fault(run, "%s has the wrong shape", what);
        return;
    }
    if (shg_dtype_of(x) != dtype_of(want, run->wide)) {
        fault(run, "%s has the wrong type", what);
        return;
    }
    double *got = allocate((size_t)want->count, sizeof *got);
    shg_to_global(shg_cast(shg_detach(x), want->kind == KIND_COMPLEX ? SHG_C128 : SHG_F64), got,
                  (size_t)want->count * sizeof *got);
    double error = 0, norm = 0, worst = -1;
    int64_t at = 0;
    for (int64_t i = 0; i < want->count; i++) {
        double gap = isnan(got[i]) ? INFINITY : fabs(got[i] - want->values[i]);
        error += gap * gap;
        norm += want->values[i] * want->values[i];
        if (gap > worst) worst = gap, at = i;
    }
    if (sqrt(error) > (run->wide ? 1e-9 : 1e-4) * fmax(sqrt(norm), 1))
        fault(run, "%s is off by %.3g against a norm of %.3g; value %" PRId64 " is %.9g, not %.9g",
              what, sqrt(error), sqrt(norm), at, got[at], want->values[at]);
    free(got);
}

static void compare_gradients(trial *run, const char *kind, const leaves *wanted,
                              const shg_tensor *got, const case_array *want) {
    for (int i = 0; i < wanted->count; i++) {
        char what[64];
        snprintf(what, sizeof what, "the %s of input %d", kind, wanted->input[i]);
        compare(run, what, got[i], &want[wanted->input[i]]);
    }
}

static shg_tensor inner_product(shg_tensor a, shg_tensor b) {
    return shg_sum(shg_real(shg_mul(shg_conj(a), b)));
}

static void check_second_order(trial *run, shg_tensor y, shg_tensor cotangent,
                               const leaves *wanted) {
    shg_tensor grads[MAX_INPUTS] = {0}, again[MAX_INPUTS] = {0};
    shg_grads(y, wanted->x, wanted->count, grads,
              SHG_OPTS(shg_grads_opts, .cotangent = cotangent, .record = true));
    compare_gradients(run, "recorded gradient", wanted, grads, run->test->grads);
    shg_tensor penalty = inner_product(grads[0], grads[0]);
    for (int i = 1; i < wanted->count; i++)
        penalty = shg_add(penalty, inner_product(grads[i], grads[i]));
    shg_grads(penalty, wanted->x, wanted->count, again,
              SHG_OPTS(shg_grads_opts, .keep_tape = true));
    compare_gradients(run, "second-order gradient", wanted, again, run->test->grads2);
}

static void check_gradients(trial *run, shg_tensor y, const leaves *wanted) {
    shg_tensor cotangent = place_array(run->ctx, &run->test->cotangent, run->wide, &run->cotangent);
    if (run->test->second_order) check_second_order(run, y, cotangent, wanted);
    shg_tensor grads[MAX_INPUTS] = {0};
    if (run->accumulates) {
        shg_backward(inner_product(cotangent, y));
        for (int i = 0; i < wanted->count; i++) grads[i] = shg_grad_of(wanted->x[i]);
    } else {
        shg_grads(y, wanted->x, wanted->count, grads,
                  SHG_OPTS(shg_grads_opts, .cotangent = cotangent));
    }
    compare_gradients(run, "gradient", wanted, grads, run->test->grads);
}

static void place_inputs(const trial *run, op_call *call, leaves *wanted) {
    for (int i = 0; i < call->count; i++) {
        const case_array *input = &run->test->inputs[i];
        call->x[i] = place_array(run->ctx, input, run->wide, &run->inputs[i]);
        if (input->kind == KIND_INDEX) continue;
        wanted->input[wanted->count] = i;
        wanted->x[wanted->count++] = shg_require_grad(call->x[i]);
    }
}

void run_trial(trial *run, const op_adapter *adapter) {
    const test_case *test = run->test;
    op_call call = {.ctx = run->ctx, .count = test->input_count, .args = test->args};
    leaves wanted = {0};
    shg_step_begin(run->ctx);
    place_inputs(run, &call, &wanted);
    /* Only the op's own failure counts as the one that a case asks for. */
    bool refuses = test->must_fail && shg_check(run->ctx) == SHG_OK;
    shg_tensor y = run_adapter(adapter, &call);
    if (!test->must_fail) {
        compare(run, "the output", y, &test->output);
        if (wanted.count) check_gradients(run, y, &wanted);
    }
    bool failed = shg_step_end(run->ctx) != SHG_OK;

    if (call.bad_arg || failed) run->fault[0] = '\0';
    if (call.bad_arg) fault(run, "the argument \"%s\" is missing or malformed", call.bad_arg);
    if (failed && !refuses) fault(run, "refused: %s", shg_error(run->ctx));
    if (failed && !*shg_error(run->ctx)) fault(run, "it failed without a message");
    if (!failed && test->must_fail) fault(run, "it should have failed");
}
