/* The loops that maps are made of. */
#ifndef SHG_KERNELS_ELEMENTWISE_MAP_H
#define SHG_KERNELS_ELEMENTWISE_MAP_H

#include "kernels/cpu/basic.h"

/* Maps `count` dense elements, and touches nothing past them. `data` is the output, then the
 * inputs. The output may be one of the inputs that has its type. */
typedef void shg_map_row(const shg_map_params *params, void *const *data, int64_t count);

/* The loop for operands of exactly these types, the output's first. There is one for all that
 * shg_kernel_map takes. It is good only for the parameters that it was chosen for. */
shg_map_row *SHG_THIS_ISA(shg_map_row_for)(const shg_map_params *params, const shg_dtype *dtypes);

/* Its parts for real and complex inputs, of each precision. */
typedef shg_map_row *shg_map_row_finder(const shg_map_params *params, const shg_dtype *dtypes);
shg_map_row_finder SHG_THIS_ISA(shg_float_row_for_f32), SHG_THIS_ISA(shg_float_row_for_f64);

#endif
