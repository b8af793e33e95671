/* Fourier transforms, as in NumPy, over any axes and of any lengths. All are differentiable.
 *
 * A transform leaves its result transposed: what split one transformed axis now splits the next,
 * and the inverse moves it back. So a round trip returns to its input's split, and on slabs it
 * costs two transposes. Axes that are not transformed keep their split. */
#ifndef SHARDGRAD_FFT_H
#define SHARDGRAD_FFT_H

#include "shardgrad/layout.h"

SHG_BEGIN_DECLS

/* Which transform is divided by n, the product of the lengths. */
typedef enum {
    SHG_FFT_BACKWARD = 0, /* the inverse */
    SHG_FFT_ORTHO,        /* both, by the square root of n */
    SHG_FFT_FORWARD       /* the forward one */
} shg_fft_norm;

typedef struct {
    uint64_t size;
    /* The axes to transform. Default: the last lengths.count axes, or else all. */
    shg_dims dims;
    /* NumPy's s: the signal's length on each of those axes. The input is cropped, or padded with
     * zeros, at its high end. Default, and for -1: the input's own. */
    shg_dims lengths;
    shg_fft_norm norm;
    int32_t reserved;
} shg_fft_opts;

/* These take a real or complex tensor, and give a complex one. */
SHG_API shg_tensor shg_fftn(shg_tensor x, const shg_fft_opts *opts);
SHG_API shg_tensor shg_ifftn(shg_tensor x, const shg_fft_opts *opts);

/* The spectrum of a real tensor. The last axis in `dims` is halved, from n to n / 2 + 1. */
SHG_API shg_tensor shg_rfftn(shg_tensor x, const shg_fft_opts *opts);
/* Its inverse. A halved axis of size m gives 2 (m - 1) values by default, so an odd length must be
 * in `lengths`. It ignores the imaginary parts that a real signal's spectrum cannot have. */
SHG_API shg_tensor shg_irfftn(shg_tensor x, const shg_fft_opts *opts);
/* The same two, with the last two axes as the default. */
SHG_API shg_tensor shg_rfft2(shg_tensor x, const shg_fft_opts *opts);
SHG_API shg_tensor shg_irfft2(shg_tensor x, const shg_fft_opts *opts);

/* The wavenumbers along axis `dim` of a spectrum, in radians a cell: 2 pi times NumPy's fftfreq.
 * The result is real, has size 1 on the spectrum's other axes, and is split as that axis is.
 * It cannot tell that an axis is halved, as the last of shg_rfftn() is, and would give it wrong
 * numbers: use shg_half_wavenumbers() there. */
SHG_API shg_tensor shg_wavenumbers(shg_tensor spectrum, int dim);
/* The same for the halved axis of a real signal that is `length` long there: NumPy's rfftfreq. */
SHG_API shg_tensor shg_half_wavenumbers(shg_tensor spectrum, int dim, int64_t length);

SHG_END_DECLS

#endif
