/* The inside of an FNO, which its two kinds share. */
#ifndef SHG_NN_FNO_H
#define SHG_NN_FNO_H

#include "shardgrad/shardgrad.h"
#include "tensor/context.h"

enum { SHG_FNO_NAME_SIZE = 256 };

typedef struct {
    shg_tensor weight, bias;
} shg_fno_linear;

typedef struct {
    shg_fno_linear skip;
    shg_tensor spectral;
    shg_fno_linear mlp_hidden, mlp_out; /* these and the gate are the gated kind's */
    shg_tensor gate;
} shg_fno_layer;

struct shg_fno {
    shg_owned owned;
    shg_ctx *ctx;
    shg_fno_opts opts;
    shg_fno_linear lift_hidden; /* the gated kind's */
    shg_fno_linear lift, hidden, out;
    shg_fno_layer layers[];
};

/* Adds the parameters STEM.w and STEM.b. */
shg_fno_linear shg_fno_add_linear(shg_params *params, const shg_fno_opts *opts, const char *stem,
                                  int64_t outs, int64_t ins);

/* Adds the parameters that only the gated kind has, and applies that kind to a checked input. */
void shg_fno_add_gated(shg_fno *fno, shg_params *params, const shg_fno_opts *opts);
shg_tensor shg_fno_apply_gated(const shg_fno *fno, shg_tensor x);

#endif
