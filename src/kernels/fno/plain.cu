/* The FNO's work on whole fields, from cuBLAS and the elementwise kernels. */
#include "kernels/fno/fno.cuh"
#include "kernels/reduce/kernel.h"

/* The head's hidden layer exists only for this many points at a time, which the L2 cache holds. */
enum { HIDDEN_BYTES = 16 << 20 };

static shg_status map(shg_device *device, shg_map_fn fn, const shg_block &out, const shg_block &x,
                      const shg_block &y) {
    const shg_block blocks[3] = {out, x, shg_block_broadcast(&y, &out)};
    const shg_map_params params = {fn, 0, 0, 0};
    return shg_cuda_map(device, blocks, &params);
}

/* Sets every row of `out` to the bias, or to zero if that is absent. */
static shg_status spread(shg_device *device, const shg_block &out, const shg_block &bias) {
    const shg_fill_params zeros = {0, 0};
    if (!shg_present(bias)) return shg_cuda_fill(device, &out, &zeros);
    const shg_block pair[2] = {out, shg_block_broadcast(&bias, &out)};
    return shg_cuda_copy(device, pair, nullptr);
}

static shg_status sum_rows(shg_device *device, void *sums, const shg_block &matrix) {
    const shg_block pair[2] = {shg_shaped(sums, matrix.dtype, SHG_DIMS(1, matrix.shape[1])),
                               matrix};
    const shg_reduce_params sum = {false, 1};
    return shg_cuda_reduce(device, pair, &sum);
}

static shg_block flat(const shg_block &rows) {
    return shg_shaped(rows.data, rows.dtype,
                      SHG_DIMS(rows.shape[0] * rows.shape[1], rows.shape[2]));
}

/* x, or its GELU in `scratch`. */
static shg_status activate(shg_device *device, const shg_rows_job &job, shg_cuda_scratch *scratch,
                           shg_block *a) {
    *a = job.x;
    if (!job.gelu) return SHG_OK;
    return scratch->hold(a) ? map(device, SHG_MAP_GELU, *a, job.x, job.x) : SHG_ERR_MEMORY;
}

shg_status shg_cuda_analyse_rows(shg_device *device, const shg_rows_job &job) {
    shg_cuda_scratch scratch(device);
    shg_block a;
    SHG_TRY(activate(device, job, &scratch, &a));
    return shg_cuda_product(device, job.row_modes, shg_transposed(a), job.basis, false);
}

shg_status shg_cuda_block_rows(shg_device *device, const shg_rows_job &job) {
    bool started = shg_present(job.bias) || !shg_present(job.basis);
    if (started) SHG_TRY(spread(device, job.y, job.bias));
    if (shg_present(job.basis))
        SHG_TRY(shg_cuda_product(device, job.y, job.basis, shg_transposed(job.row_modes), started));
    if (!shg_present(job.x)) return SHG_OK;
    shg_cuda_scratch scratch(device);
    shg_block a;
    SHG_TRY(activate(device, job, &scratch, &a));
    return shg_cuda_product(device, flat(job.y), flat(a), shg_transposed(job.weight), true);
}

shg_status shg_cuda_block_grad_rows(shg_device *device, const shg_rows_job &job) {
    shg_block gy = flat(job.y);
    if (shg_present(job.gx)) {
        SHG_TRY(shg_cuda_product(device, flat(job.gx), gy, job.weight, false));
        if (shg_present(job.basis))
            SHG_TRY(
                shg_cuda_product(device, job.gx, job.basis, shg_transposed(job.row_modes), true));
        if (job.gelu) SHG_TRY(map(device, SHG_MAP_GELU_GRAD, job.gx, job.gx, job.x));
    }
    if (shg_present(job.gbias)) SHG_TRY(sum_rows(device, job.gbias.data, gy));
    if (!shg_present(job.gweight)) return SHG_OK;
    shg_cuda_scratch scratch(device);
    shg_block a;
    SHG_TRY(activate(device, job, &scratch, &a));
    return shg_cuda_product(device, job.gweight, shg_transposed(gy), flat(a), false);
}

static shg_block rows_of(shg_block matrix, int64_t first, int64_t count) {
    shg_block_narrow(&matrix, 0, first, count, 1);
    return matrix;
}

/* The shape of a run of points' hidden values. */
static shg_block hidden_run(const shg_head_job &job) {
    int64_t hidden = job.w1.shape[0];
    int64_t most = 1 + HIDDEN_BYTES / (shg_max_i64(hidden, 1) * shg_dtype_size(job.x.dtype));
    return shg_shaped(nullptr, job.x.dtype, SHG_DIMS(shg_min_i64(job.x.shape[0], most), hidden));
}

static shg_status first_layer(shg_device *device, const shg_head_job &job, const shg_block &h,
                              const shg_block &x) {
    SHG_TRY(spread(device, h, job.b1));
    return shg_cuda_product(device, h, x, shg_transposed(job.w1), true);
}

shg_status shg_cuda_head_points(shg_device *device, const shg_head_job &job) {
    shg_cuda_scratch scratch(device);
    shg_block run = hidden_run(job);
    if (!scratch.hold(&run)) return SHG_ERR_MEMORY;
    SHG_TRY(spread(device, job.y, job.b2));
    for (int64_t first = 0; first < job.x.shape[0]; first += run.shape[0]) {
        int64_t count = shg_min_i64(run.shape[0], job.x.shape[0] - first);
        shg_block h = rows_of(run, 0, count);
        SHG_TRY(first_layer(device, job, h, rows_of(job.x, first, count)));
        SHG_TRY(map(device, SHG_MAP_GELU, h, h, h));
        SHG_TRY(shg_cuda_product(device, rows_of(job.y, first, count), h, shg_transposed(job.w2),
                                 true));
    }
    return SHG_OK;
}

shg_status shg_cuda_head_grad_points(shg_device *device, const shg_head_job &job) {
    shg_cuda_scratch for_values(device), for_grads(device), for_sums(device);
    shg_block values = hidden_run(job), grads = values, sums = job.gb1;
    if (!for_values.hold(&values) || !for_grads.hold(&grads) || !for_sums.hold(&sums))
        return SHG_ERR_MEMORY;
    const shg_block totals[] = {job.gw1, job.gb1, job.gw2};
    for (const shg_block &total : totals) SHG_TRY(spread(device, total, shg_block{}));
    for (int64_t first = 0; first < job.x.shape[0]; first += values.shape[0]) {
        int64_t count = shg_min_i64(values.shape[0], job.x.shape[0] - first);
        shg_block h = rows_of(values, 0, count), gh = rows_of(grads, 0, count);
        shg_block x = rows_of(job.x, first, count), gy = rows_of(job.y, first, count);
        SHG_TRY(first_layer(device, job, h, x));
        SHG_TRY(shg_cuda_product(device, gh, gy, job.w2, false));
        SHG_TRY(map(device, SHG_MAP_GELU_GRAD, gh, gh, h));
        SHG_TRY(map(device, SHG_MAP_GELU, h, h, h));
        SHG_TRY(shg_cuda_product(device, job.gw2, shg_transposed(gy), h, true));
        SHG_TRY(shg_cuda_product(device, job.gw1, shg_transposed(gh), x, true));
        SHG_TRY(shg_cuda_product(device, rows_of(job.gx, first, count), gh, job.w1, false));
        SHG_TRY(sum_rows(device, sums.data, gh));
        SHG_TRY(map(device, SHG_MAP_ADD, job.gb1, job.gb1, sums));
    }
    return sum_rows(device, job.gb2.data, job.y);
}
