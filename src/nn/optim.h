/* The inside of an optimiser. */
#ifndef SHG_NN_OPTIM_H
#define SHG_NN_OPTIM_H

#include "kernels/optim/kernel.h"
#include "nn/params.h"

/* What an optimiser keeps for one parameter. The tensors are absent until first needed. */
typedef struct {
    shg_tensor mean, square, count;
    bool started; /* the ranks have agreed that it has its tensors, and it has been updated */
} shg_optim_state;

struct shg_optim {
    shg_owned owned;
    shg_params *params;
    const char *name;
    shg_optim_kind kind;
    shg_optim_opts opts; /* with the defaults filled in */
    shg_tensor clock;
    int state_count;
    shg_optim_state *states; /* in the order of the set's entries */
};

/* Fails the context on a value that is out of range. */
bool shg_optim_check_opts(shg_ctx *ctx, const char *op, const shg_optim_opts *opts);
/* Local, and it cannot fail. A graph that has captured the old options is recorded again. */
void shg_optim_replace_opts(shg_optim *optim, const shg_optim_opts *opts);
/* The state of entry `index`, with what `opts` needs made and zeroed; or null after a failure. */
shg_optim_state *shg_optim_state_of(shg_optim *optim, const shg_optim_opts *opts, int index);
/* Local. Copies the clock's SHG_CLOCK_SIZE values to the host. */
bool shg_optim_read_clock(const shg_optim *optim, double *clock);

#endif
