/* generate: picks the problem, and holds what the problems share. */
#include "trainer/generate.h"

#include <stdlib.h>
#include <string.h>

#include "trainer/commands.h"

int64_t generate_share_start(const cli_command *command, int64_t total, int rank) {
    int64_t extra = total % command->ranks;
    return rank * (total / command->ranks) + (rank < extra ? rank : extra);
}

void generate_save(cli_command *command, shg_dims share, float *values, const char *path) {
    shg_ctx *ctx = command->ctx;
    shg_tensor all =
        shg_from_block(ctx, SHG_F32, share, shg_split(ctx, SHG_DIMS(0, 0, 0)), values, NULL);
    free(values);
    shg_save(all, path);
    shg_release(all);
}

int trainer_generate(cli_command *command, int argc, char **argv) {
    if (argc < 2 || *argv[1] == '-') return generate_darcy(command, argc, argv);
    if (strcmp(argv[1], "darcy") == 0) return generate_darcy(command, argc - 1, argv + 1);
    if (strcmp(argv[1], "navier-stokes") == 0)
        return generate_navier_stokes(command, argc - 1, argv + 1);
    cli_misuse(command, "unknown problem '%s'; use darcy or navier-stokes", argv[1]);
}
