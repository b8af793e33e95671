#include "trainer/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int from_rank_0(int (*job)(const char *path), const char *path) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int result = rank == 0 ? job(path) : 0;
    MPI_Bcast(&result, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return result;
}

static trainer_path copy_of(const char *path) {
    trainer_path copy;
    snprintf(copy.chars, sizeof copy.chars, "%s", path);
    return copy;
}

trainer_path path_join(cli_command *command, const char *start, const char *end) {
    trainer_path path;
    size_t length = strlen(start);
    if (length > 0 && start[length - 1] == '/' && *end == '/') end++;
    if (snprintf(path.chars, sizeof path.chars, "%s%s", start, end) >= (int)sizeof path.chars)
        cli_misuse(command, "--out is too long");
    return path;
}

static int exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool path_exists(const char *path) {
    return from_rank_0(exists, path) != 0;
}

/* These give 0 or an errno. */
static int directory_problem(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return errno;
    if (!S_ISDIR(status.st_mode)) return ENOTDIR;
    return access(path, W_OK | X_OK) == 0 ? 0 : errno;
}

static int output_problem(const char *path) {
    struct stat status;
    bool found = stat(path, &status) == 0;
    if (path[strlen(path) - 1] == '/' || (found && S_ISDIR(status.st_mode))) return EISDIR;
    if (found && access(path, W_OK) != 0) return errno;
    trainer_path copy = copy_of(path);
    return directory_problem(dirname(copy.chars));
}

void check_output(cli_command *command, const char *path) {
    int problem = from_rank_0(output_problem, path);
    if (problem) cli_fail(command, "--out: cannot write %s: %s", path, strerror(problem));
}

/* Where the last whole line of the first `count` ends. */
static off_t end_of_lines(int file, int64_t count) {
    char buffer[1 << 14];
    off_t end = 0, at = 0;
    for (ssize_t size = 0; count > 0 && (size = read(file, buffer, sizeof buffer)) > 0;
         at += size) {
        for (ssize_t i = 0; i < size && count > 0; i++) {
            if (buffer[i] != '\n') continue;
            end = at + i + 1;
            count--;
        }
    }
    return end;
}

static int rewrite_tail(const char *path, int64_t kept, const char *line) {
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) return errno;
    off_t end = end_of_lines(file, kept);
    ssize_t length = (ssize_t)strlen(line), written = pwrite(file, line, (size_t)length, end);
    int problem = written == length ? 0 : written < 0 ? errno : ENOSPC;
    if (ftruncate(file, problem ? end : end + length) != 0 && !problem) problem = errno;
    if (close(file) != 0 && !problem) problem = errno;
    return problem;
}

void write_after_lines(cli_command *command, const char *path, int64_t kept, const char *line) {
    int problem = command->rank == 0 ? rewrite_tail(path, kept, line) : 0;
    MPI_Bcast(&problem, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (problem) cli_fail(command, "cannot write %s: %s", path, strerror(problem));
}
