/* The subcommands of shg-fno. Each returns the exit status. */
#ifndef SHG_FNO_COMMANDS_H
#define SHG_FNO_COMMANDS_H

#include "common/cli.h"

int fno_train(cli_command *command, int argc, char **argv);
int fno_predict(cli_command *command, int argc, char **argv);
int fno_generate(cli_command *command, int argc, char **argv);

#endif
