/* Reading a hyperslab of an array, in pieces of bounded size. */
#include <stdlib.h>
#include <sys/stat.h>

#include "io/reader.h"

enum {
    PIECE_BYTES = 4 << 20,
    BUFFER_BYTES = 32 << 10,
    SMALL_GAP = 4096 /* reading this many bytes in vain costs about as much as one more call */
};

/* A walk over the runs of adjacent elements in a hyperslab of a row-major array. */
typedef struct {
    shg_reader *reader;
    const int64_t *count;
    int64_t stride[SHG_MAX_DIMS]; /* bytes between the hyperslab's indices */
    int outer;                    /* the axes outside a run */
    int loose;                    /* the axes outside a span with only small gaps */
    int64_t run, span;            /* their lengths in bytes */
    char *to;
    const char *buffered; /* bytes `buffered_start` to `buffered_end` of the file, or of the loaded
                             values */
    int64_t buffered_start, buffered_end;
    char *buffer;
} walk;

static bool read_run(walk *w, int64_t at, int64_t span_end) {
    char *to = w->to;
    w->to += w->run;
    if (at < w->buffered_start || at + w->run > w->buffered_end) {
        if (w->run == w->span || w->run > BUFFER_BYTES / 2)
            return shg_reader_fetch(w->reader, at, to, w->run);
        w->buffered_start = at;
        w->buffered_end = shg_min_i64(at + BUFFER_BYTES, span_end);
        if (!shg_reader_fetch(w->reader, at, w->buffer, w->buffered_end - at)) return false;
    }
    memcpy(to, w->buffered + (at - w->buffered_start), (size_t)w->run);
    return true;
}

static bool read_axis(walk *w, int dim, int64_t at, int64_t span_end) {
    if (dim == w->loose) span_end = at + w->span;
    if (dim == w->outer) return read_run(w, at, span_end);
    for (int64_t i = 0; i < w->count[dim]; i++)
        if (!read_axis(w, dim + 1, at + i * w->stride[dim], span_end)) return false;
    return true;
}

static bool read_plain(shg_reader *reader, const shg_array *array, const shg_hyperslab *slab,
                       void *to) {
    char buffer[BUFFER_BYTES];
    int ndim = (int)array->info.shape.count;
    int64_t size = shg_element_size(array->element), at = array->values ? 0 : array->offset;
    walk w = {reader, slab->count, {0}, ndim, ndim, size, size, to, buffer, 0, 0, buffer};
    if (array->values) {
        w.buffered = array->values;
        w.buffered_end = shg_array_bytes(array);
    }
    for (int d = ndim - 1; d >= 0; d--) {
        int64_t count = slab->count[d];
        at += slab->start[d] * size;
        w.stride[d] = slab->step[d] * size;
        if (w.outer == d + 1 && (count == 1 || w.stride[d] == w.run)) {
            w.run *= count;
            w.outer = d;
        }
        if (w.loose == d + 1 && (count == 1 || w.stride[d] - w.span <= SMALL_GAP)) {
            w.span += (count - 1) * w.stride[d];
            w.loose = d;
        }
        size *= array->info.shape.at[shg_stored_axis(array, d)];
    }
    return read_axis(&w, 0, at, 0);
}

/* HDF5 and netCDF give zeros for what has been cut off a file since they opened it. */
static bool check_still_whole(shg_reader *reader, const shg_array *array,
                              const shg_hyperslab *slab) {
    struct stat facts;
    if (fstat(reader->descriptor, &facts) == 0 && facts.st_size < reader->size)
        return shg_reader_fail(reader, "it has been truncated since it was opened");
    int64_t last = slab->start[0] + shg_max_i64(slab->count[0] - 1, 0) * slab->step[0];
    for (const shg_needed_file *file = array->needs; file; file = file->next)
        if (file->first <= last && file->last >= slab->start[0] &&
            (stat(file->path, &facts) != 0 || facts.st_size < file->size))
            return shg_reader_fail(
                reader, "array '%s': %s has been removed or truncated since it was opened",
                array->info.name, file->path);
    return true;
}

static bool read_piece(shg_reader *reader, shg_array *array, const shg_hyperslab *slab,
                       const shg_block *to) {
    const shg_format *format = reader->format;
    int64_t bytes = shg_block_count(to) * shg_element_size(array->element);
    if (bytes > reader->scratch_size) {
        free(reader->scratch);
        reader->scratch = shg_reader_alloc(reader, bytes);
        reader->scratch_size = reader->scratch ? bytes : 0;
        if (!reader->scratch) return false;
    }
    if (format->load && !array->values &&
        !(format->load(reader, array) && check_still_whole(reader, array, slab)))
        return false;
    if (!(format->read ? format->read : read_plain)(reader, array, slab, reader->scratch))
        return false;
    if (format->read && !check_still_whole(reader, array, slab)) return false;
    return shg_convert_elements(to, reader->scratch, array->element, &array->packing) ||
           shg_reader_fail(reader, "it holds a %s value that int64 cannot; read it as float64",
                           array->packing.missing_count ? "missing or huge" : array->info.stored);
}

/* Halves a large hyperslab at a border between chunks, so that none is decoded twice. */
static bool read_hyperslab(shg_reader *reader, shg_array *array, shg_hyperslab slab, shg_block to) {
    bool large = shg_block_count(&to) * shg_element_size(array->element) > PIECE_BYTES;
    for (int d = 0; large && d < to.ndim; d++) {
        int64_t start = slab.start[d], step = slab.step[d], count = slab.count[d];
        int64_t chunk = array->chunk[d];
        int64_t first = start / chunk, last = (start + (count - 1) * step) / chunk;
        if (first == last) continue;
        int64_t half = shg_ceil_div((first + last + 1) / 2 * chunk - start, step);
        shg_hyperslab rest = slab;
        shg_block rest_to = to;
        slab.count[d] = half;
        shg_block_narrow(&to, d, 0, half, 1);
        rest.start[d] += half * step;
        rest.count[d] -= half;
        shg_block_narrow(&rest_to, d, half, count - half, 1);
        return read_hyperslab(reader, array, slab, to) &&
               read_hyperslab(reader, array, rest, rest_to);
    }
    return read_piece(reader, array, &slab, &to);
}

bool shg_reader_read(shg_reader *reader, shg_array *array, const int64_t *start,
                     const int64_t *step, const shg_block *to) {
    if (shg_block_count(to) == 0) return true;
    if (reader->pool && reader->descriptor < 0) {
        if (!shg_reader_reopen(reader)) return false;
        shg_reader_pool_admit(reader->pool, reader);
    }
    shg_hyperslab slab = {0};
    shg_block stored = *to;
    for (int d = 0; d < to->ndim; d++) {
        int own = shg_stored_axis(array, d);
        int64_t count = to->shape[own];
        slab.count[d] = stored.shape[d] = count;
        slab.start[d] = start[own] + (step[own] < 0 ? (count - 1) * step[own] : 0);
        slab.step[d] = count > 1 ? llabs(step[own]) : 1;
        stored.strides[d] = to->strides[own];
        if (step[own] < 0) shg_block_narrow(&stored, d, count - 1, count, -1);
    }
    return read_hyperslab(reader, array, slab, stored);
}
