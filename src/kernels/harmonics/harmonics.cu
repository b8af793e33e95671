/* Each launch tabulates the basis at its own points, and then gives a thread to each output. */
#include "kernels/cuda/launch.cuh"
#include "kernels/harmonics/functions.h"

SHG_BEGIN_DECLS
shg_kernel_fn shg_cuda_analysis, shg_cuda_synthesis;
SHG_END_DECLS

enum { MAX_TABLE_BYTES = 128 << 20 };

/* Fills `table`, which is (orders, terms, points), from order `first` on. */
template <typename T>
static void tabulate(shg_device *device, T *table, const shg_latitude *latitudes, shg_basis basis,
                     shg_transform_shape s, int64_t first, int64_t orders) {
    if (basis.kind == SHG_BASIS_FOURIER) {
        shg_cuda_for_each(device, s.terms * s.points, [=] __device__(int64_t i) {
            table[i] = (T)shg_fourier_term(&basis, i / s.points, s.first_point + i % s.points);
        });
        return;
    }
    shg_cuda_for_each(device, orders * s.points, [=] __device__(int64_t i) {
        int64_t m = first + i / s.points, point = i % s.points;
        bool southern = (2 * (s.first_point + point) >= basis.points) != !!basis.south_to_north;
        T *column = table + i / s.points * s.terms * s.points + point;
        shg_legendre p = shg_legendre_seed(m, shg_legendre_norm(m), latitudes[point].sine);
        for (int64_t l = m; l < s.terms; l++) {
            double value = shg_legendre_next(&p, shg_legendre_step_to(l + 1, m), &latitudes[point]);
            column[l * s.points] = (T)(southern && (l - m) % 2 ? -value : value);
        }
    });
}

static __device__ int64_t term_offset(const shg_transform_shape &s, int64_t term) {
    return term / s.parts * s.term_step + term % s.parts * s.width;
}

template <typename T>
static void multiply(shg_device *device, T *field, T *coefficients, const T *table,
                     shg_transform_shape s, int64_t first, int64_t orders, bool synthesis) {
    int64_t outputs = synthesis ? s.points : s.terms, point_step = s.inner * s.width;
    int64_t count = orders * s.outer * outputs * point_step;
    shg_cuda_for_each(device, count, [=] __device__(int64_t i) {
        int64_t across = i % point_step, own = i / point_step % outputs;
        int64_t outer = i / point_step / outputs % s.outer;
        int64_t order = i / point_step / outputs / s.outer, m = first + order;
        const T *basis = table + order * s.terms * s.points;
        T *points = field + (m * s.outer + outer) * s.points * point_step + across;
        T *terms = coefficients + m * s.order_step +
                   (outer * s.inner + across / s.width) * s.line_step + across % s.width;
        double sum = 0;
        if (synthesis) {
            for (int64_t t = m; t < s.terms; t++)
                sum += basis[t * s.points + own] * terms[term_offset(s, t)];
            points[own * point_step] = (T)sum;
        } else {
            for (int64_t p = 0; own >= m && p < s.points; p++)
                sum += basis[own * s.points + p] * points[p * point_step];
            terms[term_offset(s, own)] = (T)sum;
        }
    });
}

template <typename T>
static shg_status transform(shg_device *device, const shg_block &field,
                            const shg_block &coefficients, shg_basis basis, bool synthesis) {
    shg_transform_shape s = shg_transform_shape_of(&field, &coefficients, &basis);
    int64_t each = shg_max_i64(s.terms * s.points, 1);
    int64_t batch = shg_max_i64(1, shg_min_i64(s.orders, MAX_TABLE_BYTES / sizeof(T) / each));
    shg_cuda_scratch for_table(device), for_latitudes(device);
    T *table = for_table.take<T>(batch * each);
    shg_latitude *latitudes = for_latitudes.take<shg_latitude>(s.points);
    if (!table || !latitudes) return SHG_ERR_MEMORY;
    if (basis.kind != SHG_BASIS_FOURIER)
        shg_cuda_for_each(device, s.points, [=] __device__(int64_t i) {
            int64_t row = s.first_point + i, mirror = basis.points - 1 - row;
            latitudes[i] = shg_basis_latitude(&basis, row < mirror ? row : mirror);
        });
    for (int64_t first = 0; first < s.orders; first += batch) {
        int64_t orders = shg_min_i64(batch, s.orders - first);
        tabulate(device, table, latitudes, basis, s, first, orders);
        multiply(device, (T *)field.data, (T *)coefficients.data, table, s, first, orders,
                 synthesis);
    }
    return SHG_OK;
}

shg_status shg_cuda_analysis(shg_device *device, const shg_block *blocks, const void *params) {
    return (blocks->dtype == SHG_F64 ? transform<double>
                                     : transform<float>)(device, blocks[1], blocks[0],
                                                         *(const shg_basis *)params, false);
}

shg_status shg_cuda_synthesis(shg_device *device, const shg_block *blocks, const void *params) {
    return (blocks->dtype == SHG_F64
                ? transform<double>
                : transform<float>)(device, blocks[0], blocks[1], *(const shg_basis *)params, true);
}
