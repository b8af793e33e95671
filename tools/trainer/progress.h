/* A progress bar with the time left, which rank 0 draws on stderr. */
#ifndef SHG_TRAINER_PROGRESS_H
#define SHG_TRAINER_PROGRESS_H

#include "common/cli.h"

typedef struct {
    bool shown, terminal;
    int64_t first, total;
    double started, drawn;
} trainer_progress;

trainer_progress progress_start(const cli_command *command, int64_t done, int64_t total);
/* Redraws a terminal's line, which the next output overwrites. A log gets a line now and then. */
CLI_PRINTF(3)
void progress_update(trainer_progress *progress, int64_t done, const char *format, ...);
/* The same, as a line that stays. */
CLI_PRINTF(3) void progress_line(trainer_progress *progress, int64_t done, const char *format, ...);

#endif
