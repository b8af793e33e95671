/* What the FNO's CUDA files share.
 *
 * A field is taken as rows along its last grid axis. The "row modes" of a field are its transform
 * along that axis alone: reals (rows, channels, 2 * modes), in (real, imaginary) pairs. */
#ifndef SHG_KERNELS_FNO_FNO_CUH
#define SHG_KERNELS_FNO_FNO_CUH

#include "kernels/cuda/launch.cuh"
#include "kernels/fno/kernel.h"

/* The operands of a block and of its gradient. Fields are (rows, points, channels), and `basis` is
 * (rows, points, 2 * modes) with a row stride of zero. Those absent have no axes. */
struct shg_rows_job {
    shg_block basis, row_modes;
    shg_block x, weight, bias, y; /* for a gradient, y is gy */
    shg_block gx, gweight, gbias;
    bool gelu;
};

/* The low corner of a field, as rows of neighbouring points. A whole field is one row. */
struct shg_corner {
    int64_t rows, points;
    int64_t inner[SHG_MAX_GRID - 1], outer[SHG_MAX_GRID]; /* the grid's sizes, the last first */

    /* Where a row starts among the field's points. */
    template <typename Index> __device__ int64_t start(Index row) const {
        Index plane = row / (Index)inner[0], sample = plane / (Index)inner[1];
        int64_t planes_before = sample * outer[2] + (plane - sample * (Index)inner[1]);
        return (planes_before * outer[1] + (row - plane * (Index)inner[0])) * outer[0];
    }
};

/* The head's. Fields are (points, channels). y has only the points of the others' corner. */
struct shg_head_job {
    shg_corner corner;
    shg_block x, w1, b1, w2, b2, y; /* for a gradient, y is gy */
    shg_block gx, gw1, gb1, gw2, gb2;
};

static inline bool shg_present(const shg_block &block) {
    return block.ndim > 0;
}

static inline shg_block shg_shaped(void *data, shg_dtype dtype, shg_dims shape) {
    return shg_dense_block(data, dtype, (int)shape.count, shape.at);
}

SHG_BEGIN_DECLS

/* Each step, from cuBLAS and elementwise kernels. */
shg_status shg_cuda_dft_rows(shg_device *device, const shg_rows_job &job);
shg_status shg_cuda_block_rows(shg_device *device, const shg_rows_job &job);
shg_status shg_cuda_block_grad_rows(shg_device *device, const shg_rows_job &job);
shg_status shg_cuda_head_points(shg_device *device, const shg_head_job &job);
shg_status shg_cuda_head_grad_points(shg_device *device, const shg_head_job &job);

/* The same in one pass over memory. Each gives false, and leaves the work to the plain one,
 * unless tuned kernels are on, the type is float32, and there is memory enough. */
bool shg_cuda_fused_dft(shg_device *device, const shg_rows_job &job);
bool shg_cuda_fused_block(shg_device *device, const shg_rows_job &job);
bool shg_cuda_fused_block_grad(shg_device *device, const shg_rows_job &job);
bool shg_cuda_fused_head(shg_device *device, const shg_head_job &job);
bool shg_cuda_fused_head_grad(shg_device *device, const shg_head_job &job);

SHG_END_DECLS

#endif
