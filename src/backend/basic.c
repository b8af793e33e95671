#include "backend/basic.h"

SHG_DECLARE_TUNED(shg_cpu_copy);
SHG_DECLARE_TUNED(shg_cpu_fill);
SHG_DECLARE_TUNED(shg_cpu_random);
SHG_DECLARE_TUNED(shg_cpu_map);
SHG_DECLARE_TUNED(shg_cpu_reduce);
SHG_DECLARE_TUNED(shg_cpu_matmul);

const shg_kernel shg_kernel_copy = {"copy", SHG_TUNED(shg_cpu_copy), NULL};
const shg_kernel shg_kernel_fill = {"fill", SHG_TUNED(shg_cpu_fill), NULL};
const shg_kernel shg_kernel_random = {"random", SHG_TUNED(shg_cpu_random), NULL};
const shg_kernel shg_kernel_map = {"map", SHG_TUNED(shg_cpu_map), NULL};
const shg_kernel shg_kernel_reduce = {"reduce", SHG_TUNED(shg_cpu_reduce), NULL};
const shg_kernel shg_kernel_matmul = {"matmul", SHG_TUNED(shg_cpu_matmul), NULL};
