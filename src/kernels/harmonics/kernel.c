#include "kernels/harmonics/kernel.h"

SHG_DECLARE_TUNED(shg_cpu_analysis);
SHG_DECLARE_TUNED(shg_cpu_synthesis);
shg_kernel_fn shg_cuda_analysis, shg_cuda_synthesis;

const shg_kernel shg_kernel_analysis = {"analysis", SHG_TUNED(shg_cpu_analysis),
                                        SHG_IF_CUDA(shg_cuda_analysis)};
const shg_kernel shg_kernel_synthesis = {"synthesis", SHG_TUNED(shg_cpu_synthesis),
                                         SHG_IF_CUDA(shg_cuda_synthesis)};

shg_transform_shape shg_transform_shape_of(const shg_block *field, const shg_block *coefficients,
                                           const shg_basis *basis) {
    int dim = basis->dim;
    int64_t after = shg_product(field->shape + dim + 1, field->ndim - dim - 1);
    shg_transform_shape s = {.points = field->shape[dim], .first_point = field->offset[dim]};
    if (basis->kind == SHG_BASIS_FOURIER) {
        s.orders = 1;
        s.outer = field->shape[0] * shg_product(field->shape + 2, dim - 2);
        s.inner = after;
        s.width = field->shape[1];
        s.parts = 2;
        s.terms = 2 * coefficients->shape[0];
        s.line_step = 2 * s.width;
        s.term_step = s.outer * s.inner * s.line_step;
    } else {
        s.orders = field->shape[0];
        s.outer = shg_product(field->shape + 1, dim - 1);
        s.inner = s.parts = 1;
        s.width = s.term_step = after;
        s.terms = coefficients->shape[dim];
        s.line_step = s.terms * s.width;
        s.order_step = s.outer * s.line_step;
    }
    return s;
}
