/* A pseudo-spectral solver of 2-D vorticity on a torus of side 2 pi, with a learned forcing. It
 * takes
 * --layers steps of Heun's method, with exact viscosity, and the gradient goes through them all. */
#include "bench/bench.h"

static const double DT = 0.01, VISCOSITY = 1e-3;

typedef struct {
    shg_dims grid;
    bench_layer hidden, out;
    /* Factors of the spectrum: for the velocity, the gradient, dealiasing and a step's decay. */
    shg_tensor to_u, to_v, to_d0, to_d1, kept, decay;
} solver;

static shg_tensor times_i(shg_tensor x) {
    return shg_complex(shg_full_like(x, 0), x);
}

/* 1 where the two-thirds rule keeps the wavenumber `k` of an axis of `n` points, and else 0. */
static shg_tensor dealiased(shg_tensor k, int64_t n) {
    shg_tensor kept = shg_less(shg_mul_scalar(shg_abs(k), 3), shg_scalar_like(k, (double)n));
    return shg_cast(kept, shg_dtype_of(k));
}

static void prepare(bench *run) {
    solver *s = run->state;
    s->grid = run->sizes.grid;
    if (s->grid.count != 2) cli_misuse(run->command, "--grid needs two axes here");
    s->hidden = bench_add_layer(run, SHG_DIMS(run->sizes.width, 1, 3, 3), "hidden");
    s->out = bench_add_layer(run, SHG_DIMS(1, run->sizes.width, 3, 3), "out");

    double rows = (double)s->grid.at[0];
    shg_tensor row = shg_unsqueeze(shg_arange(run->ctx, run->dtype, s->grid.at[0], NULL), 1);
    shg_tensor k0 =
        shg_where(shg_less(row, shg_scalar_like(row, rows / 2)), row, shg_add_scalar(row, -rows));
    shg_tensor k1 = shg_arange(run->ctx, run->dtype, s->grid.at[1] / 2 + 1, NULL);
    shg_tensor square = shg_add(shg_square(k0), shg_square(k1));
    shg_tensor divisor = shg_maximum(square, shg_scalar_like(square, 1));
    s->to_u = times_i(shg_div(k1, divisor));
    s->to_v = times_i(shg_div(shg_neg(k0), divisor));
    s->to_d0 = times_i(k0);
    s->to_d1 = times_i(k1);
    s->kept = shg_mul(dealiased(k0, s->grid.at[0]), dealiased(k1, s->grid.at[1]));
    s->decay = shg_exp(shg_mul_scalar(square, -VISCOSITY * DT));
}

static shg_tensor field(const solver *s, shg_tensor spectrum) {
    return shg_irfft2(spectrum, SHG_OPTS(shg_fft_opts, .lengths = s->grid));
}

/* The spectrum's rate of change, but for viscosity. */
static shg_tensor rate(const solver *s, shg_tensor w, shg_tensor forcing) {
    shg_tensor u = field(s, shg_mul(s->to_u, w)), v = field(s, shg_mul(s->to_v, w));
    shg_tensor along_u = shg_mul(u, field(s, shg_mul(s->to_d0, w)));
    shg_tensor advection = shg_add(along_u, shg_mul(v, field(s, shg_mul(s->to_d1, w))));
    return shg_sub(forcing, shg_mul(s->kept, shg_rfft2(advection, NULL)));
}

static shg_tensor periodic_conv(bench_layer layer, shg_tensor x) {
    return shg_conv(
        x, layer.weight, layer.bias,
        SHG_OPTS(shg_conv_opts, .same = true, .edges = {SHG_EDGE_PERIODIC, SHG_EDGE_PERIODIC}));
}

static shg_tensor advance(const solver *s, shg_tensor w) {
    shg_ctx *ctx = shg_ctx_of(w);
    shg_scope_begin(ctx);
    shg_tensor learned = periodic_conv(s->out, shg_gelu(periodic_conv(s->hidden, field(s, w))));
    shg_tensor forcing = shg_mul(s->kept, shg_rfft2(learned, NULL));
    shg_tensor before = rate(s, w, forcing);
    shg_tensor after = rate(s, shg_mul(s->decay, shg_add(w, shg_mul_scalar(before, DT))), forcing);
    shg_tensor half = shg_mul(s->decay, shg_add(w, shg_mul_scalar(before, DT / 2)));
    return shg_scope_end(ctx, shg_add(half, shg_mul_scalar(after, DT / 2)));
}

static shg_tensor first_spectrum(const bench *run) {
    return shg_rfft2(shg_slice(run->x, 1, 0, 1, 1), NULL);
}

static shg_tensor step(bench *run) {
    const solver *s = run->state;
    shg_tensor w = first_spectrum(run);
    for (int i = 0; i < run->sizes.layers; i++) {
        shg_tensor next = advance(s, w);
        shg_release(w);
        w = next;
    }
    return shg_relative_l2(field(s, w), run->y);
}

static void loop_body(const shg_tensor *state, shg_tensor *next, int64_t index, void *user) {
    (void)index;
    next[0] = advance(user, state[0]);
}

/* The same, keeping few states, and running the steps between them again for the gradient. */
static shg_tensor recomputed_step(bench *run) {
    shg_tensor w = first_spectrum(run);
    shg_recompute_loop(loop_body, run->sizes.layers, &w, &w, 1, run->state, 0);
    return shg_relative_l2(field(run->state, w), run->y);
}

static const bench_kind recomputed = {"flow", true, sizeof(solver), prepare, recomputed_step};
static const bench_kind flow = {"flow", true, sizeof(solver), prepare, step};

const bench_workload flow_workloads[] = {
    {"flow-128", &flow, {.batch = 2, .width = 8, .layers = 40, .grid = {2, {128, 128}}}},
    {"flow-long", &recomputed, {.batch = 2, .width = 8, .layers = 1000, .grid = {2, {128, 128}}}},
    {0},
};
