/* An output folder that belongs to one run at a time.
 *
 * Rank 0 holds an advisory lock on a file in it. The system lifts that when the process ends, so a
 * killed run never blocks the one that resumes it. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cli.h"

#define LOCK_NAME "/.lock"

/* Makes the folder and its parents, and counts those that are new. Gives 0 or an errno. */
static int make_folders(cli_folder *folder) {
    char path[PATH_MAX];
    if (strlen(folder->path) + sizeof LOCK_NAME > sizeof path) return ENAMETOOLONG;
    snprintf(path, sizeof path, "%s/", folder->path);
    int problem = 0;
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        problem = mkdir(path, 0777) == 0 ? 0 : errno;
        folder->made += problem == 0;
        *slash = '/';
    }
    return problem == EEXIST ? 0 : problem;
}

/* Gives 0 or an errno: EWOULDBLOCK if another run has the lock, and ENOLCK if there are no locks.
 */
static int lock_folder(cli_folder *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s" LOCK_NAME, folder->path);
    for (;;) {
        int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (file < 0) return errno;
        bool locked = flock(file, LOCK_EX | LOCK_NB) == 0;
        if (!locked && errno == EWOULDBLOCK) {
            close(file);
            return EWOULDBLOCK;
        }
        /* A run that was ending may have removed the file between our opening and locking it. */
        struct stat held, named;
        if (!locked || fstat(file, &held) != 0 ||
            (stat(path, &named) == 0 && held.st_ino == named.st_ino)) {
            folder->lock = file;
            folder->held = true;
            return locked ? 0 : ENOLCK;
        }
        close(file);
    }
}

void cli_claim_folder(cli_command *command, const char *flag, const char *path) {
    int problem = 0;
    if (command->rank == 0) {
        command->folder = (cli_folder){.path = path};
        problem = make_folders(&command->folder);
        if (!problem) problem = lock_folder(&command->folder);
    }
    MPI_Bcast(&problem, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (problem == ENOLCK)
        cli_warn(command, "%s has no file locks, so nothing stops a second run from using it",
                 path);
    else if (problem == EWOULDBLOCK)
        cli_fail(command, "%s %s is in use by another run; wait for it, or use another %s", flag,
                 path, flag);
    else if (problem)
        cli_fail(command, "%s: cannot write in %s: %s", flag, path, strerror(problem));
}

void cli_release_folder(cli_command *command) {
    cli_folder *folder = &command->folder;
    if (!folder->held) return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s" LOCK_NAME, folder->path);
    unlink(path);
    close(folder->lock);
    /* A run that was refused leaves nothing behind. rmdir() spares a folder that holds files. */
    for (char *slash; folder->made > 0 && (slash = strrchr(path, '/'));) {
        *slash = 0;
        if (slash > path && slash[-1] == '/') continue;
        if (rmdir(path) != 0) break;
        folder->made--;
    }
    *folder = (cli_folder){0};
}
