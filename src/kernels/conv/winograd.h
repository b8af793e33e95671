/* Winograd's F(4, 3) along one axis: y = A' ((G w) * (B' x)), where * multiplies six planes one by
 * one. The backward-weights pass is its adjoint, w = G' ((A y) * (B' x)). Part of engine.h.
 *
 * The planes are values at the points 0, P, -P, Q, -Q and infinity. These P and Q are exact in
 * binary, and lose fewer bits than the usual 1 and 2. */
#ifndef SHG_KERNELS_CONV_WINOGRAD_H
#define SHG_KERNELS_CONV_WINOGRAD_H

#include "kernels/conv/copy.h"

#define P ((real)0.625)
#define Q ((real)1.5)
#define PP (P * P)
#define QQ (Q * Q)
/* The scales of G's rows. */
#define AT_0 (1 / (PP * QQ))
#define AT_P (1 / (2 * PP * (PP - QQ)))
#define AT_Q (1 / (2 * QQ * (QQ - PP)))

/* A dense buffer (outer, cells, inner), and six planes (outer, quads, inner) that lie `plane`
 * apart. The weights' three taps count as one quad. */
typedef struct {
    int64_t outer, cells, quads, inner, plane;
} transform;

SHG_INLINE void spread_x(real *to, int64_t plane, const real *from, int64_t step) {
    vec x0 = load(from), x1 = load(from + step), x2 = load(from + 2 * step);
    vec x3 = load(from + 3 * step), x4 = load(from + 4 * step), x5 = load(from + 5 * step);
    vec even_p = x4 - QQ * x2, odd_p = x3 - QQ * x1, even_q = x4 - PP * x2, odd_q = x3 - PP * x1;
    store(to, PP * QQ * x0 + (x4 - (PP + QQ) * x2));
    store(to + plane, even_p + P * odd_p);
    store(to + 2 * plane, even_p - P * odd_p);
    store(to + 3 * plane, even_q + Q * odd_q);
    store(to + 4 * plane, even_q - Q * odd_q);
    store(to + 5 * plane, PP * QQ * x1 + (x5 - (PP + QQ) * x3));
}

SHG_INLINE void spread_y(real *to, int64_t plane, const real *from, int64_t step) {
    vec y0 = load(from), y1 = load(from + step), y2 = load(from + 2 * step);
    vec y3 = load(from + 3 * step);
    vec even_p = y0 + PP * y2, odd_p = y1 + PP * y3, even_q = y0 + QQ * y2, odd_q = y1 + QQ * y3;
    store(to, y0);
    store(to + plane, even_p + P * odd_p);
    store(to + 2 * plane, even_p - P * odd_p);
    store(to + 3 * plane, even_q + Q * odd_q);
    store(to + 4 * plane, even_q - Q * odd_q);
    store(to + 5 * plane, y3);
}

SHG_INLINE void spread_w(real *to, int64_t plane, const real *from, int64_t step) {
    vec w0 = load(from), w1 = load(from + step), w2 = load(from + 2 * step);
    store(to, AT_0 * w0);
    store(to + plane, AT_P * (w0 + PP * w2 + P * w1));
    store(to + 2 * plane, AT_P * (w0 + PP * w2 - P * w1));
    store(to + 3 * plane, AT_Q * (w0 + QQ * w2 + Q * w1));
    store(to + 4 * plane, AT_Q * (w0 + QQ * w2 - Q * w1));
    store(to + 5 * plane, w2);
}

SHG_INLINE void gather_y(real *to, int64_t step, const real *from, int64_t plane) {
    vec m0 = load(from), m1 = load(from + plane), m2 = load(from + 2 * plane);
    vec m3 = load(from + 3 * plane), m4 = load(from + 4 * plane), m5 = load(from + 5 * plane);
    vec even_p = m1 + m2, odd_p = m1 - m2, even_q = m3 + m4, odd_q = m3 - m4;
    store(to, m0 + even_p + even_q);
    store(to + step, P * odd_p + Q * odd_q);
    store(to + 2 * step, PP * even_p + QQ * even_q);
    store(to + 3 * step, m5 + P * PP * odd_p + Q * QQ * odd_q);
}

SHG_INLINE void gather_w(real *to, int64_t step, const real *from, int64_t plane) {
    vec m1 = AT_P * load(from + plane), m2 = AT_P * load(from + 2 * plane);
    vec m3 = AT_Q * load(from + 3 * plane), m4 = AT_Q * load(from + 4 * plane);
    store(to, AT_0 * load(from) + (m1 + m2) + (m3 + m4));
    store(to + step, P * (m1 - m2) + Q * (m3 - m4));
    store(to + 2 * step, load(from + 5 * plane) + PP * (m1 + m2) + QQ * (m3 + m4));
}

typedef enum { SPREAD_X, SPREAD_Y, SPREAD_W, GATHER_Y, GATHER_W } transform_kind;

/* Only x's `inner` need not be whole vectors: what spills past one is overwritten by the next. */
SHG_INLINE void run_transform(transform_kind kind, transform t, real *buffer, real *planes) {
    for (int64_t o = 0; o < t.outer; o++)
        for (int64_t q = 0; q < t.quads; q++) {
            real *cell = buffer + (o * t.cells + q * SHG_QUAD) * t.inner;
            real *quad = planes + (o * t.quads + q) * t.inner;
            for (int64_t i = 0; i < t.inner; i += LANES) {
                if (kind == SPREAD_X) spread_x(quad + i, t.plane, cell + i, t.inner);
                if (kind == SPREAD_Y) spread_y(quad + i, t.plane, cell + i, t.inner);
                if (kind == SPREAD_W) spread_w(quad + i, t.plane, cell + i, t.inner);
                if (kind == GATHER_Y) gather_y(cell + i, t.inner, quad + i, t.plane);
                if (kind == GATHER_W) gather_w(cell + i, t.inner, quad + i, t.plane);
            }
        }
}

#undef P
#undef Q
#undef PP
#undef QQ
#undef AT_0
#undef AT_P
#undef AT_Q

#endif
