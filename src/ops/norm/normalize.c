#include "ops/norm/normalize.h"

#include "kernels/elementwise/kernel.h"
#include "kernels/norm/kernel.h"

/* The inputs of the three ops here, as kernels/norm/kernel.h lists them. */
typedef struct {
    shg_tensor at[SHG_NORM_INPUTS];
} operands;

/* The forward op may also be given its result as (x - CENTRE) * GAIN + OFFSET, for fusion. */
enum { CENTRE = SHG_NORM_INPUTS, GAIN, OFFSET, FORWARD_INPUTS };

enum { ALL_BUT_X = (1U << FORWARD_INPUTS) - 2 };

/* The moments were taken of x as it lies, so the others have no say. */
shg_space shg_norm_follow_x(shg_call *call) {
    shg_term terms[FORWARD_INPUTS];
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
    shg_space space = shg_norm_follow_x(call);
    int ndim = call->in[SHG_NORM_X].sharding.ndim;
    shg_labels kept = shg_aligned_labels(ndim, ndim);
    for (int d = 0; d < ndim; d++)
        if (dims >> d & 1) kept.at[d] = SHG_NO_LABEL;
    call->in[SHG_NORM_GRAD].dtype = call->in[SHG_NORM_X].dtype;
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

shg_moments shg_moments_from(shg_tensor mean, shg_tensor variance, const shg_norm_plan *plan) {
    return (shg_moments){mean, variance, shg_pow(shg_add_scalar(variance, plan->eps), -0.5)};
}

shg_moments shg_moments_of(shg_tensor x, const shg_norm_plan *plan) {
    shg_tensor mean = mean_from(sums_over(plan->dims, (operands){{x}}).first, x, plan);
    shg_tensor squares = sums_over(plan->dims, (operands){{x, mean}}).second;
    return shg_moments_from(mean, mean_from(squares, x, plan), plan);
}

static bool apply_rule(shg_call *call) {
    shg_spec *in = call->in, *x = &in[SHG_NORM_X];
    shg_norm_follow_x(call);
    for (int i = SHG_NORM_WEIGHT; i <= SHG_NORM_SHIFT && !in[SHG_NORM_GRAD].present; i++)
        if (in[i].present) x->dtype = shg_promote(x->dtype, in[i].dtype);
    in[SHG_NORM_GRAD].dtype = x->dtype;
    call->out[0] = *x;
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

static bool round_rule(shg_call *call) {
    call->out[0] = call->in[0];
    call->out[0].dtype = *(const shg_dtype *)call->attrs;
    return true;
}

static void round_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_copy, NULL);
}

/* A parameter's gradient, from float64 sums. Unlike a cast, this rounds each rank's term and leaves
 * their sum pending, so that it can share an all-reduce with the other gradients. */
static shg_tensor parameter_grad(shg_tensor sum, const shg_spec *parameter) {
    static const shg_op round_op = {.name = "cast", .rule = round_rule, .forward = round_forward};
    shg_dtype dtype = parameter->dtype;
    sum = shg_sum_to(sum, &parameter->sharding);
    return dtype == SHG_F64 ? sum : shg_apply(&round_op, &sum, 1, SHG_ATTRS(dtype));
}

static shg_tensor sum_over_set(shg_tensor x, unsigned set) {
    shg_dims dims = SHG_NO_DIMS;
    for (int d = 0; d < SHG_MAX_DIMS; d++)
        if (set >> d & 1) dims.at[dims.count++] = d;
    return dims.count ? shg_sum_over(x, dims, true) : x;
}

/* The parameters' gradients and x's each need two sums. Where they share axes, as in group and
 * batch norm, one pass over those serves both. */
static void fused_vjp(shg_vjp *back, const shg_norm_plan *plan) {
    const shg_tensor *saved = back->x;
    const shg_sharding *sharding = &back->out[0].sharding;
    shg_tensor x = saved[SHG_NORM_X], weight = saved[SHG_NORM_WEIGHT];
    operands in = {{x, saved[SHG_NORM_MEAN], saved[SHG_NORM_SCALE]}};
    in.at[SHG_NORM_GRAD] = shg_to_sharding(back->gy[0], sharding);
    bool parameters = back->needs[SHG_NORM_WEIGHT] || back->needs[SHG_NORM_SHIFT];
    unsigned shared = 0;
    sums s = {SHG_NONE, SHG_NONE};
    if (parameters) {
        int either = back->needs[SHG_NORM_WEIGHT] ? SHG_NORM_WEIGHT : SHG_NORM_SHIFT;
        unsigned dims = broadcast_dims(&back->in[either].sharding, sharding);
        shared = dims & plan->dims;
        s = sums_over(shared ? shared : dims, in);
    }
    if (back->needs[SHG_NORM_SHIFT])
        back->gx[SHG_NORM_SHIFT] = parameter_grad(s.first, &back->in[SHG_NORM_SHIFT]);
    if (back->needs[SHG_NORM_WEIGHT])
        back->gx[SHG_NORM_WEIGHT] = parameter_grad(s.second, &back->in[SHG_NORM_WEIGHT]);
    if (!back->needs[SHG_NORM_X]) return;
    in.at[SHG_NORM_WEIGHT] = weight;
    if (!plan->fixed) {
        if (!shared) s = sums_over(plan->dims, in);
        if (shared && !shg_is_none(weight))
            s = (sums){shg_mul(s.first, weight), shg_mul(s.second, weight)};
        unsigned rest = shared ? plan->dims & ~shared : 0;
        in.at[SHG_NORM_SHIFT] = mean_from(sum_over_set(s.first, rest), x, plan);
        in.at[SHG_NORM_PROJECTION] = mean_from(sum_over_set(s.second, rest), x, plan);
    }
    back->gx[SHG_NORM_X] = shg_apply(&input_grad_op, in.at, SHG_NORM_INPUTS, NULL, 0);
}

static shg_tensor mean_of(shg_tensor x, const shg_norm_plan *plan) {
    return mean_from(sum_over_set(x, plan->dims), x, plan);
}

/* The constant moments first bring x to about unit size, so that no square overflows. The result is
 * normalised again, which changes no value, but puts the moments' dependence on x on the tape. */
shg_norm_gradients shg_recorded_norm_gradients(shg_tensor x, shg_moments moments, shg_tensor weight,
                                               shg_tensor gy, const shg_norm_plan *plan) {
    gy = shg_reduce_partial(gy);
    shg_dtype dtype = shg_dtype_of(gy);
    shg_tensor scale = shg_to_dtype(moments.scale, dtype);
    shg_tensor z = shg_mul(shg_sub(x, shg_to_dtype(moments.mean, dtype)), scale);
    shg_tensor u = shg_is_none(weight) ? gy : shg_mul(gy, weight);
    if (!plan->fixed) {
        shg_tensor eps = shg_to_dtype(shg_mul_scalar(shg_square(moments.scale), plan->eps), dtype);
        z = shg_sub(z, mean_of(z, plan));
        shg_tensor again = shg_pow(shg_add(mean_of(shg_square(z), plan), eps), -0.5);
        z = shg_mul(z, again);
        scale = shg_mul(scale, again);
        u = shg_sub(shg_sub(u, mean_of(u, plan)), shg_mul(z, mean_of(shg_mul(u, z), plan)));
    }
    return (shg_norm_gradients){shg_mul(u, scale), shg_mul(gy, z), gy};
}

static void normalize_vjp(shg_vjp *back) {
    if (!back->recording) {
        fused_vjp(back, back->attrs);
        return;
    }
    const shg_tensor *saved = back->x;
    shg_moments moments = {.mean = saved[SHG_NORM_MEAN], .scale = saved[SHG_NORM_SCALE]};
    shg_norm_gradients g = shg_recorded_norm_gradients(
        saved[SHG_NORM_X], moments, saved[SHG_NORM_WEIGHT], back->gy[0], back->attrs);
    back->gx[SHG_NORM_X] = g.x;
    back->gx[SHG_NORM_WEIGHT] = g.weight;
    back->gx[SHG_NORM_SHIFT] = g.bias;
}

static void normalize_defer(const shg_call *call, shg_value *const *in, shg_value **out) {
    static const shg_map_fn steps[] = {SHG_MAP_SUB, SHG_MAP_MUL, SHG_MAP_ADD};
    shg_result result = shg_result_of(call, 0);
    shg_value *value = in[CENTRE] ? shg_value_ref(in[SHG_NORM_X]) : NULL;
    for (int i = 0; value && i < SHG_LENGTH(steps); i++) {
        shg_value *pair[] = {value, in[CENTRE + i]};
        value = shg_defer_map(&result, pair, &(shg_map_params){.fn = steps[i]});
        shg_value_unref(call->ctx, pair[0]);
    }
    out[0] = value;
}

static const shg_op normalize_op = {.name = "normalize",
                                    .rule = apply_rule,
                                    .forward = apply_forward,
                                    .vjp = normalize_vjp,
                                    .defer = normalize_defer,
                                    .saves = SHG_SAVE_INPUT(SHG_NORM_GRAD) - 1,
                                    .optional = ALL_BUT_X};

/* Whether the result is worth a formula of small tensors of x's type, as in group and batch norm.
 */
static bool has_formula(const shg_tensor *in, const shg_norm_plan *plan) {
    enum { FEWEST_POINTS = 64 };
    const shg_value *x = shg_get(in[SHG_NORM_X], "normalize");
    if (!x) return false;
    unsigned dims = plan->dims;
    for (int i = SHG_NORM_WEIGHT; i <= SHG_NORM_SHIFT; i++) {
        const shg_value *p = shg_peek(in[i]);
        if (p &&
            (shg_promote(p->dtype, x->dtype) != x->dtype || shg_sharding_sharded(&p->sharding)))
            return false;
        if (p) dims &= broadcast_dims(&p->sharding, &x->sharding);
    }
    int64_t points = 1;
    for (int d = 0; d < x->sharding.ndim; d++) points *= dims >> d & 1 ? x->sharding.shape[d] : 1;
    return points >= FEWEST_POINTS;
}

/* The centre is the mean, rounded to x's type. What that leaves of the mean joins the offset. */
static void add_formula(shg_tensor *in) {
    shg_dtype dtype = shg_dtype_of(in[SHG_NORM_X]);
    shg_tensor gain = in[SHG_NORM_SCALE], weight = in[SHG_NORM_WEIGHT], bias = in[SHG_NORM_SHIFT];
    shg_no_grad_begin(gain.ctx);
    if (!shg_is_none(weight)) gain = shg_mul(gain, weight);
    in[CENTRE] = shg_to_dtype(in[SHG_NORM_MEAN], dtype);
    shg_tensor offset = shg_mul(shg_sub(in[CENTRE], in[SHG_NORM_MEAN]), gain);
    in[GAIN] = shg_to_dtype(gain, dtype);
    in[OFFSET] = shg_to_dtype(shg_is_none(bias) ? offset : shg_add(offset, bias), dtype);
    shg_no_grad_end(gain.ctx);
}

shg_tensor shg_normalize(shg_tensor x, shg_moments moments, shg_tensor weight, shg_tensor bias,
                         const shg_norm_plan *plan) {
    shg_tensor in[FORWARD_INPUTS] = {x, moments.mean, moments.scale, weight};
    in[SHG_NORM_SHIFT] = bias;
    if (has_formula(in, plan)) add_formula(in);
    shg_norm_plan attrs = *plan;
    return shg_apply(&normalize_op, in, FORWARD_INPUTS, SHG_ATTRS(attrs));
}
