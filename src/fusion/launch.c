/* Turning a run into the fused kernel's program, and launching it. */
#include <math.h>
#include <stdlib.h>

#include "fusion/run.h"
#include "tensor/profile.h"

typedef struct {
    shg_fused_params *params;
    shg_block *blocks;
    int block_count;
} program;

static int add_block(program *p, shg_block block, void *data) {
    block.data = data;
    p->blocks[p->block_count] = block;
    return p->block_count++;
}

static int add_stored(program *p, const shg_strided *operand) {
    if (!operand->storage) return SHG_FUSED_NONE;
    return add_block(p, operand->block, operand->storage->base + operand->start);
}

static bool same_number(double a, double b) {
    return a == b && signbit(a) == signbit(b);
}

static bool same_elements(const shg_block *a, const shg_block *b) {
    size_t bytes = (size_t)a->ndim * sizeof *a->shape;
    return a->data == b->data && a->dtype == b->dtype && a->ndim == b->ndim &&
           memcmp(a->shape, b->shape, bytes) == 0 && memcmp(a->strides, b->strides, bytes) == 0;
}

static bool same_block(const program *p, int a, int b) {
    return a == b || (a != SHG_FUSED_NONE && b != SHG_FUSED_NONE &&
                      same_elements(&p->blocks[a], &p->blocks[b]));
}

static bool same_result(const program *p, const shg_fused_op *a, const shg_fused_op *b) {
    return a->code == b->code && memcmp(a->in, b->in, sizeof a->in) == 0 && a->dtype == b->dtype &&
           a->count == b->count && a->rows == b->rows && a->batches == b->batches &&
           a->start == b->start && a->map.fn == b->map.fn && same_number(a->map.a, b->map.a) &&
           same_number(a->map.b, b->map.b) && same_block(p, a->block, b->block) &&
           same_block(p, a->bias, b->bias);
}

static int find_op(const program *p, const shg_fused_op *op) {
    for (int i = 0; i < p->params->op_count; i++)
        if (same_result(p, &p->params->ops[i], op)) return i;
    return SHG_FUSED_NONE;
}

/* Unless `op` is stored, an earlier one that gives the same serves for it. */
static int add_op(program *p, shg_fused_op op) {
    int twin = op.out == SHG_FUSED_NONE ? find_op(p, &op) : SHG_FUSED_NONE;
    if (twin != SHG_FUSED_NONE) return twin;
    p->params->ops[p->params->op_count] = op;
    return p->params->op_count++;
}

/* The op that gives an input: its recipe's own, a view of that, or a load. */
static int add_input(program *p, const shg_strided *input) {
    if (!input->storage) return SHG_FUSED_NONE;
    const shg_recipe *source = shg_recipe_of(input->storage);
    if (shg_is_dense(input)) return source->slot;
    shg_fused_op op = {
        .code = source ? SHG_FUSED_VIEW : SHG_FUSED_LOAD,
        .dtype = input->block.dtype,
        .in = {source ? source->slot : SHG_FUSED_NONE, SHG_FUSED_NONE, SHG_FUSED_NONE},
        .block = source ? add_block(p, input->block, NULL) : add_stored(p, input),
        .bias = SHG_FUSED_NONE,
        .out = SHG_FUSED_NONE,
        .count = shg_block_count(&input->block),
        .start = source ? input->start : 0};
    return add_op(p, op);
}

static bool is_map(const shg_fused_op *op, shg_map_fn fn) {
    return op->code == SHG_FUSED_MAP && op->map.fn == fn;
}

/* Whether the run's recipe `r` is a GELU that a later one differentiates. */
static bool is_differentiated(const shg_fused_run *run, int r) {
    const shg_recipe *gelu = run->recipes[r];
    if (!is_map(&gelu->op, SHG_MAP_GELU) || run->ctx->fusion.maps_only) return false;
    while (++r < run->count) {
        const shg_strided *x = gelu->operands, *at = &run->recipes[r]->operands[1];
        if (is_map(&run->recipes[r]->op, SHG_MAP_GELU_GRAD) && at->storage == x->storage &&
            at->start == x->start && same_elements(&at->block, &x->block))
            return true;
    }
    return false;
}

static shg_fused_op gelu_derivative(const shg_fused_op *like, int x) {
    return (shg_fused_op){SHG_FUSED_GELU_DERIVATIVE,
                          like->dtype,
                          {x, SHG_FUSED_NONE, SHG_FUSED_NONE},
                          SHG_FUSED_NONE,
                          SHG_FUSED_NONE,
                          SHG_FUSED_NONE,
                          .count = like->count};
}

/* A GELU leaves its derivative, so that the gradient is only a product. */
static void share_gelu(program *p, const shg_fused_run *run, int r, shg_fused_op *op) {
    if (is_differentiated(run, r)) {
        op->code = SHG_FUSED_GELU;
        op->in[1] = add_op(p, gelu_derivative(op, op->in[0]));
    } else if (is_map(op, SHG_MAP_GELU_GRAD)) {
        shg_fused_op wanted = gelu_derivative(op, op->in[1]);
        int derivative = find_op(p, &wanted);
        if (derivative == SHG_FUSED_NONE) return;
        op->map.fn = SHG_MAP_MUL;
        op->in[1] = derivative;
    }
}

static void add_recipe(program *p, const shg_fused_run *run, int r, const shg_buffer *buffer) {
    shg_recipe *recipe = run->recipes[r];
    shg_fused_op op = recipe->op;
    for (int i = 0; i < SHG_FUSED_INPUTS; i++) op.in[i] = add_input(p, &recipe->operands[i]);
    share_gelu(p, run, r, &op);
    op.block = add_stored(p, &recipe->operands[SHG_RECIPE_WEIGHT]);
    op.bias = add_stored(p, &recipe->operands[SHG_RECIPE_BIAS]);
    op.out = SHG_FUSED_NONE;
    if (buffer)
        op.out =
            add_block(p,
                      shg_fused_is_sum(op.code) ? recipe->scatter
                                                : shg_dense_block(NULL, op.dtype, 1, &op.count),
                      buffer->data);
    recipe->slot = add_op(p, op);
}

/* "fused matmul+gelu+add": each op's name once. */
static shg_text name_of(const shg_fused_run *run) {
    shg_text name = {"fused "};
    for (int r = 0; r < run->count; r++) {
        int first = 0;
        while (strcmp(run->recipes[first]->name, run->recipes[r]->name) != 0) first++;
        if (first == r) shg_text_add(&name, "%s%s", r ? "+" : "", run->recipes[r]->name);
    }
    return name;
}

static void launch(const shg_fused_run *run, shg_buffer *const *buffers) {
    shg_ctx *ctx = run->ctx;
    size_t program_bytes = shg_fused_params_size(run->count * (SHG_FUSED_INPUTS + 1));
    size_t block_bytes = (size_t)run->count * (SHG_FUSED_INPUTS + 1) * sizeof(shg_block);
    char *memory = shg_host_alloc(&ctx->world, program_bytes + block_bytes);
    if (!memory) return;
    program p = {(shg_fused_params *)memory, (shg_block *)(memory + program_bytes), 0};
    p.params->points = run->points;
    for (int r = 0; r < run->count; r++) add_recipe(&p, run, r, buffers[r]);
    bool named = ctx->profile || ctx->device.backend->accelerator;
    shg_span_begin(ctx, named ? name_of(run).chars : "", ctx->tape.backward_of != NULL);
    shg_world_launch(&ctx->world, &shg_kernel_fused, p.blocks, p.block_count, p.params);
    shg_span_end(ctx);
    free(memory);
}

void shg_launch_run(const shg_fused_run *run) {
    shg_ctx *ctx = run->ctx;
    shg_buffer *buffers[SHG_MAX_RUN];
    shg_storage *storages[SHG_MAX_RUN];
    for (int r = 0; r < run->count; r++) {
        const shg_recipe *recipe = run->recipes[r];
        bool stores = recipe->stored && !shg_failed(ctx);
        buffers[r] = stores ? shg_world_allocate(&ctx->world, (size_t)recipe->bytes) : NULL;
        storages[r] = recipe->storage;
    }
    if (!shg_failed(ctx)) launch(run, buffers);
    for (int r = 0; r < run->count; r++) run->recipes[r]->computed |= !shg_failed(ctx);
    /* Freeing a recipe frees only earlier ones, so the later storages are still alive. */
    for (int r = 0; r < run->count; r++) {
        if (shg_failed(ctx))
            shg_device_free(&ctx->device, buffers[r]);
        else if (buffers[r])
            shg_storage_fill(ctx, storages[r], buffers[r]);
    }
}
