/* Reading a window of an array, in pieces of bounded size. */
#include <stdlib.h>

#include "io/reader.h"

enum {
    PIECE_BYTES = 4 << 20,
    BUFFER_BYTES = 32 << 10,
    SMALL_GAP = 4096 /* reading this many bytes in vain costs about as much as one more call */
};

/* A walk over the runs of adjacent elements in a window of a row-major array. */
typedef struct {
    shg_reader *reader;
    const int64_t *count;
    int64_t stride[SHG_MAX_DIMS]; /* bytes between the window's indices */
    int outer;                    /* the axes outside a run */
    int loose;                    /* the axes outside a stretch with only small gaps */
    int64_t run, stretch;         /* their lengths in bytes */
    char *to;
    const char *held; /* bytes `held_start` to `held_end` of the file, or of the loaded values */
    int64_t held_start, held_end;
    char *buffer;
} walk;

static bool read_run(walk *w, int64_t at, int64_t stretch_end) {
    char *to = w->to;
    w->to += w->run;
    if (at < w->held_start || at + w->run > w->held_end) {
        if (w->run == w->stretch || w->run > BUFFER_BYTES / 2)
            return shg_reader_fetch(w->reader, at, to, w->run);
        w->held_start = at;
        w->held_end = shg_min_i64(at + BUFFER_BYTES, stretch_end);
        if (!shg_reader_fetch(w->reader, at, w->buffer, w->held_end - at)) return false;
    }
    memcpy(to, w->held + (at - w->held_start), (size_t)w->run);
    return true;
}

static bool read_axis(walk *w, int dim, int64_t at, int64_t stretch_end) {
    if (dim == w->loose) stretch_end = at + w->stretch;
    if (dim == w->outer) return read_run(w, at, stretch_end);
    for (int64_t i = 0; i < w->count[dim]; i++)
        if (!read_axis(w, dim + 1, at + i * w->stride[dim], stretch_end)) return false;
    return true;
}

static bool read_plain(shg_reader *reader, const shg_array *array, const shg_window *window,
                       void *to) {
    char buffer[BUFFER_BYTES];
    int ndim = (int)array->info.shape.count;
    int64_t size = shg_element_size(array->element), at = array->values ? 0 : array->offset;
    walk w = {reader, window->count, {0}, ndim, ndim, size, size, to, buffer, 0, 0, buffer};
    if (array->values) {
        w.held = array->values;
        w.held_end = shg_array_bytes(array);
    }
    for (int d = ndim - 1; d >= 0; d--) {
        int64_t count = window->count[d];
        at += window->start[d] * size;
        w.stride[d] = window->step[d] * size;
        if (w.outer == d + 1 && (count == 1 || w.stride[d] == w.run)) {
            w.run *= count;
            w.outer = d;
        }
        if (w.loose == d + 1 && (count == 1 || w.stride[d] - w.stretch <= SMALL_GAP)) {
            w.stretch += (count - 1) * w.stride[d];
            w.loose = d;
        }
        size *= array->info.shape.at[shg_stored_axis(array, d)];
    }
    return read_axis(&w, 0, at, 0);
}

static bool read_piece(shg_reader *reader, shg_array *array, const shg_window *window,
                       const shg_block *to) {
    const shg_format *format = reader->format;
    int64_t bytes = shg_block_count(to) * shg_element_size(array->element);
    if (bytes > reader->scratch_size) {
        free(reader->scratch);
        reader->scratch = shg_reader_alloc(reader, bytes);
        reader->scratch_size = reader->scratch ? bytes : 0;
        if (!reader->scratch) return false;
    }
    if (format->load && !array->values && !format->load(reader, array)) return false;
    if (!(format->read ? format->read : read_plain)(reader, array, window, reader->scratch))
        return false;
    return shg_convert_elements(to, reader->scratch, array->element) ||
           shg_reader_fail(reader, "it holds a %s value that int64 cannot; read it as float64",
                           array->info.stored);
}

/* Halves a large window at a border between chunks, so that none is decoded twice. */
static bool read_window(shg_reader *reader, shg_array *array, shg_window window, shg_block to) {
    bool large = shg_block_count(&to) * shg_element_size(array->element) > PIECE_BYTES;
    for (int d = 0; large && d < to.ndim; d++) {
        int64_t start = window.start[d], step = window.step[d], count = window.count[d];
        int64_t chunk = array->chunk[d];
        int64_t first = start / chunk, last = (start + (count - 1) * step) / chunk;
        if (first == last) continue;
        int64_t half = shg_ceil_div((first + last + 1) / 2 * chunk - start, step);
        shg_window rest = window;
        shg_block rest_to = to;
        window.count[d] = half;
        shg_block_narrow(&to, d, 0, half, 1);
        rest.start[d] += half * step;
        rest.count[d] -= half;
        shg_block_narrow(&rest_to, d, half, count - half, 1);
        return read_window(reader, array, window, to) && read_window(reader, array, rest, rest_to);
    }
    return read_piece(reader, array, &window, &to);
}

bool shg_reader_read(shg_reader *reader, shg_array *array, const int64_t *start,
                     const int64_t *step, const shg_block *to) {
    if (shg_block_count(to) == 0) return true;
    shg_window window = {0};
    shg_block stored = *to;
    for (int d = 0; d < to->ndim; d++) {
        int own = shg_stored_axis(array, d);
        int64_t count = to->shape[own];
        window.count[d] = stored.shape[d] = count;
        window.start[d] = start[own] + (step[own] < 0 ? (count - 1) * step[own] : 0);
        window.step[d] = count > 1 ? llabs(step[own]) : 1;
        stored.strides[d] = to->strides[own];
        if (step[own] < 0) shg_block_narrow(&stored, d, count - 1, count, -1);
    }
    return read_window(reader, array, window, stored);
}
