/* Operands are read into short arrays of doubles, so one vector loop serves every type and stride.
 * An operand that has not moved since the last run is not read again. In the usual case, x and the
 * gradient are float32 with no gaps, and are read where they lie. */
#include "kernels/norm/kernel.h"

#include "kernels/cpu/simd.h"

enum { RUN = 512, PARALLEL_ELEMENTS = 1 << 15 };

/* A run of elements on the last axis, or several whole rows of it if they are short. */
typedef struct {
    _Alignas(64) double values[SHG_NORM_INPUTS][RUN];
    int64_t loaded_at[SHG_NORM_INPUTS], loaded[SHG_NORM_INPUTS];
    const float *x, *grad; /* if they are read in place */
    int64_t rows, length, out_at;
} run;

typedef void run_fn(const shg_norm_operands *o, const run *r, bool in_place);

SHG_INLINE void load(double *restrict to, const shg_block *from, int64_t at, int64_t count) {
    int64_t step = from->strides[from->ndim - 1];
    const double *doubles = from->data;
    const float *floats = from->data;
    bool wide = from->dtype == SHG_F64;
    if (step == 0) {
        double value = wide ? doubles[at] : floats[at];
        for (int64_t j = 0; j < count; j++) to[j] = value;
    } else if (step != 1) {
        for (int64_t j = 0; j < count; j++)
            to[j] = wide ? doubles[at + j * step] : floats[at + j * step];
    } else if (wide) {
        for (int64_t j = 0; j < count; j++) to[j] = doubles[at + j];
    } else {
        for (int64_t j = 0; j < count; j++) to[j] = floats[at + j];
    }
}

SHG_INLINE int64_t row_stride(const shg_block *block) {
    return block->ndim > 1 ? block->strides[block->ndim - 2] : 0;
}

/* Whether the run's rows follow each other in `block` as one longer row would. */
SHG_INLINE bool rows_join(const run *r, const shg_block *block) {
    return row_stride(block) == r->length * block->strides[block->ndim - 1];
}

SHG_INLINE void load_run(run *r, int input, const shg_block *from, int64_t at) {
    int64_t count = r->rows * r->length;
    if (at == r->loaded_at[input] && count <= r->loaded[input]) return;
    int64_t length = rows_join(r, from) ? count : r->length;
    r->loaded_at[input] = at;
    r->loaded[input] = count;
    for (int64_t done = 0; done < count; done += length, at += row_stride(from))
        load(r->values[input] + done, from, at, length);
}

SHG_INLINE int64_t offset_of(const shg_block *block, const int64_t *index) {
    int64_t at = 0;
    for (int d = 0; d < block->ndim; d++) at += index[d] * block->strides[d];
    return at;
}

SHG_INLINE bool is_plain(const run *r, const shg_block *block) {
    return !block->data || (block->dtype == SHG_F32 && block->strides[block->ndim - 1] == 1 &&
                            (r->rows == 1 || rows_join(r, block)));
}

SHG_INLINE void visit_run(const shg_norm_operands *o, run *r, const int64_t *index, run_fn *visit) {
    bool in_place = is_plain(r, &o->in[SHG_NORM_X]) && is_plain(r, &o->in[SHG_NORM_GRAD]);
    r->out_at = offset_of(o->out, index);
    for (int i = 0; i < SHG_NORM_INPUTS; i++) {
        const shg_block *from = &o->in[i];
        if (!from->data) continue;
        int64_t at = offset_of(from, index);
        if (in_place && i == SHG_NORM_X)
            r->x = (const float *)from->data + at;
        else if (in_place && i == SHG_NORM_GRAD)
            r->grad = (const float *)from->data + at;
        else
            load_run(r, i, from, at);
    }
    if (in_place)
        visit(o, r, true);
    else
        visit(o, r, false);
}

SHG_INLINE void for_each_run(const shg_norm_operands *o, run_fn *visit) {
    const shg_block *x = &o->in[SHG_NORM_X];
    if (shg_block_count(x) == 0) return;
    run r;
    r.x = r.grad = NULL;
    for (int i = 0; i < SHG_NORM_INPUTS; i++) {
        r.loaded_at[i] = r.loaded[i] = 0;
        for (int j = 0; !o->in[i].data && j < RUN; j++) r.values[i][j] = shg_norm_default(i);
    }
    int last = x->ndim - 1;
    int64_t index[SHG_MAX_DIMS] = {0}, most_rows = last > 0 ? RUN / x->shape[last] : 1;
    while (index[0] < x->shape[0]) {
        r.length = shg_min_i64(RUN, x->shape[last] - index[last]);
        r.rows = most_rows > 1 ? shg_min_i64(most_rows, x->shape[last - 1] - index[last - 1]) : 1;
        visit_run(o, &r, index, visit);
        index[last] += r.length;
        if (r.rows > 1) index[last - 1] += r.rows - 1;
        for (int d = last; d > 0 && index[d] == x->shape[d]; index[--d]++) index[d] = 0;
    }
}

SHG_INLINE double z_at(const run *r, int64_t j, bool in_place) {
    double x = in_place ? r->x[j] : r->values[SHG_NORM_X][j];
    return (x - r->values[SHG_NORM_MEAN][j]) * r->values[SHG_NORM_SCALE][j];
}

SHG_INLINE double u_at(const run *r, int64_t j, bool grad, bool in_place) {
    if (!grad) return z_at(r, j, in_place);
    return (in_place ? r->grad[j] : r->values[SHG_NORM_GRAD][j]) * r->values[SHG_NORM_WEIGHT][j];
}

SHG_INLINE void add_rows(const shg_norm_operands *o, const run *r, bool grad, bool in_place) {
    double *first = (double *)o->out[0].data + r->out_at;
    double *second = (double *)o->out[1].data + r->out_at;
    int64_t step = o->out->strides[o->out->ndim - 1], next = row_stride(o->out), length = r->length;
    for (int64_t at = 0; at < r->rows * length; at += length, first += next, second += next) {
        if (step == 1) {
#pragma omp simd
            for (int64_t j = 0; j < length; j++) {
                double u = u_at(r, at + j, grad, in_place), z = z_at(r, at + j, in_place);
                first[j] += u;
                second[j] += u * z;
            }
        } else if (step == 0) {
            double sum = 0, moment = 0;
#pragma omp simd reduction(+ : sum, moment)
            for (int64_t j = at; j < at + length; j++) {
                sum += u_at(r, j, grad, in_place);
                moment += u_at(r, j, grad, in_place) * z_at(r, j, in_place);
            }
            *first += sum;
            *second += moment;
        } else {
            for (int64_t j = 0; j < length; j++) {
                first[j * step] += u_at(r, at + j, grad, in_place);
                second[j * step] += u_at(r, at + j, grad, in_place) * z_at(r, at + j, in_place);
            }
        }
    }
}

SHG_INLINE void sum_run(const shg_norm_operands *o, const run *r, bool in_place) {
    if (o->in[SHG_NORM_GRAD].data)
        add_rows(o, r, true, in_place);
    else
        add_rows(o, r, false, in_place);
}

SHG_INLINE double result_at(const run *r, int64_t j, bool grad, bool in_place) {
    const double(*v)[RUN] = r->values;
    double z = z_at(r, j, in_place);
    if (!grad) return z * v[SHG_NORM_WEIGHT][j] + v[SHG_NORM_SHIFT][j];
    return shg_norm_input_grad(z, v[SHG_NORM_SCALE][j], u_at(r, j, true, in_place),
                               v[SHG_NORM_SHIFT][j], v[SHG_NORM_PROJECTION][j]);
}

SHG_INLINE void store_rows(const shg_block *out, const run *r, bool grad, bool in_place) {
    int64_t count = r->rows * r->length, length = rows_join(r, out) ? count : r->length;
    int64_t step = out->strides[out->ndim - 1];
    for (int64_t done = 0, at = r->out_at; done < count; done += length, at += row_stride(out))
        if (out->dtype == SHG_F64) {
            double *restrict to = (double *)out->data + at;
            for (int64_t j = 0; j < length; j++)
                to[j * step] = result_at(r, done + j, grad, in_place);
        } else {
            float *restrict to = (float *)out->data + at;
            for (int64_t j = 0; j < length; j++)
                to[j * step] = (float)result_at(r, done + j, grad, in_place);
        }
}

SHG_INLINE void apply_run(const shg_norm_operands *o, const run *r, bool in_place) {
    if (o->in[SHG_NORM_GRAD].data)
        store_rows(o->out, r, true, in_place);
    else
        store_rows(o->out, r, false, in_place);
}

/* The axis to deal among threads: the outermost that is long enough and not summed, or else the
 * longest. */
static int axis_to_deal(const shg_block *out, int threads) {
    int longest = 0;
    for (int d = 0; d < out->ndim; d++) {
        if (out->strides[d] != 0 && out->shape[d] >= 4 * threads) return d;
        if (out->shape[d] > out->shape[longest]) longest = d;
    }
    return longest;
}

static shg_norm_operands share_of(shg_norm_operands o, int dim, int shares, int share) {
    int64_t size = o.out->shape[dim], start = shg_even_offset(size, shares, share);
    int64_t count = shg_even_offset(size, shares, share + 1) - start;
    for (int i = 0; i < SHG_NORM_INPUTS; i++) shg_block_narrow(&o.in[i], dim, start, count, 1);
    for (int i = 0; i < 2; i++) shg_block_narrow(&o.out[i], dim, start, count, 1);
    return o;
}

static int threads_for(const shg_device *device, const shg_block *x) {
    return shg_block_count(x) > PARALLEL_ELEMENTS ? device->threads : 1;
}

shg_status SHG_THIS_ISA(shg_cpu_norm_sums)(shg_device *device, const shg_block *blocks,
                                           const void *params) {
    (void)params;
    int64_t count = shg_block_count(blocks);
    if (count == 0) return SHG_OK;
    for (int i = 0; i < 2; i++) memset(blocks[i].data, 0, (size_t)count * sizeof(double));
    shg_norm_operands all = shg_norm_gather(blocks, 2);
    int threads = threads_for(device, all.in), dim = axis_to_deal(all.out, threads);

    /* Threads that share sums each keep a copy, and these are added in order. */
    int copies = threads > 1 && all.out->strides[dim] == 0 ? threads : 0;
    int64_t pitch = shg_round_up(count, 8);
    size_t bytes = (size_t)(2 * copies * pitch) * sizeof(double);
    shg_buffer *buffer = copies ? shg_device_allocate(device, bytes) : NULL;
    if (copies && !buffer) return SHG_ERR_MEMORY;
    double *own = buffer ? memset(buffer->data, 0, bytes) : NULL;
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (int share = 0; share < threads; share++) {
        shg_norm_operands o = share_of(all, dim, threads, share);
        for (int i = 0; own && i < 2; i++) o.out[i].data = own + (2 * share + i) * pitch;
        for_each_run(&o, sum_run);
    }
    for (int c = 0; c < 2 * copies; c++)
        for (int64_t k = 0; k < count; k++) ((double *)blocks[c % 2].data)[k] += own[c * pitch + k];
    shg_device_free(device, buffer);
    return SHG_OK;
}

shg_status SHG_THIS_ISA(shg_cpu_norm_apply)(shg_device *device, const shg_block *blocks,
                                            const void *params) {
    (void)params;
    shg_norm_operands all = shg_norm_gather(blocks, 1);
    int threads = threads_for(device, all.in), dim = axis_to_deal(all.out, threads);
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (int share = 0; share < threads; share++) {
        shg_norm_operands o = share_of(all, dim, threads, share);
        for_each_run(&o, apply_run);
    }
    return SHG_OK;
}
