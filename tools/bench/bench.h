/* What a workload gives the benchmark's driver. Each file in workloads/ holds one family, and
 * bench/peers.py and bench/networks.py do the same work in PyTorch and JAX. */
#ifndef SHG_BENCH_BENCH_H
#define SHG_BENCH_BENCH_H

#include "common/cli.h"

enum { BENCH_IN_CHANNELS = 3, BENCH_LAYERS = 4, BENCH_HIDDEN = 128 };

/* A size of 0, or an empty grid, is one that the workload lacks, so its flag is refused. */
typedef struct {
    int64_t batch, width, layers, modes;
    shg_dims grid;
} bench_sizes;

typedef struct {
    cli_command *command; /* for cli_misuse() and cli_fail() */
    shg_ctx *ctx;         /* its mesh is B x H x W */
    bench_sizes sizes;    /* after the flags, or from the shapes in --case */
    shg_dtype dtype;      /* a network's */
    shg_params *params;   /* a network's, named as its peer's are; prepare() may replace it */
    shg_tensor x, y;      /* a network's input and target, placed by cli_layout() */
    void *state;          /* the workload's own: state_size zeroed bytes */
} bench;

typedef struct {
    const char *name; /* a network's is the `kind` in a --case file */
    /* For a network, the driver makes x, y and an empty set of parameters before prepare(), and
     * follows step() with the backward pass and Adam. It also serves --case and --dump, in which a
     * complex parameter has a last axis of (real, imaginary). */
    bool network;
    size_t state_size;
    /* Makes what every step uses. The context frees it. */
    void (*prepare)(bench *run);
    /* Runs inside a step, and gives the loss, or SHG_NONE if there is none. */
    shg_tensor (*step)(bench *run);
} bench_kind;

/* A family's table ends with {0}. */
typedef struct {
    const char *name;
    const bench_kind *kind;
    bench_sizes sizes;
} bench_workload;

extern const bench_workload fno_workloads[], conv_workloads[], fft_workloads[],
    particle_workloads[], index_workloads[], plain_workloads[], model_workloads[], vit_workloads[],
    flow_workloads[], pinn_workloads[];

/* (batch, channels, grid...) */
shg_dims bench_field_shape(const bench *run, int64_t channels);

typedef struct {
    shg_tensor weight, bias;
} bench_layer;

/* Adds the parameters NAME.w, of `shape`, and NAME.b, drawn as in PyTorch. A norm's `shape` has one
 * axis, and it starts as the identity. */
CLI_PRINTF(3) bench_layer bench_add_layer(bench *run, shg_dims shape, const char *name, ...);
/* A linear layer on the last axis, spelt as a product and a sum. */
shg_tensor bench_plain_linear(shg_tensor x, shg_tensor weight, shg_tensor bias);

#endif
