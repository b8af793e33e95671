/* shg-conformance: runs cases from PyTorch in every placement, through the public API. */
#include <limits.h>
#include <string.h>

#include "conformance/trial.h"

enum { MIXED_TRIALS = 8 };

/* The trials of one case on one mesh. */
typedef struct {
    const cli_command *command;
    const op_adapter *adapter;
    uint64_t random;
    int trials, faults;
    trial first_fault;
} sweep;

static void try_placements(sweep *all, trial run) {
    run.cotangent = random_placement(&all->random, &run.test->cotangent);
    for (int wide = 1; wide >= 0; wide--) {
        run.wide = wide;
        run.accumulates = draw(&all->random, 2);
        run.fault[0] = '\0';
        run_trial(&run, all->adapter);
        all->trials++;
        if (run.fault[0] && all->faults++ == 0) all->first_fault = run;
    }
}

/* Gives one input the role, on one mesh axis or on all of them. */
static void try_role(sweep *all, trial run, int input, int role, cut_style style) {
    int64_t axes = shg_mesh(run.ctx).count > 1 ? 1 + draw(&all->random, 3) : 1;
    run.inputs[input] = (placement){
        .roles = {axes & 1 ? role : SHG_REPLICATE, axes & 2 ? role : SHG_REPLICATE},
        .styles = {style, style},
        .seed = (uint64_t)draw(&all->random, INT64_MAX),
    };
    try_placements(all, run);
}

/* In every other trial, inputs copy the roles of the one before, as a real program's tend to. */
static void try_mixed(sweep *all, trial run, bool alike) {
    for (int i = 0; i < run.test->input_count; i++) {
        const case_array *input = &run.test->inputs[i];
        run.inputs[i] = random_placement(&all->random, input);
        if (alike && i > 0 && input->shape.count >= input[-1].shape.count)
            memcpy(run.inputs[i].roles, run.inputs[i - 1].roles, sizeof run.inputs[i].roles);
    }
    try_placements(all, run);
}

static void try_all(sweep *all, const test_case *test) {
    trial run = {.ctx = all->command->ctx, .test = test};
    for (int i = 0; i < test->input_count; i++) run.inputs[i] = REPLICATED;
    try_placements(all, run);
    for (int i = 0; i < test->input_count; i++) {
        try_role(all, run, i, SHG_PARTIAL, CUT_EVEN);
        for (int dim = 0; dim < test->inputs[i].shape.count; dim++)
            for (cut_style style = 0; style < CUT_STYLES; style++)
                try_role(all, run, i, dim, style);
    }
    for (int i = 0; i < MIXED_TRIALS; i++) try_mixed(all, run, i % 2);
}

static void describe(const sweep *all, char *text, size_t size) {
    const trial *run = &all->first_fault;
    FILE *stream = fmemopen(text, size - 1, "w");
    if (!stream) return;
    shg_dims mesh = shg_mesh(run->ctx);
    fprintf(stream, "%s on mesh %d", run->wide ? "float64" : "float32", (int)mesh.at[0]);
    if (mesh.count > 1) fprintf(stream, "x%d", (int)mesh.at[1]);
    for (int i = 0; i < run->test->input_count; i++) {
        fprintf(stream, ", input %d ", i);
        print_placement(stream, run->ctx, &run->test->inputs[i], &run->inputs[i]);
    }
    fprintf(stream, ", cotangent ");
    print_placement(stream, run->ctx, &run->test->cotangent, &run->cotangent);
    fprintf(stream, ": %s (rank %d; %d of %d trials failed)", run->fault, all->command->rank,
            all->faults, all->trials);
    fclose(stream);
}

/* The trials of a case depend on its name and the seed, and so not on which others are run. */
static uint64_t case_seed(const test_case *test, uint64_t seed) {
    for (const char *at = test->name; *at; at++) seed = seed * 257 + (unsigned char)*at;
    return seed;
}

static bool passes(const cli_command *command, const test_case *test, uint64_t seed) {
    sweep all = {command, find_adapter(test->op), .random = case_seed(test, seed)};
    char text[4 * FAULT_SIZE] = "unknown operation";
    int reporter = 0;
    if (all.adapter) {
        try_all(&all, test);
        reporter = all.faults ? command->rank : INT_MAX;
        MPI_Allreduce(MPI_IN_PLACE, &reporter, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
        if (reporter == INT_MAX) return true;
        if (reporter == command->rank) describe(&all, text, sizeof text);
        MPI_Bcast(text, sizeof text, MPI_CHAR, reporter, MPI_COMM_WORLD);
    }
    if (command->rank == 0) printf("FAIL %s in %s: %s\n", test->name, test->file, text);
    fflush(stdout);
    return false;
}

static bool is_chosen(const test_case *test, const char *ops) {
    if (!ops) return true;
    size_t length = strlen(test->op);
    for (const char *at = ops; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL)
        if (strcspn(at, ",") == length && memcmp(at, test->op, length) == 0) return true;
    return false;
}

/* Refuses a name that is neither an op nor in a case, so that a slip skips nothing. */
static void check_names(cli_command *command, const char *ops, const case_list *cases) {
    for (const char *at = ops; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL) {
        char name[128];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(at, ","), at);
        bool known = find_adapter(name);
        for (int i = 0; i < cases->count; i++) known = known || is_chosen(&cases->at[i], name);
        if (!known) cli_misuse(command, "--ops: no operation is called '%s'", name);
    }
}

static void run_on_mesh(cli_command *command, const shg_ctx_opts *opts, case_list *cases,
                        const char *ops) {
    cli_open(command, opts);
    for (test_case *test = cases->at; test < cases->at + cases->count; test++)
        if (is_chosen(test, ops) && !test->failed)
            test->failed = !passes(command, test, opts->seed);
    shg_close(command->ctx);
    command->ctx = NULL;
}

int main(int argc, char **argv) {
    cli_command command = cli_start("shg-conformance");
    const char *ops = NULL;
    int64_t seed = 0;
    const cli_flag flags[] = {
        CLI_DEVICE_FLAG(&command),
        {"ops", "A,B", "run only the cases of these operations", .text = &ops},
        {"seed", "N", "of the sample of placements", .integer = &seed},
        {0},
    };
    const cli_usage usage = {
        .synopsis = "[--device cpu|cuda] [--ops A,B] FILE...",
        .about = "Checks values and gradients against the cases in each .jsonl FILE: in float64\n"
                 "and float32, with each input replicated, partial and split on each axis.\n"
                 "Run it alone, or under mpirun with any number of ranks.",
        .flags = flags,
        .min_operands = 1,
        .max_operands = INT_MAX,
    };
    case_list cases = {0};
    for (int i = cli_parse(&command, argc, argv, &usage); i < argc; i++)
        read_cases(&command, argv[i], &cases);
    check_names(&command, ops, &cases);
    int chosen = 0, failed = 0;
    for (int i = 0; i < cases.count; i++) chosen += is_chosen(&cases.at[i], ops);
    if (!chosen) cli_misuse(&command, "--ops %s matches no case in these files", ops);

    int plane[2] = {0, 0};
    MPI_Dims_create(command.ranks, 2, plane);
    run_on_mesh(&command, SHG_OPTS(shg_ctx_opts, .seed = seed, .mesh = {command.ranks}), &cases,
                ops);
    if (plane[1] > 1)
        run_on_mesh(&command, SHG_OPTS(shg_ctx_opts, .seed = seed, .mesh = {plane[0], plane[1]}),
                    &cases, ops);

    for (int i = 0; i < cases.count; i++) failed += cases.at[i].failed;
    if (command.rank == 0) printf("%d passed, %d failed\n", chosen - failed, failed);
    free_cases(&cases);
    cli_exit(&command, failed ? 1 : 0);
}
