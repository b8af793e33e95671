/* shg-bench: times a workload's step through the public API, and prints one JSON line. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "bench/driver.h"

enum { LIST_SIZE = 2048, LINE_WIDTH = 80, MAX_GRID_AXES = 3 };

typedef struct {
    const char *workload, *case_path, *dump_path;
    bench_sizes sizes;
    int tf32, dtype;
    bool once;
    double seconds;
} request;

/* The workload at `position` in all the families, or null. */
static const bench_workload *workload_at(int position) {
    static const bench_workload *const families[] = {fno_workloads,
                                                     conv_workloads,
                                                     particle_workloads,
                                                     fft_workloads,
                                                     index_workloads,
                                                     plain_workloads,
                                                     model_workloads,
                                                     vit_workloads,
                                                     flow_workloads,
                                                     pinn_workloads,
                                                     NULL};
    for (const bench_workload *const *family = families; *family; family++)
        for (const bench_workload *workload = *family; workload->name; workload++)
            if (position-- == 0) return workload;
    return NULL;
}

static void append_names(char *text, size_t size) {
    size_t used = strlen(text), line_start = used;
    for (int i = 0; workload_at(i) && used < size; i++) {
        const char *name = workload_at(i)->name;
        bool wraps = used - line_start + strlen(name) >= LINE_WIDTH;
        if (wraps) line_start = used;
        used += (size_t)snprintf(text + used, size - used, "%s%s",
                                 wraps ? "\n"
                                 : i   ? " "
                                       : "",
                                 name);
    }
}

static request read_request(cli_command *command, int argc, char **argv) {
    request asked = {.seconds = 1};
    const cli_flag flags[] = {
        CLI_MESH_FLAG(command),
        CLI_DEVICE_FLAG(command),
        {"precision", "fp32|tf32", "of a GPU's float32 products", .choice = &asked.tf32},
        {"dtype", "float32|float64", "of a network", .choice = &asked.dtype},
        {"seconds", "S", "about how long to measure", .real = &asked.seconds},
        {"once", NULL, "take a single step, with no warm-up, as for its memory", .on = &asked.once},
        {"grid", "AxB", "override the workload's grid", .sizes = &asked.sizes.grid},
        {"batch", "N", "override its batch size", .integer = &asked.sizes.batch, .min = 1},
        {"width", "N", "override its channels", .integer = &asked.sizes.width, .min = 1},
        {"layers", "N", "override its layers, or its steps in time", .integer = &asked.sizes.layers,
         .min = 1, .max = 1e6},
        {"modes", "N", "override its modes", .integer = &asked.sizes.modes, .min = 1},
        {"case", "IN", "run one step on this file from check.py", .text = &asked.case_path},
        {"dump", "OUT", "and write its loss and gradients here", .text = &asked.dump_path},
        {0},
    };
    char about[LIST_SIZE] =
        "Times one step, and prints a JSON line: step_ms (the median), best_ms, and the\n"
        "largest rank's peak_bytes and bytes_sent; the fourth step's loss, and whether\n"
        "steps were replayed. The workloads are:\n\n";
    append_names(about, sizeof about);
    const cli_usage usage = {"WORKLOAD [options]", about, flags, .max_operands = 1};
    asked.workload = argv[cli_parse(command, argc, argv, &usage)];
    if (!asked.case_path != !asked.dump_path) cli_misuse(command, "--case and --dump go together");
    cli_check_not_input(command, "--dump", asked.dump_path, "--case", asked.case_path);
    if (!asked.workload && !asked.case_path) cli_misuse(command, "name a workload; see --help");
    return asked;
}

static const bench_workload *named_workload(cli_command *command, const char *name) {
    for (int i = 0; workload_at(i); i++)
        if (strcmp(workload_at(i)->name, name) == 0) return workload_at(i);
    char names[LIST_SIZE] = "";
    append_names(names, sizeof names);
    cli_misuse(command, "no workload is called '%s'; there are %s", name, names);
}

static const bench_workload *workload_for_case(cli_command *command, shg_file *given,
                                               const char *path) {
    const char *kind = shg_file_metadata(given, "kind");
    for (int i = 0; kind && workload_at(i); i++)
        if (workload_at(i)->kind->network && strcmp(workload_at(i)->kind->name, kind) == 0)
            return workload_at(i);
    cli_fail(command, "%s needs a network's kind, such as fno or conv, in its metadata", path);
}

static int64_t overridden(cli_command *command, const char *flag, int64_t usual, int64_t asked) {
    if (asked && !usual) cli_misuse(command, "--%s does not apply to this workload", flag);
    return asked ? asked : usual;
}

static bench_sizes chosen_sizes(cli_command *command, bench_sizes usual, bench_sizes asked) {
    if (overridden(command, "grid", usual.grid.count, asked.grid.count) > MAX_GRID_AXES)
        cli_misuse(command, "--grid takes 1 to %d sizes", MAX_GRID_AXES);
    return (bench_sizes){
        .batch = overridden(command, "batch", usual.batch, asked.batch),
        .width = overridden(command, "width", usual.width, asked.width),
        .layers = overridden(command, "layers", usual.layers, asked.layers),
        .modes = overridden(command, "modes", usual.modes, asked.modes),
        .grid = asked.grid.count ? asked.grid : usual.grid,
    };
}

static void print_figures(const char *workload, bench_figures figures) {
    json_t *line =
        json_pack("{ss sf sf sI so? sb sI}", "workload", workload, "step_ms", figures.step_ms,
                  "best_ms", figures.best_ms, "peak_bytes", (json_int_t)figures.peak_bytes, "loss",
                  json_real(figures.loss), "replayed", figures.replayed, "bytes_sent",
                  (json_int_t)figures.bytes_sent);
    json_dumpf(line, stdout, JSON_REAL_PRECISION(6));
    printf("\n");
    json_decref(line);
}

int main(int argc, char **argv) {
    cli_command command = cli_start("shg-bench");
    request asked = read_request(&command, argc, argv);
    const bench_workload *workload =
        asked.workload ? named_workload(&command, asked.workload) : NULL;

    bench run = {.command = &command, .dtype = (shg_dtype)asked.dtype};
    run.ctx = cli_open(&command, SHG_OPTS(shg_ctx_opts, .allow_tf32 = asked.tf32,
                                          .timed_plans = !asked.case_path));
    run.params = shg_params_new(run.ctx);
    shg_file *given = asked.case_path ? shg_file_open(run.ctx, asked.case_path) : NULL;
    cli_check(&command);
    if (!workload) workload = workload_for_case(&command, given, asked.case_path);
    const bench_kind *kind = workload->kind;
    if (given && !kind->network) cli_misuse(&command, "--case needs a workload that is a network");
    overridden(&command, "dtype", kind->network, asked.dtype);
    run.sizes = chosen_sizes(&command, workload->sizes, asked.sizes);
    run.state = calloc(1, kind->state_size + 1);
    if (!run.state) MPI_Abort(MPI_COMM_WORLD, 1);

    if (given) {
        bench_case_sizes(&run, given, asked.case_path);
        bench_dump(&run, kind, given, asked.dump_path);
    } else {
        bench_figures figures = bench_time(&run, kind, asked.seconds, asked.once);
        if (command.rank == 0) print_figures(workload->name, figures);
    }
    int status = cli_finish(&command);
    free(run.state);
    return status;
}
