/* The kept modes of a field, as a complex tensor (batch, channels, modes...). The three ops here
 * are each other's VJPs. */
#ifndef SHG_OPS_FNO_MODES_H
#define SHG_OPS_FNO_MODES_H

#include "kernels/fno/kernel.h"
#include "ops/fno/field.h"

/* Checks a weight (in, out, modes...) for the field `x`, and gives its placement. */
bool shg_check_spectral(shg_ctx *ctx, const char *name, const shg_sharding *x, shg_tensor weight,
                        shg_sharding *sharding);
/* Whether FFTs of the whole field cost less than matrix products for the kept modes alone. */
bool shg_prefer_fft(const shg_sharding *field, const shg_sharding *weight);

shg_spectral_params shg_spectral_params_of(const shg_sharding *field, bool inverse, bool gelu);
/* All the modes of a field's samples, on each rank that holds part of them. */
shg_spec shg_modes_spec(shg_dtype real, const shg_sharding *field, const shg_sharding *modes);

/* The modes of `x` that a weight shaped as `kept` mixes, as a sum pending over the ranks that split
 * the grid. With `gelu` it transforms gelu(x), and must not be recorded. */
shg_tensor shg_truncated_dft(shg_tensor x, const shg_sharding *kept, bool inverse, bool gelu);
/* Its adjoint: the sum of the modes on the grid of `field`, and split as that is. */
shg_tensor shg_inverse_truncated_dft(shg_tensor modes, const shg_sharding *field, bool inverse);
/* One matrix product a mode. Where the operands' splits clash, the smaller moves. */
shg_tensor shg_mix(shg_tensor a, shg_tensor b, shg_mix_form form);
/* `modes`, summed and split as the modes of `weight` are, for several mixes to read. */
shg_tensor shg_modes_beside(shg_tensor modes, const shg_sharding *weight);

#endif
