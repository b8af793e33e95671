/* cuDNN, as the library that shg_run_classic() calls. */
#ifndef SHG_KERNELS_CONV_CUDNN_CUH
#define SHG_KERNELS_CONV_CUDNN_CUH

#include "kernels/conv/classic.h"

extern "C" shg_classic_fn shg_cudnn_conv;

#endif
