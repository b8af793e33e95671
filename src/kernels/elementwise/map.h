/* The loops that maps are made of. */
#ifndef SHG_KERNELS_ELEMENTWISE_MAP_H
#define SHG_KERNELS_ELEMENTWISE_MAP_H

#include "kernels/cpu/basic.h"

/* Maps `count` dense elements. `data` is the output, then the inputs, a lone one twice. */
typedef void shg_map_row(const shg_map_params *params, void *const *data, int64_t count);

/* A loop that takes these float32 or complex64 blocks in their own types, or null. */
shg_map_row *SHG_THIS_ISA(shg_single_row)(const shg_map_params *params, const shg_block *blocks);

#endif
