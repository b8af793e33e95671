/* generate navier-stokes: trajectories of a flow, of which each rank solves its own. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/files.h"
#include "trainer/generate.h"
#include "trainer/navier_stokes.h"
#include "trainer/progress.h"

enum { LARGEST_GRID = 1 << 13, LARGEST_COUNT = 1 << 24 };

typedef struct {
    flow_problem problem;
    int64_t samples;
    const char *out;
} request;

static const char about[] =
    "Solves the FNO paper's forced flow on the unit torus, from random starts, and writes the\n"
    "vorticity as (samples, frames, x, y). The ranks share out the samples, on one core each, and\n"
    "the file is the same for any number of them.";

static request parse(cli_command *command, int argc, char **argv) {
    request r = {.problem = {.grid = 128, .frames = 20, .interval = 1, .viscosity = 1e-5}};
    flow_problem *p = &r.problem;
    int64_t seed = 0;
    bool grid_given = false;
    const cli_flag flags[] = {
        {"samples", "N", "trajectories to solve", .integer = &r.samples, .min = 1,
         .max = LARGEST_COUNT, .required = true},
        {"out", "PREFIX", "writes PREFIX.npy", .text = &r.out, .required = true},
        {"grid", "N", "the solver's points along each side", .integer = &p->grid, .min = 4,
         .max = LARGEST_GRID, .given = &grid_given},
        {"subsample", "N", "keep every Nth point (default: 2, or 1 with --grid)",
         .integer = &p->subsample, .min = 1},
        {"frames", "N", "frames to keep; the start is not one", .integer = &p->frames, .min = 1,
         .max = LARGEST_COUNT},
        {"interval", "X", "the time between frames", .real = &p->interval, .positive = true,
         .max = 1e6},
        {"viscosity", "X", "nu", .real = &p->viscosity, .max = 1e6},
        {"dt", "X", "the longest time step (default: as the flow's speed allows)",
         .real = &p->max_step, .positive = true},
        {"seed", "N", "names the series of starts", .integer = &seed},
        CLI_MESH_FLAG(command),
        CLI_DEVICE_FLAG(command),
        {0}};
    cli_parse(command, argc, argv,
              &(cli_usage){"navier-stokes --samples N --out PREFIX [options]", about, flags, 0, 0});
    p->seed = (uint64_t)seed;
    if (!p->subsample) p->subsample = grid_given ? 1 : 2;
    if (p->grid % p->subsample != 0)
        cli_misuse(command, "--subsample %" PRId64 " must divide --grid %" PRId64, p->subsample,
                   p->grid);
    return r;
}

typedef struct {
    char text[256]; /* empty if all went well */
} failure;

/* Solves whole groups, in a context of this rank alone, so that no rank count changes a bit. */
static failure solve_share(cli_command *command, const request *r, int64_t first, int64_t end,
                           float *values, size_t group_bytes) {
    shg_ctx *own = shg_open(MPI_COMM_SELF, SHG_OPTS(shg_ctx_opts, .threads = 1));
    trainer_progress progress = progress_start(command, 0, end - first);
    failure why = {""};
    for (int64_t group = first; group < end && !*why.text; group++) {
        shg_step_begin(own);
        shg_tensor frames = flow_solve(&r->problem, flow_start(own, &r->problem, group));
        bool finite = isfinite(shg_item(shg_sum(frames)));
        shg_to_global(frames, (char *)values + (size_t)(group - first) * group_bytes, group_bytes);
        if (shg_step_end(own) != SHG_OK)
            snprintf(why.text, sizeof why.text, "%s", shg_error(own));
        else if (!finite)
            snprintf(why.text, sizeof why.text, "the flow overflowed; give a short --dt");
        progress_update(&progress, group + 1 - first, "solving");
    }
    shg_close(own);
    if (!*why.text) progress_line(&progress, end - first, "solved %" PRId64 " samples", r->samples);
    return why;
}

int generate_navier_stokes(cli_command *command, int argc, char **argv) {
    request r = parse(command, argc, argv);
    cli_open(command, NULL);
    const char *ending = strrchr(r.out, '.');
    trainer_path path =
        path_join(command, r.out, ending && strcmp(ending, ".npy") == 0 ? "" : ".npy");
    check_output(command, path.chars);

    int64_t size = flow_group_size(&r.problem), groups = (r.samples - 1) / size + 1;
    int64_t first = generate_share_start(command, groups, command->rank);
    int64_t end = generate_share_start(command, groups, command->rank + 1);
    int64_t side = r.problem.grid / r.problem.subsample;
    size_t group_bytes = (size_t)(size * r.problem.frames * side * side) * sizeof(float);
    float *values = calloc((size_t)(end - first) + (end == first), group_bytes);
    failure why = values ? solve_share(command, &r, first, end, values, group_bytes)
                         : (failure){"out of memory; ask for fewer --samples, or use more hosts"};
    int failed = *why.text ? command->rank : command->ranks;
    MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (failed < command->ranks) {
        free(values);
        MPI_Bcast(why.text, sizeof why.text, MPI_CHAR, failed, MPI_COMM_WORLD);
        cli_fail(command, "%s", why.text);
    }
    int64_t count = end == first ? 0 : (end == groups ? r.samples : end * size) - first * size;
    generate_save(command, SHG_DIMS(count, r.problem.frames, side, side), values, path.chars);
    cli_check(command);
    if (command->rank == 0) printf("%s\n", path.chars);
    return cli_finish(command);
}
