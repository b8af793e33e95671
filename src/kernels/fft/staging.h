/* The copies into and out of a batched transform, one element at a time, for a GPU's threads.
 * Scratch memory is dense, and spaced as shg_fft_batch_of() says. */
#ifndef SHG_KERNELS_FFT_STAGING_H
#define SHG_KERNELS_FFT_STAGING_H

#include "kernels/fft/kernel.h"
#include "kernels/shared.h"

/* The first real number of element `at` of a line. */
SHG_SHARED int64_t shg_fft_place(const shg_fft_side *side, int64_t line, int64_t at) {
    int64_t offset = at * side->stride;
    for (int d = side->starts.ndim - 1; d > 0; line /= side->starts.shape[d--])
        offset += line % side->starts.shape[d] * side->starts.strides[d];
    return (offset + line * side->starts.strides[0]) * (side->real ? 1 : 2);
}

SHG_SHARED bool shg_fft_is_own_mirror(const shg_fft_pass *pass, int64_t bin) {
    return bin == 0 || 2 * bin == pass->length;
}

/* Sets element `index` of the transform's input, of which there are lines * in_size. */
SHG_GENERIC void shg_fft_gather(const shg_fft_pass *pass, const shg_fft_batch *batch,
                                shg_number *scratch, int64_t index) {
    bool rows = batch->in.stride == 1;
    int64_t line = rows ? index / batch->in_size : index % pass->lines;
    int64_t at = rows ? index % batch->in_size : index / pass->lines;
    shg_number re = 0, im = 0, scale = (shg_number)pass->scale;
    if (at < pass->in.used) {
        const shg_number *from =
            (const shg_number *)pass->in.starts.data + shg_fft_place(&pass->in, line, at);
        re = from[0];
        im = pass->in.real ? 0 : from[1];
    }
    if (pass->half == SHG_HALF_IN && !shg_fft_is_own_mirror(pass, at)) {
        /* A library's transform to real values counts these bins twice by itself. */
        if (pass->doubled != batch->real_out) scale = pass->doubled ? scale * 2 : scale / 2;
    } else if (pass->half == SHG_HALF_IN && pass->out.real) {
        im = 0;
    }
    scratch[batch->real_in ? index : 2 * index] = re * scale;
    if (!batch->real_in) scratch[2 * index + 1] = im * scale;
}

/* Sets element `index` of the pass's output, of which there are lines * out.size. */
SHG_GENERIC void shg_fft_scatter(const shg_fft_pass *pass, const shg_fft_batch *batch,
                                 const shg_number *scratch, int64_t index) {
    bool rows = batch->out.stride == 1;
    int64_t line = rows ? index / pass->out.size : index % pass->lines;
    int64_t at = rows ? index % pass->out.size : index / pass->lines;
    int64_t from = line * batch->out.distance + at * batch->out.stride;
    shg_number scale = batch->gather ? 1 : (shg_number)pass->scale;
    if (pass->half == SHG_HALF_OUT && pass->doubled && !shg_fft_is_own_mirror(pass, at)) scale *= 2;
    shg_number *to = (shg_number *)pass->out.starts.data + shg_fft_place(&pass->out, line, at);
    bool used = at < pass->out.used;
    to[0] = used ? scratch[batch->real_out ? from : 2 * from] * scale : 0;
    if (!pass->out.real) to[1] = used ? scratch[2 * from + 1] * scale : 0;
}

#endif
