#include "io/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "dist/transport.h"

enum { MAX_CLAIMS = 1000, MAX_LINKS = 40, KEPT_OF_NAME = 200, TOKEN_DIGITS = 16 };

static bool fail(const shg_writer *writer, const char *cause) {
    shg_world_fail(writer->world, SHG_ERR_FILE, "cannot write %s: %s", writer->path, cause);
    return false;
}

bool shg_writer_put(shg_writer *writer, int64_t offset, const void *bytes, int64_t count) {
    if (writer->descriptor < 0)
        writer->descriptor = open(writer->shared.temporary, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
    if (writer->descriptor < 0)
        return fail(writer, errno == ENOENT ? "not every rank sees its folder" : strerror(errno));
    for (int64_t done = 0; done < count;) {
        ssize_t put = pwrite(writer->descriptor, (const char *)bytes + done, (size_t)(count - done),
                             offset + done);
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

/* A link is written through, even to a file that does not exist yet. */
static bool follow_links(shg_writer *writer) {
    char *target = writer->target, link[PATH_MAX];
    if (snprintf(target, PATH_MAX, "%s", writer->path) >= PATH_MAX)
        return fail(writer, strerror(ENAMETOOLONG));
    for (int followed = 0; followed < MAX_LINKS; followed++) {
        ssize_t length = readlink(target, link, sizeof link);
        if (length < 0) return true;
        int kept = *link == '/' ? 0 : folder_length(target);
        if (kept + length >= PATH_MAX) return fail(writer, strerror(ENAMETOOLONG));
        memcpy(target + kept, link, (size_t)length);
        target[kept + length] = 0;
    }
    return fail(writer, strerror(ELOOP));
}

/* Nothing but a regular file is replaced. */
static bool find_target(shg_writer *writer) {
    struct stat facts;
    if (stat(writer->path, &facts) != 0)
        return errno == ENOENT ? follow_links(writer) : fail(writer, strerror(errno));
    if (S_ISDIR(facts.st_mode)) return fail(writer, "it is a directory");
    if (!S_ISREG(facts.st_mode)) return fail(writer, "it is not a regular file");
    return access(writer->path, W_OK) == 0 ? follow_links(writer) : fail(writer, strerror(errno));
}

/* The hidden file ".NAME.ENDING" beside the target. False if that is too long. */
static bool name_beside(const shg_writer *writer, char path[PATH_MAX], const char *ending,
                        const char *more) {
    int folder = folder_length(writer->target);
    return snprintf(path, PATH_MAX, "%.*s.%.*s.%s%s", folder, writer->target, KEPT_OF_NAME,
                    writer->target + folder, ending, more) < PATH_MAX;
}

static bool still_named(int descriptor, const char *path) {
    struct stat held, named;
    return fstat(descriptor, &held) == 0 && lstat(path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

static void remove_if_abandoned(const shg_writer *writer) {
    const char *path = writer->claim_path;
    int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) return;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && still_named(descriptor, path)) {
        char token[TOKEN_DIGITS + 1] = "", temporary[PATH_MAX];
        if (read(descriptor, token, TOKEN_DIGITS) == TOKEN_DIGITS &&
            strspn(token, "0123456789abcdef") == TOKEN_DIGITS &&
            name_beside(writer, temporary, token, ".tmp"))
            unlink(temporary);
        unlink(path);
    }
    close(descriptor);
}

static bool make_claim(shg_writer *writer) {
    char *path = writer->claim_path, number[16];
    for (int i = 0; i < MAX_CLAIMS; i++) {
        snprintf(number, sizeof number, "%d", i);
        if (!name_beside(writer, path, "partial", number))
            return fail(writer, strerror(ENAMETOOLONG));
        remove_if_abandoned(writer);
        int made = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (made < 0 && errno != EEXIST) return fail(writer, strerror(errno));
        if (made < 0) continue;
        /* Some file systems have no locks. There, no claim is taken for abandoned. */
        bool contested = flock(made, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (!contested && still_named(made, path)) {
            writer->claim = made;
            return true;
        }
        close(made);
    }
    return fail(writer, "its folder is full of .partial files");
}

static bool make_temporary(shg_writer *writer) {
    uint64_t random = 0;
    char token[TOKEN_DIGITS + 1];
    if (getrandom(&random, sizeof random, 0) < 0) return fail(writer, strerror(errno));
    snprintf(token, sizeof token, "%016" PRIx64, random);
    if (!name_beside(writer, writer->shared.temporary, token, ".tmp"))
        return fail(writer, strerror(ENAMETOOLONG));
    if (write(writer->claim, token, TOKEN_DIGITS) < 0) return fail(writer, strerror(errno));
    writer->descriptor =
        open(writer->shared.temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return writer->descriptor >= 0 || fail(writer, strerror(errno));
}

/* Fails early, and before a write past the process's limit would raise SIGXFSZ. */
static bool check_room(const shg_writer *writer, int64_t bytes) {
    struct rlimit limit;
    struct statvfs disk;
    shg_text cause = {""};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes > limit.rlim_cur)
        shg_text_add(&cause, "%s", strerror(EFBIG));
    else if (writer->claim >= 0 && fstatvfs(writer->claim, &disk) == 0 && disk.f_blocks > 0 &&
             disk.f_frsize > 0 && (uint64_t)bytes / disk.f_frsize > disk.f_bfree)
        shg_text_add(&cause, "%s", strerror(ENOSPC));
    if (!*cause.chars) return true;
    shg_text_add(&cause, "; it takes %" PRId64 " bytes", bytes);
    return fail(writer, cause.chars);
}

static bool keep_permissions(const shg_writer *writer, mode_t more) {
    struct stat old;
    return stat(writer->target, &old) == 0 &&
           chmod(writer->shared.temporary, (old.st_mode & 0777) | more) == 0;
}

bool shg_writer_open(shg_writer *writer, shg_world *world, const char *path, int64_t header_bytes,
                     int64_t data_bytes) {
    *writer = (shg_writer){world, path, -1, -1, .shared.data_start = header_bytes};
    if (!path || !*path)
        shg_world_fail(world, SHG_ERR_ARGUMENT, "cannot write a file with no name");
    shg_note_name(world, "write a file");
    shg_note_text(world, path);
    if (world->mesh.rank == 0 && path && world->status == SHG_OK && find_target(writer) &&
        make_claim(writer) && check_room(writer, header_bytes + data_bytes) &&
        make_temporary(writer))
        keep_permissions(writer, S_IWUSR);
    return shg_host_broadcast(world, &writer->shared, sizeof writer->shared, 0) &&
           (world->mesh.rank == 0 || check_room(writer, writer->shared.data_start + data_bytes));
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
    if (writer->claim >= 0) {
        if (!whole || !put_in_place(writer)) unlink(writer->shared.temporary);
        unlink(writer->claim_path);
        close(writer->claim);
    }
    return shg_consensus_wait(writer->world);
}
