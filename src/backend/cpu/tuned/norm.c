/* Operands are read into short arrays of doubles, so one vector loop serves every type and stride.
 * An operand that has not moved since the last run is not read again. */
#include "backend/norm.h"

#include "backend/cpu/tuned/simd.h"

enum { RUN = 256, SUM_LANES = 16, PARALLEL_ELEMENTS = 1 << 15 };

/* A run of elements on the last axis, or several whole rows of it if they are short. */
typedef struct {
    _Alignas(64) double values[SHG_NORM_INPUTS][RUN];
    int64_t loaded_at[SHG_NORM_INPUTS], loaded[SHG_NORM_INPUTS];
    int64_t rows, length, out_at;
} run;

typedef void run_fn(const shg_norm_operands *o, const run *r);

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

SHG_INLINE void for_each_run(const shg_norm_operands *o, run_fn *visit) {
    const shg_block *x = &o->in[SHG_NORM_X];
    if (shg_block_count(x) == 0) return;
    run r;
    for (int i = 0; i < SHG_NORM_INPUTS; i++) {
        r.loaded_at[i] = r.loaded[i] = 0;
        for (int j = 0; !o->in[i].data && j < RUN; j++) r.values[i][j] = shg_norm_default(i);
    }
    int last = x->ndim - 1;
    int64_t index[SHG_MAX_DIMS] = {0}, most_rows = last > 0 ? RUN / x->shape[last] : 1;
    while (index[0] < x->shape[0]) {
        r.length = shg_min_i64(RUN, x->shape[last] - index[last]);
        r.rows = most_rows > 1 ? shg_min_i64(most_rows, x->shape[last - 1] - index[last - 1]) : 1;
        r.out_at = offset_of(o->out, index);
        for (int i = 0; i < SHG_NORM_INPUTS; i++)
            if (o->in[i].data) load_run(&r, i, &o->in[i], offset_of(&o->in[i], index));
        visit(o, &r);
        index[last] += r.length;
        if (r.rows > 1) index[last - 1] += r.rows - 1;
        for (int d = last; d > 0 && index[d] == x->shape[d]; index[--d]++) index[d] = 0;
    }
}

SHG_INLINE double z_at(const run *r, int64_t j) {
    return (r->values[SHG_NORM_X][j] - r->values[SHG_NORM_MEAN][j]) * r->values[SHG_NORM_SCALE][j];
}

SHG_INLINE double u_at(const run *r, int64_t j, bool grad) {
    return grad ? r->values[SHG_NORM_GRAD][j] * r->values[SHG_NORM_WEIGHT][j] : z_at(r, j);
}

SHG_INLINE void add_row(const shg_norm_operands *o, const run *r, int64_t row, bool grad) {
    double *restrict first = (double *)o->out[0].data + r->out_at + row * row_stride(o->out);
    double *restrict second = (double *)o->out[1].data + r->out_at + row * row_stride(o->out);
    int64_t step = o->out->strides[o->out->ndim - 1], length = r->length, at = row * length;
    if (step != 0) {
        for (int64_t j = 0; j < length; j++) {
            double u = u_at(r, at + j, grad), z = z_at(r, at + j);
            first[j * step] += u;
            second[j * step] += u * z;
        }
        return;
    }
    double sum = 0, moment = 0;
#pragma omp simd reduction(+ : sum, moment) simdlen(SUM_LANES)
    for (int64_t j = at; j < at + length; j++) {
        sum += u_at(r, j, grad);
        moment += u_at(r, j, grad) * z_at(r, j);
    }
    *first += sum;
    *second += moment;
}

SHG_INLINE void sum_run(const shg_norm_operands *o, const run *r) {
    for (int64_t row = 0; row < r->rows; row++)
        if (o->in[SHG_NORM_GRAD].data)
            add_row(o, r, row, true);
        else
            add_row(o, r, row, false);
}

SHG_INLINE void store(const shg_block *out, int64_t at, const double *from, int64_t count) {
    int64_t step = out->strides[out->ndim - 1];
    if (out->dtype == SHG_F64)
        for (int64_t j = 0; j < count; j++) ((double *)out->data)[at + j * step] = from[j];
    else
        for (int64_t j = 0; j < count; j++) ((float *)out->data)[at + j * step] = (float)from[j];
}

SHG_INLINE void apply_run(const shg_norm_operands *o, const run *r) {
    const double(*v)[RUN] = r->values;
    int64_t count = r->rows * r->length, length = rows_join(r, o->out) ? count : r->length;
    double results[RUN];
    if (o->in[SHG_NORM_GRAD].data)
        for (int64_t j = 0; j < count; j++)
            results[j] = shg_norm_input_grad(z_at(r, j), v[SHG_NORM_SCALE][j], u_at(r, j, true),
                                             v[SHG_NORM_SHIFT][j], v[SHG_NORM_SLOPE][j]);
    else
        for (int64_t j = 0; j < count; j++)
            results[j] = z_at(r, j) * v[SHG_NORM_WEIGHT][j] + v[SHG_NORM_SHIFT][j];
    for (int64_t done = 0, at = r->out_at; done < count; done += length, at += row_stride(o->out))
        store(o->out, at, results + done, length);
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
    shg_buffer *buffer = copies ? shg_device_take(device, bytes) : NULL;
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
    shg_device_give(device, buffer);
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
