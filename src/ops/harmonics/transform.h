/* Truncated transforms along one axis, and the mixing of their coefficients. All are
 * differentiable.
 *
 * Coefficients are *planar*: real, and shaped (modes, batch, the grid's other axes..., 2,
 * channels). So each mode is one matrix, and a complex product of it is a real one. */
#ifndef SHG_OPS_HARMONICS_TRANSFORM_H
#define SHG_OPS_HARMONICS_TRANSFORM_H

#include "autograd/op.h"
#include "kernels/harmonics/kernel.h"

/* The first `count` modes, or degrees, of `x`, as a sum pending over the ranks that split the axis.
 * kernels/harmonics/kernel.h gives the shapes. */
shg_tensor shg_basis_transform(shg_tensor x, shg_basis basis, int64_t count);
/* Its adjoint, placed as `field`. */
shg_tensor shg_inverse_basis_transform(shg_tensor coefficients, shg_basis basis,
                                       const shg_sharding *field);

/* The first `modes` of the real FFT of a field (batch, channels, grid...) along `dim`, and the
 * inverse. They use the Fourier basis, or whole FFTs if the modes are many. */
shg_tensor shg_dft_along(shg_tensor x, int dim, int64_t modes);
shg_tensor shg_inverse_dft_along(shg_tensor coefficients, int dim, const shg_sharding *field);
/* The placement of those coefficients, once they are summed. */
shg_sharding shg_planar_sharding(const shg_sharding *field, int dim, int64_t modes);

/* Between planar coefficients and a complex (batch, channels, grid...) with the modes on `dim`. */
shg_tensor shg_to_planar(shg_tensor spectrum, int dim);
shg_tensor shg_from_planar(shg_tensor coefficients, int dim);

/* Checks a field, and a complex weight (in, out, modes) for it. Gives the field's placement, with
 * no pending sum and whole channels, and the real type that both promote to. */
bool shg_check_mix(shg_ctx *ctx, const char *name, shg_tensor x, shg_tensor weight,
                   shg_sharding *field, shg_dtype *dtype);
/* Multiplies the channels at index i of axis `dim` by weight[:, :, i]. Ranks that hold a pending
 * sum share out the work. */
shg_tensor shg_mix_planar(shg_tensor coefficients, int dim, shg_tensor weight);

#endif
