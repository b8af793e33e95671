/* The FNO's kernels: transforms along the leading grid axes, and mode mixing. What touches a whole
 * field is left to plain.cu or to the fused kernels. */
#include "kernels/fno/fno.cuh"

SHG_BEGIN_DECLS
shg_kernel_fn shg_cuda_truncated_dft, shg_cuda_block, shg_cuda_block_grad, shg_cuda_head,
    shg_cuda_head_grad, shg_cuda_mix;
SHG_END_DECLS

enum { MIX_ROWS = 4 };

/* One grid axis of a field, whose basis is a complex (points, modes) table. */
struct axis {
    int64_t points, modes, first, size;
    int64_t table; /* where its basis starts among all the axes' */
};

struct transform {
    axis axes[SHG_MAX_GRID];
    int last;
    int64_t batch, channels;
    shg_dtype dtype; /* complex */
    char *tables;
};

static transform describe(const shg_block &field, const shg_block &modes,
                          const shg_spectral_params &params) {
    transform t = {{}, field.ndim - 3, modes.shape[0], modes.shape[1], modes.dtype, nullptr};
    for (int d = 0; d <= t.last; d++) {
        int64_t table = d ? t.axes[d - 1].table + t.axes[d - 1].points * t.axes[d - 1].modes : 0;
        t.axes[d] = {field.shape[2 + d], modes.shape[2 + d], field.offset[2 + d], params.grid[d],
                     table};
    }
    return t;
}

/* The way back to a field needs the leading axes' conjugates. The last axis is applied as pairs of
 * reals, which gives Re(conj(basis) mode) as it is. */
template <typename T>
static shg_status make_tables(shg_device *device, transform *t, bool inverse, bool to_field,
                              shg_cuda_scratch *scratch) {
    const axis &last = t->axes[t->last];
    int64_t count = last.table + last.points * last.modes;
    T *tables = scratch->take<T>(2 * count);
    if (!tables) return SHG_ERR_MEMORY;
    t->tables = (char *)tables;
    transform all = *t;
    shg_cuda_for_each(device, count, [=] __device__(int64_t i) {
        int d = all.last;
        while (i < all.axes[d].table) d--;
        const axis &a = all.axes[d];
        int64_t f = shg_mode_frequency((i - a.table) % a.modes, a.modes, d == all.last);
        int64_t phase = f * (a.first + (i - a.table) / a.modes) % a.size;
        double weight = shg_mode_weight(f, a.size, d == all.last, inverse);
        double angle = 6.28318530717958647693 * (double)phase / (double)a.size;
        tables[2 * i] = (T)(weight * cos(angle));
        tables[2 * i + 1] = (T)(weight * sin(to_field && d < all.last ? angle : -angle));
    });
    return SHG_OK;
}

/* An array (batch, leading axes..., channels, last modes) whose first `spatial` leading axes hold
 * points and whose others hold modes. Its matrices have axis `d` as their rows. */
static shg_block stage(const transform &t, void *data, int spatial, int d) {
    int64_t sizes[3] = {t.batch, 1, t.channels * t.axes[t.last].modes};
    for (int e = 0; e < t.last; e++)
        sizes[e < d ? 0 : e == d ? 1 : 2] *= e < spatial ? t.axes[e].points : t.axes[e].modes;
    return shg_dense_block(data, t.dtype, 3, sizes);
}

static shg_block basis_of(const transform &t, int d, int64_t batch) {
    const axis &a = t.axes[d];
    bool pairs = d == t.last;
    shg_block basis = shg_shaped(t.tables + a.table * shg_dtype_size(t.dtype),
                                 pairs ? shg_real_dtype(t.dtype) : t.dtype,
                                 SHG_DIMS(batch, a.points, a.modes * (pairs ? 2 : 1)));
    basis.strides[0] = 0;
    return basis;
}

/* Holds a transform's tables, and an array for each number of leading axes that are in space. */
class stages {
  public:
    explicit stages(shg_device *owner) : device(owner), for_tables(owner), for_arrays(owner) {}

    /* Sets the job's basis and row modes, and on the way to a field computes the latter. */
    shg_status prepare(shg_rows_job *job, const shg_block &field, const shg_block &all_modes,
                       const shg_spectral_params &params, bool to_field) {
        t = describe(field, all_modes, params);
        modes = all_modes;
        SHG_TRY(t.dtype == SHG_C64
                    ? make_tables<float>(device, &t, params.inverse, to_field, &for_tables)
                    : make_tables<double>(device, &t, params.inverse, to_field, &for_tables));
        int64_t starts[SHG_MAX_GRID + 1] = {};
        for (int s = 0; s <= t.last; s++) {
            shg_block array = stage(t, nullptr, s, 0);
            starts[s + 1] =
                starts[s] + shg_round_up(shg_block_count(&array) * shg_dtype_size(t.dtype), 256);
        }
        char *memory = for_arrays.take<char>(starts[t.last + 1]);
        if (!memory) return SHG_ERR_MEMORY;
        for (int s = 0; s <= t.last; s++) arrays[s] = memory + starts[s];
        int64_t rows = stage(t, nullptr, t.last, t.last).shape[0];
        job->basis = basis_of(t, t.last, rows);
        job->row_modes = shg_shaped(arrays[t.last], job->basis.dtype,
                                    SHG_DIMS(rows, t.channels, job->basis.shape[2]));
        return to_field ? to_rows() : SHG_OK;
    }

    /* Finishes a forward transform, once the row modes are known. */
    shg_status to_modes() {
        for (int d = t.last - 1; d >= 0; d--) {
            shg_block in = stage(t, arrays[d + 1], d + 1, d);
            SHG_TRY(shg_cuda_product(device, stage(t, arrays[d], d, d),
                                     shg_transposed(basis_of(t, d, in.shape[0])), in, false));
        }
        const shg_block pair[2] = {modes, first_stage()};
        return shg_cuda_copy(device, pair, nullptr);
    }

  private:
    shg_status to_rows() {
        const shg_block pair[2] = {first_stage(), modes};
        SHG_TRY(shg_cuda_copy(device, pair, nullptr));
        for (int d = 0; d <= t.last; d++) SHG_TRY(zero_lacking(d));
        for (int d = 0; d < t.last; d++) {
            shg_block in = stage(t, arrays[d], d, d);
            SHG_TRY(shg_cuda_product(device, stage(t, arrays[d + 1], d + 1, d),
                                     basis_of(t, d, in.shape[0]), in, false));
        }
        return SHG_OK;
    }

    /* The slots that an axis lacks form one run. A weight of zero would not hide a NaN in them. */
    shg_status zero_lacking(int d) {
        const axis &a = t.axes[d];
        int64_t first = 0, count = 0;
        for (int64_t slot = 0; slot < a.modes; slot++) {
            int64_t f = shg_mode_frequency(slot, a.modes, d == t.last);
            if (shg_mode_weight(f, a.size, d == t.last, false) == 0 && count++ == 0) first = slot;
        }
        shg_block lacking = first_stage();
        shg_block_narrow(&lacking, 2 + d, first, count, 1);
        const shg_fill_params zeros = {0, 0};
        return shg_cuda_fill(device, &lacking, &zeros);
    }

    /* The array with no axis in space, seen in the shape of the modes. */
    shg_block first_stage() const {
        shg_block block = modes;
        block.data = arrays[0];
        block.strides[block.ndim - 1] = 1;
        block.strides[1] = t.axes[t.last].modes;
        int64_t span = t.channels * block.strides[1];
        for (int d = t.last - 1; d >= 0; span *= t.axes[d--].modes) block.strides[2 + d] = span;
        block.strides[0] = span;
        return block;
    }

    shg_device *device;
    shg_cuda_scratch for_tables, for_arrays;
    transform t;
    shg_block modes;
    void *arrays[SHG_MAX_GRID];
};

static int64_t points_of(const shg_block &field) {
    return field.shape[0] * shg_product(field.shape + 2, field.ndim - 2);
}

/* With no transform, the whole field is one row. */
static shg_block as_rows(const shg_block &field, const shg_rows_job &job) {
    if (!shg_present(field)) return field;
    bool whole = !shg_present(job.basis);
    return shg_shaped(field.data, field.dtype,
                      SHG_DIMS(whole ? 1 : job.basis.shape[0],
                               whole ? points_of(field) : job.basis.shape[1], field.shape[1]));
}

shg_status shg_cuda_truncated_dft(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_spectral_params &spectral = *(const shg_spectral_params *)params;
    shg_rows_job job = {};
    stages all(device);
    SHG_TRY(all.prepare(&job, blocks[1], blocks[0], spectral, false));
    job.x = as_rows(blocks[1], job);
    job.gelu = spectral.gelu;
    if (!shg_cuda_fused_dft(device, job)) SHG_TRY(shg_cuda_dft_rows(device, job));
    return all.to_modes();
}

shg_status shg_cuda_block(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_spectral_params &spectral = *(const shg_spectral_params *)params;
    shg_rows_job job = {};
    stages all(device);
    if (shg_present(blocks[1])) SHG_TRY(all.prepare(&job, blocks[0], blocks[1], spectral, true));
    job.y = as_rows(blocks[0], job);
    job.x = as_rows(blocks[2], job);
    job.weight = blocks[3];
    job.bias = blocks[4];
    job.gelu = spectral.gelu;
    return shg_cuda_fused_block(device, job) ? SHG_OK : shg_cuda_block_rows(device, job);
}

shg_status shg_cuda_block_grad(shg_device *device, const shg_block *blocks, const void *params) {
    const shg_spectral_params &spectral = *(const shg_spectral_params *)params;
    shg_rows_job job = {};
    stages all(device);
    if (shg_present(blocks[4])) SHG_TRY(all.prepare(&job, blocks[3], blocks[4], spectral, true));
    job.gx = as_rows(blocks[0], job);
    job.gweight = blocks[1];
    job.gbias = blocks[2];
    job.y = as_rows(blocks[3], job);
    job.x = as_rows(blocks[5], job);
    job.weight = blocks[6];
    job.gelu = spectral.gelu;
    return shg_cuda_fused_block_grad(device, job) ? SHG_OK : shg_cuda_block_grad_rows(device, job);
}

static shg_corner corner_of(const shg_block &field, const shg_block &part) {
    int last = field.ndim - 1;
    int64_t points = points_of(part);
    shg_corner corner = {1, points, {1, 1}, {points, 1, 1}};
    if (points == points_of(field) || points == 0) return corner;
    corner.points = part.shape[last];
    corner.rows = points / corner.points;
    for (int d = last; d >= 2; d--) corner.outer[last - d] = field.shape[d];
    for (int d = last - 1; d >= 2; d--) corner.inner[last - 1 - d] = part.shape[d];
    return corner;
}

static shg_status zero_outside(shg_device *device, shg_block field, const shg_block &part) {
    const shg_fill_params zeros = {0, 0};
    for (int d = 2; d < field.ndim; d++) {
        shg_block beyond = field;
        shg_block_narrow(&beyond, d, part.shape[d], field.shape[d] - part.shape[d], 1);
        SHG_TRY(shg_cuda_fill(device, &beyond, &zeros));
        field.shape[d] = part.shape[d];
    }
    return SHG_OK;
}

static shg_block as_points(const shg_block &field) {
    return shg_shaped(field.data, field.dtype, SHG_DIMS(points_of(field), field.shape[1]));
}

shg_status shg_cuda_head(shg_device *device, const shg_block *blocks, const void *) {
    shg_head_job job = {corner_of(blocks[1], blocks[0]),
                        as_points(blocks[1]),
                        blocks[2],
                        blocks[3],
                        blocks[4],
                        blocks[5],
                        as_points(blocks[0]),
                        {},
                        {},
                        {},
                        {},
                        {}};
    return shg_cuda_fused_head(device, job) ? SHG_OK : shg_cuda_head_points(device, job);
}

shg_status shg_cuda_head_grad(shg_device *device, const shg_block *blocks, const void *) {
    shg_head_job job = {corner_of(blocks[6], blocks[5]),
                        as_points(blocks[6]),
                        blocks[7],
                        blocks[8],
                        blocks[9],
                        {},
                        as_points(blocks[5]),
                        as_points(blocks[0]),
                        blocks[1],
                        blocks[2],
                        blocks[3],
                        blocks[4]};
    SHG_TRY(zero_outside(device, blocks[0], blocks[5]));
    return shg_cuda_fused_head_grad(device, job) ? SHG_OK : shg_cuda_head_grad_points(device, job);
}

/* A thread takes one mode of a few rows in one column, so neighbours read neighbours. */
template <typename T>
static void mix(shg_device *device, const shg_block *blocks, shg_mix_form form) {
    T *out = (T *)blocks[0].data;
    const T *a = (const T *)blocks[1].data, *b = (const T *)blocks[2].data;
    bool transpose_a = form == SHG_MIX_AHB, transpose_b = form == SHG_MIX_ABH;
    int64_t rows = blocks->shape[0], cols = blocks->shape[1], depth = blocks[1].shape[!transpose_a];
    int64_t modes = shg_product(blocks->shape + 2, blocks->ndim - 2);
    int64_t a_row = 2 * modes * (transpose_a ? 1 : depth),
            a_step = 2 * modes * (transpose_a ? rows : 1);
    int64_t b_col = 2 * modes * (transpose_b ? depth : 1),
            b_step = 2 * modes * (transpose_b ? 1 : cols);
    int64_t groups = shg_ceil_div(rows, MIX_ROWS);
    shg_cuda_for_each(device, cols * groups * modes, [=] __device__(int64_t i) {
        int64_t mode = i % modes, first = i / modes % groups * MIX_ROWS, col = i / modes / groups;
        const T *x = a + first * a_row + 2 * mode, *y = b + col * b_col + 2 * mode;
        T re[MIX_ROWS] = {}, im[MIX_ROWS] = {};
        for (int64_t k = 0; k < depth; k++, x += a_step, y += b_step) {
            T y_re = y[0], y_im = transpose_b ? -y[1] : y[1];
#pragma unroll
            for (int r = 0; r < MIX_ROWS; r++) {
                if (first + r >= rows) break;
                T x_re = x[r * a_row], x_im = transpose_a ? -x[r * a_row + 1] : x[r * a_row + 1];
                re[r] += x_re * y_re - x_im * y_im;
                im[r] += x_re * y_im + x_im * y_re;
            }
        }
#pragma unroll
        for (int r = 0; r < MIX_ROWS; r++) {
            if (first + r >= rows) break;
            T *to = out + 2 * (((first + r) * cols + col) * modes + mode);
            to[0] = re[r];
            to[1] = im[r];
        }
    });
}

shg_status shg_cuda_mix(shg_device *device, const shg_block *blocks, const void *params) {
    shg_mix_form form = ((const shg_mix_params *)params)->form;
    if (blocks->dtype == SHG_C64)
        mix<float>(device, blocks, form);
    else
        mix<double>(device, blocks, form);
    return SHG_OK;
}
