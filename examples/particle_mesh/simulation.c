#include "particle_mesh/simulation.h"

#include <math.h>

/* k2 to the given power, and 0 at k = 0. */
static shg_tensor power_of(shg_tensor k2, double exponent) {
    shg_tensor zero = shg_scalar_like(k2, 0);
    return shg_where(shg_greater(k2, zero), shg_pow(k2, exponent), zero);
}

pm_mesh pm_mesh_new(shg_ctx *ctx, shg_dtype dtype, shg_dims grid, const shg_layout *layout) {
    pm_mesh mesh = {.ctx = ctx, .dtype = dtype, .grid = grid, .layout = layout};
    int axes = (int)grid.count;
    shg_scope_begin(ctx);
    shg_tensor spectrum = shg_rfftn(shg_zeros(ctx, dtype, grid, layout), NULL);
    shg_tensor k[SHG_MAX_DIMS], k2 = shg_real(spectrum);
    for (int d = 0; d < axes; d++) {
        k[d] = d < axes - 1 ? shg_wavenumbers(spectrum, d)
                            : shg_half_wavenumbers(spectrum, d, grid.at[d]);
        k2 = shg_add(k2, shg_square(k[d]));
    }
    shg_tensor green = power_of(k2, -1), parts[SHG_MAX_DIMS];
    for (int d = 0; d < axes; d++) {
        shg_tensor slope =
            shg_sub(shg_mul_scalar(shg_sin(k[d]), 8), shg_sin(shg_mul_scalar(k[d], 2)));
        parts[d] = shg_mul(shg_mul_scalar(slope, 1.0 / 6), green);
    }
    mesh.k2 = shg_pass_out(k2);
    mesh.gravity =
        shg_scope_end(ctx, shg_complex(shg_scalar_like(k2, 0), shg_stack(parts, axes, 0)));
    return mesh;
}

static shg_tensor to_grid(const pm_mesh *mesh, shg_tensor spectrum) {
    return shg_irfftn(spectrum, SHG_OPTS(shg_fft_opts, .lengths = mesh->grid));
}

shg_tensor pm_filter(const pm_mesh *mesh, shg_tensor field, shg_tensor filter) {
    shg_scope_begin(mesh->ctx);
    return shg_scope_end(mesh->ctx, to_grid(mesh, shg_mul(shg_rfftn(field, NULL), filter)));
}

shg_tensor pm_power_law(const pm_mesh *mesh, double slope, double rms) {
    shg_scope_begin(mesh->ctx);
    shg_tensor power = power_of(mesh->k2, slope / 2);
    /* The variance is the correlation function's peak. */
    shg_tensor variance = shg_max(to_grid(mesh, power));
    return shg_scope_end(mesh->ctx, shg_mul_scalar(shg_sqrt(shg_div(power, variance)), rms));
}

/* ifft(D G fft(density)), of shape (grid..., axes). */
static shg_tensor pull_of(const pm_mesh *mesh, shg_tensor density) {
    shg_dims order = {.count = mesh->grid.count + 1};
    for (int d = 0; d < mesh->grid.count; d++) order.at[d] = d + 1;
    return shg_permute(pm_filter(mesh, density, mesh->gravity), order);
}

shg_tensor pm_density(const pm_mesh *mesh, shg_tensor positions) {
    return shg_cic_paint(positions, SHG_NONE, mesh->grid, mesh->layout);
}

shg_tensor pm_force(const pm_mesh *mesh, shg_tensor positions) {
    shg_scope_begin(mesh->ctx);
    shg_tensor field = pull_of(mesh, pm_density(mesh, positions));
    return shg_scope_end(mesh->ctx, shg_cic_read(field, positions));
}

typedef struct {
    pm_mesh mesh;
    double kick, drift;
} leap;

/* The state is the positions and the momenta. */
static void kick_and_drift(const shg_tensor *state, shg_tensor *next, void *user) {
    const leap *by = user;
    shg_scope_begin(by->mesh.ctx);
    shg_tensor kick = shg_mul_scalar(pm_force(&by->mesh, state[0]), by->kick);
    shg_tensor momenta = shg_pass_out(shg_add(state[1], kick));
    next[0] = shg_scope_end(by->mesh.ctx, shg_add(state[0], shg_mul_scalar(momenta, by->drift)));
    next[1] = momenta;
}

static double hubble(const pm_history *history, double a) {
    return sqrt(history->omega_m / (a * a * a) + 1 - history->omega_m);
}

/* The Zel'dovich approximation. Half a cell keeps the particles off the cloud's kinks. */
static void start(const pm_mesh *mesh, const pm_history *history, shg_tensor delta,
                  shg_tensor *state) {
    double a = history->a_start;
    shg_scope_begin(mesh->ctx);
    shg_tensor psi = pull_of(mesh, delta);
    shg_tensor q =
        shg_add_scalar(shg_lattice(mesh->ctx, mesh->dtype, mesh->grid, mesh->layout), .5);
    state[1] = shg_pass_out(shg_mul_scalar(psi, a * a * a * hubble(history, a)));
    state[0] = shg_scope_end(mesh->ctx, shg_add(q, shg_mul_scalar(psi, a)));
}

/* Kick-drift-kick. A step's second half kick and the next one's first share a force, so they are
 * one kick here, and the very last would move nothing. */
shg_tensor pm_evolve(const pm_mesh *mesh, const pm_history *history, shg_tensor delta) {
    shg_scope_begin(mesh->ctx);
    shg_tensor state[2];
    start(mesh, history, delta, state);
    double da = (1 - history->a_start) / history->steps;
    for (int step = 0; step < history->steps; step++) {
        double a = history->a_start + step * da, middle = a + da / 2;
        leap by = {*mesh,
                   .kick =
                       (step ? da : da / 2) * 1.5 * history->omega_m / (a * a * hubble(history, a)),
                   .drift = da / (middle * middle * middle * hubble(history, middle))};
        shg_tensor next[2] = {state[0], state[1]};
        if (!history->recompute)
            kick_and_drift(state, next, &by);
        else if (shg_recompute(kick_and_drift, state, 2, next, 2, &by, sizeof by) != SHG_OK)
            break;
        for (int i = 0; i < 2; i++) {
            shg_release(state[i]);
            state[i] = next[i];
        }
    }
    return shg_scope_end(mesh->ctx, state[0]);
}
