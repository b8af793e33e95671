/* Each op runs its kernel on the near particles, sends the far ones to their cells' owners, runs it
 * again there, and brings back what it found. With weights that may be differentiated along any
 * axes, painting and reading are closed under differentiation. */
#include "ops/particles/cic.h"

#include "kernels/elementwise/kernel.h"

enum { POSITIONS, VALUES, GHOSTED, INPUTS };

typedef struct {
    shg_sharding ghosted;
    shg_cic_plan plan;
    shg_cic_job job;
    int32_t reserved;
} cic_attrs;

static const shg_op paint_op, read_op, position_grad_op;

static bool cic_rule(shg_call *call) {
    const cic_attrs *attrs = call->attrs;
    shg_spec *in = call->in, *out = call->out;
    shg_sharding particles = in[POSITIONS].sharding;
    int last = particles.ndim - 1;
    const shg_sharding *ghosted = &attrs->ghosted;
    out->dtype = in[POSITIONS].dtype;
    out->sharding = particles;
    particles.shape[last] = ghosted->shape[ghosted->ndim - 1];
    in[VALUES].sharding = particles;
    in[GHOSTED].sharding = *ghosted;
    in[GHOSTED].sharding.partial = 0;
    in[GHOSTED].order = SHG_ORDER_ANY;
    if (attrs->job == SHG_CIC_READ) out->sharding = particles;
    if (attrs->job == SHG_CIC_PAINT) {
        out->sharding = *ghosted;
        out->sharding.partial = shg_sharding_sharded(&particles) & ~shg_sharding_sharded(ghosted);
    }
    return true;
}

/* A dense block as (particles, last axis). An absent one stays so. */
static shg_block as_rows(const shg_block *block) {
    if (block->ndim == 0) return *block;
    int64_t shape[] = {shg_product(block->shape, block->ndim - 1), block->shape[block->ndim - 1]};
    return shg_dense_block(block->data, block->dtype, 2, shape);
}

/* One set of particles, with what they bring and what they find. Either may be absent. */
typedef struct {
    shg_block positions, values, found;
} particle_set;

static void visit(shg_world *world, const shg_cic_params *params, const shg_block *grid_block,
                  const particle_set *s) {
    shg_block blocks[] = {s->found, s->positions, *grid_block, s->values};
    if (params->job == SHG_CIC_PAINT) {
        blocks[0] = *grid_block;
        blocks[2] = s->values;
    }
    shg_world_launch(world, &shg_kernel_cic, blocks, params->job == SHG_CIC_POSITION_GRAD ? 4 : 3,
                     params);
}

static void visit_far(shg_call *call, const shg_cic_params *params, const shg_block *grid_block,
                      const particle_set *own) {
    const cic_attrs *attrs = call->attrs;
    shg_world *world = call->world;
    shg_route route;
    if (shg_route_far_particles(world, &route, &attrs->ghosted, attrs->plan.reach,
                                &own->positions)) {
        const shg_block *models[] = {&own->positions, &own->values, &own->found};
        shg_send_buffer send_buffers[3] = {0};
        for (int i = 0; i < 3; i++)
            if (models[i]->ndim)
                send_buffers[i] = shg_send_buffer_new(world, models[i], 0, route.arriving);
        particle_set arrived = {send_buffers[0].block, send_buffers[1].block,
                                send_buffers[2].block};
        shg_route_send(&route, &arrived.positions, &own->positions, 0);
        if (own->values.ndim) shg_route_send(&route, &arrived.values, &own->values, 0);
        visit(world, params, grid_block, &arrived);
        if (own->found.ndim) shg_route_return(&route, &own->found, &arrived.found, 0);
        for (int i = 0; i < 3; i++) shg_send_buffer_free(world, &send_buffers[i]);
    }
    shg_route_close(&route);
}

static void cic_forward(shg_call *call) {
    const cic_attrs *attrs = call->attrs;
    const shg_block *out = call->blocks, *in = call->blocks + 1;
    bool paints = attrs->job == SHG_CIC_PAINT;
    shg_cic_params params = shg_ghosted_params(call->world, &attrs->ghosted, attrs->plan.reach);
    params.job = attrs->job;
    params.derivatives = attrs->plan.derivatives;
    particle_set own = {.positions = as_rows(&in[POSITIONS]), .values = as_rows(&in[VALUES])};
    const shg_block *grid_block = paints ? out : &in[GHOSTED];
    if (paints)
        shg_world_launch(call->world, &shg_kernel_fill, out, 1, &(shg_fill_params){0, 0});
    else
        own.found = as_rows(out);
    visit(call->world, &params, grid_block, &own);
    if (attrs->plan.travel) visit_far(call, &params, grid_block, &own);
}

static shg_tensor apply(const shg_op *op, shg_tensor positions, shg_tensor values, shg_tensor field,
                        cic_attrs attrs) {
    const shg_tensor inputs[INPUTS] = {positions, values, field};
    return shg_apply(op, inputs, INPUTS, SHG_ATTRS(attrs));
}

static shg_tensor read_as(shg_tensor positions, shg_tensor field, const shg_sharding *ghosted,
                          shg_cic_plan plan) {
    return apply(&read_op, positions, SHG_NONE, field,
                 (cic_attrs){*ghosted, plan, .job = SHG_CIC_READ});
}

/* The derivative, by the positions, of the sum of `values` times what is read from `field`. */
static shg_tensor position_grad(shg_vjp *back, shg_tensor values, shg_tensor field,
                                const shg_sharding *ghosted) {
    shg_cic_plan plan = ((const cic_attrs *)back->attrs)->plan;
    shg_tensor positions = back->x[POSITIONS], along[SHG_CIC_AXES];
    if (!back->recording && !plan.derivatives)
        return apply(&position_grad_op, positions, values, field,
                     (cic_attrs){*ghosted, plan, .job = SHG_CIC_POSITION_GRAD});
    field = shg_reduce_partial(field);
    for (int a = 0; a < ghosted->ndim - 1; a++) {
        shg_cic_plan differentiated = plan;
        differentiated.derivatives |= 1U << a;
        shg_tensor terms = read_as(positions, field, ghosted, differentiated);
        if (!shg_is_none(values)) terms = shg_mul(terms, values);
        along[a] = shg_sum_over(terms, SHG_DIMS(-1), false);
        /* A weight is linear along each axis. */
        if (differentiated.derivatives == plan.derivatives) along[a] = shg_full_like(along[a], 0);
    }
    return shg_stack(along, ghosted->ndim - 1, -1);
}

static void paint_vjp(shg_vjp *back) {
    shg_cic_plan plan = ((const cic_attrs *)back->attrs)->plan;
    const shg_sharding *ghosted = &back->out[0].sharding;
    shg_tensor field = shg_reduce_partial(back->gy[0]);
    if (back->needs[VALUES]) back->gx[VALUES] = read_as(back->x[POSITIONS], field, ghosted, plan);
    if (back->needs[POSITIONS])
        back->gx[POSITIONS] = position_grad(back, back->x[VALUES], field, ghosted);
}

static void read_vjp(shg_vjp *back) {
    shg_cic_plan plan = ((const cic_attrs *)back->attrs)->plan;
    const shg_sharding *ghosted = &back->in[GHOSTED].sharding;
    shg_tensor values = shg_reduce_partial(back->gy[0]);
    if (back->needs[GHOSTED])
        back->gx[GHOSTED] = shg_paint_ghosted(back->x[POSITIONS], values, ghosted, plan);
    if (back->needs[POSITIONS])
        back->gx[POSITIONS] = position_grad(back, values, back->x[GHOSTED], ghosted);
}

static const shg_op paint_op = {.name = "cic_paint",
                                .rule = cic_rule,
                                .forward = cic_forward,
                                .shardings = 1,
                                .vjp = paint_vjp,
                                .saves = SHG_SAVE_INPUTS,
                                .optional = 1U << VALUES | 1U << GHOSTED};
static const shg_op read_op = {.name = "cic_read",
                               .rule = cic_rule,
                               .forward = cic_forward,
                               .shardings = 1,
                               .vjp = read_vjp,
                               .saves = SHG_SAVE_INPUTS,
                               .optional = 1U << VALUES};
static const shg_op position_grad_op = {.name = "cic_position_grad",
                                        .rule = cic_rule,
                                        .forward = cic_forward,
                                        .shardings = 1,
                                        .optional = 1U << VALUES};

shg_tensor shg_paint_ghosted(shg_tensor positions, shg_tensor values, const shg_sharding *ghosted,
                             shg_cic_plan plan) {
    return apply(&paint_op, positions, values, SHG_NONE,
                 (cic_attrs){*ghosted, plan, .job = SHG_CIC_PAINT});
}

shg_tensor shg_read_ghosted(shg_tensor positions, shg_tensor ghosted, shg_cic_plan plan) {
    const shg_value *value = shg_get(ghosted, "cic_read");
    if (!value) return shg_poison(positions.ctx);
    shg_sharding sharding = value->sharding;
    return read_as(positions, ghosted, &sharding, plan);
}

static void refuse_position(shg_ctx *ctx, const char *name, const shg_block *block, int64_t at) {
    int64_t index[SHG_MAX_DIMS] = {0};
    for (int d = block->ndim - 1; d >= 0; at /= block->shape[d--])
        index[d] = block->offset[d] + at % block->shape[d];
    shg_fail(ctx, SHG_ERR_ARGUMENT, "%s: the position at index %s is NaN or infinite", name,
             shg_shape_text(block->ndim, index).chars);
}

shg_cic_plan shg_plan_cic(const char *name, shg_tensor positions, const shg_sharding *grid) {
    shg_ctx *ctx = positions.ctx;
    shg_value *value = shg_get(positions, name);
    if (!value) return (shg_cic_plan){0};
    shg_block block = shg_value_block(ctx, value);
    value = shg_block_has_order(&block, SHG_ORDER_DENSE)
                ? shg_value_ref(value)
                : shg_value_clone(ctx, value, SHG_ORDER_DENSE);
    if (!value) return (shg_cic_plan){0};
    block = shg_value_block(ctx, value);
    shg_block rows = as_rows(&block);
    shg_survey survey = shg_survey_particles(&ctx->world, grid, &rows);
    if (survey.first_bad >= 0) refuse_position(ctx, name, &block, survey.first_bad);
    shg_value_unref(ctx, value);
    return (shg_cic_plan){.reach = survey.reach, .travel = survey.travel};
}
