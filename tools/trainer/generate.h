/* The problems that `generate` solves. The ranks share out the samples. */
#ifndef SHG_TRAINER_GENERATE_H
#define SHG_TRAINER_GENERATE_H

#include "common/cli.h"

int generate_darcy(cli_command *command, int argc, char **argv);
int generate_navier_stokes(cli_command *command, int argc, char **argv);

/* The first of `total` items that a rank takes. Its share ends where the next rank's starts. */
int64_t generate_share_start(const cli_command *command, int64_t total, int rank);
/* Saves float32 samples, of which this rank has a `share` of that shape. It frees `values`. */
void generate_save(cli_command *command, shg_dims share, float *values, const char *path);

#endif
