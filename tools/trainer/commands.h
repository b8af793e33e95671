/* The subcommands of shardgrad and shg-fno. Each returns the exit status. `classic` asks for the
 * flags, defaults and output of shg-fno. */
#ifndef SHG_TRAINER_COMMANDS_H
#define SHG_TRAINER_COMMANDS_H

#include "common/cli.h"

int trainer_train(cli_command *command, int argc, char **argv, bool classic);
int trainer_predict(cli_command *command, int argc, char **argv, bool classic);
int trainer_generate(cli_command *command, int argc, char **argv);

#endif
