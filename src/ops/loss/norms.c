/* Samples' norms. Each rank sums its own squares, the sums are all-reduced, and one op takes the
 * roots. Its VJP goes straight to the terms, so no square ever has to fit their type. */
#include "ops/loss/norms.h"

#include "kernels/loss/kernel.h"
#include "ops/elementwise/map.h"

static bool squares_rule(shg_call *call) {
    const shg_sharding *in = &call->in[0].sharding;
    shg_sharding *out = &call->out[0].sharding;
    call->in[0].order = SHG_ORDER_ANY;
    call->out[0].dtype = SHG_F64;
    *out = shg_sharding_replicated(2, (int64_t[]){in->shape[0], SHG_SQUARES_COUNT});
    out->partitions[0] = in->partitions[0];
    out->partial = shg_sharding_sharded(in) & ~shg_sharding_sharded(out);
    return true;
}

static void squares_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_squares, NULL);
}

/* The inputs are the sums of squares, and then the terms, which only the VJP reads. */
static bool root_rule(shg_call *call) {
    call->in[0].sharding.partial = 0;
    call->out[0] = call->in[0];
    shg_sharding_remove_dim(&call->out[0].sharding, 1);
    for (int i = 1; i < call->input_count; i++) call->in[i].order = SHG_ORDER_ANY;
    return true;
}

static void root_forward(shg_call *call) {
    shg_world_launch(call->world, &shg_kernel_root_of_squares, call->blocks, 2, NULL);
}

/* A number for each sample, made to broadcast against `term`. */
static shg_tensor for_term(shg_tensor numbers, const shg_spec *term) {
    shg_dims shape = {.count = term->sharding.ndim};
    for (int d = 0; d < shape.count; d++) shape.at[d] = d ? 1 : term->sharding.shape[0];
    return shg_reshape(shg_to_dtype(numbers, shg_real_dtype(term->dtype)), shape);
}

/* (x / norm) g. Dividing g by the norm first could overflow. */
static void root_vjp(shg_vjp *back) {
    shg_tensor vanishes = shg_is_zero(back->y[0]);
    shg_tensor norms = shg_replaced(back->y[0], vanishes, 1);
    shg_tensor g = shg_replaced(back->gy[0], vanishes, 0);
    for (int i = 1; i < back->input_count; i++) {
        if (!back->needs[i]) continue;
        shg_scope_begin(back->ctx);
        shg_tensor direction = shg_div(back->x[i], for_term(norms, &back->in[i]));
        back->gx[i] = shg_scope_end(back->ctx, shg_mul(direction, for_term(g, &back->in[i])));
    }
}

shg_tensor shg_sample_norms(const shg_tensor *terms, int count) {
    static const shg_op squares = {"squares", squares_rule, squares_forward, .constant = true};
    static const shg_op root = {"norm", root_rule, root_forward, root_vjp,
                                .saves = SHG_SAVE_INPUTS | SHG_SAVE_OUTPUT(0)};
    shg_tensor inputs[SHG_MAX_INPUTS];
    for (int i = 0; i < count; i++) {
        shg_tensor sums = shg_apply(&squares, &terms[i], 1, NULL, 0);
        inputs[0] = i ? shg_add(inputs[0], sums) : sums;
        inputs[1 + i] = terms[i];
    }
    return shg_apply(&root, inputs, 1 + count, NULL, 0);
}
