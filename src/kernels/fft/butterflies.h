/* An FFT in which each vector lane holds a line of its own, so no butterfly needs a shuffle. It is
 * mixed-radix, decimated in frequency, and in place, so it leaves the bins in digit-reversed order.
 */
#ifndef SHG_KERNELS_FFT_BUTTERFLIES_H
#define SHG_KERNELS_FFT_BUTTERFLIES_H

#include <math.h>

#include "kernels/cpu/simd.h"

enum { MAX_RADIX = 127, MAX_STAGES = 16, FIRST_CACHE_BYTES = 16 << 10 };

typedef struct {
    shg_vec re, im;
} cvec;

typedef struct {
    shg_real_t re, im;
} root;

typedef struct {
    int64_t order; /* roots[k] is exp(-2 pi i k / order), and the length divides `order` */
    root *roots;
    int stages, radices[MAX_STAGES];
} butterflies;

/* exp(-2 pi i k / order), from an angle of at most 45 degrees, so that 1, i, -1 and -i are exact.
 */
static root root_of_unity(int64_t k, int64_t order) {
    int64_t quarters = (8 * k + order) / (2 * order);
    double angle = -M_PI_2 * (double)(4 * k - quarters * order) / (double)order;
    root w = {(shg_real_t)cos(angle), (shg_real_t)sin(angle)};
    for (; quarters > 0; quarters--) w = (root){w.im, -w.re};
    return w;
}

/* Returns false if the length has a prime factor above MAX_RADIX. */
static bool factorize(butterflies *b, int64_t length) {
    b->stages = 0;
    for (int radix = 3; length > 1;) {
        if (length % 2 == 0) {
            int twos = __builtin_ctzll((uint64_t)length);
            length /= b->radices[b->stages++] = twos == 1 ? 2 : twos == 2 || twos == 4 ? 4 : 8;
        } else if (length % radix == 0) {
            length /= b->radices[b->stages++] = radix;
        } else if ((radix += 2) > MAX_RADIX) {
            return false;
        }
    }
    return true;
}

/* Where bin `k` of a transform of `length` is left. */
static int64_t place_of_bin(const butterflies *b, int64_t length, int64_t k) {
    int64_t place = 0;
    for (int s = 0; s < b->stages; k /= b->radices[s++])
        place += k % b->radices[s] * (length /= b->radices[s]);
    return place;
}

SHG_INLINE cvec plus(cvec a, cvec b) {
    return (cvec){a.re + b.re, a.im + b.im};
}

SHG_INLINE cvec minus(cvec a, cvec b) {
    return (cvec){a.re - b.re, a.im - b.im};
}

/* a + i b, and a - i b. */
SHG_INLINE cvec plus_i(cvec a, cvec b) {
    return (cvec){a.re - b.im, a.im + b.re};
}

SHG_INLINE cvec minus_i(cvec a, cvec b) {
    return (cvec){a.re + b.im, a.im - b.re};
}

SHG_INLINE cvec times(cvec a, root w) {
    return (cvec){a.re * w.re - a.im * w.im, a.re * w.im + a.im * w.re};
}

SHG_INLINE cvec plus_scaled(cvec a, cvec b, shg_real_t factor) {
    return (cvec){a.re + b.re * factor, a.im + b.im * factor};
}

/* One butterfly: its elements lie `step` apart, and output q is multiplied by twiddles[q * turn],
 * unless `twiddles` is null. */
typedef struct {
    cvec *at;
    int64_t step, turn;
    const root *twiddles;
} butterfly;

SHG_INLINE void put(butterfly f, int q, cvec value) {
    f.at[q * f.step] = f.twiddles && q > 0 ? times(value, f.twiddles[q * f.turn]) : value;
}

/* Writes the transform of four values as outputs first, first + gap, ... */
SHG_INLINE void put_four(butterfly f, int first, int gap, cvec a, cvec b, cvec c, cvec d) {
    cvec sum = plus(a, c), difference = minus(a, c), odd_sum = plus(b, d), odd = minus(b, d);
    put(f, first, plus(sum, odd_sum));
    put(f, first + gap, minus_i(difference, odd));
    put(f, first + 2 * gap, minus(sum, odd_sum));
    put(f, first + 3 * gap, plus_i(difference, odd));
}

SHG_INLINE void even_butterfly(butterfly f, int radix) {
    cvec sums[4], differences[4];
    if (radix == 4) {
        put_four(f, 0, 1, f.at[0], f.at[f.step], f.at[2 * f.step], f.at[3 * f.step]);
        return;
    }
    SHG_UNROLL (q, radix / 2) {
        cvec a = f.at[q * f.step], b = f.at[(q + radix / 2) * f.step];
        sums[q] = plus(a, b);
        differences[q] = minus(a, b);
    }
    if (radix == 2) {
        put(f, 0, sums[0]);
        put(f, 1, differences[0]);
        return;
    }
    put_four(f, 0, 2, sums[0], sums[1], sums[2], sums[3]);
    const shg_real_t half = (shg_real_t)M_SQRT1_2;
    cvec a = differences[1], b = differences[2], c = differences[3];
    put_four(f, 1, 2, differences[0], (cvec){(a.re + a.im) * half, (a.im - a.re) * half},
             (cvec){b.im, -b.re}, (cvec){(c.im - c.re) * half, (c.re + c.im) * -half});
}

/* The plain sum, halved by the symmetry of the radix's roots, which lie `spacing` apart. */
SHG_INLINE void odd_butterfly(butterfly f, int radix, const root *roots, int64_t spacing) {
    cvec sums[MAX_RADIX / 2], differences[MAX_RADIX / 2], first = f.at[0], total = first;
#pragma GCC unroll 2
    for (int q = 0; q < radix / 2; q++) {
        cvec a = f.at[(q + 1) * f.step], b = f.at[(radix - 1 - q) * f.step];
        sums[q] = plus(a, b);
        differences[q] = minus(a, b);
        total = plus(total, sums[q]);
    }
    put(f, 0, total);
#pragma GCC unroll 2
    for (int k = 1; k <= radix / 2; k++) {
        cvec even = first, odd = {{0}, {0}};
#pragma GCC unroll 2
        for (int q = 0, power = k; q < radix / 2; q++) {
            even = plus_scaled(even, sums[q], roots[power * spacing].re);
            odd = plus_scaled(odd, differences[q], roots[power * spacing].im);
            power += power + k < radix ? k : k - radix;
        }
        put(f, k, plus_i(even, odd));
        put(f, radix - k, minus_i(even, odd));
    }
}

SHG_INLINE void run_radix(const butterflies *b, cvec *tile, int64_t count, int64_t size, int radix,
                          bool odd) {
    const root *roots = b->roots;
    int64_t step = size / radix, turn = b->order / size, spacing = turn * step;
    for (cvec *at = tile; at < tile + count; at += size) {
        if (odd)
            odd_butterfly((butterfly){at, step, 0, NULL}, radix, roots, spacing);
        else
            even_butterfly((butterfly){at, step, 0, NULL}, radix);
        for (int64_t j = 1; j < step; j++) {
            if (!roots) __builtin_unreachable();
            if (odd)
                odd_butterfly((butterfly){at + j, step, j * turn, roots}, radix, roots, spacing);
            else
                even_butterfly((butterfly){at + j, step, j * turn, roots}, radix);
        }
    }
}

/* Splits each transform of `size`, among `count` elements, into `radix` shorter ones. */
static void run_stage(const butterflies *b, cvec *tile, int64_t count, int64_t size, int radix) {
    switch (radix) {
    case 2: run_radix(b, tile, count, size, 2, false); break;
    case 4: run_radix(b, tile, count, size, 4, false); break;
    case 8: run_radix(b, tile, count, size, 8, false); break;
    case 3: run_radix(b, tile, count, size, 3, true); break;
    case 5: run_radix(b, tile, count, size, 5, true); break;
    default: run_radix(b, tile, count, size, radix, true); break;
    }
}

/* Runs the stages from `stage` on, depth first until the pieces fit the first cache. */
static void run_stages(const butterflies *b, cvec *tile, int64_t count, int stage) {
    for (int64_t size = count; stage < b->stages; stage++) {
        run_stage(b, tile, count, size, b->radices[stage]);
        size /= b->radices[stage];
        if (count * (int64_t)sizeof *tile <= FIRST_CACHE_BYTES || size <= 8) continue;
        for (int64_t at = 0; at < count; at += size) run_stages(b, tile + at, size, stage + 1);
        return;
    }
}

#endif
