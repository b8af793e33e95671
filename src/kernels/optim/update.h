/* The arithmetic of schedules and updates, for both the CPU and CUDA. */
#ifndef SHG_KERNELS_OPTIM_UPDATE_H
#define SHG_KERNELS_OPTIM_UPDATE_H

#include "kernels/optim/kernel.h"
#include "kernels/shared.h"

/* The rate of the step that follows `steps` others. */
SHG_SHARED double shg_scheduled_rate(const shg_optim_opts *opts, double rate, double steps) {
    if (opts->schedule == SHG_SCHEDULE_COSINE) {
        double left = (1 + cos(M_PI * fmin(steps / (double)opts->period, 1.0))) / 2;
        rate = opts->final_rate + (rate - opts->final_rate) * left;
    } else if (opts->schedule == SHG_SCHEDULE_STEP) {
        rate *= pow(opts->factor, floor(steps / (double)opts->period));
    }
    return steps < (double)opts->warmup ? rate * (steps + 1) / (double)opts->warmup : rate;
}

SHG_SHARED void shg_clock_tick(double *clock, const shg_optim_opts *opts) {
    double allowed = opts->clip_norm / (sqrt(clock[SHG_CLOCK_SQUARES]) + 1e-6);
    clock[SHG_CLOCK_GRAD_SCALE] = opts->clip_norm > 0 && !(allowed >= 1) ? allowed : 1;
    clock[SHG_CLOCK_SQUARES] = 0;
    clock[SHG_CLOCK_RATE] =
        shg_scheduled_rate(opts, clock[SHG_CLOCK_BASE_RATE], clock[SHG_CLOCK_STEPS]);
    clock[SHG_CLOCK_STEPS] += 1;
}

/* The factors of one parameter's update. */
typedef struct {
    double grad_scale, decay; /* the gradient used is grad_scale * grad + decay * param */
    double shrink, step;      /* param becomes shrink * param - step * direction */
    double momentum;
    double forget1, forget2, unbias2, epsilon;
} shg_update_factors;

/* `count` includes this update. */
SHG_SHARED shg_update_factors shg_factors_of(const shg_update_params *params, const double *clock,
                                             int64_t count) {
    const shg_optim_opts *opts = &params->opts;
    double rate = clock[SHG_CLOCK_RATE];
    bool decoupled = params->kind == SHG_OPTIM_ADAMW;
    shg_update_factors f;
    f.grad_scale = clock[SHG_CLOCK_GRAD_SCALE];
    f.decay = decoupled ? 0 : opts->weight_decay;
    f.shrink = decoupled ? 1 - rate * opts->weight_decay : 1;
    f.step = params->kind == SHG_OPTIM_SGD ? rate : rate / (1 - pow(opts->beta1, (double)count));
    f.momentum = opts->momentum;
    f.forget1 = 1 - opts->beta1;
    f.forget2 = 1 - opts->beta2;
    f.unbias2 = 1 / sqrt(1 - pow(opts->beta2, (double)count));
    f.epsilon = opts->epsilon;
    return f;
}

/* Updates element i. Without a `square` it is SGD, and without a `mean` it has no momentum. */
// NOLINTBEGIN(bugprone-macro-parentheses): `real` is a type
#define SHG_DEFINE_UPDATE(name, real, root)                                                        \
    SHG_SHARED void name(const shg_update_factors *f, bool has_mean, bool has_square, real *param, \
                         real *mean, real *square, const real *grad, int64_t i) {                  \
        real direction = (real)f->grad_scale * grad[i] + (real)f->decay * param[i];                \
        if (has_square) {                                                                          \
            real m = mean[i] + (real)f->forget1 * (direction - mean[i]);                           \
            real v = square[i] + (real)f->forget2 * (direction * direction - square[i]);           \
            mean[i] = m;                                                                           \
            square[i] = v;                                                                         \
            direction = m / (root(v) * (real)f->unbias2 + (real)f->epsilon);                       \
        } else if (has_mean) {                                                                     \
            direction += (real)f->momentum * mean[i];                                              \
            mean[i] = direction;                                                                   \
        }                                                                                          \
        param[i] = (real)f->shrink * param[i] - (real)f->step * direction;                         \
    }
// NOLINTEND(bugprone-macro-parentheses)

SHG_DEFINE_UPDATE(shg_update_f32, float, sqrtf)
SHG_DEFINE_UPDATE(shg_update_f64, double, sqrt)

/* The number of reals in a dense block. */
static inline int64_t shg_real_count(const shg_block *block) {
    return shg_block_count(block) * (shg_is_complex(block->dtype) ? 2 : 1);
}

#endif
