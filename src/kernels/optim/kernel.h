/* The kernels of an optimiser's step. All that changes from step to step lies in device memory, so
 * a recorded step can be replayed. Every block is dense, and none of the kernels can fail. */
#ifndef SHG_KERNELS_OPTIM_KERNEL_H
#define SHG_KERNELS_OPTIM_KERNEL_H

#include "device/device.h"
#include "shardgrad/optim.h"

SHG_BEGIN_DECLS

/* The elements of an optimiser's clock, a float64 block. */
enum {
    SHG_CLOCK_STEPS,
    SHG_CLOCK_BASE_RATE,
    SHG_CLOCK_RATE,       /* this step's */
    SHG_CLOCK_GRAD_SCALE, /* this step's factor for clipping */
    SHG_CLOCK_SQUARES,    /* the gradients' sum of squares; zero between steps */
    SHG_CLOCK_SIZE
};

/* The most tensors that one launch takes. */
enum { SHG_OPTIM_BATCH = 24 };

/* Blocks: clock, scratch (SHG_SQUARES_SCRATCH float64), then the gradients, real or complex. Adds
 * their squared magnitudes to the clock's sum. Parameters: their number, an int. */
extern const shg_kernel shg_kernel_optim_squares;
enum { SHG_SQUARES_SCRATCH = 256 };

/* Blocks: clock. Sets this step's rate and scale, and counts it. Parameters: shg_optim_opts. */
extern const shg_kernel shg_kernel_optim_tick;

/* The blocks of one parameter. The count of its updates is one int64; the others share a real or
 * complex type and a size. SGD has no SQUARE, and has a MEAN only with momentum. */
enum {
    SHG_UPDATE_PARAM,
    SHG_UPDATE_MEAN,
    SHG_UPDATE_SQUARE,
    SHG_UPDATE_COUNT,
    SHG_UPDATE_GRAD,
    SHG_UPDATE_BLOCKS
};

typedef enum { SHG_OPTIM_SGD, SHG_OPTIM_ADAM, SHG_OPTIM_ADAMW } shg_optim_kind;

/* Blocks: clock, then those of each parameter. */
extern const shg_kernel shg_kernel_optim_update;
typedef struct {
    shg_optim_opts opts;
    shg_optim_kind kind;
    int count;
} shg_update_params;

SHG_END_DECLS

#endif
