/* Evolves a Gaussian field under gravity, and then recovers it from the final density alone, by
 * gradient descent through the simulation. docs/particle-mesh.md explains it. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/cli.h"
#include "particle_mesh/simulation.h"
#include "particle_mesh/spectra.h"
#include "plot/plot.h"

enum { TRUTH, RECOVERED, FINAL, FIELDS, REPORT_EVERY = 25, PATH_SIZE = 4096 };

static const pm_shell LONG_WAVES = {0, 2 * M_PI / 8}, SHORT_WAVES = {2 * M_PI / 8, 2 * M_PI / 4};

typedef struct {
    int64_t size, steps, iterations, seed;
    double slope, rms, omega_m, rate;
    bool recompute;
    const char *out;
} settings;

static settings read_settings(cli_command *command, int argc, char **argv) {
    settings s = {.size = 32,
                  .steps = 5,
                  .iterations = 300,
                  .slope = -2,
                  .rms = 1,
                  .omega_m = 1,
                  .rate = 0.1,
                  .out = "particle-mesh"};
    const cli_flag flags[] = {
        {"size", "N", "cells and particles along each axis", .integer = &s.size, .min = 8,
         .max = 16384},
        {"steps", "N", "time steps, from a = 0.1 to 1", .integer = &s.steps, .min = 1, .max = 1e6},
        {"slope", "S", "the power spectrum is k^S", .real = &s.slope, .min = -6, .max = 6},
        {"rms", "X", "of the linear field at a = 1", .real = &s.rms, .positive = true},
        {"omega-m", "X", "the matter density", .real = &s.omega_m, .positive = true, .max = 1},
        {"iterations", "N", "of Adam", .integer = &s.iterations, .min = 1},
        {"rate", "X", "its learning rate", .real = &s.rate, .positive = true},
        {"seed", "N", "of the true field", .integer = &s.seed},
        {"recompute", NULL, "save memory by running each step again", .on = &s.recompute},
        {"out", "NAME", "write NAME.csv and NAME.png", .text = &s.out},
        {"mesh", "AxB", "split the first two axes A and B ways", .sizes = &command->mesh},
        CLI_DEVICE_FLAG(command),
        {0},
    };
    cli_parse(command, argc, argv, &(cli_usage){.synopsis = "[options]", .flags = flags});
    if (command->mesh.count > 2) cli_misuse(command, "--mesh takes two sizes, as AxB");
    return s;
}

/* Descends on the white noise that `filter` turns into the initial field. */
static shg_tensor recover(cli_command *command, const pm_mesh *mesh, const pm_history *history,
                          const settings *s, shg_tensor filter, const shg_tensor *fields) {
    shg_ctx *ctx = mesh->ctx;
    shg_params *params = shg_params_new(ctx);
    shg_tensor noise = shg_param_from(params, "noise", shg_full_like(fields[TRUTH], 0));
    shg_optim *adam = shg_adam(params, SHG_OPTS(shg_optim_opts, .rate = s->rate));
    for (int64_t i = 1; i <= s->iterations; i++) {
        shg_step_begin(ctx);
        shg_tensor delta = pm_filter(mesh, noise, filter);
        shg_tensor loss = shg_mse(pm_density(mesh, pm_evolve(mesh, history, delta)), fields[FINAL]);
        shg_backward(loss);
        shg_optim_step(adam);
        if (i % REPORT_EVERY == 0) {
            double error = shg_item(loss);
            double r = pm_correlation(shg_detach(delta), fields[TRUTH], SHORT_WAVES);
            if (shg_rank(ctx) == 0)
                printf("iteration %4ld  loss %.5f  correlation at 4 to 8 cells %.3f\n", (long)i,
                       error, r);
            fflush(stdout);
        }
        if (shg_step_end(ctx) != SHG_OK) cli_fail(command, "%s", shg_error(ctx));
    }
    return pm_filter(mesh, shg_detach(noise), filter);
}

static void print_correlations(const char *name, shg_tensor field, shg_tensor truth) {
    double longer = pm_correlation(field, truth, LONG_WAVES);
    double shorter = pm_correlation(field, truth, SHORT_WAVES);
    if (shg_rank(shg_ctx_of(field)) == 0) printf("%-28s %12.3f %12.3f\n", name, longer, shorter);
}

/* Only rank 0 writes, so it tells the others how that went. */
static void check_written(cli_command *command, const char *path, const char *cause) {
    int failed = cause != NULL;
    MPI_Bcast(&failed, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (failed) cli_fail(command, "cannot write %s: %s", path, cause ? cause : "");
}

static void write_spectra(cli_command *command, const char *path, const shg_tensor *fields) {
    FILE *file = command->rank == 0 ? fopen(path, "w") : NULL;
    check_written(command, path, command->rank == 0 && !file ? strerror(errno) : NULL);
    if (file) fputs("k,true_power,recovered_power,final_power,recovered_r,final_r\n", file);
    int64_t size = shg_size(fields[TRUTH], 0);
    for (int64_t bin = 1; bin <= size / 2; bin++) {
        double step = 2 * M_PI / (double)size, k = (double)bin * step, power[FIELDS], r[FIELDS];
        pm_shell shell = {k - step / 2, k + step / 2};
        for (int f = 0; f < FIELDS; f++) {
            power[f] = pm_cross_power(fields[f], fields[f], shell);
            r[f] = pm_cross_power(fields[f], fields[TRUTH], shell) / sqrt(power[f] * power[TRUTH]);
        }
        if (file)
            fprintf(file, "%.5g,%.5g,%.5g,%.5g,%.4f,%.4f\n", k, power[TRUTH], power[RECOVERED],
                    power[FINAL], r[RECOVERED], r[FINAL]);
    }
    check_written(command, path, file && fclose(file) != 0 ? strerror(errno) : NULL);
}

static void write_picture(cli_command *command, const char *path, const shg_tensor *fields) {
    static const char *const titles[FIELDS] = {"true field", "recovered field", "final density"};
    int64_t size = shg_size(fields[TRUTH], 0);
    size_t cells = (size_t)(size * size);
    double *values = malloc(FIELDS * cells * sizeof *values);
    if (!values) MPI_Abort(MPI_COMM_WORLD, 1);
    plot_panel panels[FIELDS];
    for (int f = 0; f < FIELDS; f++) {
        shg_tensor plane = shg_slice(fields[f], 2, size / 2, size / 2 + 1, 1);
        shg_to_global(shg_cast(plane, SHG_F64), values + f * cells, cells * sizeof *values);
        panels[f] =
            (plot_panel){titles[f], values + f * cells, size, size, .diverging = f != FINAL};
    }
    cli_check(command);
    plot_fit_scale(&panels[TRUTH]);
    panels[RECOVERED].low = panels[TRUTH].low;
    panels[RECOVERED].high = panels[TRUTH].high;
    const char *cause =
        command->rank == 0 ? plot_write(path, "The middle plane", panels, FIELDS, FIELDS) : NULL;
    free(values);
    check_written(command, path, cause);
}

static void report(cli_command *command, const char *name, const shg_tensor *fields) {
    if (command->rank == 0)
        printf("\n%-28s %12s %12s\n", "correlation with the truth", "over 8 cells", "4 to 8 cells");
    print_correlations("recovered field", fields[RECOVERED], fields[TRUTH]);
    print_correlations("final density", fields[FINAL], fields[TRUTH]);
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s.csv", name);
    write_spectra(command, path, fields);
    if (command->rank == 0) printf("\nwrote %s\n", path);
    if (!plot_available()) return;
    snprintf(path, sizeof path, "%s.png", name);
    write_picture(command, path, fields);
    if (command->rank == 0) printf("wrote %s\n", path);
}

int main(int argc, char **argv) {
    cli_command command = cli_start("particle-mesh");
    settings s = read_settings(&command, argc, argv);
    int pencils[2] = {0, 0};
    MPI_Dims_create(command.ranks, 2, pencils);
    shg_ctx *ctx = cli_open(&command, SHG_OPTS(shg_ctx_opts, .seed = (uint64_t)s.seed,
                                               .mesh = {pencils[0], pencils[1]}));

    shg_dims grid = SHG_DIMS(s.size, s.size, s.size);
    pm_mesh mesh = pm_mesh_new(ctx, SHG_F32, grid, shg_split(ctx, SHG_DIMS(0, 1)));
    pm_history history = {s.omega_m, .a_start = 0.1, (int)s.steps, s.recompute};
    shg_tensor filter = pm_power_law(&mesh, s.slope, s.rms), fields[FIELDS];
    shg_tensor noise = shg_normal(ctx, SHG_F32, grid, mesh.layout, shg_next_key(ctx));
    fields[TRUTH] = pm_filter(&mesh, noise, filter);
    fields[FINAL] = pm_density(&mesh, pm_evolve(&mesh, &history, fields[TRUTH]));
    fields[RECOVERED] = recover(&command, &mesh, &history, &s, filter, fields);
    cli_check(&command);
    report(&command, s.out, fields);
    return cli_finish(&command);
}
