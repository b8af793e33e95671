/* The subcommands of shardgrad and shg-fno. Each returns the exit status. `classic` asks for the
 * flags, defaults and output of shg-fno. */
#ifndef SHG_FNO_COMMANDS_H
#define SHG_FNO_COMMANDS_H

#include "common/cli.h"

int fno_train(cli_command *command, int argc, char **argv, bool classic);
int fno_predict(cli_command *command, int argc, char **argv, bool classic);
int fno_generate(cli_command *command, int argc, char **argv);

#endif
