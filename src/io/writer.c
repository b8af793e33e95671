#include "io/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "dist/transport.h"

enum { MAX_TEMPORARIES = 1000, KEPT_OF_NAME = 200 };

static bool fail(const shg_writer *writer, const char *cause) {
    shg_world_fail(writer->world, SHG_ERR_FILE, "cannot write %s: %s", writer->path, cause);
    return false;
}

static bool put_bytes(shg_writer *writer, int64_t offset, const char *bytes, int64_t count) {
    for (int64_t done = 0; done < count;) {
        ssize_t put =
            pwrite(writer->descriptor, bytes + done, (size_t)(count - done), offset + done);
        if (put == 0) return fail(writer, strerror(ENOSPC));
        if (put < 0 && errno != EINTR) return fail(writer, strerror(errno));
        if (put > 0) done += put;
    }
    return true;
}

/* The length of the path's folder, with its slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* A link is written through, and nothing but a regular file is replaced. */
static bool find_target(shg_writer *writer) {
    struct stat facts;
    if (stat(writer->path, &facts) != 0) {
        if (errno != ENOENT) return fail(writer, strerror(errno));
        snprintf(writer->target, sizeof writer->target, "%s", writer->path);
        return true;
    }
    if (S_ISDIR(facts.st_mode)) return fail(writer, "it is a directory");
    if (!S_ISREG(facts.st_mode)) return fail(writer, "it is not a regular file");
    if (access(writer->path, W_OK) != 0 || !realpath(writer->path, writer->target))
        return fail(writer, strerror(errno));
    return true;
}

static bool still_named(int descriptor, const char *path) {
    struct stat held, named;
    return fstat(descriptor, &held) == 0 && lstat(path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

/* A writer holds a lock on its temporary file, so one that can be locked was left by a kill. */
static void remove_if_abandoned(const char *path) {
    int descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) return;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && still_named(descriptor, path)) unlink(path);
    close(descriptor);
}

static bool make_temporary(shg_writer *writer) {
    char *path = writer->shared.temporary;
    int folder = folder_length(writer->target);
    for (int i = 0; i < MAX_TEMPORARIES; i++) {
        if (snprintf(path, PATH_MAX, "%.*s.%.*s.partial%d", folder, writer->target, KEPT_OF_NAME,
                     writer->target + folder, i) >= PATH_MAX)
            return fail(writer, strerror(ENAMETOOLONG));
        remove_if_abandoned(path);
        int made = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (made < 0 && errno != EEXIST) return fail(writer, strerror(errno));
        if (made < 0) continue;
        /* Some file systems have no locks. There, no temporary file is taken for abandoned. */
        bool contested = flock(made, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (!contested && still_named(made, path)) {
            writer->lock = made;
            return true;
        }
        close(made);
    }
    return fail(writer, "its folder is full of .partial files");
}

/* Fails early, and before a write past the process's limit would raise SIGXFSZ. */
static bool check_room(const shg_writer *writer, int64_t bytes) {
    struct rlimit limit;
    struct statvfs disk;
    shg_text cause = {""};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes > limit.rlim_cur)
        shg_text_add(&cause, "%s", strerror(EFBIG));
    else if (writer->lock >= 0 && fstatvfs(writer->lock, &disk) == 0 && disk.f_blocks > 0 &&
             disk.f_frsize > 0 && (uint64_t)bytes / disk.f_frsize > disk.f_bfree)
        shg_text_add(&cause, "%s", strerror(ENOSPC));
    if (!*cause.chars) return true;
    shg_text_add(&cause, "; it takes %" PRId64 " bytes", bytes);
    return fail(writer, cause.chars);
}

static bool keep_permissions(const shg_writer *writer, mode_t more) {
    struct stat old;
    return stat(writer->target, &old) == 0 &&
           fchmod(writer->lock, (old.st_mode & 0777) | more) == 0;
}

bool shg_writer_open(shg_writer *writer, shg_world *world, const char *path, const void *header,
                     int64_t header_bytes, int64_t data_bytes) {
    bool root = world->mesh.rank == 0;
    *writer = (shg_writer){world, path, -1, -1, .shared.data_start = header_bytes};
    if (!path || !*path)
        shg_world_fail(world, SHG_ERR_ARGUMENT, "cannot write a file with no name");
    if (root && path && world->status == SHG_OK && find_target(writer) && make_temporary(writer))
        keep_permissions(writer, S_IWUSR);
    if (!shg_host_broadcast(world, &writer->shared, sizeof writer->shared, 0) ||
        !check_room(writer, writer->shared.data_start + data_bytes))
        return false;
    writer->descriptor = open(writer->shared.temporary, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
    if (writer->descriptor < 0)
        return fail(writer, errno == ENOENT ? "not every rank sees its folder" : strerror(errno));
    return !root || put_bytes(writer, 0, header, header_bytes);
}

bool shg_writer_put(shg_writer *writer, int64_t start, const int64_t *shape,
                    const shg_block *host) {
    shg_block file = shg_dense_block(NULL, host->dtype, host->ndim, shape);
    int64_t size = shg_dtype_size(host->dtype), run = 1;
    int outer = host->ndim;
    for (; outer > 0 && file.strides[outer - 1] == run; outer--) run *= host->shape[outer - 1];
    for (int64_t done = 0; done < shg_block_count(host); done += run) {
        int64_t at = 0, rest = done;
        for (int d = host->ndim - 1; d >= 0; rest /= host->shape[d--])
            at += (host->offset[d] + rest % host->shape[d]) * file.strides[d];
        if (!put_bytes(writer, writer->shared.data_start + start + at * size,
                       (const char *)host->data + done * size, run * size))
            return false;
    }
    return true;
}

/* Makes the rename last through a power cut, where the file system allows. */
static void sync_folder(char *path) {
    path[folder_length(path)] = 0;
    int folder = open(*path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
}

static bool put_in_place(shg_writer *writer) {
    keep_permissions(writer, 0);
    if (rename(writer->shared.temporary, writer->target) != 0) return fail(writer, strerror(errno));
    sync_folder(writer->target);
    return true;
}

shg_status shg_writer_close(shg_writer *writer) {
    if (writer->descriptor >= 0) {
        if (writer->world->status == SHG_OK && fsync(writer->descriptor) != 0 && errno != EINVAL)
            fail(writer, strerror(errno));
        if (close(writer->descriptor) != 0 && errno != EINTR) fail(writer, strerror(errno));
    }
    bool whole = shg_consensus_wait(writer->world) == SHG_OK;
    if (writer->lock >= 0) {
        if (!whole || !put_in_place(writer)) unlink(writer->shared.temporary);
        close(writer->lock);
    }
    return shg_consensus_wait(writer->world);
}
