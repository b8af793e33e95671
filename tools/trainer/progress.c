#include "trainer/progress.h"

#include <math.h>
#include <stdarg.h>
#include <unistd.h>

enum { BAR = 12 };
static const double terminal_pause = 0.1, log_pause = 10; /* seconds */

trainer_progress progress_start(const cli_command *command, int64_t done, int64_t total) {
    double now = MPI_Wtime();
    return (trainer_progress){
        command->rank == 0, isatty(STDERR_FILENO) == 1, done, total, now, now};
}

static void draw(trainer_progress *progress, int64_t done, bool stays, const char *format,
                 va_list args) {
    progress->drawn = MPI_Wtime();
    double fraction = progress->total > 0 ? (double)done / (double)progress->total : 1;
    double pace = (progress->drawn - progress->started) / fmax((double)(done - progress->first), 1);
    long left = lround(pace * (double)(progress->total - done));
    char text[160], bar[BAR + 1] = "";
    vsnprintf(text, sizeof text, format, args);
    for (int i = 0; i < BAR; i++) bar[i] = i + 1 <= fraction * BAR ? '#' : '.';
    fprintf(stderr, "%s[%s] %3.0f%% %ld:%02ld:%02ld left  %s%s", progress->terminal ? "\033[K" : "",
            bar, floor(100 * fraction), left / 3600, left / 60 % 60, left % 60, text,
            stays || !progress->terminal ? "\n" : "\r");
}

void progress_update(trainer_progress *progress, int64_t done, const char *format, ...) {
    double pause = progress->terminal ? terminal_pause : log_pause;
    if (!progress->shown || MPI_Wtime() - progress->drawn < pause) return;
    va_list args;
    va_start(args, format);
    draw(progress, done, false, format, args);
    va_end(args);
}

void progress_line(trainer_progress *progress, int64_t done, const char *format, ...) {
    if (!progress->shown) return;
    va_list args;
    va_start(args, format);
    draw(progress, done, true, format, args);
    va_end(args);
}
