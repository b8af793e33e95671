/* generate darcy: problems, shared out among the ranks and their threads. */
#include <inttypes.h>
#include <omp.h>
#include <stdlib.h>

#include "trainer/darcy.h"
#include "trainer/files.h"
#include "trainer/generate.h"
#include "trainer/progress.h"

enum { LARGEST_GRID = 1 << 14 };

typedef struct {
    int64_t grid, samples, seed, subsample;
    const char *out;
} request;

static request parse(cli_command *command, int argc, char **argv) {
    request r = {.subsample = 1};
    const cli_flag flags[] = {
        {"grid", "N", "nodes along each side, the boundary included", .integer = &r.grid, .min = 3,
         .max = LARGEST_GRID, .required = true},
        {"samples", "N", "problems to solve", .integer = &r.samples, .min = 1, .required = true},
        {"seed", "N", "names the series of problems", .integer = &r.seed},
        {"subsample", "N", "keep every Nth node: 5 turns 421 into 85", .integer = &r.subsample,
         .min = 1},
        {"out", "PREFIX", "writes PREFIX_x.npy (a) and PREFIX_y.npy (u)", .text = &r.out,
         .required = true},
        CLI_MESH_FLAG(command),
        CLI_DEVICE_FLAG(command),
        {0}};
    cli_parse(command, argc, argv,
              &(cli_usage){.synopsis = "[darcy] --grid N --samples N --out PREFIX [options]",
                           .about = "Solves -div(a grad u) = 1 on the unit square, with u = 0 on "
                                    "its boundary, for random a.\nThe ranks share out the samples, "
                                    "and the files are the same for any number of them.\n"
                                    "For the other problem, see generate navier-stokes --help.",
                           .flags = flags});
    if ((r.grid - 1) % r.subsample != 0 || r.subsample == r.grid - 1)
        cli_misuse(command,
                   "--subsample %" PRId64 " must divide %" PRId64
                   ", the grid's intervals, into two or more",
                   r.subsample, r.grid - 1);
    return r;
}

/* Solves `count` samples from `first` on. Returns false if memory ran out. */
static bool solve_share(cli_command *command, const request *r, int64_t first, int64_t count,
                        int64_t points, float *a, float *u) {
    trainer_progress progress = progress_start(command, 0, count);
    int64_t done = 0;
    bool ready = true;
#pragma omp parallel num_threads(shg_threads(command->ctx))
    {
        darcy_solver *solver = NULL;
#pragma omp critical
        {
            solver = darcy_new((int)r->grid);
            ready = ready && solver;
        }
#pragma omp barrier
#pragma omp for schedule(dynamic)
        for (int64_t i = 0; i < count; i++) {
            if (!ready) continue;
            darcy_sample(solver, (uint64_t)r->seed, first + i, (int)r->subsample, a + i * points,
                         u + i * points);
            int64_t so_far = 0;
#pragma omp atomic capture
            so_far = ++done;
            if (omp_get_thread_num() == 0) progress_update(&progress, so_far, "solving");
        }
#pragma omp critical
        darcy_free(solver);
    }
    if (ready) progress_line(&progress, count, "solved %" PRId64 " samples", r->samples);
    return ready;
}

int generate_darcy(cli_command *command, int argc, char **argv) {
    request r = parse(command, argc, argv);
    cli_open(command, NULL);
    trainer_path x_path = path_join(command, r.out, "_x.npy");
    trainer_path y_path = path_join(command, r.out, "_y.npy");
    check_output(command, x_path.chars);
    check_output(command, y_path.chars);

    int64_t first = generate_share_start(command, r.samples, command->rank);
    int64_t count = generate_share_start(command, r.samples, command->rank + 1) - first;
    int64_t side = (r.grid - 1) / r.subsample + 1;
    size_t sample_bytes = (size_t)(side * side) * sizeof(float);
    float *a = calloc((size_t)count + 1, sample_bytes),
          *u = calloc((size_t)count + 1, sample_bytes);
    int solved = a && u && solve_share(command, &r, first, count, side * side, a, u);
    MPI_Allreduce(MPI_IN_PLACE, &solved, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (!solved) {
        free(a);
        free(u);
        cli_fail(command, "out of memory for --samples %" PRId64 " at --grid %" PRId64, r.samples,
                 r.grid);
    }
    generate_save(command, SHG_DIMS(count, side, side), a, x_path.chars);
    generate_save(command, SHG_DIMS(count, side, side), u, y_path.chars);
    cli_check(command);
    if (command->rank == 0) printf("%s\n%s\n", x_path.chars, y_path.chars);
    return cli_finish(command);
}
