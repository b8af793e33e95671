/* Refusing an output that would destroy a user's file. */
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/cli.h"

/* A source's file is its text up to some ':', '[' or '@', or all of it. */
static bool is_file_of(const char *path, const char *source) {
    struct stat output, input;
    if (stat(path, &output) != 0) return false;
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s", source);
    for (size_t end = strlen(file); end > 0; end--) {
        if (!strchr(":[@", file[end])) continue;
        file[end] = 0;
        if (stat(file, &input) == 0)
            return input.st_dev == output.st_dev && input.st_ino == output.st_ino;
    }
    return false;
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
