/* The FNO's work on whole fields, from cuBLAS and the elementwise kernels. */
#include "kernels/fno/fno.cuh"
#include "kernels/reduce/kernel.h"

/* The head's hidden layer exists only for a run of points at a time, which the L2 cache holds. */
enum { HIDDEN_BYTES = 16 << 20, SHORTEST_RUN = 512 };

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

/* x, or its GELU. That goes into gx, if there is one, and else into `scratch`. */
static shg_status activate(shg_device *device, const shg_rows_job &job, shg_cuda_scratch *scratch,
                           shg_block *a) {
    *a = job.x;
    if (!job.gelu) return SHG_OK;
    if (shg_present(job.gx))
        a->data = job.gx.data;
    else if (!scratch->hold(a))
        return SHG_ERR_MEMORY;
    return map(device, SHG_MAP_GELU, *a, job.x, job.x);
}

shg_status shg_cuda_dft_rows(shg_device *device, const shg_rows_job &job) {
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
    if (shg_present(job.gbias)) SHG_TRY(sum_rows(device, job.gbias.data, gy));
    if (shg_present(job.gweight)) {
        shg_cuda_scratch scratch(device);
        shg_block a;
        SHG_TRY(activate(device, job, &scratch, &a));
        SHG_TRY(shg_cuda_product(device, job.gweight, shg_transposed(gy), flat(a), false));
    }
    if (!shg_present(job.gx)) return SHG_OK;
    SHG_TRY(shg_cuda_product(device, flat(job.gx), gy, job.weight, false));
    if (shg_present(job.basis))
        SHG_TRY(shg_cuda_product(device, job.gx, job.basis, shg_transposed(job.row_modes), true));
    return job.gelu ? map(device, SHG_MAP_GELU_GRAD, job.gx, job.gx, job.x) : SHG_OK;
}

static shg_block rows_of(shg_block matrix, int64_t first, int64_t count) {
    shg_block_narrow(&matrix, 0, first, count, 1);
    return matrix;
}

/* The shape of a run of points' hidden values. A run's scratch takes half a field at most. */
static shg_block hidden_run(const shg_head_job &job) {
    int64_t hidden = shg_max_i64(job.w1.shape[0], 1);
    int64_t cached = 1 + HIDDEN_BYTES / (hidden * shg_dtype_size(job.x.dtype));
    int64_t small = shg_block_count(&job.x) / (2 * (2 * hidden + job.x.shape[1]));
    int64_t most = shg_min_i64(cached, shg_max_i64(small, SHORTEST_RUN));
    return shg_shaped(nullptr, job.x.dtype,
                      SHG_DIMS(shg_min_i64(job.y.shape[0], most), job.w1.shape[0]));
}

template <typename T>
static void move_run(shg_device *device, shg_corner corner, const shg_block &field,
                     const shg_block &run, int64_t first, bool to_field) {
    T *all = (T *)field.data, *some = (T *)run.data;
    int64_t channels = run.shape[1];
    shg_cuda_for_each(device, shg_block_count(&run), [=] __device__(int64_t i) {
        int64_t point = first + i / channels;
        T &placed = all[(corner.start(point / corner.points) + point % corner.points) * channels +
                        i % channels];
        if (to_field)
            placed = some[i];
        else
            some[i] = placed;
    });
}

/* Runs of the corner's points as dense matrices: in place if it is one row, and else in scratch. */
class corner_runs {
  public:
    corner_runs(shg_device *owner, const shg_corner &corner)
        : device(owner), corner(corner), scratch(owner) {}

    bool hold(const shg_block &field, int64_t length) {
        room = rows_of(field, 0, length);
        return corner.rows == 1 || scratch.hold(&room);
    }
    shg_block place(const shg_block &field, int64_t first, int64_t count) const {
        return corner.rows == 1 ? rows_of(field, first, count) : rows_of(room, 0, count);
    }
    shg_block read(const shg_block &field, int64_t first, int64_t count) const {
        move(field, first, count, false);
        return place(field, first, count);
    }
    void move(const shg_block &field, int64_t first, int64_t count, bool to_field) const {
        if (corner.rows == 1) return;
        (field.dtype == SHG_F32 ? move_run<float> : move_run<double>)(device, corner, field,
                                                                      rows_of(room, 0, count),
                                                                      first, to_field);
    }

  private:
    shg_device *device;
    shg_corner corner;
    shg_cuda_scratch scratch;
    shg_block room;
};

static shg_status first_layer(shg_device *device, const shg_head_job &job, const shg_block &h,
                              const shg_block &x) {
    SHG_TRY(spread(device, h, job.b1));
    return shg_cuda_product(device, h, x, shg_transposed(job.w1), true);
}

shg_status shg_cuda_head_points(shg_device *device, const shg_head_job &job) {
    shg_cuda_scratch scratch(device);
    shg_block run = hidden_run(job);
    corner_runs runs(device, job.corner);
    if (!scratch.hold(&run) || !runs.hold(job.x, run.shape[0])) return SHG_ERR_MEMORY;
    SHG_TRY(spread(device, job.y, job.b2));
    for (int64_t first = 0; first < job.y.shape[0]; first += run.shape[0]) {
        int64_t count = shg_min_i64(run.shape[0], job.y.shape[0] - first);
        shg_block h = rows_of(run, 0, count);
        SHG_TRY(first_layer(device, job, h, runs.read(job.x, first, count)));
        SHG_TRY(map(device, SHG_MAP_GELU, h, h, h));
        SHG_TRY(shg_cuda_product(device, rows_of(job.y, first, count), h, shg_transposed(job.w2),
                                 true));
    }
    return SHG_OK;
}

shg_status shg_cuda_head_grad_points(shg_device *device, const shg_head_job &job) {
    shg_cuda_scratch for_values(device), for_grads(device), for_sums(device);
    shg_block values = hidden_run(job), grads = values, sums = job.gb1;
    corner_runs runs(device, job.corner);
    if (!for_values.hold(&values) || !for_grads.hold(&grads) || !for_sums.hold(&sums) ||
        !runs.hold(job.x, values.shape[0]))
        return SHG_ERR_MEMORY;
    const shg_block totals[] = {job.gw1, job.gb1, job.gw2};
    for (const shg_block &total : totals) SHG_TRY(spread(device, total, shg_block{}));
    for (int64_t first = 0; first < job.y.shape[0]; first += values.shape[0]) {
        int64_t count = shg_min_i64(values.shape[0], job.y.shape[0] - first);
        shg_block h = rows_of(values, 0, count), gh = rows_of(grads, 0, count);
        shg_block x = runs.read(job.x, first, count), gy = rows_of(job.y, first, count);
        SHG_TRY(first_layer(device, job, h, x));
        SHG_TRY(shg_cuda_product(device, gh, gy, job.w2, false));
        SHG_TRY(map(device, SHG_MAP_GELU_GRAD, gh, gh, h));
        SHG_TRY(map(device, SHG_MAP_GELU, h, h, h));
        SHG_TRY(shg_cuda_product(device, job.gw2, shg_transposed(gy), h, true));
        SHG_TRY(shg_cuda_product(device, job.gw1, shg_transposed(gh), x, true));
        SHG_TRY(shg_cuda_product(device, runs.place(job.gx, first, count), gh, job.w1, false));
        runs.move(job.gx, first, count, true);
        SHG_TRY(sum_rows(device, sums.data, gh));
        SHG_TRY(map(device, SHG_MAP_ADD, job.gb1, job.gb1, sums));
    }
    return sum_rows(device, job.gb2.data, job.y);
}
