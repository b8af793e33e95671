/* Opening a file, and its list of arrays. */
#include "io/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MATLAB_HEADER = 128, FIRST_USER_BLOCK = 512, NAMES_WIDTH = 280 };

bool shg_reader_fail(shg_reader *reader, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(reader->why, sizeof reader->why, format, args);
    va_end(args);
    /* A name from a file must not break the line, or drive the terminal. */
    for (char *at = reader->why; *at; at++)
        if ((unsigned char)*at < ' ') *at = '?';
    reader->status = SHG_ERR_FILE;
    return false;
}

bool shg_reader_out_of_memory(shg_reader *reader, int64_t bytes) {
    shg_reader_fail(reader, "out of memory for %" PRId64 " bytes", bytes);
    reader->status = SHG_ERR_MEMORY;
    return false;
}

void *shg_reader_alloc(shg_reader *reader, int64_t bytes) {
    void *memory = calloc(1, (size_t)shg_max_i64(bytes, 1));
    if (!memory) shg_reader_out_of_memory(reader, bytes);
    return memory;
}

char *shg_reader_copy_text(shg_reader *reader, const char *text) {
    size_t bytes = strlen(text) + 1;
    char *copy = shg_reader_alloc(reader, (int64_t)bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

bool shg_reader_fetch(shg_reader *reader, int64_t offset, void *to, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t got =
            pread(reader->descriptor, (char *)to + done, (size_t)(bytes - done), offset + done);
        if (got == 0) return shg_reader_fail(reader, "it is truncated");
        if (got < 0 && errno != EINTR) return shg_reader_fail(reader, "%s", strerror(errno));
        if (got > 0) done += got;
    }
    return true;
}

/* Empty axes do not excuse the others, whose product still sets strides. */
bool shg_is_within_file_limits(int64_t ndim, const int64_t *shape) {
    int64_t count = 1;
    for (int64_t d = 0; d < ndim; d++) {
        if (shape[d] < 0 || shape[d] > SHG_FILE_MAX_ELEMENTS / count) return false;
        count *= shg_max_i64(shape[d], 1);
    }
    return true;
}

static bool make_room(shg_reader *reader) {
    if (reader->count < reader->capacity) return true;
    int64_t capacity = 2 * reader->capacity + 4, bytes = capacity * (int64_t)sizeof(shg_array);
    shg_array *arrays = realloc(reader->arrays, (size_t)bytes);
    if (!arrays) return shg_reader_out_of_memory(reader, bytes);
    reader->arrays = arrays;
    reader->capacity = capacity;
    return true;
}

shg_array *shg_reader_add(shg_reader *reader, const char *name, shg_element element, int64_t ndim,
                          const int64_t *shape) {
    if (ndim <= SHG_MAX_DIMS && !shg_is_within_file_limits(ndim, shape)) {
        shg_reader_fail(reader, "it claims the shape %s, beyond the limit of 2^56 elements",
                        shg_shape_text((int)ndim, shape).chars);
        return NULL;
    }
    char *copy = make_room(reader) ? shg_reader_copy_text(reader, name) : NULL;
    if (!copy) return NULL;
    shg_array *array = &reader->arrays[reader->count++];
    *array = (shg_array){.element = element};
    array->info.name = copy;
    array->info.stored = shg_element_name(element);
    array->info.dtype = shg_element_dtype(element);
    if (ndim > SHG_MAX_DIMS) {
        bool noted = shg_array_refuse(reader, array, "it has %" PRId64 " axes, and the limit is %d",
                                      ndim, SHG_MAX_DIMS);
        return noted ? array : NULL;
    }
    array->info.shape.count = ndim;
    for (int d = 0; d < ndim; d++) {
        array->info.shape.at[d] = shape[d];
        array->chunk[d] = 1;
    }
    return array;
}

bool shg_array_refuse(shg_reader *reader, shg_array *array, const char *format, ...) {
    if (array->info.problem) return true;
    char problem[SHG_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(problem, sizeof problem, format, args);
    va_end(args);
    array->info.stored = "other";
    array->info.problem = shg_reader_copy_text(reader, problem);
    return array->info.problem != NULL;
}

bool shg_array_needs_file(shg_reader *reader, shg_array *array, const char *path, int64_t size,
                          int64_t first, int64_t last) {
    shg_needed_file *file = shg_reader_alloc(reader, (int64_t)(sizeof *file + strlen(path) + 1));
    if (!file) return false;
    *file = (shg_needed_file){array->needs, size, first, last, false};
    memcpy(file->path, path, strlen(path) + 1);
    array->needs = file;
    return true;
}

static bool starts_with(const char *bytes, const char *magic) {
    return memcmp(bytes, magic, strlen(magic)) == 0;
}

/* HDF5's signature follows a user block of 0, 512, 1024, ... bytes. */
static bool is_hdf5(shg_reader *reader) {
    char bytes[8];
    for (int64_t at = 0; at + 8 <= reader->size; at = at ? 2 * at : FIRST_USER_BLOCK)
        if (shg_reader_fetch(reader, at, bytes, 8) && starts_with(bytes, "\211HDF\r\n\032\n"))
            return true;
    return false;
}

static const shg_format *detect(shg_reader *reader, const char *head) {
    const char *version = head + MATLAB_HEADER - 4;
    if (starts_with(head, "\223NUMPY")) return &shg_npy_format;
    if (starts_with(head, "PK\3\4") || starts_with(head, "PK\5\6")) return &shg_npz_format;
    if (memcmp(version, "\0\1IM", 4) == 0 || memcmp(version, "\1\0MI", 4) == 0)
        return &shg_mat5_format;
    if (memcmp(version, "\0\2IM", 4) == 0 || memcmp(version, "\2\0MI", 4) == 0)
        return &shg_mat73_format;
    if (head[8] == '{' && head[7] == 0) return &shg_safetensors_format;
    if (starts_with(head, "CDF\1") || starts_with(head, "CDF\2") || starts_with(head, "CDF\5") ||
        starts_with(head, "\16\3\23\1")) /* the last is HDF4 */
        return &shg_netcdf_format;
    if (is_hdf5(reader)) return &shg_hdf5_format;
    return head[8] == '{' ? &shg_safetensors_format : NULL;
}

static bool open_descriptor(shg_reader *reader) {
    struct stat facts;
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    reader->descriptor = open(reader->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (reader->descriptor < 0 || fstat(reader->descriptor, &facts) != 0)
        return shg_reader_fail(reader, "%s", strerror(errno));
    if (S_ISDIR(facts.st_mode)) return shg_reader_fail(reader, "it is a directory");
    if (!S_ISREG(facts.st_mode)) return shg_reader_fail(reader, "it is not a regular file");
    reader->size = facts.st_size;
    return reader->size > 0 || shg_reader_fail(reader, "it is empty");
}

static int by_name(const void *a, const void *b) {
    return shg_compare_names(((const shg_array *)a)->info.name, ((const shg_array *)b)->info.name);
}

/* Frees the format's state and the list of arrays. */
static void drop_contents(shg_reader *reader) {
    if (reader->state) reader->format->close(reader);
    shg_reader_unload(reader);
    for (shg_array *array = reader->arrays; reader->count > 0; reader->count--, array++) {
        free((char *)array->info.name);
        free((char *)array->info.problem);
        free((char *)array->info.units);
        for (int d = 0; d < SHG_MAX_DIMS; d++) free((char *)array->info.axis_names[d]);
        for (shg_needed_file *file = array->needs, *next = NULL; file; file = next) {
            next = file->next;
            free(file);
        }
    }
    free(reader->arrays);
}

/* A netCDF-4 file has been listed as HDF5, and now goes to netCDF's own library. It stays with HDF5
 * where that library would fail for want of locks, or would not notice missing values. */
static bool prefer_netcdf(shg_reader *reader) {
    bool suitable = !reader->lockless;
    for (int64_t i = 0; i < reader->count; i++) {
        shg_array *array = &reader->arrays[i];
        suitable = suitable && !array->needs && !array->broken;
        if (shg_netcdf_format.open ||
            !(shg_packing_changes_values(&array->packing) || array->packing.flip_sign))
            continue;
        array->broken = true;
        if (!shg_array_refuse(
                reader, array,
                "it is a packed or masked netCDF variable; install %s and build again",
                shg_netcdf_format.library))
            return false;
    }
    if (!suitable || !shg_netcdf_format.open) return true;
    shg_reader other = {&shg_netcdf_format, .path = reader->path, .descriptor = reader->descriptor,
                        .size = reader->size};
    bool opened = other.format->open(&other);
    drop_contents(opened ? reader : &other);
    if (opened) *reader = other;
    return opened || other.status != SHG_ERR_MEMORY || shg_reader_out_of_memory(reader, 0);
}

bool shg_reader_open(shg_reader *reader, const char *path) {
    char head[MATLAB_HEADER] = {0};
    *reader = (shg_reader){.descriptor = -1};
    reader->path = shg_reader_copy_text(reader, path);
    if (!reader->path || !open_descriptor(reader) ||
        !shg_reader_fetch(reader, 0, head, shg_min_i64(reader->size, sizeof head)))
        return false;
    const shg_format *format = reader->format = detect(reader, head);
    if (!format && starts_with(head, "version https://git-lfs"))
        return shg_reader_fail(reader, "it is a Git LFS pointer; fetch the data with git lfs pull");
    if (!format)
        return shg_reader_fail(reader, "it is not a .npy, .npz, safetensors, MATLAB (v5 or later), "
                                       "HDF5 or netCDF file, or its header is truncated");
    if (!format->open)
        return shg_reader_fail(reader,
                               "this build cannot read %s files; install %s and build again",
                               format->name, format->library);
    if (!format->open(reader) || (reader->is_netcdf4 && !prefer_netcdf(reader))) return false;
    if (reader->count) qsort(reader->arrays, (size_t)reader->count, sizeof(shg_array), by_name);
    return true;
}

void shg_reader_unload(shg_reader *reader) {
    for (int64_t i = 0; i < reader->count; i++) {
        free(reader->arrays[i].values);
        reader->arrays[i].values = NULL;
    }
}

void shg_reader_close(shg_reader *reader) {
    drop_contents(reader);
    if (reader->descriptor >= 0) close(reader->descriptor);
    free(reader->scratch);
    free(reader->path);
    *reader = (shg_reader){.descriptor = -1};
}

static void suspend(shg_reader *reader) {
    if (reader->state) reader->format->close(reader);
    if (reader->descriptor >= 0) close(reader->descriptor);
    shg_reader_unload(reader);
    free(reader->scratch);
    reader->state = reader->scratch = NULL;
    reader->scratch_size = 0;
    reader->descriptor = -1;
}

static bool lists_the_same(const shg_reader *old, const shg_reader *fresh) {
    bool same = old->format == fresh->format && old->count == fresh->count;
    for (int64_t i = 0; same && i < old->count; i++) {
        const shg_array *a = &old->arrays[i], *b = &fresh->arrays[i];
        same = strcmp(a->info.name, b->info.name) == 0 && !a->info.problem == !b->info.problem &&
               memcmp(&a->info.shape, &b->info.shape, sizeof a->info.shape) == 0 &&
               a->info.stored == b->info.stored && a->offset == b->offset && a->entry == b->entry &&
               a->column_major == b->column_major && a->packing.scale == b->packing.scale &&
               a->packing.offset == b->packing.offset;
    }
    return same && old->checksum.wanted == fresh->checksum.wanted;
}

bool shg_reader_reopen(shg_reader *reader) {
    shg_reader fresh;
    bool ok = shg_reader_open(&fresh, reader->path);
    if (!ok) {
        shg_reader_fail(reader, "%s", fresh.why);
        reader->status = fresh.status;
    } else if (!lists_the_same(reader, &fresh)) {
        ok = shg_reader_fail(reader, "it has changed since it was opened");
    } else {
        if (reader->state) reader->format->close(reader);
        if (reader->descriptor >= 0) close(reader->descriptor);
        reader->state = fresh.state;
        reader->descriptor = fresh.descriptor;
        fresh.state = NULL;
        fresh.descriptor = -1;
    }
    shg_reader_close(&fresh);
    return ok;
}

void shg_reader_pool_admit(shg_reader_pool *pool, shg_reader *reader) {
    if (pool->open[pool->oldest]) suspend(pool->open[pool->oldest]);
    pool->open[pool->oldest] = reader;
    pool->oldest = (pool->oldest + 1) % SHG_LENGTH(pool->open);
    reader->pool = pool;
}

shg_array *shg_reader_find(const shg_reader *reader, const char *name) {
    shg_array key = {.info.name = name};
    if (reader->count == 0) return NULL;
    return bsearch(&key, reader->arrays, (size_t)reader->count, sizeof key, by_name);
}

shg_text shg_reader_names(const shg_reader *reader) {
    shg_text text = {""};
    int64_t shown = 0;
    for (; shown < reader->count; shown++) {
        const char *name = reader->arrays[shown].info.name;
        if (shown > 0 && strlen(text.chars) + strlen(name) > NAMES_WIDTH) break;
        shg_text_add(&text, "%s%s", shown ? ", " : "", *name ? name : "one array, with no name");
    }
    if (shown < reader->count) shg_text_add(&text, " and %" PRId64 " more", reader->count - shown);
    if (reader->count == 0) shg_text_add(&text, "no arrays");
    return text;
}

shg_array *shg_reader_need(shg_reader *reader, const char *name) {
    shg_array *array = shg_reader_find(reader, name);
    if (array && !array->info.problem) return array;
    if (!array)
        shg_reader_fail(reader, "no array is named '%s'; it has %s", name,
                        shg_reader_names(reader).chars);
    else if (*name)
        shg_reader_fail(reader, "array '%s': %s", name, array->info.problem);
    else
        shg_reader_fail(reader, "%s", array->info.problem);
    return NULL;
}
