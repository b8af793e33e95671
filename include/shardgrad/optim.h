/* Optimisers. Each makes the same update as PyTorch's of that name, with a complex parameter taken
 * as pairs of reals. Their state is split as the parameters are. */
#ifndef SHARDGRAD_OPTIM_H
#define SHARDGRAD_OPTIM_H

#include "shardgrad/params.h"

SHG_BEGIN_DECLS

typedef struct shg_optim shg_optim;

/* How the learning rate changes with t, the number of steps already taken. */
typedef enum {
    SHG_SCHEDULE_CONSTANT = 0,
    SHG_SCHEDULE_COSINE, /* half a cosine from `rate` to `final_rate` at t = period, then level */
    SHG_SCHEDULE_STEP    /* rate * factor^floor(t / period) */
} shg_schedule;

typedef struct {
    uint64_t size;
    double rate;         /* default: 1e-3; SHG_ZERO is zero, here and in the other options */
    double weight_decay; /* AdamW shrinks the parameter; SGD and Adam add to its gradient */
    double clip_norm;    /* if set, scales the gradients down to this joint 2-norm at most */
    double momentum;     /* for SGD */
    double beta1, beta2; /* for Adam; defaults: 0.9 and 0.999; SHG_ZERO turns an average off */
    double epsilon;      /* for Adam; default: 1e-8 */
    double final_rate;   /* for the cosine schedule */
    double factor;       /* for the step schedule; default: 0.5 */
    int64_t period;      /* in steps; both of those schedules need one */
    int64_t warmup;      /* while t is below this, the rate is also scaled by (t + 1) / warmup */
    shg_schedule schedule;
    int32_t reserved;
} shg_optim_opts;

/* An optimiser for all the parameters of a set, including those added later. */
SHG_API shg_optim *shg_sgd(shg_params *params, const shg_optim_opts *opts);
SHG_API shg_optim *shg_adam(shg_params *params, const shg_optim_opts *opts);
SHG_API shg_optim *shg_adamw(shg_params *params, const shg_optim_opts *opts);
/* Local. */
SHG_API void shg_optim_free(shg_optim *optim);

/* Agreed. Updates each parameter that has a gradient, forgets the gradients, and advances the
 * schedule. If any rank has failed since the step began, no rank changes anything. */
SHG_API shg_status shg_optim_step(shg_optim *optim);

/* Local. The number of steps taken, and the rate of the next one. Both wait for the device. */
SHG_API int64_t shg_optim_steps(const shg_optim *optim);
SHG_API double shg_optim_rate(const shg_optim *optim);
/* Replaces the options' `rate`, for a schedule of your own. It may be zero. */
SHG_API shg_status shg_optim_set_rate(shg_optim *optim, double rate);

SHG_END_DECLS

#endif
