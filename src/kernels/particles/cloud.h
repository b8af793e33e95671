/* One particle's cloud, for the CPU and CUDA. With a constant
 * number of axes, every loop here unrolls. */
#ifndef SHG_KERNELS_PARTICLES_CLOUD_H
#define SHG_KERNELS_PARTICLES_CLOUD_H

#include "kernels/particles/kernel.h"

#ifdef __CUDACC__
#define SHG_CLOUD_FN template <typename real> SHG_SHARED
#define SHG_CLOUD_TYPE template <typename real>
#define SHG_CLOUD shg_cloud<real>
#define SHG_CLOUD_UNROLL /* nvcc needs no telling */
#else
#include "kernels/cpu/real.h"
typedef shg_real_t real;
#define SHG_CLOUD_FN SHG_SHARED
#define SHG_CLOUD_TYPE
#define SHG_CLOUD struct shg_cloud
#define SHG_CLOUD_UNROLL _Pragma("GCC unroll 8")
#endif

/* The two cells on each axis, as offsets into the field, and their weights. */
SHG_CLOUD_TYPE struct shg_cloud {
    int64_t offsets[SHG_CIC_AXES][2];
    real weights[SHG_CIC_AXES][2];
};

/* Returns whether the particle is near. */
SHG_CLOUD_FN bool shg_cloud_at(SHG_CLOUD *cloud, const shg_cic_params *params,
                               const int64_t *strides, const real *position, int axes) {
    bool near = true;
    SHG_CLOUD_UNROLL
    for (int a = 0; a < axes; a++) {
        double fraction = 0;
        int64_t cell = shg_cic_locate(&params->axes[a], position[a], &fraction);
        bool derivative = params->derivatives >> a & 1;
        near &= cell < params->axes[a].cells;
        cloud->offsets[a][0] = cell * strides[a];
        cloud->offsets[a][1] = shg_cic_next(&params->axes[a], cell) * strides[a];
        cloud->weights[a][1] = derivative ? 1 : (real)fraction;
        cloud->weights[a][0] = derivative ? -1 : 1 - (real)fraction;
    }
    return near;
}

/* Bit `a` of a corner's number picks its cell on axis `a`. */
SHG_CLOUD_FN int64_t shg_corner_offset(const SHG_CLOUD *cloud, int corner, int axes) {
    int64_t offset = 0;
    SHG_CLOUD_UNROLL
    for (int a = 0; a < axes; a++) offset += cloud->offsets[a][corner >> a & 1];
    return offset;
}

SHG_CLOUD_FN real shg_corner_weight(const SHG_CLOUD *cloud, int corner, int axes) {
    real weight = cloud->weights[0][corner & 1];
    SHG_CLOUD_UNROLL
    for (int a = 1; a < axes; a++) weight *= cloud->weights[a][corner >> a & 1];
    return weight;
}

/* Blends the corners' values, which it overwrites, one axis at a time. Along the axis
 * `derivative_axis`, if there is one, it takes their difference. */
SHG_CLOUD_FN real shg_cloud_blend(const SHG_CLOUD *cloud, real *corners, int derivative_axis,
                                  int axes) {
    SHG_CLOUD_UNROLL
    for (int a = axes - 1; a >= 0; a--) {
        SHG_CLOUD_UNROLL
        for (int k = 0; k < 1 << a; k++) {
            real low = corners[k], high = corners[k + (1 << a)];
            corners[k] = a == derivative_axis
                             ? high - low
                             : low * cloud->weights[a][0] + high * cloud->weights[a][1];
        }
    }
    return corners[0];
}

/* `strides` are the field's, with the channels' last. */
SHG_CLOUD_FN void shg_cloud_read(const shg_cic_params *params, real *values, const real *position,
                                 const real *field, const int64_t *strides, int64_t channels,
                                 int axes) {
    SHG_CLOUD cloud;
    bool near = shg_cloud_at(&cloud, params, strides, position, axes);
    for (int64_t c = 0; c < channels && !near; c++) values[c] = 0;
    for (int64_t c = 0; c < channels && near; c++) {
        real corners[1 << SHG_CIC_AXES] = {0};
        SHG_CLOUD_UNROLL
        for (int k = 0; k < 1 << axes; k++)
            corners[k] = field[c * strides[axes] + shg_corner_offset(&cloud, k, axes)];
        values[c] = shg_cloud_blend(&cloud, corners, -1, axes);
    }
}

/* `values` may be null. */
SHG_CLOUD_FN void shg_cloud_position_grad(const shg_cic_params *params, real *result,
                                          const real *position, const real *field,
                                          const real *values, const int64_t *strides,
                                          int64_t channels, int axes) {
    SHG_CLOUD cloud;
    bool near = shg_cloud_at(&cloud, params, strides, position, axes);
    real sums[1 << SHG_CIC_AXES] = {0};
    for (int64_t c = 0; c < channels && near; c++) {
        real value = values ? values[c] : 1;
        SHG_CLOUD_UNROLL
        for (int k = 0; k < 1 << axes; k++)
            sums[k] += value * field[c * strides[axes] + shg_corner_offset(&cloud, k, axes)];
    }
    SHG_CLOUD_UNROLL
    for (int a = 0; a < axes; a++) {
        real corners[1 << SHG_CIC_AXES] = {0};
        SHG_CLOUD_UNROLL
        for (int k = 0; k < 1 << axes; k++) corners[k] = sums[k];
        result[a] = shg_cloud_blend(&cloud, corners, a, axes);
    }
}

/* The particle's distance from the block, on the axis where that is greatest. */
SHG_CLOUD_FN int64_t shg_cloud_distance(const shg_cic_params *params, const real *position,
                                        int axes) {
    int64_t most = 0;
    for (int a = 0; a < axes; a++) {
        int64_t distance =
            params->axes[a].whole ? 0 : shg_cic_distance(&params->axes[a], position[a]);
        most = distance > most ? distance : most;
    }
    return most;
}

SHG_CLOUD_FN int64_t shg_cloud_far_cell(const shg_cic_params *params, const real *position,
                                        int axes) {
    if (shg_cloud_distance(params, position, axes) == 0) return -1;
    int64_t number = 0;
    for (int a = 0; a < axes; a++) {
        const shg_cic_axis *axis = &params->axes[a];
        double fraction = 0;
        int64_t cell = shg_cic_locate(axis, position[a], &fraction);
        number = number * axis->period + (cell + axis->start) % axis->period;
    }
    return number;
}

#endif
