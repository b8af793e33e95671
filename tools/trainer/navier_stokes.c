/* A pseudo-spectral solver, with the fourth-order exponential integrator ETDRK4 (Cox and Matthews,
 * J. Comput. Phys. 176, 2002).
 *
 * A spectrum is (samples, grid, top + 1): only the frequencies up to `top`, a third of the grid,
 * are kept, so a product of two fields has no aliases among them. With u = (dpsi/dy, -dpsi/dx),
 *
 *     u . grad w = (d2/dx2 - d2/dy2) (u v) + d2/dxdy (v^2 - u^2),
 *
 * which takes four transforms where the left side takes five. */
#include "trainer/navier_stokes.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

/* A step times the fastest rate at which a kept mode turns. The scheme is stable up to 2.8. */
static const double courant = 2.5;
static const double forcing = 0.1;

enum { GROUP_POINTS = 1 << 14, MAX_GROUP = 8, MAX_STEPS = 1 << 24 };

/* What each mode is multiplied by. The last six depend on the step. */
typedef enum {
    TO_U,
    TO_V,
    FROM_PRODUCT,
    FROM_SQUARES,
    FORCE,
    DECAY,
    HALF_DECAY,
    HALF_WEIGHT,
    FIRST_WEIGHT,
    MIDDLE_WEIGHT,
    LAST_WEIGHT,
    FACTORS
} factor;

typedef struct {
    shg_ctx *ctx;
    const flow_problem *problem;
    int64_t top;
    shg_tensor factors[FACTORS];
} solver;

static int64_t top_frequency(const flow_problem *problem) {
    return (problem->grid - 1) / 3;
}

int64_t flow_group_size(const flow_problem *problem) {
    int64_t size = GROUP_POINTS / (problem->grid * problem->grid);
    return size < 1 ? 1 : size > MAX_GROUP ? MAX_GROUP : size;
}

/* The transforms are not scaled on the way to a field, so a spectrum holds true amplitudes. They go
 * axis by axis, so that the columns that are not kept are never transformed. */
static shg_tensor to_field(const flow_problem *problem, shg_tensor spectrum) {
    spectrum =
        shg_ifftn(spectrum, SHG_OPTS(shg_fft_opts, .dims = SHG_DIMS(-2), .norm = SHG_FFT_FORWARD));
    return shg_irfftn(spectrum, SHG_OPTS(shg_fft_opts, .lengths = SHG_DIMS(problem->grid),
                                         .norm = SHG_FFT_FORWARD));
}

/* Its amplitudes are too large by the number of points, which the factors undo. */
static shg_tensor to_spectrum(const solver *s, shg_tensor field) {
    shg_tensor rows = shg_rfftn(field, SHG_OPTS(shg_fft_opts, .dims = SHG_DIMS(-1)));
    return shg_fftn(shg_slice(rows, -1, 0, s->top + 1, 1),
                    SHG_OPTS(shg_fft_opts, .dims = SHG_DIMS(-2)));
}

/* phi_k(z) is the sum over j of z^j / (j + k)!. Its closed form cancels badly for small z. */
static double phi(int k, double z) {
    if (fabs(z) > 1) return k == 0 ? exp(z) : (phi(k - 1, z) - (k == 3 ? 0.5 : 1)) / z;
    double sum = 1;
    for (int j = fabs(z) < 0.02 ? 5 : 18; j > 0; j--) sum = 1 + sum * z / (j + k);
    return sum / (k == 3 ? 6 : k == 2 ? 2 : 1);
}

static double complex factor_at(const solver *s, factor which, double step, int64_t m, int64_t n) {
    double kx = 2 * M_PI * (double)m, ky = 2 * M_PI * (double)n, square = kx * kx + ky * ky;
    double z = -s->problem->viscosity * square * step;
    double points = (double)(s->problem->grid * s->problem->grid);
    switch (which) {
    case TO_U: return I * ky / square;
    case TO_V: return -I * kx / square;
    case FROM_PRODUCT: return (kx * kx - ky * ky) / points;
    case FROM_SQUARES: return kx * ky / points;
    case FORCE: return m == 1 && n == 1 ? forcing * (1 - I) / 2 : 0;
    case DECAY: return exp(z);
    case HALF_DECAY: return exp(z / 2);
    case HALF_WEIGHT: return step / 2 * phi(1, z / 2);
    case FIRST_WEIGHT: return step * (phi(1, z) - 3 * phi(2, z) + 4 * phi(3, z));
    case MIDDLE_WEIGHT: return step * (2 * phi(2, z) - 4 * phi(3, z));
    default: return step * (4 * phi(3, z) - phi(2, z));
    }
}

/* A complex64 tensor of zeros, whose values the caller may then set. Null after a failure. */
static float complex *new_spectrum(shg_ctx *ctx, shg_dims shape, shg_tensor *spectrum) {
    shg_block block;
    *spectrum = shg_zeros(ctx, SHG_C64, shape, NULL);
    return shg_edit(*spectrum, &block) == SHG_OK ? block.data : NULL;
}

static int64_t row_of(const flow_problem *problem, int64_t frequency) {
    return frequency < 0 ? frequency + problem->grid : frequency;
}

/* The mean and the modes that are not kept get zeros. */
static void set_factors(solver *s, factor first, factor last, double step) {
    for (factor which = first; which <= last; which++) {
        float complex *values =
            new_spectrum(s->ctx, SHG_DIMS(s->problem->grid, s->top + 1), &s->factors[which]);
        for (int64_t m = -s->top; values && m <= s->top; m++)
            for (int64_t n = m == 0; n <= s->top; n++)
                values[row_of(s->problem, m) * (s->top + 1) + n] =
                    (float complex)factor_at(s, which, step, m, n);
    }
}

static shg_tensor times(const solver *s, factor which, shg_tensor spectrum) {
    return shg_mul(spectrum, s->factors[which]);
}

/* The forcing, less the advection. */
static shg_tensor tendency(const solver *s, shg_tensor w) {
    shg_scope_begin(s->ctx);
    shg_tensor u = to_field(s->problem, times(s, TO_U, w)),
               v = to_field(s->problem, times(s, TO_V, w));
    shg_tensor product = times(s, FROM_PRODUCT, to_spectrum(s, shg_mul(u, v)));
    shg_tensor squares =
        times(s, FROM_SQUARES, to_spectrum(s, shg_sub(shg_square(v), shg_square(u))));
    return shg_scope_end(s->ctx, shg_add(shg_add(product, squares), s->factors[FORCE]));
}

static shg_tensor take_step(const solver *s, shg_tensor w) {
    shg_scope_begin(s->ctx);
    shg_tensor decayed = times(s, HALF_DECAY, w), at_w = tendency(s, w);
    shg_tensor a = shg_add(decayed, times(s, HALF_WEIGHT, at_w)), at_a = tendency(s, a);
    shg_tensor at_b = tendency(s, shg_add(decayed, times(s, HALF_WEIGHT, at_a)));
    shg_tensor ahead = times(s, HALF_WEIGHT, shg_sub(shg_add(at_b, at_b), at_w));
    shg_tensor at_c = tendency(s, shg_add(times(s, HALF_DECAY, a), ahead));
    shg_tensor change = shg_add(times(s, FIRST_WEIGHT, at_w), times(s, LAST_WEIGHT, at_c));
    change = shg_add(change, times(s, MIDDLE_WEIGHT, shg_add(at_a, at_b)));
    return shg_scope_end(s->ctx, shg_add(times(s, DECAY, w), change));
}

/* Enough steps to cover `time`, at the flow's present speed plus what the forcing may add. */
static int64_t steps_for(const solver *s, shg_tensor w, double time) {
    shg_tensor u = to_field(s->problem, times(s, TO_U, w)),
               v = to_field(s->problem, times(s, TO_V, w));
    double speed = shg_item(shg_max(shg_add(shg_abs(u), shg_abs(v))));
    if (!isfinite(speed)) return 0;
    speed += forcing * time * M_SQRT2 / (2 * M_PI);
    /* On a coarse grid it is the flow's own turning that limits the accuracy. */
    double steps = time * fmax(2 * M_PI * (double)s->top * speed / courant, 10);
    if (s->problem->max_step > 0) steps = fmax(steps, time / s->problem->max_step - 1e-9);
    return (int64_t)fmin(ceil(steps), MAX_STEPS);
}

/* Moves `w` on by `time`, in equal steps. */
static void advance(solver *s, shg_tensor w, double time) {
    shg_scope_begin(s->ctx);
    int64_t steps = steps_for(s, w, time);
    set_factors(s, DECAY, LAST_WEIGHT, time / fmax((double)steps, 1));
    shg_tensor now = w;
    for (int64_t i = 0; i < steps; i++) {
        shg_tensor next = take_step(s, now);
        if (i > 0) shg_release(now);
        now = next;
    }
    if (steps > 0) shg_copy(w, now);
    shg_scope_end(s->ctx, SHG_NONE);
}

shg_tensor flow_solve(const flow_problem *problem, shg_tensor start) {
    solver s = {.ctx = shg_ctx_of(start), .problem = problem, .top = top_frequency(problem)};
    int64_t side = problem->grid / problem->subsample, count = shg_size(start, 0);
    shg_scope_begin(s.ctx);
    set_factors(&s, TO_U, FORCE, 0);
    shg_tensor w =
        shg_mul_scalar(to_spectrum(&s, start), 1 / (double)(problem->grid * problem->grid));
    shg_tensor all = shg_zeros(s.ctx, SHG_F32, SHG_DIMS(problem->frames, count, side, side), NULL);
    /* The speed is measured again after each unit of time. */
    int64_t legs = (int64_t)ceil(problem->interval);
    shg_block frames;
    for (int64_t f = 0; f < problem->frames && shg_edit(all, &frames) == SHG_OK; f++) {
        for (int64_t leg = 0; leg < legs; leg++) advance(&s, w, problem->interval / (double)legs);
        shg_scope_begin(s.ctx);
        shg_tensor frame = to_field(problem, w);
        for (int d = 1; d <= 2; d++)
            frame = shg_slice(frame, d, 0, problem->grid, problem->subsample);
        shg_to_global(frame, (float *)frames.data + f * frames.strides[0],
                      (size_t)(count * side * side) * sizeof(float));
        shg_scope_end(s.ctx, SHG_NONE);
    }
    return shg_scope_end(s.ctx, shg_transpose(all, 0, 1));
}

/* Numbers the modes square by square outward, so that a mode draws the same on every grid. */
static int64_t draw_number(int64_t m, int64_t n) {
    int64_t ring = llabs(m) > llabs(n) ? llabs(m) : llabs(n);
    int64_t around = m > n || (m == n && m > 0) ? 2 * ring + m + n : 6 * ring - m - n;
    return (2 * ring - 1) * (2 * ring - 1) + around % (8 * ring);
}

shg_tensor flow_start(shg_ctx *ctx, const flow_problem *problem, int64_t group) {
    int64_t top = top_frequency(problem), count = flow_group_size(problem);
    shg_scope_begin(ctx);
    shg_tensor spectrum;
    float complex *values = new_spectrum(ctx, SHG_DIMS(count, problem->grid, top + 1), &spectrum);
    for (int64_t i = 0; values && i < count; i++, values += problem->grid * (top + 1)) {
        uint64_t key = (problem->seed + 1) * 0x9E3779B97F4A7C15ULL + (uint64_t)(group * count + i);
        shg_block block;
        shg_tensor normal =
            shg_normal(ctx, SHG_C128, SHG_DIMS((2 * top + 1) * (2 * top + 1)), NULL, key);
        if (shg_block_of(normal, &block) != SHG_OK) break;
        const double complex *draws = block.data;
        for (int64_t m = -top; m <= top; m++)
            for (int64_t n = m == 0; n <= top; n++) {
                double square = 4 * M_PI * M_PI * (double)(m * m + n * n);
                /* The real part of the sum has half of each mode, and half of its opposite. */
                double complex draw =
                    (draws[draw_number(m, n)] + conj(draws[draw_number(-m, -n)])) / 2;
                values[row_of(problem, m) * (top + 1) + n] =
                    (float complex)(M_SQRT2 * pow(7, 1.5) * pow(square + 49, -1.25) * draw);
            }
    }
    return shg_scope_end(ctx, to_field(problem, spectrum));
}
