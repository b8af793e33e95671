/* The values of the basis functions, for the CPU and for CUDA. */
#ifndef SHG_KERNELS_HARMONICS_FUNCTIONS_H
#define SHG_KERNELS_HARMONICS_FUNCTIONS_H

#include "kernels/harmonics/kernel.h"
#include "kernels/shared.h"

SHG_SHARED double shg_fourier_term(const shg_basis *basis, int64_t term, int64_t point) {
    int64_t n = basis->points, frequency = term / 2, turn = frequency * point % n;
    bool sine = term % 2, self_conjugate = frequency == 0 || 2 * frequency == n;
    if (2 * frequency > n || (sine && 2 * turn % n == 0)) return 0;
    double weight = !basis->inverse ? 1 : (self_conjugate ? 1.0 : 2.0) / (double)n;
    double angle = 2 * M_PI * (double)turn / (double)n;
    return weight * (sine ? -sin(angle) : cos(angle));
}

/* A colatitude in the northern half. Near the pole its cosine would lose most of its digits to
 * rounding, so the recurrences take the versine, which is 1 less the cosine. */
typedef struct {
    double versine, sine, weight;
} shg_latitude;

SHG_SHARED shg_latitude shg_latitude_at(double angle) {
    double half = sin(angle / 2);
    shg_latitude latitude = {2 * half * half, sin(angle), 0};
    return latitude;
}

/* Root j of the Legendre polynomial of degree n, by Newton's method in the angle. */
SHG_SHARED shg_latitude shg_gauss_latitude(int64_t n, int64_t j) {
    enum { NEWTON_STEPS = 5 }; /* the first guess is within 2% of the roots' spacing */
    double degree = (double)n, angle = M_PI * ((double)j + 0.75) / (degree + 0.5);
    for (int step = 0;; step++) {
        shg_latitude at = shg_latitude_at(angle);
        double value = 1, rise = 0; /* P(k), and k (P(k) - P(k - 1)) */
        for (int64_t k = 0; k < n; k++) {
            rise -= (double)(2 * k + 1) * at.versine * value;
            value += rise / (double)(k + 1);
        }
        double derivative = (rise - degree * at.versine * value) / at.sine;
        at.weight = 2 / (derivative * derivative);
        if (step == NEWTON_STEPS) return at;
        angle -= value / derivative;
    }
}

/* Node j of Clenshaw and Curtis's rule with n intervals. */
SHG_SHARED shg_latitude shg_equiangular_latitude(int64_t n, int64_t j) {
    shg_latitude at = shg_latitude_at(M_PI * (double)j / (double)n);
    double sum = 0;
    for (int64_t k = n / 2; k > 0; k--)
        sum += (2 * k == n ? 1 : 2) * cos(2 * M_PI * (double)(k * j % n) / (double)n) /
               (double)(4 * k * k - 1);
    at.weight = (j == 0 ? 1 : 2) * (1 - sum) / (double)n;
    return at;
}

/* Row j from the nearer pole. Its weight is all that the basis multiplies the functions by. */
SHG_SHARED shg_latitude shg_basis_latitude(const shg_basis *basis, int64_t j) {
    shg_latitude at = basis->kind == SHG_BASIS_GAUSS
                          ? shg_gauss_latitude(basis->points, j)
                          : shg_equiangular_latitude(basis->points - 1, j);
    at.weight = basis->scale * (basis->inverse ? 1 : at.weight);
    return at;
}

/* The orthonormal Legendre functions of one order at one latitude, as the degree rises. They start
 * at sine^order, which is far below the smallest double at high orders, and grow from there. So
 * both values are held times SHG_LEGENDRE_RANGE^scalings, and count as zero until that is 1. */
typedef struct {
    double value, previous;
    int64_t scalings;
} shg_legendre;

#define SHG_LEGENDRE_RANGE 0x1p100

/* |P(m, m)| / sine^m */
SHG_SHARED double shg_legendre_norm(int64_t order) {
    double square = 1 / (4 * M_PI);
    for (int64_t k = 1; k <= order; k++) square *= (double)(2 * k + 1) / (double)(2 * k);
    return sqrt(square);
}

/* The function whose degree is its order. */
SHG_SHARED shg_legendre shg_legendre_seed(int64_t order, double norm, double sine) {
    shg_legendre p = {1, 0, 0};
    for (int bit = 31; bit >= 0; bit--) {
        p.value *= order >> bit & 1 ? p.value * sine : p.value;
        for (p.scalings *= 2; p.value > 0 && p.value < 1 / SHG_LEGENDRE_RANGE; p.scalings++)
            p.value *= SHG_LEGENDRE_RANGE;
    }
    p.value *= order % 2 ? -norm : norm;
    return p;
}

/* P(l, m) = a cosine P(l - 1, m) - b P(l - 2, m) */
typedef struct {
    double a, b;
} shg_legendre_step;

SHG_SHARED shg_legendre_step shg_legendre_step_to(int64_t degree, int64_t order) {
    double l = (double)degree, m = (double)order, span = l * l - m * m;
    shg_legendre_step step = {sqrt((4 * l * l - 1) / span), 0};
    if (degree > order + 1)
        step.b = sqrt((2 * l + 1) * ((l - 1) * (l - 1) - m * m) / ((2 * l - 3) * span));
    return step;
}

/* Gives the function's weighted value, and moves on to the next degree. */
SHG_SHARED double shg_legendre_next(shg_legendre *p, shg_legendre_step step,
                                    const shg_latitude *at) {
    double value = p->value, result = p->scalings > 0 ? 0 : value * at->weight;
    p->value = step.a * (value - at->versine * value) - step.b * p->previous;
    p->previous = value;
    if (p->scalings > 0 && fabs(p->value) > 1) {
        p->value /= SHG_LEGENDRE_RANGE;
        p->previous /= SHG_LEGENDRE_RANGE;
        p->scalings--;
    }
    return result;
}

#endif
