/* Fourier transforms of split tensors: local transforms along whole axes, with transposes between.
 * The tape runs both in reverse, and the adjoint of a local transform is another. */
#include "kernels/fft/kernel.h"

#include <inttypes.h>
#include <math.h>

#include "autograd/op.h"

typedef struct {
    shg_fft_params params;
    int64_t sizes[SHG_MAX_DIMS]; /* the result's, on each of the passes' axes */
    int64_t real;                /* whether the result is */
} local_attrs;

static const shg_op local_op;

static bool local_rule(shg_call *call) {
    const local_attrs *attrs = call->attrs;
    shg_spec *in = &call->in[0], *out = &call->out[0];
    if (!shg_is_float(in->dtype)) in->sharding.partial = 0;
    in->dtype = shg_float_dtype(in->dtype);
    in->order = SHG_ORDER_ANY;
    for (int i = 0; i < attrs->params.count; i++)
        in->sharding.partitions[attrs->params.axes[i].dim] = NULL;
    out->dtype = attrs->real ? shg_real_dtype(in->dtype) : shg_complex_dtype(in->dtype);
    out->sharding = in->sharding;
    for (int i = 0; i < attrs->params.count; i++)
        out->sharding.shape[attrs->params.axes[i].dim] = attrs->sizes[i];
    return true;
}

static void local_forward(shg_call *call) {
    shg_launch(call, &shg_kernel_fft, &((const local_attrs *)call->attrs)->params);
}

static void local_vjp(shg_vjp *back) {
    const shg_fft_params *params = &((const local_attrs *)back->attrs)->params;
    local_attrs adjoint = {.params = *params, .real = shg_is_real(back->in[0].dtype)};
    adjoint.params.sign = -params->sign;
    for (int i = 0; i < params->count; i++) {
        shg_fft_axis axis = params->axes[params->count - 1 - i];
        if (axis.half) axis.half = axis.half == SHG_HALF_IN ? SHG_HALF_OUT : SHG_HALF_IN;
        adjoint.params.axes[i] = axis;
        adjoint.sizes[i] = back->in[0].sharding.shape[axis.dim];
    }
    back->gx[0] = shg_apply(&local_op, back->gy, 1, SHG_ATTRS(adjoint));
}

static const shg_op local_op = {
    .name = "fft", .rule = local_rule, .forward = local_forward, .vjp = local_vjp};

typedef struct {
    const char *name;
    bool inverse, real;
    int default_count; /* of axes; 0 for all */
} fft_kind;

/* A transform under way. Its axes form a ring: in ascending order, with a halved one last. Each
 * partition moves one place round it, onward for a forward transform and back for an inverse. */
typedef struct {
    shg_ctx *ctx;
    fft_kind kind;
    int count;
    shg_fft_axis axes[SHG_MAX_DIMS];
    int64_t sizes[SHG_MAX_DIMS]; /* the result's */
    double scale;
    unsigned pending; /* a bit for each place in the ring that is still to be transformed */
    shg_tensor x;
    shg_sharding sharding; /* of x */
} transform;

static bool read_dims(transform *t, shg_fft_opts *opts) {
    int ndim = t->sharding.ndim;
    const char *name = t->kind.name;
    if (opts->dims.count == 0) {
        int64_t count = t->kind.default_count ? t->kind.default_count : opts->lengths.count;
        if (count == 0) count = shg_max_i64(ndim, 1);
        if (count < 0 || count > ndim) {
            shg_fail(t->ctx, SHG_ERR_ARGUMENT, "%s: the shape %s has fewer than %" PRId64 " axes",
                     name, shg_shape_text(ndim, t->sharding.shape).chars, count);
            return false;
        }
        opts->dims.count = count;
        for (int i = 0; i < count; i++) opts->dims.at[i] = ndim - count + i;
    }
    unsigned set = 0;
    if (!shg_check_dims(t->ctx, name, &opts->dims, ndim, &set)) return false;
    if (opts->lengths.count == 0 || opts->lengths.count == opts->dims.count) return true;
    shg_fail(t->ctx, SHG_ERR_ARGUMENT,
             "%s: %" PRId64 " lengths for %" PRId64 " axes; give one each", name,
             opts->lengths.count, opts->dims.count);
    return false;
}

/* Puts an axis in its place in the ring. A length of -1 is the input's own. */
static bool add_axis(transform *t, int dim, int64_t length, bool halved) {
    int64_t size = t->sharding.shape[dim];
    bool inverse = t->kind.inverse;
    if (length == -1) length = halved && inverse ? 2 * (size - 1) : size;
    if (length < 1) {
        shg_fail(t->ctx, SHG_ERR_ARGUMENT,
                 "%s: axis %d of %s would have the length %" PRId64 "; give .lengths of at least 1",
                 t->kind.name, dim, shg_shape_text(t->sharding.ndim, t->sharding.shape).chars,
                 length);
        return false;
    }
    int at = t->count++;
    for (; !halved && at > 0 && t->axes[at - 1].dim > dim; at--) {
        t->axes[at] = t->axes[at - 1];
        t->sizes[at] = t->sizes[at - 1];
    }
    t->axes[at] = (shg_fft_axis){.length = length, .dim = dim, .doubled = halved && inverse};
    if (halved) t->axes[at].half = inverse ? SHG_HALF_IN : SHG_HALF_OUT;
    t->sizes[at] = halved && !inverse ? length / 2 + 1 : length;
    return true;
}

static bool read_options(transform *t, const shg_fft_opts *given) {
    shg_fft_opts opts = {0};
    if (!shg_read_opts(t->ctx, t->kind.name, given, &opts, sizeof opts)) return false;
    if ((unsigned)opts.norm > SHG_FFT_FORWARD) {
        shg_fail(t->ctx, SHG_ERR_ARGUMENT, "%s: %d is not a shg_fft_norm", t->kind.name,
                 (int)opts.norm);
        return false;
    }
    if (!read_dims(t, &opts)) return false;
    for (int i = 0; i < opts.dims.count; i++) {
        int64_t length = opts.lengths.count ? opts.lengths.at[i] : -1;
        bool halved = t->kind.real && i == opts.dims.count - 1;
        if (!add_axis(t, (int)opts.dims.at[i], length, halved)) return false;
    }
    shg_sharding largest = t->sharding;
    double points = 1;
    for (int i = 0; i < t->count; i++) {
        int64_t *size = &largest.shape[t->axes[i].dim];
        *size = shg_max_i64(*size, t->axes[i].length);
        points *= (double)t->axes[i].length;
    }
    bool divides = opts.norm == (t->kind.inverse ? SHG_FFT_BACKWARD : SHG_FFT_FORWARD);
    t->scale = opts.norm == SHG_FFT_ORTHO ? 1 / sqrt(points) : divides ? 1 / points : 1;
    t->pending = (1U << t->count) - 1;
    return shg_check_shape(t->ctx, t->kind.name, largest.ndim, largest.shape);
}

/* Frees each stage's input as soon as it can, so that two copies at most are alive. */
static void advance(transform *t, shg_tensor next) {
    if (next.slot != t->x.slot) shg_release(t->x);
    t->x = next;
}

/* Transforms a set of places in the ring. A halved axis goes where it leaves the least work. */
static void transform_places(transform *t, unsigned places) {
    places &= t->pending;
    if (!places) return;
    t->pending &= ~places;
    local_attrs attrs = {
        .params = {.sign = t->kind.inverse ? 1 : -1, .scale = t->pending ? 1 : t->scale},
        .real = t->kind.inverse && t->kind.real && !t->pending};
    for (int i = 0; i < t->count; i++) {
        int place = t->kind.inverse ? i : t->count - 1 - i;
        if (!(places >> place & 1)) continue;
        attrs.sizes[attrs.params.count] = t->sharding.shape[t->axes[place].dim] = t->sizes[place];
        attrs.params.axes[attrs.params.count++] = t->axes[place];
    }
    advance(t, shg_apply(&local_op, &t->x, 1, SHG_ATTRS(attrs)));
}

static unsigned whole_places(const transform *t) {
    unsigned places = 0;
    for (int i = 0; i < t->count; i++)
        places |= (unsigned)!t->sharding.partitions[t->axes[i].dim] << i;
    return places;
}

static int next_place(const transform *t, int place) {
    return (place + (t->kind.inverse ? t->count - 1 : 1)) % t->count;
}

/* If some transformed axis is local, each partition is transposed once, to the next axis in the
 * ring, after that has been transformed. The inverse transforms each axis as late as it can, so
 * that it makes the forward transform's transposes in reverse. */
static void rotate(transform *t) {
    for (int place = 0; t->pending & ~whole_places(t); place = (place + 1) % t->count) {
        unsigned whole = whole_places(t);
        int target = next_place(t, place);
        if (!((t->pending & ~whole) >> place & 1) || !(whole >> target & 1)) continue;
        transform_places(t, t->kind.inverse ? 1U << target : whole);
        const shg_partition *partition = t->sharding.partitions[t->axes[place].dim];
        shg_sharding_set_partition(
            &t->sharding, t->axes[target].dim,
            shg_partition_moved(&t->ctx->world, partition, t->sizes[target]));
        if (shg_failed(t->ctx)) return;
        advance(t, shg_to_sharding(t->x, &t->sharding));
    }
    transform_places(t, t->pending);
}

/* If every transformed axis is split, reshard to make each one local in turn. */
static void localize_in_turn(transform *t) {
    shg_world *world = &t->ctx->world;
    shg_sharding result = t->sharding;
    for (int place = 0; place < t->count; place++) {
        int target = next_place(t, place), dim = t->axes[target].dim;
        const shg_partition *partition = t->sharding.partitions[t->axes[place].dim];
        bool stays = target == place && t->sizes[place] == t->sharding.shape[dim];
        result.shape[dim] = t->sizes[target];
        result.partitions[dim] =
            stays ? partition : shg_partition_moved(world, partition, t->sizes[target]);
    }
    for (int i = 0; i < t->count; i++) {
        int place = t->kind.inverse ? i : t->count - 1 - i, dim = t->axes[place].dim;
        shg_sharding_move_partition(world, &t->sharding, dim,
                                    ((1U << t->sharding.ndim) - 1) & ~(1U << dim));
        advance(t, shg_to_sharding(t->x, &t->sharding));
        transform_places(t, 1U << place);
    }
    advance(t, shg_to_sharding(t->x, &result));
}

static shg_tensor run(fft_kind kind, shg_tensor x, const shg_fft_opts *opts) {
    shg_value *value = shg_get(x, kind.name);
    if (!value) return shg_poison(x.ctx);
    transform t = {.ctx = x.ctx, .kind = kind, .sharding = value->sharding};
    if (kind.real && !kind.inverse && shg_is_complex(value->dtype))
        return shg_fail(t.ctx, SHG_ERR_ARGUMENT,
                        "%s: the input is %s; use fftn, or take shg_real()", kind.name,
                        shg_dtype_name(value->dtype));
    if (!read_options(&t, opts)) return shg_poison(t.ctx);
    if (!shg_is_float(value->dtype)) t.sharding.partial = 0;
    shg_scope_begin(t.ctx);
    t.x = shg_share(t.ctx, value);
    if (whole_places(&t))
        rotate(&t);
    else
        localize_in_turn(&t);
    return shg_scope_end(t.ctx, t.x);
}

shg_tensor shg_fftn(shg_tensor x, const shg_fft_opts *opts) {
    return run((fft_kind){.name = "fftn"}, x, opts);
}

shg_tensor shg_ifftn(shg_tensor x, const shg_fft_opts *opts) {
    return run((fft_kind){.name = "ifftn", .inverse = true}, x, opts);
}

shg_tensor shg_rfftn(shg_tensor x, const shg_fft_opts *opts) {
    return run((fft_kind){.name = "rfftn", .real = true}, x, opts);
}

shg_tensor shg_irfftn(shg_tensor x, const shg_fft_opts *opts) {
    return run((fft_kind){.name = "irfftn", .inverse = true, .real = true}, x, opts);
}

shg_tensor shg_rfft2(shg_tensor x, const shg_fft_opts *opts) {
    return run((fft_kind){.name = "rfft2", .real = true, .default_count = 2}, x, opts);
}

shg_tensor shg_irfft2(shg_tensor x, const shg_fft_opts *opts) {
    return run((fft_kind){.name = "irfft2", .inverse = true, .real = true, .default_count = 2}, x,
               opts);
}
