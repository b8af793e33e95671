/* cuDNN, as the library that shg_run_classic() calls. */
#ifndef SHG_CUDA_CONV_CUDNN_CUH
#define SHG_CUDA_CONV_CUDNN_CUH

#include "backend/conv_classic.h"

extern "C" shg_classic_fn shg_cudnn_conv;

#endif
