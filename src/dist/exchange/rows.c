#include "dist/exchange/rows.h"

#include <stdlib.h>

#include "dist/exchange/route.h"
#include "kernels/elementwise/kernel.h"
#include "kernels/index/kernel.h"

enum { STAYS = -1 };

/* The distinct rows of an index that other ranks hold. */
typedef struct {
    int64_t count;
    int64_t *rows;
    int *owners;
} far_rows;

typedef struct {
    shg_route route;
    shg_send_buffer slots;  /* for each row of the list, its place in `mine`, or STAYS */
    shg_send_buffer wanted; /* the rows of this rank's table that others name */
    shg_send_buffer mine, theirs;
} traffic;

/* The rank that this one deals with for a part of the table, or STAYS. */
static int partner(const shg_mesh_view *mesh, const shg_row_lookup *lookup, int part) {
    int rank = 0, stride = 1;
    for (int a = mesh->ndim - 1; a >= 0; stride *= mesh->shape[a--]) {
        int coord = mesh->coords[a];
        if (lookup->partition->axes >> a & 1) {
            coord = part % mesh->shape[a];
            part /= mesh->shape[a];
        }
        if (coord != mesh->coords[a] && !(lookup->along >> a & 1)) return STAYS;
        rank += coord * stride;
    }
    return rank == mesh->rank ? STAYS : rank;
}

/* Replaces each of `index` by its number among the far rows, or by STAYS. */
static void number_far_rows(shg_world *world, const shg_row_lookup *lookup, int64_t *index,
                            int64_t count, far_rows *far) {
    uint64_t capacity = 1;
    while (capacity < 2 * (uint64_t)count) capacity *= 2;
    int64_t *seen = shg_host_alloc(world, capacity * sizeof *seen); /* a hash table of number + 1 */
    int *partners = shg_host_alloc(world, (size_t)lookup->partition->parts * sizeof *partners);
    for (int part = 0; partners && part < lookup->partition->parts; part++)
        partners[part] = partner(&world->mesh, lookup, part);
    for (int64_t k = 0; seen && partners && k < count; k++) {
        int64_t row = index[k];
        int owner = partners[shg_partition_owner(lookup->partition, row)];
        index[k] = STAYS;
        if (owner == STAYS) continue;
        uint64_t at = shg_hash_word(0, (uint64_t)row) & (capacity - 1);
        while (seen[at] && far->rows[seen[at] - 1] != row) at = (at + 1) & (capacity - 1);
        if (!seen[at]) {
            far->rows[far->count] = row;
            far->owners[far->count] = owner;
            seen[at] = ++far->count;
        }
        index[k] = seen[at] - 1;
    }
    free(seen);
    free(partners);
}

static void plan_route(shg_world *world, const shg_row_lookup *lookup, traffic *t) {
    shg_device *device = world->device;
    int64_t count = lookup->index->shape[0];
    size_t bytes = (size_t)count * sizeof(int64_t);
    int64_t *index = shg_host_alloc(world, bytes + 1);
    far_rows far = {.rows = shg_host_alloc(world, bytes + 1),
                    .owners = shg_host_alloc(world, (size_t)count * sizeof(int) + 1)};
    t->slots = shg_send_buffer_new(world, lookup->index, 0, count);
    if (world->status == SHG_OK && count > 0) {
        device->backend->download(device, index, lookup->index->data, bytes);
        number_far_rows(world, lookup, index, count, &far);
    }
    if (shg_route_open(world, &t->route, far.rows, far.owners, far.count) && count > 0) {
        for (int64_t k = 0; k < count; k++)
            if (index[k] != STAYS) index[k] = t->route.places[index[k]];
        device->backend->upload(device, t->slots.block.data, index, bytes);
    }
    free(index);
    free(far.rows);
    free(far.owners);
}

/* Tells the owners which rows this rank lists, and makes room for them at both ends. */
static traffic open_traffic(shg_world *world, const shg_row_lookup *lookup) {
    traffic t = {0};
    plan_route(world, lookup, &t);
    t.wanted = shg_send_buffer_new(world, lookup->index, 0, t.route.arriving);
    t.mine = shg_send_buffer_new(world, lookup->list, lookup->dim, t.route.leaving);
    t.theirs = shg_send_buffer_new(world, lookup->list, lookup->dim, t.route.arriving);
    shg_route_move(&t.route, &t.wanted.block, &t.route.rows, 0, false);
    return t;
}

static void close_traffic(shg_world *world, traffic *t) {
    shg_send_buffer_free(world, &t->slots);
    shg_send_buffer_free(world, &t->wanted);
    shg_send_buffer_free(world, &t->mine);
    shg_send_buffer_free(world, &t->theirs);
    shg_route_close(&t->route);
}

static void move_rows(shg_world *world, const shg_kernel *kernel, const shg_block *to,
                      const shg_block *from, const shg_block *index, int dim) {
    shg_world_launch(world, kernel, (shg_block[]){*to, *from, *index}, 3, &(shg_rows_params){dim});
}

void shg_pull_rows(shg_world *world, const shg_row_lookup *lookup) {
    const shg_kernel *take = &shg_kernel_take_rows;
    move_rows(world, take, lookup->list, lookup->table, lookup->index, lookup->dim);
    if (!lookup->along) return;
    traffic t = open_traffic(world, lookup);
    move_rows(world, take, &t.theirs.block, lookup->table, &t.wanted.block, lookup->dim);
    shg_route_move(&t.route, &t.mine.block, &t.theirs.block, lookup->dim, true);
    move_rows(world, take, lookup->list, &t.mine.block, &t.slots.block, lookup->dim);
    close_traffic(world, &t);
}

void shg_push_rows(shg_world *world, const shg_row_lookup *lookup) {
    const shg_kernel *add = &shg_kernel_add_rows;
    move_rows(world, add, lookup->table, lookup->list, lookup->index, lookup->dim);
    if (!lookup->along) return;
    traffic t = open_traffic(world, lookup);
    shg_world_launch(world, &shg_kernel_fill, &t.mine.block, 1, &(shg_fill_params){0, 0});
    move_rows(world, add, &t.mine.block, lookup->list, &t.slots.block, lookup->dim);
    shg_route_move(&t.route, &t.theirs.block, &t.mine.block, lookup->dim, false);
    move_rows(world, add, lookup->table, &t.theirs.block, &t.wanted.block, lookup->dim);
    close_traffic(world, &t);
}
