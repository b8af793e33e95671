/* The loops that maps are made of. */
#ifndef SHG_CPU_TUNED_MAP_H
#define SHG_CPU_TUNED_MAP_H

#include "backend/cpu/tuned/basic.h"

/* Maps `count` dense elements. `data` is the output, then the inputs, a lone one twice. */
typedef void shg_map_row(const shg_map_params *params, void *const *data, int64_t count);

#endif
