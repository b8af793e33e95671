/* A source's slices and orders of axes. */
#include <inttypes.h>
#include <stdlib.h>

#include "io/source/syntax.h"

/* One edit in progress: the map is built again, axis by axis, from the old one. */
typedef struct {
    shg_reader *reader;
    shg_axis_map *map, old;
    const char *at;
} editor;

static bool take(const char **at, const char *word) {
    while (**at == ' ') ++*at;
    if (strncmp(*at, word, strlen(word)) != 0) return false;
    *at += strlen(word);
    return true;
}

/* Values are clamped far beyond any size, where sums of them cannot overflow. */
static bool take_integer(const char **at, int64_t *value) {
    const int64_t far = 4 * SHG_FILE_MAX_ELEMENTS;
    char *end = NULL;
    int64_t found = strtoll(*at, &end, 10);
    if (end == *at) return false;
    *value = shg_max_i64(-far, shg_min_i64(found, far));
    *at = end;
    return true;
}

static bool expected(shg_reader *reader, const char *what, const char *at) {
    return *at ? shg_reader_fail(reader, "expected %s at '%s'", what, at)
               : shg_reader_fail(reader, "expected %s at its end", what);
}

static shg_text old_shape(const editor *e) {
    return shg_shape_text((int)e->old.shape.count, e->old.shape.at);
}

static bool add_axis(editor *e, int along, int64_t size) {
    if (e->map->shape.count == SHG_MAX_DIMS)
        return shg_reader_fail(e->reader, "it would have more than %d axes", SHG_MAX_DIMS);
    e->map->along[e->map->shape.count] = along;
    e->map->shape.at[e->map->shape.count++] = size;
    return true;
}

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t step) {
    int64_t low = step < 0 ? -1 : 0;
    return shg_max_i64(low, shg_min_i64(bound < 0 ? bound + size : bound, size + low));
}

/* Applies an integer or a slice to the old axis `dim`. */
static bool take_index(editor *e, int dim) {
    shg_axis_map *map = e->map;
    int along = e->old.along[dim];
    int64_t size = e->old.shape.at[dim], start = 0, stop = 0, step = 1;
    bool has_start = take_integer(&e->at, &start);
    if (!take(&e->at, ":")) {
        if (!has_start) return expected(e->reader, "an index or a slice", e->at);
        if (start < -size || start >= size)
            return shg_reader_fail(e->reader,
                                   "index %" PRId64 " is outside axis %d, of size %" PRId64, start,
                                   dim, size);
        map->start[along] += (start < 0 ? start + size : start) * map->step[along];
        return true;
    }
    bool has_stop = take_integer(&e->at, &stop);
    if (take(&e->at, ":") && take_integer(&e->at, &step) && step == 0)
        return shg_reader_fail(e->reader, "a slice's step cannot be 0");
    start = has_start ? clamp_bound(start, size, step) : step < 0 ? size - 1 : 0;
    stop = has_stop ? clamp_bound(stop, size, step) : step < 0 ? -1 : size;
    int64_t count =
        shg_max_i64(0, shg_ceil_div(step < 0 ? start - stop : stop - start, llabs(step)));
    if (count > 0) map->start[along] += start * map->step[along];
    if (count > 1) map->step[along] *= step;
    return add_axis(e, along, count);
}

/* The number of axes that the indices after `at` will use up. */
static int axes_after(const char *at) {
    int count = 0;
    while (take(&at, ",") && count <= SHG_MAX_DIMS) {
        count += !take(&at, "None");
        at += strcspn(at, ",]");
    }
    return count;
}

static bool keep_axes(editor *e, int *dim, int64_t end) {
    for (; *dim < end; ++*dim)
        if (!add_axis(e, e->old.along[*dim], e->old.shape.at[*dim])) return false;
    return true;
}

static bool take_indices(editor *e) {
    int dim = 0;
    do {
        bool ok = false;
        if (take(&e->at, "None"))
            ok = add_axis(e, SHG_NEW_AXIS, 1);
        else if (take(&e->at, "..."))
            ok = keep_axes(e, &dim, e->old.shape.count - axes_after(e->at));
        else if (dim < e->old.shape.count)
            ok = take_index(e, dim++);
        else
            shg_reader_fail(e->reader, "there are too many indices for the shape %s",
                            old_shape(e).chars);
        if (!ok) return false;
    } while (take(&e->at, ","));
    if (!take(&e->at, "]")) return expected(e->reader, "',' or ']'", e->at);
    return keep_axes(e, &dim, e->old.shape.count);
}

/* Passes over the axes after an '@', and counts them. A comma may also start the next name. */
static int64_t skip_axes(const char **at) {
    int64_t count = 0, axis = 0;
    for (const char *next = *at; take_integer(&next, &axis) && strchr(",[@) ", *next);) {
        *at = next;
        count++;
        if (!take(&next, ",")) break;
    }
    return count;
}

static bool take_order(editor *e) {
    const char *next = e->at;
    int64_t ndim = e->old.shape.count, count = skip_axes(&e->at), dim = 0;
    if (count == 0) return expected(e->reader, "an axis", e->at);
    unsigned seen = 0;
    bool valid = count == ndim;
    for (int64_t i = 0; valid && i < count; i++, take(&next, ",")) {
        take_integer(&next, &dim);
        if (dim < 0) dim += ndim;
        valid = dim >= 0 && dim < ndim && !(seen >> dim & 1U) &&
                add_axis(e, e->old.along[dim], e->old.shape.at[dim]);
        if (valid) seen |= 1U << dim;
    }
    return valid || shg_reader_fail(e->reader, "the order after '@' must name each axis of %s once",
                                    old_shape(e).chars);
}

bool shg_take_edits(shg_reader *reader, shg_view *view, const char **at, bool yield_orders) {
    for (;;) {
        editor e = {reader, &view->map, view->map, *at};
        bool slices = take(&e.at, "[");
        if (!slices && !take(&e.at, "@")) return true;
        const char *axes = e.at;
        if (!slices && yield_orders && skip_axes(&axes) > e.old.shape.count) return true;
        view->map.shape = SHG_NO_DIMS;
        if (!(slices ? take_indices(&e) : take_order(&e))) return false;
        *at = e.at;
    }
}

const char *shg_skip_edits(const char *at) {
    for (const char *next = at;; at = next) {
        if (take(&next, "@"))
            skip_axes(&next);
        else if (*next == '[' && strchr(next, ']'))
            next = strchr(next, ']') + 1;
        else
            return at;
    }
}

bool shg_parse_edits(shg_reader *reader, shg_view *view, const char *text) {
    return shg_take_edits(reader, view, &text, false) &&
           (!*text || expected(reader, "'[' or '@'", text));
}
