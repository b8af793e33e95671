/* Turning a run into the fused kernel's program, and launching it. */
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

static int add_op(program *p, shg_fused_op op) {
    p->params->ops[p->params->op_count] = op;
    return p->params->op_count++;
}

static bool same_elements(const shg_block *a, const shg_block *b) {
    size_t bytes = (size_t)a->ndim * sizeof *a->shape;
    return a->data == b->data && a->dtype == b->dtype && a->ndim == b->ndim &&
           memcmp(a->shape, b->shape, bytes) == 0 && memcmp(a->strides, b->strides, bytes) == 0;
}

/* The op that gives an input: its recipe's own, a view of that, or a load that its readers share.
 */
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
    for (int i = 0; !source && i < p->params->op_count; i++) {
        const shg_fused_op *other = &p->params->ops[i];
        if (other->code != SHG_FUSED_LOAD ||
            !same_elements(&p->blocks[other->block], &p->blocks[op.block]))
            continue;
        p->block_count--;
        return i;
    }
    return add_op(p, op);
}

static void add_recipe(program *p, shg_recipe *recipe, const shg_buffer *buffer) {
    shg_fused_op op = recipe->op;
    for (int i = 0; i < SHG_FUSED_INPUTS; i++) op.in[i] = add_input(p, &recipe->operands[i]);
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
    for (int r = 0; r < run->count; r++) add_recipe(&p, run->recipes[r], buffers[r]);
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
