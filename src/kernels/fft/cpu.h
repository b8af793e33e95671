/* The CPU's two ways to run a pass of a Fourier transform. */
#ifndef SHG_KERNELS_FFT_CPU_H
#define SHG_KERNELS_FFT_CPU_H

#include "kernels/cpu/real.h"
#include "kernels/fft/kernel.h"

/* A pass as a complex transform. A real line of even length goes as half as many complex pairs,
 * whose transform is then untangled: to[k] = a + b + t[k] (a - b), where a is from[k], b is the
 * conjugate of from[length - k], and t[k] is i * turn * exp(sign * pi i k / length). */
typedef struct {
    bool pack_in, pack_out; /* that side is real, and goes as pairs */
    int turn;
    int64_t length;
    shg_real_t scale;
    shg_real_t ends; /* multiplies the half side's bins that are their own mirror images */
} shg_fft_packing;

static inline shg_fft_packing shg_fft_packing_of(const shg_fft_pass *pass) {
    bool even = pass->length % 2 == 0;
    shg_fft_packing p = {.pack_in = even && pass->in.real && pass->half == SHG_HALF_OUT,
                         .pack_out = even && pass->out.real && pass->half == SHG_HALF_IN};
    p.turn = p.pack_out - p.pack_in;
    p.length = p.turn ? pass->length / 2 : pass->length;
    /* Untangling doubles its result, but on the way to real values not at the two ends. */
    p.scale = (shg_real_t)(pass->scale * (pass->doubled ? 2 : 1) * (p.turn ? 0.5 : 1));
    p.ends = (shg_real_t)((pass->doubled ? 0.5 : 1) * (p.pack_out ? 2 : 1));
    return p;
}

/* Lists the starts of `count` lines, from line `first` on. */
static inline void shg_fft_find_lines(const shg_fft_side *side, int64_t first, int count,
                                      shg_real_t **lines) {
    const shg_block *starts = &side->starts;
    int last = starts->ndim - 1;
    for (int t = 0; t < count;) {
        int64_t rest = first + t, offset = 0;
        int64_t left = starts->shape[last] - (last ? rest % starts->shape[last] : rest);
        for (int d = last; d > 0; rest /= starts->shape[d--])
            offset += rest % starts->shape[d] * starts->strides[d];
        offset += rest * starts->strides[0];
        for (; t < count && left > 0; t++, left--, offset += starts->strides[last])
            lines[t] = (shg_real_t *)starts->data + offset * (side->real ? 1 : 2);
    }
}

/* Any pass. fft.real.c runs most of them itself, faster. */
#define shg_fftw_pass SHG_THIS_REAL(shg_fftw_pass)
shg_fft_pass_fn shg_fftw_pass;

#endif
