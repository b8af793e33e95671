#include "property/chain.h"

enum { LONGEST_AXIS = 8, MAX_RANKS = 64 };

static int64_t draw(uint64_t *stream, int64_t low, int64_t high) {
    *stream = shg_hash_word(*stream, 0x51ED270B);
    return low + (int64_t)((*stream >> 8) % (uint64_t)(high - low + 1));
}

int64_t pick(chain *run, int64_t low, int64_t high) {
    return draw(&run->program, low, high);
}

shg_dims pick_dims(chain *run, int64_t count, int64_t low, int64_t high) {
    shg_dims dims = {.count = count};
    for (int i = 0; i < count; i++) dims.at[i] = pick(run, low, high);
    return dims;
}

static const shg_layout *with_any_sizes(chain *run, const shg_layout *layout, int dim, int64_t size,
                                        int parts) {
    int64_t sizes[MAX_RANKS] = {0};
    assert_true(parts <= MAX_RANKS);
    while (size > 0) {
        int64_t share = draw(&run->splits, 1, size);
        sizes[draw(&run->splits, 0, parts - 1)] += share;
        size -= share;
    }
    return shg_with_sizes(layout, dim, sizes, parts);
}

const shg_layout *any_layout(chain *run, shg_dims shape, bool may_be_partial) {
    shg_dims mesh = shg_mesh(run->ctx), roles = mesh;
    for (int i = 0; i < mesh.count; i++) {
        int64_t role = draw(&run->splits, 0, shape.count + may_be_partial);
        roles.at[i] = role < shape.count ? role : role == shape.count ? SHG_REPLICATE : SHG_PARTIAL;
    }
    const shg_layout *layout = shg_split(run->ctx, roles);
    for (int dim = 0; dim < shape.count; dim++) {
        int parts = 1;
        for (int i = 0; i < mesh.count; i++) parts *= roles.at[i] == dim ? (int)mesh.at[i] : 1;
        if (parts > 1 && draw(&run->splits, 0, 1))
            layout = with_any_sizes(run, layout, dim, shape.at[dim], parts);
    }
    return layout;
}

shg_tensor leaf(chain *run, shg_dtype dtype, shg_dims shape) {
    assert_true(run->leaf_count < MAX_LEAVES);
    uint64_t key = (uint64_t)pick(run, 0, INT32_MAX);
    shg_tensor direction = shg_normal(run->ctx, dtype, shape, NULL, key + 1);
    shg_tensor values = shg_add(shg_normal(run->ctx, dtype, shape, NULL, key),
                                shg_mul_scalar(direction, run->nudge));
    shg_tensor x = shg_require_grad(shg_redistribute(values, any_layout(run, shape, true)));
    run->directions[run->leaf_count] = direction;
    run->leaves[run->leaf_count++] = x;
    return x;
}

static shg_tensor trimmed(shg_tensor x) {
    for (int dim = 0; dim < shg_shape(x).count; dim++)
        if (shg_size(x, dim) > LONGEST_AXIS) x = shg_slice(x, dim, 1, LONGEST_AXIS + 1, 1);
    return x;
}

shg_tensor run_chain(chain *run, int first) {
    int64_t grid_axes = pick(run, 1, 3);
    shg_dims shape = pick_dims(run, grid_axes + 2, 1, grid_axes < 3 ? LONGEST_AXIS : 4);
    shape.at[0] = pick(run, 1, 3);
    shape.at[1] = pick(run, 1, 4);
    shg_tensor x = leaf(run, SHG_F64, shape);
    for (int64_t i = 0, length = pick(run, 2, 5); i < length && shg_check(run->ctx) == SHG_OK;
         i++) {
        const chain_link *next = &links[i ? pick(run, 0, link_count - 1) : first];
        shape = shg_shape(x);
        shg_text_add(&run->story, " %s%s", next->name,
                     shg_shape_text((int)shape.count, shape.at).chars);
        if (draw(&run->splits, 0, 3) == 0) x = shg_redistribute(x, any_layout(run, shape, true));
        x = trimmed(next->apply(run, x));
    }
    return x;
}
