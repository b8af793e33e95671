/* Refusing an output that would destroy a user's file. */
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/cli.h"

static bool is_same_file(const char *path, const struct stat *output) {
    struct stat input;
    return stat(path, &input) == 0 && input.st_dev == output->st_dev &&
           input.st_ino == output->st_ino;
}

/* A source's file, or pattern of files, is its text up to some ':', '[' or '@', or all of it. */
static bool is_file_of(const char *path, const char *source) {
    struct stat output, input;
    if (stat(path, &output) != 0) return false;
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s", source);
    bool same = false;
    for (size_t end = strlen(file); !same && end > 0; end--) {
        if (!strchr(":[@", file[end])) continue;
        file[end] = 0;
        if (stat(file, &input) == 0) return is_same_file(file, &output);
        glob_t matches = {0};
        if (strchr(file, '*')) glob(file, GLOB_NOSORT, NULL, &matches);
        for (size_t i = 0; i < matches.gl_pathc; i++)
            same |= is_same_file(matches.gl_pathv[i], &output);
        globfree(&matches);
    }
    return same;
}

void cli_check_not_input(cli_command *command, const char *out_flag, const char *path,
                         const char *flag, const char *source) {
    int same = command->rank == 0 && source && is_file_of(path, source);
    MPI_Bcast(&same, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (same) cli_misuse(command, "%s %s would overwrite the file of %s", out_flag, path, flag);
}

void cli_check_npy_name(cli_command *command, const char *path) {
    static const char *const endings[] = {".npz", ".safetensors", ".mat", ".h5",  ".hdf5", ".hdf",
                                          ".nc",  ".pt",          ".pth", ".png", ".csv"};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < sizeof endings / sizeof *endings; i++)
        if (strcasecmp(ending, endings[i]) == 0)
            cli_misuse(command, "cannot write %s: the output is always .npy", path);
}
