#include "io/source/paths.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

/* A folder that cannot be searched might hold samples, so it is an error. */
static int stop_unless_absent(const char *path, int error) {
    (void)path;
    return error != ENOENT && error != ENOTDIR;
}

/* Globs the first `length` characters and then `suffix`. In the former, only a `wild` star is
 * special. Gives glob()'s result. */
static int find(const char *text, size_t length, bool wild, const char *suffix, int flags,
                glob_t *files) {
    char pattern[2 * PATH_MAX + 16], *end = pattern;
    for (size_t i = 0; i < length; i++) {
        if (strchr("[]?\\", text[i]) || (text[i] == '*' && !wild)) *end++ = '\\';
        *end++ = text[i];
    }
    memcpy(end, suffix, strlen(suffix) + 1);
    return glob(pattern, flags | GLOB_NOSORT, stop_unless_absent, files);
}

static int by_value(const void *a, const void *b) {
    return shg_compare_names(*(char *const *)a, *(char *const *)b);
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The longest start of the text that may be a path, and is shorter than `length`; or 0. */
static size_t shorter(const char *source, size_t length) {
    while (--length > 0 && !strchr(":[@", source[length])) continue; /* the terminator matches */
    return length;
}

/* The length of the longest start that is a folder, or that is anything else; or 0. */
static size_t existing(const char *source, size_t end, bool folder) {
    char path[PATH_MAX];
    struct stat facts;
    for (size_t length = end; (length = shorter(source, length)) > 0;) {
        memcpy(path, source, length);
        path[length] = 0;
        if (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode) == folder) return length;
    }
    return 0;
}

static bool finish(shg_reader *reader, shg_paths *paths, int result,
                   int (*order)(const void *, const void *)) {
    if (result == GLOB_NOSPACE) return shg_reader_out_of_memory(reader, PATH_MAX);
    if (result == GLOB_ABORTED) return shg_reader_fail(reader, "a folder of it cannot be listed");
    if (paths->files.gl_pathc == 0) return shg_reader_fail(reader, "%s", strerror(ENOENT));
    qsort(paths->files.gl_pathv, paths->files.gl_pathc, sizeof(char *), order);
    return true;
}

/* The `the_well` package takes these files, in this order. */
static bool find_in_folder(shg_reader *reader, const char *source, shg_paths *paths) {
    size_t length = paths->length - (source[paths->length - 1] == '/');
    int result = find(source, length, false, "/*.h5", 0, &paths->files);
    if (result == 0 || result == GLOB_NOMATCH)
        result = find(source, length, false, "/*.hdf5", result ? 0 : GLOB_APPEND, &paths->files);
    if (result == GLOB_NOMATCH && paths->files.gl_pathc == 0)
        return shg_reader_fail(reader, "it is a directory with no .h5 or .hdf5 file; name a file, "
                                       "or a pattern such as DIR/*.nc");
    return finish(reader, paths, result, by_bytes);
}

bool shg_find_paths(shg_reader *reader, const char *source, shg_paths *paths) {
    size_t end = strnlen(source, PATH_MAX - 1) + 1;
    *paths = (shg_paths){.length = existing(source, end, false)};
    if (paths->length)
        return finish(reader, paths, find(source, paths->length, false, "", 0, &paths->files),
                      by_bytes);
    paths->several = true;
    const char *star = strchr(source, '*');
    for (size_t length = end; star && source + (length = shorter(source, length)) > star;) {
        int result = find(source, length, true, "", 0, &paths->files);
        paths->length = length;
        if (result != GLOB_NOMATCH) return finish(reader, paths, result, by_value);
    }
    if ((paths->length = existing(source, end, true))) return find_in_folder(reader, source, paths);
    if (star && (size_t)(star - source) < strcspn(source, ":"))
        return shg_reader_fail(reader, "no file matches it");
    struct stat facts;
    return shg_reader_fail(reader, "%s", strerror(stat(source, &facts) != 0 ? errno : ENOENT));
}
