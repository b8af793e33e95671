/* Fourier transforms along whole axes of a local block. */
#ifndef SHG_KERNELS_FFT_KERNEL_H
#define SHG_KERNELS_FFT_KERNEL_H

#include "device/device.h"

SHG_BEGIN_DECLS

/* Which side of a transform holds only bins 0 to length / 2. */
typedef enum { SHG_HALF_NEITHER = 0, SHG_HALF_IN, SHG_HALF_OUT } shg_fft_half;

/* Each line along `dim` is cropped or padded with zeros to `length`, transformed, and then cropped
 * or padded to the output's size. A real output takes the real part. The adjoint of such a pass is
 * another, with the sides exchanged and the other sign. */
typedef struct {
    int64_t length;
    int dim;
    shg_fft_half half;
    /* A flag: on the half side, a bin counts twice if it stands for its mirror image too. */
    int64_t doubled;
} shg_fft_axis;

/* Blocks: out, in, real or complex, of one precision. `in` has any strides, and is not changed. */
extern const shg_kernel shg_kernel_fft;
typedef struct {
    shg_fft_axis axes[SHG_MAX_DIMS]; /* in the order of their passes */
    int count;
    int sign; /* of the exponent */
    double scale;
} shg_fft_params;

/* The lines that one side of a pass reads or writes. Strides count elements. */
typedef struct {
    shg_block starts; /* the first element of each line; both sides have one shape */
    int64_t size, stride;
    int64_t used; /* the elements of a line that take part; an output's others are zero */
    bool real;
} shg_fft_side;

/* One pass, as a back end sees it. The two sides may be the very same memory. */
typedef struct {
    shg_fft_side in, out;
    int64_t length, lines;
    shg_fft_half half;
    bool doubled;
    int sign;
    double scale;
} shg_fft_pass;

/* Runs the kernel as a series of passes, none of them empty, in place where it can. */
typedef shg_status shg_fft_pass_fn(shg_device *device, const shg_fft_pass *pass);
shg_status shg_fft_run(shg_device *device, const shg_block *blocks, const shg_fft_params *params,
                       shg_fft_pass_fn *run_pass);

/* Lines at even distances, which is all that cuFFT takes. Both count elements. */
typedef struct {
    int64_t stride, distance;
} shg_fft_spacing;

/* How a pass maps to one batched transform of a library. */
typedef struct {
    bool real_in, real_out; /* real to half complex, the reverse, or else complex to complex */
    int64_t in_size, out_size;
    bool gather, scatter; /* the side goes through dense scratch memory */
    shg_fft_spacing in, out;
} shg_fft_batch;

/* A side is used where it lies if its lines are evenly spaced, aligned, and need no other work. */
shg_fft_batch shg_fft_batch_of(const shg_fft_pass *pass);

shg_kernel_fn shg_cuda_fft;

SHG_END_DECLS

#endif
