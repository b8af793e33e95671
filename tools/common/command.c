/* Starting a command, opening its context, and ending it. */
#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "common/cli.h"

enum { MESH_AXES = 3, MAX_SLABS = 8, LINE_SIZE = 4096 };

cli_command cli_start(const char *name) {
    cli_command command = {.name = name};
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &command.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &command.ranks);
    return command;
}

/* Slabs keep each row whole, which suits the kernels. Beyond a few ranks they get too thin. */
static void default_mesh(int ranks, int32_t *mesh) {
    int grid[2] = {0, ranks <= MAX_SLABS ? 1 : 0};
    MPI_Dims_create(ranks, 2, grid);
    mesh[0] = 1;
    mesh[1] = grid[0];
    mesh[2] = grid[1];
}

static void given_mesh(cli_command *command, int32_t *mesh) {
    if (command->mesh.count > MESH_AXES) cli_misuse(command, "--mesh takes three sizes, as BxHxW");
    double product = 1;
    for (int i = 0; i < command->mesh.count; i++) product *= (double)command->mesh.at[i];
    if (product != command->ranks)
        cli_misuse(command, "--mesh needs %.0f rank%s, but this run has %d; use mpirun -np %.0f",
                   product, product == 1 ? "" : "s", command->ranks, product);
    for (int i = 0; i < MESH_AXES; i++)
        mesh[i] = i < command->mesh.count ? (int32_t)command->mesh.at[i] : 1;
}

shg_ctx *cli_open(cli_command *command, const shg_ctx_opts *opts) {
    shg_ctx_opts all = opts ? *opts : (shg_ctx_opts){.size = sizeof all};
    all.device = (shg_device_kind)command->device;
    if (command->mesh.count)
        given_mesh(command, all.mesh);
    else if (!all.mesh[0])
        default_mesh(command->ranks, all.mesh);
    command->ctx = shg_open(MPI_COMM_WORLD, &all);
    if (shg_check(command->ctx) == SHG_ERR_DEVICE)
        cli_fail(command, "--device %s: %s", all.device == SHG_CUDA ? "cuda" : "cpu",
                 shg_error(command->ctx));
    cli_check(command);
    return command->ctx;
}

const shg_layout *cli_layout(shg_ctx *ctx, int grid_axes) {
    return shg_split(ctx, SHG_DIMS(0, 2, grid_axes > 1 ? 3 : 2));
}

/* One line, whatever a file's name or a library's message holds. */
static void report(const cli_command *command, const char *lead, const char *format, va_list args) {
    if (command->rank != 0) return;
    char line[LINE_SIZE];
    vsnprintf(line, sizeof line, format, args);
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ') *at = ' ';
    fprintf(stderr, "%s: %s\n", lead, line);
}

void cli_warn(const cli_command *command, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(command, "warning", format, args);
    va_end(args);
}

/* Returns `status`, or 1 if the results did not reach their reader. */
static int shut_down(cli_command *command, int status) {
    if (fflush(stdout) != 0 && status == 0) {
        fprintf(stderr, "%s: cannot write to stdout: %s\n", command->name, strerror(errno));
        status = 1;
    }
    if (command->ctx) shg_close(command->ctx);
    command->ctx = NULL;
    cli_release_folder(command);
    /* mpirun kills the job at the first failing exit, so nobody leaves before rank 0 has spoken. */
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return status;
}

struct cli_memory {
    LIST_ENTRY(cli_memory) link;
    max_align_t data[];
};

void cli_exit(cli_command *command, int status) {
    for (struct cli_memory *next, *at = LIST_FIRST(&command->memory); at; at = next) {
        next = LIST_NEXT(at, link);
        free(at);
    }
    exit(shut_down(command, status));
}

void cli_fail(cli_command *command, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(command, command->name, format, args);
    va_end(args);
    cli_exit(command, 1);
}

void cli_misuse(cli_command *command, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(command, command->name, format, args);
    va_end(args);
    cli_exit(command, 2);
}

void cli_check(cli_command *command) {
    if (command->ctx && shg_check(command->ctx) != SHG_OK)
        cli_fail(command, "%s", shg_error(command->ctx));
}

void *cli_allocate(cli_command *command, size_t bytes) {
    struct cli_memory *memory = bytes < PTRDIFF_MAX ? calloc(sizeof *memory + bytes, 1) : NULL;
    if (memory) LIST_INSERT_HEAD(&command->memory, memory, link);
    int everywhere = memory != NULL;
    MPI_Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (!memory || !everywhere) cli_fail(command, "out of memory: %zu bytes wanted", bytes);
    return memory->data;
}

void cli_free(void *memory) {
    if (!memory) return;
    struct cli_memory *whole = (void *)((char *)memory - offsetof(struct cli_memory, data));
    LIST_REMOVE(whole, link);
    free(whole);
}

int cli_finish(cli_command *command) {
    cli_check(command);
    return shut_down(command, 0);
}
