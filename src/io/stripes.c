#include "io/stripes.h"

#include <stdlib.h>

#include "dist/transport.h"
#include "io/checksum.h"

/* Multiples of any page, and of Lustre's usual stripes. A source's are larger, since each may
 * decode chunks that the next needs again. */
enum { TENSOR_STRIPE = 4 << 20, SOURCE_STRIPE = 64 << 20 };

typedef struct {
    int64_t start, end;
} range;

typedef enum { MEASURE, PACK, UNPACK, FILL } action;

typedef struct {
    shg_ctx *ctx;
    const shg_section *sections;
    int count;
    int64_t data_start, size, stripe_size;
    char *stripe; /* this rank's, in this round */

    /* The pass in progress, over the values that `holder` gives to the stripe of `writer`. */
    action what;
    shg_mesh_view holder, writer;
    char *message;
    int64_t bytes; /* of the message so far */
} output;

static int64_t section_end(const output *out, const shg_section *section) {
    return out->data_start + section->start +
           shg_product(section->shape.at, (int)section->shape.count) *
               shg_dtype_size(section->dtype);
}

/* Each rank has a run of stripes, so that a tensor split on its first axis hardly moves. */
static range stripe_of(const output *out, int rank, int64_t round) {
    int ranks = out->ctx->world.mesh.ranks;
    int64_t stripes = shg_ceil_div(out->size, out->stripe_size);
    int64_t number = shg_even_offset(stripes, ranks, rank) + round;
    if (number >= shg_even_offset(stripes, ranks, rank + 1)) return (range){0, 0};
    return (range){number * out->stripe_size,
                   shg_min_i64((number + 1) * out->stripe_size, out->size)};
}

/* The first section that ends after `position`. */
static const shg_section *section_at(const output *out, int64_t position) {
    int low = 0, high = out->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (section_end(out, &out->sections[middle]) > position)
            high = middle;
        else
            low = middle + 1;
    }
    return out->sections + low;
}

/* The largest box of a row-major array that is the elements from `first` on, and ends by `end`. */
static shg_block box_at(const shg_section *section, int64_t first, int64_t end) {
    shg_block box =
        shg_dense_block(NULL, section->dtype, (int)section->shape.count, section->shape.at);
    for (int d = 0; d < box.ndim; d++) {
        int64_t size = box.shape[d], stride = shg_product(box.shape + d + 1, box.ndim - d - 1);
        bool whole_rows = first % stride == 0 && end - first >= stride;
        box.offset[d] = first / stride % size;
        box.shape[d] = whole_rows ? shg_min_i64(size - box.offset[d], (end - first) / stride) : 1;
        if (whole_rows) break;
    }
    return box;
}

/* Narrows both to what they share. False if that is nothing. */
static bool intersect(shg_block *a, shg_block *b) {
    for (int d = 0; d < a->ndim; d++) {
        int64_t first = shg_max_i64(a->offset[d], b->offset[d]);
        int64_t count = shg_min_i64(a->offset[d] + a->shape[d], b->offset[d] + b->shape[d]) - first;
        if (count <= 0) return false;
        shg_block_narrow(a, d, first - a->offset[d], count, 1);
        shg_block_narrow(b, d, first - b->offset[d], count, 1);
    }
    return true;
}

/* Of the ranks that hold one block, the writer takes it from the one nearest to it on the mesh. */
static bool is_supplier(const output *out, const shg_section *section) {
    shg_axes sharded = section->value ? shg_sharding_sharded(&section->value->sharding) : 0;
    for (int axis = 0; axis < out->holder.ndim; axis++)
        if (!(sharded >> axis & 1U) && out->holder.coords[axis] != out->writer.coords[axis])
            return false;
    return true;
}

static void move_box(output *out, const shg_section *section, shg_block box) {
    if (section->source) {
        shg_source_fill(section->source, &box);
        return;
    }
    shg_block held = out->what == PACK || out->what == FILL
                         ? shg_value_block(out->ctx, section->value)
                         : shg_sharding_block(&section->value->sharding, &out->holder, box.dtype);
    if (!intersect(&box, &held)) return;
    shg_block packed = shg_dense_block(out->message ? out->message + out->bytes : NULL, box.dtype,
                                       box.ndim, box.shape);
    out->bytes += shg_block_count(&box) * shg_dtype_size(box.dtype);
    if (out->what == UNPACK) shg_copy_elements(&box, &packed);
    if (out->what == PACK || out->what == FILL)
        shg_download(out->ctx, out->what == PACK ? &packed : &box, &held);
}

/* Goes over what `holder` gives to the stripe of `writer`, and returns its size. Both ranks go in
 * the same order, so a message needs no index. */
static int64_t pass(output *out, action what, int holder, int writer, int64_t round,
                    char *message) {
    const shg_mesh_view *mesh = &out->ctx->world.mesh;
    range stripe = stripe_of(out, writer, round);
    out->what = what;
    out->holder = shg_mesh_seen_by(mesh, holder);
    out->writer = shg_mesh_seen_by(mesh, writer);
    out->message = message;
    out->bytes = 0;
    for (const shg_section *s = section_at(out, stripe.start);
         s < out->sections + out->count && out->data_start + s->start < stripe.end; s++) {
        if (!is_supplier(out, s)) continue;
        int64_t size = shg_dtype_size(s->dtype), base = out->data_start + s->start;
        int64_t first = (shg_max_i64(stripe.start, base) - base) / size;
        int64_t end = (shg_min_i64(stripe.end, section_end(out, s)) - base) / size;
        while (first < end && !shg_failed(out->ctx)) {
            shg_block box = box_at(s, first, end);
            if (writer == mesh->rank) box.data = out->stripe + (base + first * size - stripe.start);
            move_box(out, s, box);
            first += shg_block_count(&box);
        }
    }
    return out->bytes;
}

/* Fills in this rank's stripe what other ranks hold. `messages` has room for two to each rank. */
static bool exchange(output *out, int64_t round, shg_message *messages) {
    shg_world *world = &out->ctx->world;
    int rank = world->mesh.rank, count = 0;
    int64_t total = 0;
    for (int i = 0; messages && i < 2 * world->mesh.ranks; i++) {
        int peer = i / 2;
        bool send = i % 2;
        int64_t bytes =
            peer == rank ? 0
                         : pass(out, MEASURE, send ? rank : peer, send ? peer : rank, round, NULL);
        if (bytes > 0) messages[count++] = (shg_message){peer, send, NULL, bytes};
        total += shg_round_up(bytes, SHG_FILE_ALIGNMENT);
    }
    char *buffer = shg_failed(out->ctx) ? NULL : shg_host_alloc(world, (size_t)total + 1),
         *at = buffer;
    for (shg_message *m = messages; buffer && m < messages + count; m++) {
        m->data = at;
        at += shg_round_up(m->bytes, SHG_FILE_ALIGNMENT);
        if (m->send) pass(out, PACK, rank, m->peer, round, m->data);
    }
    bool ok = shg_host_transfer(world, messages, count);
    for (const shg_message *m = messages; ok && m < messages + count; m++)
        if (!m->send) pass(out, UNPACK, m->peer, rank, round, m->data);
    free(buffer);
    return ok;
}

static uint64_t checksum_of(const output *out, range stripe) {
    uint64_t sum = 0;
    for (const shg_section *s = section_at(out, stripe.start);
         s < out->sections + out->count && s->name && out->data_start + s->start < stripe.end;
         s++) {
        int64_t base = out->data_start + s->start, first = shg_max_i64(stripe.start, base);
        sum += shg_checksum_bytes(s->name, first - base, out->stripe + (first - stripe.start),
                                  shg_min_i64(stripe.end, section_end(out, s)) - first);
    }
    return sum;
}

void shg_write_stripes(shg_ctx *ctx, shg_writer *writer, const void *header,
                       const shg_section *sections, int count, uint64_t *checksum) {
    shg_world *world = &ctx->world;
    int rank = world->mesh.rank, ranks = world->mesh.ranks;
    bool from_source = count > 0 && sections->source;
    output out = {ctx, sections, count, .data_start = writer->shared.data_start};
    out.size = count > 0 ? section_end(&out, &sections[count - 1]) : out.data_start;
    /* The first stripe holds the whole header, which only rank 0 has. */
    out.stripe_size = shg_round_up(out.data_start, TENSOR_STRIPE);
    if (from_source)
        out.stripe_size =
            shg_min_i64(SOURCE_STRIPE, shg_round_up(shg_ceil_div(out.size, ranks), TENSOR_STRIPE));
    range own = stripe_of(&out, rank, 0);
    out.stripe = shg_host_alloc(world, (size_t)(own.end - own.start) + 1);
    shg_message *messages = shg_host_alloc(world, 2 * (size_t)ranks * sizeof *messages);
    if (out.stripe && rank == 0) memcpy(out.stripe, header, (size_t)out.data_start);
    for (int64_t round = 0; !shg_failed(ctx) && stripe_of(&out, 0, round).end > 0; round++) {
        if (!from_source && !exchange(&out, round, messages)) break;
        own = stripe_of(&out, rank, round);
        pass(&out, FILL, rank, rank, round, NULL);
        if (shg_failed(ctx) || own.end == 0) continue;
        *checksum += checksum_of(&out, own);
        shg_writer_put(writer, own.start, out.stripe, own.end - own.start);
    }
    free(messages);
    free(out.stripe);
}
