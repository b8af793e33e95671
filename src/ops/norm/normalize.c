#include "ops/norm/normalize.h"

#include "kernels/norm/kernel.h"

/* The inputs of the three ops here, as kernels/norm/kernel.h lists them. */
typedef struct {
    shg_tensor at[SHG_NORM_INPUTS];
} operands;

enum { ALL_BUT_X = (1U << SHG_NORM_INPUTS) - 2 };

/* Splits each input as x is. The moments were taken of x as it lies, so the others have no say. */
static shg_space follow_x(shg_call *call) {
    shg_term terms[SHG_NORM_INPUTS];
    int ndim = call->in[SHG_NORM_X].sharding.ndim;
    for (int i = 0; i < call->input_count; i++) {
        call->in[i].order = SHG_ORDER_ANY;
        terms[i] = shg_term_of(&call->in[i], shg_aligned_labels(call->in[i].sharding.ndim, ndim));
        if (i != SHG_NORM_X) terms[i].cost = -1;
    }
    shg_space space = {0};
    shg_propagate(call->world, &space, terms, call->input_count);
    return space;
}

static bool sums_rule(shg_call *call) {
    unsigned dims = *(const unsigned *)call->attrs;
    shg_space space = follow_x(call);
    int ndim = call->in[SHG_NORM_X].sharding.ndim;
    shg_labels kept = shg_aligned_labels(ndim, ndim);
    for (int d = 0; d < ndim; d++)
        if (dims >> d & 1) kept.at[d] = SHG_NO_LABEL;
    call->out[0] = call->out[1] =
        (shg_spec){true, SHG_F64, SHG_ORDER_DENSE, shg_space_result(&space, ndim, kept)};
    return true;
}

static void sums_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_norm_sums, NULL);
}

static const shg_op sums_op = {.name = "norm_sums",
                               .rule = sums_rule,
                               .forward = sums_forward,
                               .optional = ALL_BUT_X,
                               .constant = true};

typedef struct {
    shg_tensor first, second;
} sums;

static sums sums_over(unsigned dims, operands in) {
    shg_tensor out[2];
    shg_apply_many(&sums_op, in.at, SHG_NORM_INPUTS, out, 2, SHG_ATTRS(dims));
    return (sums){out[0], out[1]};
}

int64_t shg_norm_population(shg_tensor x, const shg_norm_plan *plan) {
    shg_dims shape = shg_shape(x);
    int64_t count = shg_max_i64(plan->run, 1);
    for (int d = 0; d < shape.count; d++)
        if (plan->dims >> d & 1) count *= shape.at[d];
    return count;
}

/* Gives each channel of `sum` the total of its run. */
static shg_tensor pool_runs(shg_tensor sum, int64_t run) {
    shg_dims shape = shg_shape(sum);
    if (shg_failed(sum.ctx) || run <= 1) return sum;
    shg_dims runs = SHG_DIMS(shape.at[0], shape.at[1] / run, run);
    shg_tensor totals = shg_sum_over(shg_reshape(sum, runs), SHG_DIMS(2), true);
    return shg_reshape(shg_expand(shg_reduce_partial(totals), runs), shape);
}

/* Turns sums of `x` over the plan's axes into means. Differentiable. */
static shg_tensor mean_from(shg_tensor sum, shg_tensor x, const shg_norm_plan *plan) {
    double count = (double)shg_max_i64(shg_norm_population(x, plan), 1);
    return shg_mul_scalar(pool_runs(shg_reduce_partial(sum), plan->run), 1 / count);
}

shg_moments shg_moments_of(shg_tensor x, const shg_norm_plan *plan) {
    shg_tensor mean = mean_from(sums_over(plan->dims, (operands){{x}}).first, x, plan);
    shg_tensor squares = sums_over(plan->dims, (operands){{x, mean}}).second;
    return (shg_moments){mean, mean_from(squares, x, plan)};
}

static shg_tensor scale_from(shg_tensor variance, const shg_norm_plan *plan) {
    return shg_pow(shg_add_scalar(variance, plan->eps), -0.5);
}

static bool apply_rule(shg_call *call) {
    const shg_spec *in = call->in;
    follow_x(call);
    call->out[0] = in[SHG_NORM_X];
    if (in[SHG_NORM_GRAD].present) return true;
    for (int i = SHG_NORM_WEIGHT; i <= SHG_NORM_SHIFT; i++)
        if (in[i].present) call->out[0].dtype = shg_promote(call->out[0].dtype, in[i].dtype);
    return true;
}

static void apply_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_norm_apply, NULL);
}

static const shg_op input_grad_op = {
    .name = "norm_input_grad", .rule = apply_rule, .forward = apply_forward, .optional = ALL_BUT_X};

/* The axes of x that a parameter's gradient is summed over. */
static unsigned broadcast_dims(const shg_sharding *parameter, const shg_sharding *x) {
    unsigned dims = 0;
    for (int d = 0, own = parameter->ndim - x->ndim; d < x->ndim; d++, own++)
        if (own < 0 || parameter->shape[own] != x->shape[d]) dims |= 1U << d;
    return dims;
}

static void fused_vjp(shg_vjp *back, const shg_norm_plan *plan) {
    const shg_tensor *saved = back->x;
    shg_tensor x = saved[SHG_NORM_X];
    operands in = {{x, saved[SHG_NORM_MEAN], saved[SHG_NORM_SCALE]}};
    in.at[SHG_NORM_GRAD] = shg_to_sharding(back->gy[0], &back->out[0].sharding);
    if (back->needs[SHG_NORM_WEIGHT] || back->needs[SHG_NORM_SHIFT]) {
        int parameter = back->needs[SHG_NORM_WEIGHT] ? SHG_NORM_WEIGHT : SHG_NORM_SHIFT;
        sums s =
            sums_over(broadcast_dims(&back->in[parameter].sharding, &back->out[0].sharding), in);
        if (back->needs[SHG_NORM_SHIFT]) back->gx[SHG_NORM_SHIFT] = s.first;
        if (back->needs[SHG_NORM_WEIGHT]) back->gx[SHG_NORM_WEIGHT] = s.second;
    }
    if (!back->needs[SHG_NORM_X]) return;
    in.at[SHG_NORM_WEIGHT] = saved[SHG_NORM_WEIGHT];
    if (!plan->fixed) {
        sums s = sums_over(plan->dims, in);
        in.at[SHG_NORM_SHIFT] = mean_from(s.first, x, plan);
        in.at[SHG_NORM_PROJECTION] = mean_from(s.second, x, plan);
    }
    back->gx[SHG_NORM_X] = shg_apply(&input_grad_op, in.at, SHG_NORM_INPUTS, NULL, 0);
}

static shg_tensor mean_of(shg_tensor x, const shg_norm_plan *plan) {
    shg_dims dims = SHG_NO_DIMS;
    for (int d = 0; d < SHG_MAX_DIMS; d++)
        if (plan->dims >> d & 1) dims.at[dims.count++] = d;
    return mean_from(dims.count ? shg_sum_over(x, dims, true) : x, x, plan);
}

static void recorded_vjp(shg_vjp *back, const shg_norm_plan *plan) {
    shg_tensor x = back->x[SHG_NORM_X], weight = back->x[SHG_NORM_WEIGHT];
    shg_tensor gy = shg_reduce_partial(back->gy[0]);
    shg_dtype dtype = back->out[0].dtype;
    shg_tensor mean = plan->fixed ? shg_to_dtype(back->x[SHG_NORM_MEAN], dtype) : mean_of(x, plan);
    shg_tensor centred = shg_sub(x, mean);
    shg_tensor scale = plan->fixed ? shg_to_dtype(back->x[SHG_NORM_SCALE], dtype)
                                   : scale_from(mean_of(shg_square(centred), plan), plan);
    shg_tensor z = shg_mul(centred, scale);
    if (back->needs[SHG_NORM_WEIGHT]) back->gx[SHG_NORM_WEIGHT] = shg_mul(gy, z);
    if (back->needs[SHG_NORM_SHIFT]) back->gx[SHG_NORM_SHIFT] = gy;
    if (!back->needs[SHG_NORM_X]) return;
    shg_tensor u = shg_is_none(weight) ? gy : shg_mul(gy, weight);
    if (!plan->fixed)
        u = shg_sub(shg_sub(u, mean_of(u, plan)), shg_mul(z, mean_of(shg_mul(u, z), plan)));
    back->gx[SHG_NORM_X] = shg_mul(u, scale);
}

static void normalize_vjp(shg_vjp *back) {
    if (back->recording)
        recorded_vjp(back, back->attrs);
    else
        fused_vjp(back, back->attrs);
}

static const shg_op normalize_op = {.name = "normalize",
                                    .rule = apply_rule,
                                    .forward = apply_forward,
                                    .vjp = normalize_vjp,
                                    .saves = SHG_SAVE_INPUT(SHG_NORM_GRAD) - 1,
                                    .optional = ALL_BUT_X};

shg_tensor shg_normalize(shg_tensor x, shg_moments moments, shg_tensor weight, shg_tensor bias,
                         const shg_norm_plan *plan) {
    operands in = {{x, moments.mean, scale_from(moments.variance, plan), weight}};
    in.at[SHG_NORM_SHIFT] = bias;
    shg_norm_plan attrs = *plan;
    return shg_apply(&normalize_op, in.at, SHG_NORM_INPUTS, SHG_ATTRS(attrs));
}
