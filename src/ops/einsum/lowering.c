/* Lowers a contraction of local blocks to one batched matrix product.
 *
 * Axes of one role that nest in memory merge into runs. The longest run of each role is a side of
 * the matrices, and the other runs are batch axes. An operand is copied only if its runs are short.
 */
#include <stdlib.h>

#include "kernels/elementwise/kernel.h"
#include "kernels/matmul/kernel.h"
#include "ops/einsum/contract.h"

enum { MAX_AXES = SHG_FACTORS * SHG_MAX_DIMS / 2 + 1, ALL_FACTORS = SHG_ROLE_BATCH };

typedef struct {
    int role;
    int64_t size, strides[SHG_FACTORS]; /* in elements of the product's type; 0 where absent */
} axis;

typedef struct {
    int count;
    axis at[MAX_AXES];
} axis_list;

typedef struct {
    shg_block blocks[SHG_FACTORS];
    int parts_role; /* that of the last axis, if it is the two parts of complex numbers; or 0 */
    axis_list axes; /* outermost first; none has size 1 */
} lowering;

static int64_t parts_of(const lowering *l, int factor) {
    return l->parts_role >> factor & 1 ? 2 : 1;
}

/* The result's axes keep its order. Summed ones follow, in the larger operand's order in memory. */
static void list_axes(lowering *l, const shg_dims *labels) {
    const shg_block *blocks = l->blocks;
    int larger =
        SHG_LEFT + (shg_block_count(&blocks[SHG_RIGHT]) > shg_block_count(&blocks[SHG_LEFT]));
    axis_list *axes = &l->axes;
    for (int pass = 0; pass < 2; pass++) {
        int factor = pass == 0 ? SHG_PRODUCT : larger, first = axes->count;
        for (int d = 0; d < blocks[factor].ndim; d++) {
            int64_t label = labels[factor].at[d];
            axis a = {.role = shg_label_role(labels, label), .size = blocks[factor].shape[d]};
            if (a.size == 1 || (pass == 1 && a.role != SHG_ROLE_DEPTH)) continue;
            for (int i = 0; i < SHG_FACTORS; i++)
                if (a.role >> i & 1)
                    a.strides[i] =
                        blocks[i].strides[shg_label_axis(&labels[i], label)] * parts_of(l, i);
            int at = axes->count++;
            for (; at > first && llabs(axes->at[at - 1].strides[factor]) < llabs(a.strides[factor]);
                 at--)
                axes->at[at] = axes->at[at - 1];
            axes->at[at] = a;
        }
    }
    if (!l->parts_role) return;
    axis *parts = &axes->at[axes->count++];
    *parts = (axis){.role = l->parts_role, .size = 2};
    for (int i = 0; i < SHG_FACTORS; i++) parts->strides[i] = l->parts_role >> i & 1;
}

/* Merges each axis into the one of its role before it, if they nest in each of `factors`. */
static axis_list merge_runs(const axis_list *axes, int factors) {
    axis_list runs = {0};
    axis *latest[SHG_ROLE_BATCH + 1] = {0};
    for (const axis *a = axes->at; a < axes->at + axes->count; a++) {
        axis *run = latest[a->role];
        for (int i = 0; run && i < SHG_FACTORS; i++)
            if (factors >> i & 1 && run->strides[i] != a->strides[i] * a->size) run = NULL;
        int64_t outer = run ? run->size : 1;
        if (!run) run = latest[a->role] = &runs.at[runs.count++];
        *run = *a;
        run->size *= outer;
    }
    return runs;
}

/* Removes the longest run of a role from the list. If there is none, it has size 1. */
static axis take_longest(axis_list *runs, int role) {
    int best = -1;
    for (int r = 0; r < runs->count; r++)
        if (runs->at[r].role == role && (best < 0 || runs->at[r].size >= runs->at[best].size))
            best = r;
    if (best < 0) return (axis){role, 1, {1, 1, 1}};
    axis longest = runs->at[best];
    for (runs->count--; best < runs->count; best++) runs->at[best] = runs->at[best + 1];
    return longest;
}

static int free_role(int factor) {
    return 1 << SHG_PRODUCT | 1 << factor;
}

/* The role of the axis along which an operand's elements lie closest. */
static int innermost_role(const axis_list *axes, int factor) {
    const axis *inner = NULL;
    for (const axis *a = axes->at; a < axes->at + axes->count; a++)
        if (a->strides[factor] &&
            (!inner || llabs(a->strides[factor]) < llabs(inner->strides[factor])))
            inner = a;
    return inner ? inner->role : SHG_ROLE_DEPTH;
}

static bool needs_copy(const lowering *l, int factor) {
    axis_list runs = merge_runs(&l->axes, free_role(factor));
    const int roles[] = {free_role(factor), SHG_ROLE_DEPTH};
    for (int i = 0; i < 2; i++) {
        bool short_side = take_longest(&runs, roles[i]).size < SHG_LONG_SIDE;
        if (short_side && take_longest(&runs, roles[i]).size > 1) return true;
    }
    return innermost_role(&l->axes, factor) == SHG_ROLE_BATCH;
}

/* Replaces an operand by a dense copy in which each role is one run. */
static shg_buffer *copy_operand(shg_world *world, lowering *l, int factor) {
    shg_block *block = &l->blocks[factor];
    shg_buffer *buffer =
        shg_world_allocate(world, (size_t)(shg_block_count(block) * shg_dtype_size(block->dtype)));
    if (!buffer) return NULL;
    int64_t parts = parts_of(l, factor), span = 1;
    int inner = parts == 2 ? l->parts_role : innermost_role(&l->axes, factor);
    int roles[] = {SHG_ROLE_DEPTH, free_role(factor), SHG_ROLE_BATCH};
    if (inner == roles[1]) roles[1] = roles[0], roles[0] = inner;

    shg_block pair[] = {{.data = buffer->data, .dtype = block->dtype},
                        {.data = block->data, .dtype = block->dtype}};
    for (int r = 0; r < SHG_LENGTH(roles); r++)
        for (axis *a = l->axes.at + l->axes.count; a-- > l->axes.at;) {
            if (a->role != roles[r]) continue;
            if (span >= parts) {
                int d = pair[1].ndim = pair[0].ndim++;
                pair[1].ndim++;
                pair[0].shape[d] = pair[1].shape[d] = a->size;
                pair[0].strides[d] = span / parts;
                pair[1].strides[d] = a->strides[factor] / parts;
            }
            a->strides[factor] = span;
            span *= a->size;
        }
    shg_world_launch(world, &shg_kernel_copy, pair, 2, NULL);
    block->data = buffer->data;
    return buffer;
}

/* Describes the matrix product's blocks, unless they would have too many axes. */
static bool describe(const lowering *l, shg_block *matrices) {
    axis_list runs = merge_runs(&l->axes, ALL_FACTORS);
    axis rows = take_longest(&runs, SHG_ROLE_ROWS), columns = take_longest(&runs, SHG_ROLE_COLUMNS),
         depth = take_longest(&runs, SHG_ROLE_DEPTH);
    if (runs.count + 2 > SHG_MAX_DIMS) return false;
    const axis *sides[SHG_FACTORS][2] = {{&rows, &columns}, {&rows, &depth}, {&depth, &columns}};
    for (int i = 0; i < SHG_FACTORS; i++) {
        shg_dtype dtype = l->blocks[i].dtype;
        matrices[i] = (shg_block){.data = l->blocks[i].data,
                                  .dtype = l->parts_role ? shg_real_dtype(dtype) : dtype,
                                  .ndim = runs.count + 2};
        for (int d = 0; d < runs.count + 2; d++) {
            const axis *a = d < runs.count ? &runs.at[d] : sides[i][d - runs.count];
            matrices[i].shape[d] = i == SHG_PRODUCT && a->role == SHG_ROLE_DEPTH ? 1 : a->size;
            matrices[i].strides[d] = a->strides[i];
        }
    }
    return true;
}

void shg_contract_blocks(shg_world *world, const shg_block *blocks, const shg_dims *labels) {
    if (shg_block_count(&blocks[SHG_LEFT]) == 0 || shg_block_count(&blocks[SHG_RIGHT]) == 0) {
        shg_world_launch(world, &shg_kernel_fill, blocks, 1, &(shg_fill_params){0, 0});
        return;
    }
    lowering l = {.blocks = {blocks[0], blocks[1], blocks[2]}};
    for (int i = 0; i < SHG_FACTORS; i++) l.parts_role |= shg_is_complex(blocks[i].dtype) << i;
    if (l.parts_role == ALL_FACTORS) l.parts_role = 0;
    list_axes(&l, labels);

    shg_block matrices[SHG_FACTORS];
    shg_buffer *copies[SHG_FACTORS] = {0};
    bool too_many_runs = !describe(&l, matrices);
    for (int i = SHG_LEFT; i <= SHG_RIGHT; i++)
        if (too_many_runs || needs_copy(&l, i)) copies[i] = copy_operand(world, &l, i);
    if (describe(&l, matrices))
        shg_world_launch(world, &shg_kernel_matmul, matrices, SHG_FACTORS, NULL);
    else
        shg_world_fail(world, SHG_ERR_USAGE, "einsum: the result's axes are in no usable order");
    for (int i = SHG_LEFT; i <= SHG_RIGHT; i++) shg_device_free(world->device, copies[i]);
}
