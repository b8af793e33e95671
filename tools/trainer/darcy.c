/* Conjugate gradients on the five-point stencil, preconditioned by an exact Poisson solve. As a
 * varies by a factor of 4, each iteration cuts the error to a third, whatever the grid. */
#include "trainer/darcy.h"

#include <fftw3.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ITERATIONS = 100 };
static const double high = 12, low = 3, tolerance = 1e-7;

/* Each field is n x n, with its boundary. That of all but `a` stays zero. */
struct darcy_solver {
    int64_t n;
    double *a, *u, *residual, *direction, *image;
    float *rough;  /* the preconditioned residual, which needs few digits */
    float *pivots; /* reciprocals, for each sine wave's tridiagonal system down the rows */
    fftwf_complex *odd, *spectrum;
    fftwf_plan row_fft;
    fftw_plan inverse_dct;
};

static void set_pivots(darcy_solver *s) {
    int64_t n = s->n;
    for (int64_t k = 1; k < n - 1; k++) {
        double diagonal = 4 - 2 * cos(M_PI * (double)k / (double)(n - 1)), pivot = 0;
        for (int64_t i = 1; i < n - 1; i++) {
            pivot = 1 / (diagonal - pivot);
            s->pivots[i * n + k] = (float)pivot;
        }
    }
}

darcy_solver *darcy_new(int nodes) {
    darcy_solver *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    size_t cells = (size_t)nodes * (size_t)nodes;
    int period = 2 * (nodes - 1);
    *s = (darcy_solver){.n = nodes,
                        .a = fftw_alloc_real(cells),
                        .u = calloc(cells, sizeof(double)),
                        .residual = calloc(cells, sizeof(double)),
                        .direction = calloc(cells, sizeof(double)),
                        .image = calloc(cells, sizeof(double)),
                        .rough = calloc(cells, sizeof(float)),
                        .pivots = calloc(cells, sizeof(float)),
                        .odd = fftwf_alloc_complex((size_t)period),
                        .spectrum = fftwf_alloc_complex((size_t)period)};
    if (s->a && s->u && s->residual && s->direction && s->image && s->rough && s->pivots &&
        s->odd && s->spectrum) {
        s->row_fft = fftwf_plan_dft_1d(period, s->odd, s->spectrum, FFTW_FORWARD, FFTW_ESTIMATE);
        s->inverse_dct =
            fftw_plan_r2r_2d(nodes, nodes, s->a, s->a, FFTW_REDFT01, FFTW_REDFT01, FFTW_ESTIMATE);
    }
    if (!s->row_fft || !s->inverse_dct) {
        darcy_free(s);
        return NULL;
    }
    memset(s->odd, 0, (size_t)period * sizeof *s->odd);
    set_pivots(s);
    return s;
}

void darcy_free(darcy_solver *s) {
    if (!s) return;
    if (s->row_fft) fftwf_destroy_plan(s->row_fft);
    if (s->inverse_dct) fftw_destroy_plan(s->inverse_dct);
    fftw_free(s->a);
    fftwf_free(s->odd);
    fftwf_free(s->spectrum);
    free(s->u);
    free(s->residual);
    free(s->direction);
    free(s->image);
    free(s->rough);
    free(s->pivots);
    free(s);
}

/* Value `counter` of the SplitMix64 stream that starts at `key`. */
static uint64_t mix(uint64_t key, uint64_t counter) {
    uint64_t z = key + (counter + 1) * 0x9E3779B97F4A7C15ULL;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
    return z ^ z >> 31;
}

static double normal(uint64_t bits) {
    double radius = sqrt(-2 * log(((double)(bits >> 32) + 0.5) * 0x1p-32));
    return radius * cos(2 * M_PI * (double)(uint32_t)bits * 0x1p-32);
}

/* The noise depends on the wave numbers and not on the grid. */
static void draw_coefficient(darcy_solver *s, uint64_t key) {
    int64_t n = s->n;
    for (int64_t k1 = 0; k1 < n; k1++) {
        uint64_t row_key = mix(key, (uint64_t)k1);
        for (int64_t k2 = 0; k2 < n; k2++) {
            double orthonormal = k1 == 0 || k2 == 0 ? M_SQRT2 : 1;
            s->a[k1 * n + k2] = orthonormal * normal(mix(row_key, (uint64_t)k2)) /
                                (M_PI * M_PI * (double)(k1 * k1 + k2 * k2) + 9);
        }
    }
    s->a[0] = 0;
    fftw_execute(s->inverse_dct);
    for (int64_t i = 0; i < n * n; i++) s->a[i] = s->a[i] >= 0 ? high : low;
}

/* The sine transform of each inner row of `rough`, two rows to a complex FFT. Done twice, it scales
 * by a constant, which conjugate gradients ignore. */
static void transform_rows(darcy_solver *s) {
    int64_t n = s->n, period = 2 * (n - 1);
    for (int64_t i = 1; i < n - 1; i += 2) {
        float *first = s->rough + i * n, *second = i + 1 < n - 1 ? first + n : first;
        for (int64_t j = 1; j < n - 1; j++) {
            s->odd[j][0] = first[j];
            s->odd[j][1] = second[j];
            s->odd[period - j][0] = -first[j];
            s->odd[period - j][1] = -second[j];
        }
        fftwf_execute(s->row_fft);
        for (int64_t k = 1; k < n - 1; k++) {
            second[k] = s->spectrum[k][0];
            first[k] = -s->spectrum[k][1];
        }
    }
}

/* Solves Poisson's equation for the residual into `rough`, and returns their inner product. */
static double precondition(darcy_solver *s) {
    int64_t n = s->n;
    float *z = s->rough;
    for (int64_t i = 0; i < n * n; i++) z[i] = (float)s->residual[i];
    transform_rows(s);
    for (int64_t i = n; i < (n - 1) * n; i += n)
        for (int64_t k = i; k < i + n; k++) z[k] = (z[k] + z[k - n]) * s->pivots[k];
    for (int64_t i = (n - 2) * n; i >= n; i -= n)
        for (int64_t k = i; k < i + n; k++) z[k] += s->pivots[k] * z[k + n];
    transform_rows(s);
    double product = 0;
#pragma omp simd reduction(+ : product)
    for (int64_t i = 0; i < n * n; i++) product += s->residual[i] * z[i];
    return product;
}

/* Applies the stencil, without its 1 / h^2, to the direction, and returns their inner product. */
static double apply_stencil(darcy_solver *s) {
    int64_t n = s->n;
    const double *a = s->a, *p = s->direction;
    double product = 0, *image = s->image;
    for (int64_t i = 1; i < n - 1; i++) {
#pragma omp simd reduction(+ : product)
        for (int64_t c = i * n + 1; c < (i + 1) * n - 1; c++) {
            image[c] =
                0.5 *
                ((a[c] + a[c - 1]) * (p[c] - p[c - 1]) + (a[c] + a[c + 1]) * (p[c] - p[c + 1]) +
                 (a[c] + a[c - n]) * (p[c] - p[c - n]) + (a[c] + a[c + n]) * (p[c] - p[c + n]));
            product += image[c] * p[c];
        }
    }
    return product;
}

static void solve(darcy_solver *s) {
    int64_t n = s->n;
    memset(s->u, 0, (size_t)(n * n) * sizeof *s->u);
    for (int64_t i = 1; i < n - 1; i++)
        for (int64_t j = 1; j < n - 1; j++) s->residual[i * n + j] = 1;
    double size = precondition(s), goal = tolerance * tolerance * size, turn = 0;
    for (int iteration = 0; iteration < MOST_ITERATIONS && size > goal; iteration++) {
        for (int64_t i = 0; i < n * n; i++) s->direction[i] = s->rough[i] + turn * s->direction[i];
        double step = size / apply_stencil(s), before = size;
        for (int64_t i = 0; i < n * n; i++) {
            s->u[i] += step * s->direction[i];
            s->residual[i] -= step * s->image[i];
        }
        size = precondition(s);
        turn = size / before;
    }
}

void darcy_sample(darcy_solver *s, uint64_t seed, int64_t index, int stride, float *a, float *u) {
    draw_coefficient(s, mix(mix(seed, 0), (uint64_t)index));
    solve(s);
    double h = 1 / (double)(s->n - 1);
    for (int64_t i = 0; i < s->n; i += stride) {
        for (int64_t j = 0; j < s->n; j += stride) {
            *a++ = (float)s->a[i * s->n + j];
            *u++ = (float)(h * h * s->u[i * s->n + j]);
        }
    }
}
