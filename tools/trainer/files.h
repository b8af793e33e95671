/* The files that shg-fno writes itself. Rank 0 does the work, and every rank learns the result. */
#ifndef SHG_TRAINER_FILES_H
#define SHG_TRAINER_FILES_H

#include <limits.h>

#include "common/cli.h"

typedef struct {
    char chars[PATH_MAX];
} trainer_path;

/* `start`, which is the value of --out, followed by `end`. */
trainer_path path_join(cli_command *command, const char *start, const char *end);
bool path_exists(const char *path);

/* These end the command, with a message, if they fail. */
/* Checks, before long work, that its result can be written. */
void check_output(cli_command *command, const char *path);
/* Puts `line` after the file's first `kept` lines, in place of any others. It may be empty. */
void write_after_lines(cli_command *command, const char *path, int64_t kept, const char *line);

#endif
