/* shg-convert, which is also `shardgrad convert`: lists a file's arrays, or writes a source as
 * .npy. */
#ifndef SHG_CONVERT_CONVERT_H
#define SHG_CONVERT_CONVERT_H

#include "common/cli.h"

/* Returns the exit status. */
int convert_main(cli_command *command, int argc, char **argv);

#endif
